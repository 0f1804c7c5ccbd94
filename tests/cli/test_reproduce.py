import csv
import io

import pytest

from support.browser import PHONE, chromium, open_page  # noqa: F401
from support.commands import COUNTER, run_arena, write_file

FAST_ARGUMENTS = ["reproduce", "ruin", "--episodes", "200"]


def test_the_table_fits_80_columns_and_nothing_is_stored(working_directory, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    result = run_arena(*FAST_ARGUMENTS, "--agent", "eg")
    assert result.status == 0
    assert max(map(len, result.out.splitlines())) <= 80
    assert "\x1b" not in result.out
    assert "The paper, 4 claims: 4 held, 0 failed, 0 unclear." in result.out
    assert "not yet ruined" in result.out
    assert "not yet ruined" not in run_arena(*FAST_ARGUMENTS, "--no-charts").out
    assert list(working_directory.iterdir()) == []


def test_every_format_has_the_claims_and_the_standings():
    outputs = {
        format: run_arena(*FAST_ARGUMENTS, "--agent", "eg", "--format", format)
        for format in ("json", "csv", "markdown", "latex")
    }
    document = outputs["json"].json
    rows = list(csv.DictReader(io.StringIO(outputs["csv"].out)))
    assert [row["table"] for row in rows] == ["claims"] * 4 + ["standings"] * 4
    assert [float(r["measured"]) for r in rows[:4]] == [r["measured"] for r in document["claims"]]
    assert [row["agent"] for row in document["standings"] if row["added"]] == ["eg"]
    assert "| all-in: steps until ruin " in outputs["markdown"].out
    assert outputs["latex"].out.count(r"\begin{tabular}") == 2


@pytest.mark.parametrize("isolation_option", ["--trust", "--in-process"])
def test_a_submission_joins_and_its_prints_stay_out_of_the_results(isolation_option):
    write_file("mine.py", COUNTER + "\nprint('hello')\n")
    result = run_arena(
        "reproduce",
        "ruin",
        "--episodes",
        "3",
        "--agent",
        "mine.py",
        isolation_option,
        "--format=json",
    )
    (added_row,) = [row for row in result.json["standings"] if row["added"]]
    assert (added_row["agent"], added_row["failed"], added_row["episodes"]) == ("mine", 0, 3)


def test_a_submission_that_fails_is_explained_on_stderr():
    write_file("mine.py", "def allocate(history): return [2, -1]")
    result = run_arena(*FAST_ARGUMENTS, "--agent", "mine.py", "--in-process", "--format", "json")
    assert [row["survival"] for row in result.json["standings"] if row["added"]] == [0]
    assert "mine did not finish" in result.err


def test_a_copied_preset_can_be_edited_and_run():
    write_file(
        "copy.toml", run_arena("markets", "paper-ruin").out.replace("[0.7, 0.3]", "[0.5, 0.5]")
    )
    row = run_arena("reproduce", "copy.toml", "--format", "json").json["claims"][1]
    assert (row["predicted"], row["verdict"]) == ("2", "holds")
    assert run_arena("tournament", "copy.toml", "--episodes", "3", "--seed", "1").status == 0


def test_a_page_that_cannot_be_written_is_refused_before_the_work():
    result = run_arena("reproduce", "--html", "nowhere/page.html")
    assert (result.status, result.out) == (2, "")
    assert "no directory nowhere" in result.err


def test_the_page_draws_its_figures_and_keeps_names_as_text(working_directory, open_page):  # noqa: F811
    name = "<b id=x>[red]"
    copy = run_arena("markets", "paper-figure-1").out.replace("1_000_000", "20_000")
    write_file("copy.toml", copy)
    write_file(f"{name}.py", COUNTER)
    options = ["--agent", f"{name}.py", "--in-process", "--agent-steps", "400", "--episodes", "3"]
    result = run_arena("reproduce", "copy.toml", *options, "--html", "page.html")
    assert name in result.out
    page = open_page(working_directory / "page.html", PHONE)
    assert page.locator(".plot.drawn").count() == 5
    assert page.locator(".claims tbody tr").count() == 4
    assert name in page.locator(".standings").inner_text()
    assert page.locator("#x").count() == 0
