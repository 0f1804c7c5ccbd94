"""Test that the docs' examples run, their links resolve, and every key and limit is listed."""

import re
import runpy
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from arena.api.tournaments.preparation import prepare_tournament
from arena.config import registry
from arena.config.spec import LimitSettings, TournamentSettings
from arena.core import sizes

from support.commands import write_file

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
GENERATED = runpy.run_path(str(ROOT / "docs/generate.py"))["PAGES"]


def read_page(page):
    return (ROOT / page).read_text(encoding="utf-8")


def find_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", read_page(page), re.DOTALL | re.MULTILINE)


def parametrize_pages(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.mark.parametrize("name", GENERATED)
def test_the_references_are_up_to_date(name):
    assert read_page(f"docs/{name}") == GENERATED[name](), "run `make docs`"


@parametrize_pages([page for page in PAGES if find_code_blocks(page, "python")])
def test_the_python_examples_run(page, working_directory):
    script = write_file("example.py", "\n\n".join(find_code_blocks(page, "python")))
    result = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert " failed: " not in result.stderr


@parametrize_pages(
    [page for page in PAGES if "[[markets]]" in "".join(find_code_blocks(page, "toml"))]
)
def test_the_tournament_files_are_valid(page, working_directory):
    days = (f"{year}-{month:02}-01" for year in range(2000, 2030) for month in range(1, 13))
    prices = "date,A,B\n" + "".join(f"{day},{50 + i},{900 - i}\n" for i, day in enumerate(days))
    for block in find_code_blocks(page, "toml"):
        document = tomllib.loads(block)
        if markets := [
            m for m in document.get("markets", ()) if m["kind"] in registry.get_market_registry()
        ]:
            for market in markets:
                write_file(market.get("file", "prices.csv"), prices)
            (working_directory / document.get("submissions", "")).mkdir(exist_ok=True)
            assert prepare_tournament(
                document | {"markets": markets}, agents=["constant"]
            ).spec.markets


@parametrize_pages(PAGES)
def test_links_resolve(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", read_page(page))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    assert [
        p.name for p in ROOT.glob("docs/*.md") if f"docs/{p.name}" not in read_page("README.md")
    ] == []


def test_every_key_is_documented():
    files, markets = read_page("docs/tournament-files.md"), read_page("docs/markets.md")
    for key in (*TournamentSettings.model_fields, *LimitSettings.model_fields):
        assert re.search(rf"`\[*{key}\]*`", files), key
    for name, kind, plugin in registry.get_market_registry():
        if plugin == registry.DISTRIBUTION_NAME:
            assert [key for key in (name, *kind.model_fields) if f"`{key}`" not in markets] == []


def test_the_documented_size_limits_are_the_enforced_ones():
    section = read_page("docs/tournament-files.md").partition("## Sizes")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| (.+) \| ([\d,]+) \|$", section.replace("`", ""), re.MULTILINE)
    limits = [limit for limit in vars(sizes).values() if isinstance(limit, sizes.SizeLimit)]
    expected = {limit.unit: f"{limit.maximum:,}" for limit in limits}
    assert {unit.lower(): maximum for unit, maximum in rows} == expected
