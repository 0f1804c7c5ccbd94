import csv
import io
import json
import re
from pathlib import Path

import numpy as np
import pytest
from rich.cells import cell_len

from arena.report.views.leaderboard import build_leaderboard_document
from arena.scoring.standings import compute_standings

from support.commands import run_arena
from support.contests import (
    FAILED,
    HOSTILE,
    WAITING,
    create_market,
    create_run,
    replace_agent,
    store_run,
)
from support.documents import FORMATS, render_document

DATABASE = Path("arena.db")
RUN_COMMANDS = [["leaderboard"], ["export"], ["show", "a"], ["show", "a", "--vs", "b"]]


def render_leaderboard(results, output_format="table", **options):
    document = build_leaderboard_document(results, compute_standings(results), **options)
    return render_document(document, output_format)


def parse_csv(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_default_row_has_the_metrics_and_both_ranks(stored_run):
    standings, output = compute_standings(stored_run), run_arena("leaderboard").out
    row = standings.tables["free-for-all", "all"].by_agent["bob"]
    assert re.search(r"Score +Survival +Regret score .* Round-robin\n", output)
    metrics = rf"{row.score:.1f} .* {row.survival:.0%} +{row.regret_score:.1f} "
    assert re.search(rf"2 +bob +{metrics}.* 2\n", output)
    scores = (standings.tables["free-for-all", m].by_agent["bob"].score for m in ("coin", "flip"))
    assert re.search(r"\nbob +{:.0f} +{:.0f}\n".format(*scores), output)
    assert "40 episodes per market" in output
    assert "cy: crashed in 10 episodes: reason-of-2" in output
    assert output.endswith("ada is first, by more than luck explains.\n")
    assert "Head to head" not in output


def test_details_add_the_other_mode_grids_and_notes(stored_run):
    output = run_arena("leaderboard", "--details").out
    for text in (
        "Free-for-all (official)",
        "\nRound-robin\n",
        "Survival by market",
        "Head to head",
        "cy: crashed in 10 episodes: reason-of-2",
        "* ada is an oracle",
    ):
        assert text in output
    assert re.search(r"flip +arrow +best-mix +0\.5 ", output)
    assert "\x1b" not in output


@pytest.mark.parametrize("failed_count", [0, 1, 6])
@pytest.mark.parametrize("role", ["final", "unofficial"])
def test_twelve_agents_fit_40_lines_of_100_columns(monkeypatch, failed_count, role):
    monkeypatch.setenv("COLUMNS", "100")
    log_wealth = np.random.default_rng(0).normal(-3, 1, (12, 20))
    log_wealth[:failed_count] = FAILED
    markets = [create_market(log_wealth, f"market-{i}", is_public=i == 5) for i in range(6)]
    names = [f"surname_firstname_{index}" for index in range(12)]
    results = replace_agent(create_run(*markets, names=names, role=role), 11, origin="installed")
    store_run(DATABASE, results)
    lines = run_arena("leaderboard").out.splitlines()
    assert len(lines) < 40
    assert max(map(cell_len, lines)) <= 100
    assert all(any(f"{name} " in line for line in lines) for name in names)


def test_builtins_are_marked_only_beside_other_entries():
    results = create_run(create_market([[0, 0], [-1, -1]]), names=["eg", "mine"])
    mixed = replace_agent(results, 0, origin="installed")
    assert re.search(r"eg ° .*\n.*mine  ", render_leaderboard(mixed))
    assert "eg (built-in)" in render_leaderboard(mixed, "markdown")
    assert "°" not in render_leaderboard(replace_agent(mixed, 1, origin="installed"))


def test_json_and_csv_hold_the_same_rows(stored_run):
    payload = run_arena("leaderboard", "--format", "json").json
    rows = parse_csv(run_arena("leaderboard", "--format", "csv").out)
    assert list(payload)[:3] == ["run", "name", "seed_hash"]
    assert len(rows) == 2 * 3 * 3
    assert [(row["agent"], float(row["regret_score"])) for row in rows] == [
        (row["agent"], row["regret_score"]) for row in payload["standings"]
    ]


def test_options_select_and_rescore_a_table_which_is_then_not_official(stored_run):
    options = ("--mode", "round-robin", "--market", "flip", "--survival-threshold", "1e-9")
    rows = run_arena("leaderboard", *options, "--format", "json").json["standings"]
    assert {(row["mode"], row["market"]) for row in rows} == {("round-robin", "flip")}
    assert [row["survival"] for row in rows] == [1, 1, 35 / 40]
    assert "official" not in run_arena("leaderboard", "--survival-threshold", "0.1").out
    for order in ("regret", "regret-score"):
        assert (
            f"Free-for-all, ranked by {order}\n" in run_arena("leaderboard", "--rank-by", order).out
        )
    assert "no market 'flop'" in run_arena("leaderboard", "--market", "flop").err


def test_the_runs_own_order_is_the_official_one():
    store_run(DATABASE, create_run(create_market([[0], [-1]]), rank_by="regret-score"))
    assert "(official), ranked by regret-score" in run_arena("leaderboard").out
    assert "Free-for-all, ranked by score" in run_arena("leaderboard", "--rank-by", "score").out


def test_run_without_regret_scores_shows_regret():
    output = render_leaderboard(
        create_run(create_market([[0], [-1]], uniform=None), scoring="share")
    )
    assert re.search(r"Survival +Regret +Could be", output)
    assert "100 for keeping the starting share" in output


@pytest.mark.parametrize("output_format", ["table", "markdown", "latex"])
def test_practice_markets_are_labelled(output_format):
    log_wealth = [[0, 0], [-1, -1]]
    public_market = create_market(log_wealth, "ecb", is_public=True)
    mixed = create_run(create_market(log_wealth), public_market)
    output = render_leaderboard(mixed, output_format)
    assert "(official)" in output
    assert "not in the overall score: ecb" in output
    assert "in ecb (practice)" in render_leaderboard(mixed, output_format, market="ecb")
    output = render_leaderboard(create_run(public_market), output_format)
    assert "Free-for-all (practice)" in output
    assert "official" not in output


@pytest.mark.parametrize("output_format", FORMATS)
@pytest.mark.parametrize(
    "command", [["leaderboard"], ["leaderboard", "--details"], ["show", "bob"]]
)
def test_copy_flags_need_private(stored_run, command, output_format):
    arguments = [*command, "--format", output_format]
    public_result = run_arena(*arguments)
    assert "bob" in public_result.out
    assert not re.search("original|bob !", public_result.out + public_result.err)
    private_output = " ".join(run_arena(*arguments, "--private").out.split())
    assert re.search(r"original.{0,20}97.{0,20}coin.{0,5}flip", private_output)


@pytest.mark.parametrize("output_format", FORMATS)
@pytest.mark.parametrize("command", [*RUN_COMMANDS, ["runs"]])
def test_unofficial_run_never_passes_for_the_final(command, output_format):
    results = create_run(create_market([[0, 0], [-1, -1]]), names=["a", "b"], role="unofficial")
    store_run(DATABASE, results)
    output = run_arena(*command, "--format", output_format).out
    assert "unofficial" in output.lower()
    assert not re.search(r"\bofficial|[Ss]eed hash", output)


@pytest.mark.parametrize("output_format", FORMATS)
@pytest.mark.parametrize("command", RUN_COMMANDS)
@pytest.mark.parametrize("first_result", [0, WAITING])
def test_unfinished_run_is_never_shown_as_final(command, output_format, first_result):
    market = create_market([[first_result, WAITING], [WAITING] * 2])
    store_run(DATABASE, create_run(market, names=["a", "b"], finished=False))
    _, output, errors = run_arena(*command, "--format", output_format)
    is_empty_export = command == ["export"] and first_result == WAITING
    if output_format == "json":
        assert '"finished": false' in output or (is_empty_export and json.loads(output) == [])
        assert ("UNFINISHED" in errors) == (command == ["export"])
    elif output_format == "csv":
        assert {row["finished"] for row in parse_csv(output)} <= {"false"}
        assert "finished" in output
    else:
        assert "UNFINISHED" in output
    assert "official" not in output


@pytest.mark.parametrize("details", [False, True])
@pytest.mark.parametrize(
    ("agent_count", "market_count", "width"), [(1, 1, 80), (8, 30, 80), (8, 2, 60), (300, 1, 80)]
)
def test_any_run_fits_the_terminal_width(monkeypatch, agent_count, market_count, width, details):
    monkeypatch.setenv("COLUMNS", str(width))
    names = [f"{HOSTILE[index % len(HOSTILE)]}{index}" for index in range(300)]
    log_wealth = np.random.default_rng(0).normal(0, 1e5, (agent_count, 3))
    markets = [create_market(log_wealth, name) for name in names[:market_count]]
    results = create_run(*markets, names=names[:agent_count], modes=("round-robin",))
    lines = render_leaderboard(results, details=details).splitlines()
    assert max(map(cell_len, lines)) <= width
    assert all(line.isprintable() for line in lines)
    assert agent_count < len(lines) < agent_count + 300


def test_export_gives_every_episode_exactly(stored_run):
    rows = run_arena("export", "--format", "json").json
    assert len(rows) == 2 * 3 * 40
    assert rows[0]["log_wealth"] == np.random.default_rng(0).normal()
    assert (rows[2]["status"], rows[2]["regret"], rows[2]["mode"]) == ("crashed", None, None)
    assert run_arena("export").out.splitlines()[3] == "coin,0,cy,crashed,,,,"


def test_failure_in_a_practice_market_is_reported():
    practice_market = create_market([[FAILED, 0], [0, 0]], "ecb", is_public=True)
    store_run(DATABASE, create_run(create_market([[0, 0], [0, 0]]), practice_market))
    assert "a0000: crashed in 1 episode: reason-of-0" in run_arena("leaderboard").out
