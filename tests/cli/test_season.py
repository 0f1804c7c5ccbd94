from pathlib import Path

import pytest

from arena.config.spec import load_spec

from support.commands import run_arena, write_file
from support.league import League, create_constant_source, draw_prices

PRICES = draw_prices()
CRASHING_SOURCE = """
def allocate(history, market):
    if market.steps > 1000 and len(history) == 33:
        raise ValueError("secret reason")
    return [0, 0, 1]
"""


@pytest.fixture
def league():
    league = League(Path(), PRICES[:30])
    league.add_version("a", create_constant_source(0.5, 0.5, 0))
    league.add_version("b", CRASHING_SOURCE)
    return league


def test_check_and_tournament_run_before_any_live_price(league):
    assert run_arena("season", "--in-process", "--format", "json").json == []
    assert run_arena("check", "a.py", "--in-process").status == 0
    assert run_arena("tournament", "--in-process", "--format", "json").json["practice"]
    result = run_arena("grades")
    assert result.status == 2
    assert "only rehearses a live market" in result.err


def test_practice_history_never_has_a_live_price(league):
    (before,) = load_spec(league.file).markets
    league.write_prices(PRICES)
    (after,) = load_spec(league.file).markets
    assert after.data_hash == before.data_hash
    assert str(after.cut_history().dates[-1]) == "2024-02-09"


def test_sandboxed_season_is_shown_by_alias_and_failures_only_to_their_author(league):
    league.write_prices(PRICES)
    board = run_arena("tournament", "--jobs", 1, "--format", "json").json
    assert board["standings"] == run_arena("season", "--format", "json").json
    assert board == run_arena("leaderboard", "--format", "json").json
    result = run_arena("report", "-o", "report.html", "--per-agent", "pages", "--format", "json")
    assert result.json == {"paths": ["report.html", "pages"]}
    outputs = [run_arena("season", "--details").out, Path("report.html").read_text()]
    for text in [*outputs, Path("pages/ant.html").read_text()]:
        assert "crashed on 2024-02-15" in text
        assert "What $1 became" in text
        assert "secret reason" not in text
        assert "Byron" not in text
    assert "secret reason" in Path("pages/bee.html").read_text()
    assert "secret reason" in run_arena("season", "--details", "--private").out


def test_broken_price_file_keeps_the_last_standings(league):
    league.update_season(PRICES[:40])
    rows = run_arena("season", "--in-process", "--format", "json").json
    write_file("prices.csv", "<html>Too many requests</html>")
    assert run_arena("season", "--in-process").status == 2
    assert run_arena("season", "--no-update", "--format", "json").json == rows


@pytest.mark.parametrize("keys", ["live = true\nscored_from = 2024-02-12", ""])
def test_equity_curve_of_a_private_history_is_only_in_private_output(keys):
    league = League(Path(), PRICES, 'private = true\n[[agents]]\nuse = "constant"')
    text = league.file.read_text().replace("live = true", keys)
    league.file.write_text(text if keys else text.replace('roster = "roster.csv"', ""))
    assert run_arena("tournament", "--jobs", 1).status == 0
    run_arena("report", "-o", "public.html", "--per-agent", "pages")
    run_arena("report", "-o", "private.html", "--private")
    for path in [Path("public.html"), *Path("pages").iterdir()]:
        assert "$1 became" not in path.read_text().replace("what $1 became", "")
    assert "What $1 became" in Path("private.html").read_text()
    command = ["season"] if keys else ["show", "constant"]
    assert "What $1 became" not in run_arena(*command).out
    assert "What $1 became" in run_arena(*command, "--private").out


@pytest.mark.parametrize(
    "command", [["season", "--no-update", "--format", "json"], ["report", "-o", "report.html"]]
)
def test_warnings_about_private_prices_are_only_in_private_output(command):
    league = League(Path(), PRICES, "private = true\nscored_from = 2024-02-12")
    league.add_version("a", create_constant_source(0.5, 0.5, 0))
    league.update_season()
    restated_prices = PRICES.copy()
    restated_prices.iloc[40, 0] *= 1.05
    league.update_season(restated_prices)
    assert "restate" in run_arena(*command, "--private").err
    assert "restate" not in run_arena(*command).err


def test_init_writes_a_league_that_can_be_rehearsed():
    assert run_arena("init", "club", "--preset", "league").status == 0
    (market,) = load_spec("club").markets
    assert market.live
    assert market.scored_from.weekday() == 0
    assert market.input_paths[0].name == "prices.csv"
    assert "begin after its receipt" in Path("club/RULES.md").read_text()
    assert not Path("club/final.toml").exists()
    assert "arena season" in Path("club/update.sh").read_text()
    assert run_arena("season", "club", "--format", "json").json == []
