import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

import arena
from arena.api.contests.contest import open_contest
from arena.core.errors import HostError, InputError
from arena.core.participants import Action
from arena.engine.context import WorkerContext

from support.commands import run_arena
from support.league import (
    League,
    compute_growth,
    create_constant_source,
    create_hindsight_source,
    draw_prices,
)

PRICES = draw_prices()
PAYOFFS = (PRICES / PRICES.shift()).to_numpy()[30:]
FIRST, SECOND = [0.5, 0.5, 0.0], [0.0, 0.25, 0.75]
FIRST_SOURCE, SECOND_SOURCE = create_constant_source(*FIRST), create_constant_source(*SECOND)
RULES = """scored_from = 2024-02-12
fee = 0.002
impact = 0.01
delay = 1
allow_short = true
max_leverage = 2
cash_rate = 0.05
borrow_rate = 0.02
"""
# Its weights depend on everything that could differ between two updates.
SENSITIVE_SOURCE = """
import numpy as np
def allocate(history, market, weights):
    noise = market.rng.random(market.n_assets) + 1 / market.steps + 1 / market.periods_per_year
    target = noise + np.abs(weights) + (history[-1] if len(history) else 0)
    return target / target.sum()
"""
CRASHING_SOURCE = """
def allocate(history, market):
    if market.steps > 1000 and len(history) == {step}:
        raise ValueError("secret reason")
    return {weights}
"""
IRREPRODUCIBLE_SOURCE = """
import os
def allocate(history):
    weight = int.from_bytes(os.urandom(4)) / 2**32
    return [weight, 1 - weight, 0]
"""


@pytest.fixture
def league(tmp_path):
    league = League(tmp_path, PRICES[:40])
    league.add_version("a", FIRST_SOURCE)
    return league


def assert_growth(league, alias, orders, payoffs=PAYOFFS):
    expected = compute_growth(payoffs[: len(orders)], orders, 0.01)
    np.testing.assert_allclose(league.load_periods()[alias][:, 0], expected, rtol=1e-12)


def verify_league(league):
    return run_arena("verify", "--db", league.db, "--in-process", "--jobs", 1)


@pytest.mark.parametrize(
    ("received_at", "first_period"),
    [
        ("2024-02-13T23:59:59Z", 3),  # Period 3 begins with the price of Wednesday, the 14th.
        ("2024-02-14T00:00:00Z", 4),
        ("2024-02-13T20:00:00-05:00", 4),
        ("2024-02-17T12:00:00Z", 6),
    ],
)
def test_version_trades_only_periods_that_begin_after_its_receipt(
    league, received_at, first_period
):
    league.add_version("a", SECOND_SOURCE, received_at)
    league.add_version("b", SECOND_SOURCE, received_at)
    league.update_season()
    later_orders = [SECOND] * (10 - first_period)
    assert_growth(league, "ant", [FIRST] * first_period + later_orders)
    assert_growth(league, "bee", [None] * first_period + later_orders)
    assert_growth(league, "cat", [None] * 10)


def test_simulated_season_has_no_hindsight_and_equals_one_update(tmp_path):
    prices = PRICES.copy()
    prices.iloc[[39, 52], 1] = np.nan  # The first gap is at the end of an update.
    weekly, once = (League(tmp_path / name, prices[:30], RULES) for name in ("weekly", "once"))
    earlier_rounds = pd.DataFrame()
    for stop in range(30, 70, 5):
        received_at = f"{prices.index[stop - 1]:%Y-%m-%d}T23:00:00Z"
        versions = {}
        if stop % 15 == 0:
            versions["a"] = create_hindsight_source(prices[:stop].ffill())
            versions["b"] = f"{SENSITIVE_SOURCE}# {stop}"
        if stop == 35:
            versions["c"] = CRASHING_SOURCE.format(step=49, weights=[1.5, -0.5, 0, 0])
        for participant_id, source in versions.items():
            weekly.add_version(participant_id, source, received_at)
            once.add_version(participant_id, source, received_at)
        rounds = weekly.update_season(prices[: stop + 5], rounds=True)
        assert stop == 30 or rounds[: len(earlier_rounds)].equals(earlier_rounds)
        earlier_rounds = rounds
    standings = once.update_season(prices)
    pd.testing.assert_frame_equal(weekly.update_season(), standings, check_exact=True)
    assert dict(zip(standings.agent, standings.status, strict=True)) == {
        "ant": "trading",
        "bee": "trading",
        "cat": "failed",
    }
    for alias, periods in once.load_periods().items():
        np.testing.assert_array_equal(weekly.load_periods()[alias], periods)
    assert verify_league(weekly).status == 0


def test_carried_prices_gain_nothing_unless_they_include_the_future(tmp_path):
    league = League(tmp_path, PRICES)
    league.add_version("a", create_hindsight_source(PRICES[:45]), "2024-03-01T23:00:00Z")
    league.add_version("b", create_hindsight_source(PRICES), "2024-03-01T23:00:00Z")
    league.update_season()
    assert_growth(league, "ant", [None] * 16 + [[1 / 3] * 3] * 24)
    assert_growth(league, "bee", [None] * 16 + list(np.eye(3)[PAYOFFS[16:].argmax(axis=1)]))


def test_metrics_equal_those_of_a_replay(tmp_path):
    rules = {"fee": 0.002, "impact": 0.01, "scored_from": "2024-01-02"}
    keys = "\n".join(f"{key} = {value}" for key, value in rules.items())
    league = League(tmp_path, PRICES, f'{keys}\n[[agents]]\nuse = "constant"')
    row = league.update_season().set_index("agent").loc["constant"]
    expected = arena.replay(PRICES, agents="constant", **rules).agents.iloc[0]
    for key in (
        "wealth",
        "annual_return",
        "volatility",
        "sharpe",
        "max_drawdown",
        "turnover",
        "costs",
    ):
        assert row[key] == pytest.approx(expected[key], rel=1e-9), key


def test_delay_holds_the_old_positions_until_a_new_decision_is_due(tmp_path):
    league = League(tmp_path, PRICES[:40], "scored_from = 2024-02-12\nfee = 0.01\ndelay = 2")
    league.add_version("a", FIRST_SOURCE)
    league.add_version("a", SECOND_SOURCE, "2024-02-15T12:00:00Z")
    league.update_season()
    assert_growth(league, "ant", [None] * 2 + [FIRST] * 3 + [None] * 2 + [SECOND] * 3)


def test_failed_version_holds_until_the_next_and_only_its_author_sees_why(league):
    league.add_version("b", CRASHING_SOURCE.format(step=33, weights=FIRST))
    league.update_season()
    league.add_version("b", SECOND_SOURCE, "2024-02-27T12:00:00Z")
    league.update_season(PRICES[:50])
    assert_growth(league, "bee", [FIRST] * 4 + [None] * 9 + [SECOND] * 7)
    with open_contest(league.file) as contest:
        repository = contest.repository
        reason, log = repository.describe_version_failure(contest.find_version("b", 1).id)
    assert "secret reason" in reason
    assert "line 4" in log
    assert "secret reason" not in league.update_season().to_json()
    assert "secret reason" in league.update_season(private=True).to_json()


def test_ruin_is_final_and_ranks_last(tmp_path):
    prices = PRICES[:45].copy()
    prices.iloc[33:, 0] *= 0.6
    league = League(tmp_path, prices[:40], "scored_from = 2024-02-12\nmax_leverage = 5")
    league.add_version("a", create_constant_source(5, 0, 0, -4))
    league.update_season()
    league.add_version("a", create_constant_source(0, 1, 0, 0), "2024-02-25T12:00:00Z")
    row = league.update_season(prices).iloc[-1]
    assert (row.agent, row.wealth, row.status, row["rank"]) == ("ant", 0, "ruined", 3)
    assert verify_league(league).status == 0


def test_backdated_import_reaches_only_unscored_periods(league):
    league.update_season()
    league.add_version("a", SECOND_SOURCE, "2024-02-01T12:00:00Z")
    league.update_season(PRICES[:50])
    assert_growth(league, "ant", [FIRST] * 10 + [SECOND] * 10)
    assert verify_league(league).status == 0


def test_selection_applies_from_its_own_time(league):
    league.add_version("a", SECOND_SOURCE, "2024-01-20T12:00:00Z")
    with open_contest(league.file) as contest:
        time = datetime(2024, 2, 15, 12, tzinfo=UTC)
        contest.repository.add_action(Action(time, "author", "select", "a", 1))
    league.update_season()
    assert_growth(league, "ant", [SECOND] * 5 + [FIRST] * 5)


def test_disqualification_keeps_past_rounds(league):
    rounds = league.update_season(rounds=True)
    arena.disqualify_participant("a", reason="copied", tournament=league.file)
    assert league.update_season(PRICES[:50], rounds=True).equals(rounds)
    row = league.update_season().iloc[-1]
    assert (row.agent, row.status, pd.isna(row["rank"])) == ("ant", "disqualified", True)
    assert_growth(league, "ant", [FIRST] * 10 + [None] * 10)


def test_restatement_is_reported_and_a_dividend_adjustment_is_not(league):
    league.update_season()
    adjusted = PRICES * [0.97, 1, 1]
    assert league.update_season(adjusted[:45]).attrs["notes"] == []
    adjusted.iloc[:35, 1] *= 1.05
    (note,) = league.update_season(adjusted[:50]).attrs["notes"]
    assert "restate 1 scored return" in note
    assert "B on 2024-02-19" in note
    assert_growth(league, "ant", [FIRST] * 20)


def test_new_and_missing_tickers_change_no_column(league):
    league.update_season()
    notes = league.update_season(PRICES[:45].assign(D=1.0)[["D", "C", "B"]]).attrs["notes"]
    assert [note[-2] for note in notes] == ["D", "A"]
    assert league.update_season(PRICES[:50][["C", "A", "B"]]).attrs["notes"] == []
    # A cannot be traded while it is missing, and then gains its whole change since its last price.
    prices = PRICES[:50].copy()
    prices.iloc[40:45, 0] = np.nan
    other = League(league.directory / "gap", prices)
    other.add_version("a", FIRST_SOURCE)
    other.update_season()
    np.testing.assert_allclose(
        league.load_periods()["ant"], other.load_periods()["ant"], atol=1e-12
    )


def test_irreproducible_entry_changes_no_past_period_and_fails_verification(league):
    league.add_version("b", IRREPRODUCIBLE_SOURCE)
    league.update_season()
    periods = league.load_periods()["bee"]
    league.update_season(PRICES[:50])
    np.testing.assert_array_equal(league.load_periods()["bee"][:10], periods)
    result = verify_league(league)
    assert result.status == 1
    assert "bee: 20 of 20 periods differ" in result.out
    assert "ant" not in result.out


@pytest.mark.parametrize(
    ("statement", "fault"),
    [
        ("update season_periods set growth = growth + 1e-6 where period = 2", "2024-02-14"),
        ("update versions set received_at = '2024-02-20T00:00:00+00:00'", "before its receipt"),
        ("update sources set content = cast(content || '#' as blob)", "stored source"),
    ],
)
def test_verify_needs_no_file_and_finds_edits(league, statement, fault):
    league.update_season()
    for name in ("prices.csv", "roster.csv", "tournament.toml", "a.py"):
        (league.directory / name).unlink()
    assert verify_league(league).status == 0
    with closing(sqlite3.connect(league.db)) as connection, connection:
        connection.execute(statement)
    result = verify_league(league)
    assert result.status == 1
    assert fault in " ".join(result.out.split())


def test_update_runs_one_pass_for_each_active_version(league, monkeypatch):
    league.add_version("a", SECOND_SOURCE, "2024-02-15T12:00:00Z")
    league.add_version("b", CRASHING_SOURCE.format(step=33, weights=FIRST))
    league.update_season()
    passes, simulate = [], WorkerContext.simulate_episode

    def record_pass(worker, entrants, episode, *arguments, **options):
        passes.append(episode.stream.steps)
        return simulate(worker, entrants, episode, *arguments, **options)

    monkeypatch.setattr(WorkerContext, "simulate_episode", record_pass)
    league.update_season(PRICES)
    league.update_season()
    assert passes == [69]


def test_host_fault_stores_nothing(league, monkeypatch):
    league.add_version("b", SECOND_SOURCE)
    league.update_season()
    simulate = WorkerContext.simulate_episode

    def fail_for_second_source(worker, entrants, *arguments, **options):
        if SECOND_SOURCE.encode() in entrants[0].factory.submission.files.values():
            raise HostError("the disk is full")
        return simulate(worker, entrants, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(WorkerContext, "simulate_episode", fail_for_second_source)
        with pytest.raises(HostError):
            league.update_season(PRICES[:50])
    assert {len(periods) for periods in league.load_periods().values()} == {10}
    league.update_season()
    assert_growth(league, "bee", [SECOND] * 20)


def test_update_that_another_process_has_overtaken_is_discarded(league):
    league.update_season()
    with open_contest(league.file) as contest:
        repository = contest.repository
        season = repository.load_season("league")
        league.update_season(PRICES[:50])
        repository.save_season(season, repository.load_seed(season.seed_hash), season)
        assert repository.load_season("league").period_count == 20


def test_changed_rules_seed_or_last_date_are_refused(league):
    league.update_season()
    with pytest.raises(InputError, match="another seed"):
        league.update_season(seed=2)
    with pytest.raises(InputError, match="no row for 2024-02-23"):
        league.update_season(PRICES.drop(PRICES.index[39]))
    assert "before the scored ones" in league.update_season(PRICES[:20]).attrs["notes"][0]
    league.file.write_text(league.file.read_text().replace("0.01", "0.02"))
    with pytest.raises(InputError, match=r"began with fee = 0\.01, got 0\.02"):
        league.update_season(PRICES)
    assert_growth(league, "ant", [FIRST] * 10)


def test_incomplete_week_and_price_of_today_wait(tmp_path):
    weekly = League(tmp_path / "weekly", PRICES[:43], 'scored_from = 2024-02-12\nevery = "week"')
    weekly.add_version("a", FIRST_SOURCE)
    assert weekly.update_season(rounds=True).end.tolist() == ["2024-02-16", "2024-02-23"]
    dates = pd.date_range(end=datetime.now(UTC).date(), periods=70)
    daily = League(tmp_path / "daily", PRICES.set_axis(dates), f"scored_from = {dates[-5].date()}")
    assert "wait until 00:00 UTC" in daily.update_season().attrs["notes"][0]
    assert len(daily.load_periods()["ant"]) == 4


def test_without_scored_from_the_season_begins_after_the_first_receipt(tmp_path):
    league = League(tmp_path, PRICES[:40], "fee = 0.01")
    assert league.update_season().empty
    league.add_version("a", FIRST_SOURCE, "2024-02-08T12:00:00Z")
    league.update_season()
    assert_growth(league, "ant", [FIRST] * 10)


def test_standings_have_rank_changes_winners_and_uncertainty(tmp_path):
    prices = PRICES[:40] * 0 + 1
    prices.iloc[32:, 0], prices.iloc[37:, 1] = 1.1, 1.2
    league = League(tmp_path, prices, "scored_from = 2024-02-12")
    league.add_version("a", create_constant_source(1, 0, 0))
    league.add_version("b", create_constant_source(0, 1, 0))
    standings = league.update_season()
    assert standings.agent.tolist() == ["bee", "ant", "cat"]
    assert standings.rank_change.tolist() == [1, -1, -1]
    assert standings.wealth.tolist() == pytest.approx([1.2, 1.1, 1])
    assert standings.round_return.tolist() == pytest.approx([0.2, 0, 0])
    assert standings.rounds_won.tolist() == [1, 1, 0]
    assert standings.rank_high.tolist() == [3, 3, 3]  # One lucky day proves nothing.
    assert league.update_season(by="month").round_return.tolist() == pytest.approx([0.2, 0.1, 0])
