"""Test tournaments with `reinvestment_rate` and `initial_wealth`, against a plain market."""

import sqlite3
from contextlib import closing
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import arena
from arena.engine import scheduler
from arena_agents import TrendFollower

from support.agents import WeightsAgent
from support.clearing import (
    InteractiveScriptedAgent,
    ScriptedAgent,
    ScriptedStates,
    clear_reference_market,
)
from support.commands import COUNTER, run_arena, write_file

RNG = np.random.default_rng(0)
STATES = RNG.choice(3, 30, p=[0.6, 0.3, 0.1]).tolist()
SCRIPTS = dict(zip("abcd", RNG.dirichlet([1, 1, 1], (4, 30)), strict=True))
WEALTHS = {"a": 1.0, "b": 0.05, "c": 3.0, "d": 1.0}
MARKET = {"kind": "arrow", "name": "m", "steps": 60, "n_assets": 3, "reinvestment_rate": 0.6}
TOURNAMENT = """
episodes = 3
submissions = "entries"
allow_feedback = ["full", "market"]
markets = [{ kind = "arrow", name = "m", steps = 60, n_assets = 3, reinvestment_rate = 0.6 }]
agents = [{ use = "constant", initial_wealth = 5 }, { use = "trend-follower" }]
"""
FOLLOWER = """
from arena import Agent

class Follower(Agent):
    feedback = "market"

    def __init__(self, market):
        assert market.reinvestment_rate == 0.6
        self.weights = [0.5, 0.5, 0]

    def allocate(self):
        return self.weights

    def observe(self, step):
        self.weights = 0.9 * step.market_weights + 0.1 * step.payoffs
"""


def run_scripts(scripts, states, rate, interactive="", wealths=WEALTHS, warmup=0, **settings):
    asset_count = len(next(iter(scripts.values()))[0])
    market = ScriptedStates(
        name="m",
        states=states,
        steps=len(states) - warmup,
        warmup=warmup,
        n_assets=asset_count,
        reinvestment_rate=rate,
        survival_threshold=0.5,
    )
    agents = [
        {
            "use": InteractiveScriptedAgent if name in interactive else ScriptedAgent,
            "name": name,
            "script": script,
            "initial_wealth": wealths.get(name, 1),
        }
        for name, script in scripts.items()
    ]
    return arena.run({"markets": [market], "episodes": 1} | settings, agents=agents, seed=1, jobs=1)


def clear_scripts(names, rate, warmup=0):
    """Return the reference history of some agents, then uniform weights and the benchmark."""
    states = STATES[warmup:]
    references = np.full(3, 1 / 3), np.bincount(states) / len(states)
    weights = [SCRIPTS[name][warmup:] for name in names]
    weights += [np.tile(row, (len(states), 1)) for row in references]
    return clear_reference_market(weights, states, rate, [*map(WEALTHS.get, names), 0, 0])


def select_standings(results, mode):
    return results.standings.query("market == 'm' and mode == @mode").set_index("agent")


def sort_episodes(results):
    return results.episodes.sort_values(["episode", "agent", "mode", "opponent"], ignore_index=True)


@pytest.mark.parametrize("interactive", ["", "b", "ab"])
@pytest.mark.parametrize(
    ("rate", "shares", "prices"),
    [
        (0, [0.5, 0.583333, 0.677419, 0.880240], [0.6, 0.741667, 0.538710]),
        (0.5, [0.5, 0.556701, 0.620152, 0.735607], [0.6, 0.744330, 0.510076]),
    ],
)
def test_shares_and_prices_match_the_worked_example(rate, shares, prices, interactive):
    scripts = {"a": [[0.7, 0.3]] * 3, "b": [[0.5, 0.5], [0.8, 0.2], [0.2, 0.8]]}
    results = run_scripts(scripts, [0, 1, 0], rate, interactive, wealths={})
    assert results.get_shares("m", 0)["a"].tolist() == pytest.approx(shares, abs=1e-6)
    assert results.get_prices("m", 0)[0].tolist() == pytest.approx(prices, abs=1e-6)


@pytest.mark.parametrize(("interactive", "warmup"), [("", 0), ("", 7), ("b", 7), ("bd", 0)])
@pytest.mark.parametrize("rate", [0, 0.7])
def test_standings_match_the_reference_in_both_modes(rate, interactive, warmup):
    results = run_scripts(SCRIPTS, STATES, rate, interactive, warmup=warmup)
    for mode in ("free-for-all", "round-robin"):
        for name, row in select_standings(results, mode).iterrows():
            others = "abcd".replace(name, "")
            groups = [name + others] if mode == "free-for-all" else [name + o for o in others]
            gains = np.array([clear_scripts(g, rate, warmup).log_gains[-1] for g in groups])
            regret = np.mean(gains[:, -1] - gains[:, 0])
            cap = 3 * max(1, np.mean(gains[:, -1] - gains[:, -2]))
            regret_score = 100 * np.clip(1 - np.arcsinh(regret) / np.arcsinh(cap), 0, 1)
            assert (row.regret, row.regret_score) == pytest.approx((regret, regret_score))
            assert row.survival == pytest.approx(np.mean(gains[:, 0] >= np.log(0.5)))
    expected = clear_scripts("abcd", rate, warmup)
    assert results.get_shares("m", 0).to_numpy() == pytest.approx(expected.shares[:, :4])
    assert results.get_prices("m", 0).to_numpy() == pytest.approx(expected.prices)


@pytest.mark.parametrize("rate", [0, 0.7])
@pytest.mark.parametrize("interactive", ["", "c"])
def test_an_interactive_agent_observes_prices_and_its_share_at_those_prices(rate, interactive):
    steps = []

    class Observer(InteractiveScriptedAgent):
        def observe(self, step):
            steps.append(step)

    agents = [
        {
            "use": {"b": Observer, interactive: InteractiveScriptedAgent}.get(name, ScriptedAgent),
            "name": name,
            "script": SCRIPTS[name],
            "initial_wealth": WEALTHS[name],
        }
        for name in "abc"
    ]
    market = ScriptedStates(states=STATES, steps=23, warmup=7, n_assets=3, reinvestment_rate=rate)
    arena.run({"markets": [market], "modes": ["free-for-all"]}, agents=agents, episodes=1, jobs=1)
    expected, paid = clear_scripts("abc", rate, 7), (np.arange(23), STATES[7:])
    growth = SCRIPTS["b"][7:][paid]
    shares = expected.shares[:-1, 1] * ((1 - rate) * growth / expected.prices[paid] + rate)
    assert np.array([step.market_weights for step in steps[7:]]) == pytest.approx(expected.prices)
    assert [step.share for step in steps[7:]] == pytest.approx(shares)
    assert [step.growth for step in steps[7:]] == pytest.approx(growth)


def test_a_compiled_interactive_agent_equals_its_stepwise_form():
    class StepwiseTrendFollower(TrendFollower):
        def allocate(self):
            return super().allocate()

    compiled, stepwise = (
        arena.run(
            {"markets": [MARKET | {"warmup": 5}], "episodes": 2},
            agents=["noise-trader", "constant", {"use": use, "name": "t", "initial_wealth": 0.3}],
            seed=1,
            jobs=1,
        ).episodes.log_wealth
        for use in (TrendFollower, StepwiseTrendFollower)
    )
    assert compiled.tolist() == pytest.approx(stepwise.tolist())


@pytest.mark.parametrize("interactive", ["", "d", "bd", "b"])
def test_a_failed_agent_is_left_out_of_every_group(interactive):
    results = run_scripts(SCRIPTS | {"d": SCRIPTS["d"][:20]}, STATES, 0.7, interactive)
    expected = run_scripts({name: SCRIPTS[name] for name in "abc"}, STATES, 0.7, interactive)
    columns = ["score", "survival", "regret", "regret_score", "failed"]
    for mode in ("free-for-all", "round-robin"):
        standings = select_standings(results, mode)[columns]
        pd.testing.assert_frame_equal(
            standings.drop("d"), select_standings(expected, mode)[columns]
        )
        assert standings.loc["d", ["score", "failed"]].tolist() == [0, 1]
    assert results.failures.step.tolist() == [20] * (4 if "d" in interactive else 1)
    shares = results.get_shares("m", 0)
    assert (shares.pop("d") == 0).all()
    pd.testing.assert_frame_equal(shares, expected.get_shares("m", 0))


def test_a_market_in_which_every_agent_fails_has_scores_and_no_prices():
    results = run_scripts({"a": SCRIPTS["a"][:3], "b": SCRIPTS["b"][:3]}, STATES, 0.7, "b")
    assert (results.standings.score == 0).all()
    assert results.get_prices("m", 0).isna().all(axis=None)


@pytest.mark.parametrize(("rate", "status"), [(0, "ruined"), (0.5, "ok")])
def test_a_zero_weight_ruins_only_with_one_step_assets(rate, status):
    results = run_scripts({"a": [[1.0, 0.0]] * 3, "d": [[0.5, 0.5]] * 3}, [1, 0, 1], rate)
    assert set(results.episodes.query("agent == 'a'").status) == {status}
    if rate:
        weights = [[[1, 0]] * 3, [[0.5, 0.5]] * 3]
        expected = clear_reference_market(weights, [1, 0, 1], rate, [1, 1])
        assert results.get_shares("m", 0).to_numpy() == pytest.approx(expected.shares)


def test_a_non_interactive_class_runs_once_per_episode():
    markets = []

    class Uniform(WeightsAgent):
        def __init__(self, market):
            super().__init__(market)
            markets.append(market)

    agents = [Uniform, "constant", "index-fund", "trend-follower", "buy-and-hold"]
    results = arena.run(
        {"markets": [MARKET, {"kind": "prices", "steps": 5}]}, agents=agents, episodes=3
    )
    assert [market.family for market in markets].count("arrow") == 3
    assert select_standings(results, "round-robin").sat_out.to_dict()["buy-and-hold"] == 3


def test_results_depend_on_neither_jobs_nor_entry_order(monkeypatch):
    monkeypatch.setattr(scheduler, "MIN_PARALLEL_SECONDS", 0)
    agents = ["noise-trader", "index-fund:initial_wealth=2", "trend-follower", "constant"]
    first, second = (
        arena.run({"markets": [MARKET]}, agents=order, episodes=2, seed=3, jobs=jobs)
        for order, jobs in ((agents, 1), (agents[::-1], 2))
    )
    pd.testing.assert_frame_equal(sort_episodes(first), sort_episodes(second), check_exact=True)


@pytest.mark.parametrize("kind", ["arrow", "arrow-shifting", "arrow-markov"])
def test_results_tend_to_those_of_one_step_assets_as_the_rate_falls(kind):
    first, second = (
        arena.run(
            {"markets": [MARKET | {"kind": kind, "reinvestment_rate": rate}], "episodes": 2},
            agents=["constant", "noise-trader", "index-fund:initial_wealth=0.1"],
            seed=1,
            jobs=1,
        ).standings[["score", "regret", "survival"]]
        for rate in (0, 1e-13)
    )
    pd.testing.assert_frame_equal(first, second)


@pytest.mark.parametrize("mode", ["free-for-all", "round-robin"])
@pytest.mark.parametrize("agents", [["constant"], ["index-fund"], ["constant", "constant"]])
def test_an_agent_alone_or_with_its_twin_keeps_its_share(agents, mode):
    tournament = {"markets": [MARKET], "modes": [mode], "agents": agents}
    results = arena.run(tournament, episodes=2, seed=1, jobs=1)
    assert (results.standings.survival == 1).all()
    assert (results.standings.regret > 0).all()
    assert results.get_shares("m", 1).to_numpy() == pytest.approx(1 / len(agents))
    assert set(results.paths("m")["mode"]) == {"free-for-all"}


def test_initial_wealth_sets_the_shares_on_a_price_market():
    agents = ["constant:initial_wealth=3", "buy-and-hold"]
    market = {"kind": "prices", "name": "m", "steps": 20}
    results = arena.run({"markets": [market]}, agents=agents, episodes=1, seed=1, jobs=1)
    shares, prices = results.get_shares("m", 0), results.get_prices("m", 0)
    wealth = np.exp(results.episodes.log_wealth.to_numpy()) * [3, 1]
    assert shares.iloc[0].tolist() == pytest.approx([0.75, 0.25])
    assert shares.iloc[-1].tolist() == pytest.approx(wealth / wealth.sum())
    path = results.paths("m").query("agent == 'buy-and-hold' and step == 19")
    assert prices.loc[19].mean() == pytest.approx(np.exp(path.log_wealth.item()), rel=1e-5)


def test_get_shares_rejects_bad_arguments_and_agents_that_change():
    class Drifting(WeightsAgent):
        weights = np.array([0.8, 0.1, 0.1])

    results = arena.run({"markets": [MARKET]}, agents=[Drifting, "constant"], episodes=2, seed=1)
    Drifting.weights = np.array([0.3, 0.4, 0.3])
    for arguments, message in [
        (("x", 0), "no market 'x'"),
        (("m", 2), "from 0 to 1, got 2"),
        (("m", -1), "got -1"),
        (("m", 0), "other shares"),
    ]:
        with pytest.raises(arena.InputError, match=message):
            results.get_shares(*arguments)


@pytest.mark.parametrize(
    ("market", "wealth", "message"),
    [
        ({"reinvestment_rate": 1}, 1, "reinvestment_rate"),
        ({"reinvestment_rate": -0.1}, 1, "reinvestment_rate"),
        ({"kind": "prices"}, 1, "only arrow markets"),
        ({"n_assets": 101}, 1, "over the limit of 100"),
        ({"steps": 10**8}, 1, "weights in one episode"),
        *(({}, wealth, "initial_wealth") for wealth in (0, -1, float("inf"), "1", True)),
    ],
)
def test_invalid_settings_are_rejected(market, wealth, message):
    with pytest.raises(arena.InputError, match=message):
        arena.run({"markets": [MARKET | market]}, agents={"use": "eg", "initial_wealth": wealth})


def test_the_commands_work_with_submissions(working_directory):
    write_file("tournament.toml", TOURNAMENT)
    write_file("entries/counter.py", COUNTER)
    write_file("entries/follower.py", FOLLOWER)
    write_file(
        "entries/broken.py", "def allocate(history):\n    return [1 / (len(history) < 9) / 3] * 3"
    )
    assert run_arena("tournament", "--jobs", 1, "--seed", 1).status == 0
    assert run_arena("verify", "--jobs", 1, "--format", "json").json["verified"]
    assert len(run_arena("show", "broken", "--format", "json").json["failures"]) == 3
    assert run_arena("show", "counter", "--vs", "follower").status == 0
    assert run_arena("report", "-o", "report.html").status == 0
    assert "fundamental value" in Path("report.html").read_text(encoding="utf-8")
    exported = pd.DataFrame(run_arena("export", "--format", "json").json)
    names = ["constant", "trend-follower", "counter", "follower", "broken"]
    pairs = exported.query("mode == 'round-robin' and episode == 0")
    assert sorted(zip(pairs.agent, pairs.opponent, strict=True)) == sorted(permutations(names, 2))
    with closing(sqlite3.connect("arena.db")) as connection, connection:
        totals = connection.execute("select count(*), sum(regret) from episodes").fetchone()
        assert totals == pytest.approx((3 * 5 * 5, exported.regret.sum()))
        connection.execute("update results set uniform_log_wealth = uniform_log_wealth - 1")
        connection.execute("update agents set initial_wealth = 2 where name = 'counter'")
    assert "initial wealth of counter" in run_arena("verify", "--jobs", 1).out


def test_an_added_entry_runs_no_other_submission_again(working_directory):
    logging_counter = COUNTER.replace(
        "self.paid = ", "open('starts', 'a').write('.'); self.paid = "
    )
    write_file(
        "entries/counter.py",
        logging_counter.replace("'starts'", repr(str(Path("starts").resolve()))),
    )
    write_file("tournament.toml", TOURNAMENT)
    options = {"seed": 1, "jobs": 1, "in_process": True}
    arena.run(db="arena.db", **options)
    start_count = len(Path("starts").read_text())
    extended = arena.run(db="arena.db", agents=["noise-trader"], **options)
    assert len(Path("starts").read_text()) == start_count
    fresh = arena.run(agents=["noise-trader"], **options)
    pd.testing.assert_frame_equal(sort_episodes(extended), sort_episodes(fresh), check_exact=True)


@pytest.mark.parametrize("source", [COUNTER, FOLLOWER], ids=["solo", "interactive"])
def test_check_gives_the_score_of_the_tournament(working_directory, source):
    write_file("tournament.toml", TOURNAMENT)
    write_file("entries/entry.py", source)
    result = run_arena(
        "check", "entries/entry.py", "--seed", 1, "--episodes", 3, "--format", "json"
    )
    expected = select_standings(arena.run(seed=1, jobs=1), "free-for-all").loc["entry"]
    market = next(row for row in result.json["standings"] if row["agent"] == "entry")
    assert (market["score"], market["regret"]) == pytest.approx((expected.score, expected.regret))
