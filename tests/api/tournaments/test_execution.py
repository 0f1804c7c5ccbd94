import hashlib
import random
import subprocess
import sys
import tomllib
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest

import arena
from arena import Agent, InputError, MarketKind, Stream
from arena.engine import scheduler

from support.agents import WeightsAgent
from support.commands import COIN, COUNTER, write_file

COIN_TOURNAMENT = tomllib.loads(COIN)
MIXED_TOURNAMENT = {
    "episodes": 5,
    "markets": [
        {"kind": "arrow-shifting", "steps": 300},
        {"kind": "prices", "steps": 100, "fee": 0.01},
        {"kind": "historical", "dataset": "ecb", "every": "month", "steps": 50},
    ],
}


def get_log_wealth(results, agent):
    return results.episodes.query("agent == @agent").log_wealth.tolist()


class GlobalRandomAgent(Agent):
    def allocate(self):
        weights = np.random.rand(self.market.n_assets) + random.random()  # noqa: NPY002
        return weights / weights.sum()


class RaisingAgent(Agent):
    def __init__(self, market):
        raise RuntimeError("no")


def test_results_do_not_depend_on_job_count(monkeypatch):
    monkeypatch.setattr(scheduler, "MIN_PARALLEL_SECONDS", 0)
    agents = ["exp3", "eg", "imitator", "price-follower", GlobalRandomAgent]
    serial, parallel = (
        arena.run(MIXED_TOURNAMENT, agents=agents, seed=3, jobs=jobs) for jobs in (1, 2)
    )
    pd.testing.assert_frame_equal(serial.episodes, parallel.episodes, check_exact=True)
    pd.testing.assert_frame_equal(serial.standings, parallel.standings, check_exact=True)


def test_result_depends_on_seed_but_not_on_other_agents():
    alone = arena.run(MIXED_TOURNAMENT, agents=["exp3"], seed=3)
    with_others = arena.run(
        MIXED_TOURNAMENT, agents=[RaisingAgent, "ucb1", GlobalRandomAgent, "exp3"], seed=3
    )
    assert get_log_wealth(alone, "exp3") == get_log_wealth(with_others, "exp3")
    assert len(set(get_log_wealth(alone, "exp3"))) == 15
    assert not set(get_log_wealth(alone, "exp3")) & set(
        get_log_wealth(arena.run(MIXED_TOURNAMENT, agents="exp3", seed=4), "exp3")
    )


def test_agents_share_episodes_but_not_random_numbers():
    agents = [{"use": use, "name": use + tag} for use in ("dirichlet", "exp3") for tag in "12"]
    results = arena.run(COIN_TOURNAMENT, agents=agents, seed=1)
    assert get_log_wealth(results, "dirichlet1") == get_log_wealth(results, "dirichlet2")
    assert get_log_wealth(results, "exp31") != get_log_wealth(results, "exp32")


def test_agent_generator_does_not_disclose_seed():
    entropies = []

    class EntropyRecorder(GlobalRandomAgent):
        def __init__(self, market):
            super().__init__(market)
            entropies.append(market.rng.bit_generator.seed_seq.entropy)

    results = arena.run(COIN_TOURNAMENT, agents=[EntropyRecorder], seed=7)
    assert len(set(entropies)) == 4
    assert min(entropies) > 2**100
    assert results.seed_hash == hashlib.sha256(b"7").hexdigest()


def test_failing_class_is_reported_and_run_continues(capsys):
    results = arena.run(COIN_TOURNAMENT, agents=[RaisingAgent], seed=1)
    assert (
        "RaisingAgent failed: RuntimeError: no (test_execution.py, line" in capsys.readouterr().err
    )
    assert results.failures.status.tolist() == ["crashed"] * 4
    last = results.standings.query("market == 'all'").iloc[-1]
    assert (last.agent, last.score, last.survival, last.failed) == ("RaisingAgent", 0, 0, 4)


def test_agent_skips_unsupported_family():
    rows = arena.run(MIXED_TOURNAMENT, agents=["buy-and-hold", "kelly"], seed=1).episodes
    statuses = rows.groupby(["agent", "market"]).status.first()
    assert statuses["buy-and-hold"].to_dict() == {
        "arrow-shifting": "sat-out", "historical": "ok", "prices": "ok"
    }  # fmt: skip
    assert statuses["kelly"].tolist() == ["ok", "sat-out", "sat-out"]


@pytest.mark.parametrize("models", [[[0.8, 0.2]], [[0.8, 0.2], [0.4, 0.6]]])
def test_agent_skips_markets_that_its_parameters_do_not_fit(models):
    rows = arena.run(MIXED_TOURNAMENT, agents={"use": "bayes", "models": models}, seed=1).episodes
    assert rows.groupby("market").status.first().tolist() == ["ok", "sat-out", "sat-out"]
    with pytest.raises(InputError, match="bayes on the market 'arrow-shifting'"):
        arena.run(MIXED_TOURNAMENT, agents={"use": "bayes", "models": [[0.5, 0.3, 0.2]]})


def test_run_writes_no_file_and_preserves_global_random_state(working_directory):
    random_state = random.getstate(), np.random.get_state()[1].tolist()  # noqa: NPY002
    first, second = (arena.run(COIN_TOURNAMENT, agents=[GlobalRandomAgent]) for _ in range(2))
    assert (random.getstate(), np.random.get_state()[1].tolist()) == random_state  # noqa: NPY002
    assert first.seed_hash != second.seed_hash
    assert not list(working_directory.iterdir())


def test_per_asset_parameters_follow_permutation(working_directory):
    write_file(
        "p.csv", "date,A,B,C\n2020-01-01,10,10,10\n2020-01-02,20,30,50\n2020-01-03,40,90,250\n"
    )
    market = {"kind": "historical", "file": "p.csv", "jumps": "keep", "models": [[0, 0, 1]]}
    agents = ["constant:weights=[0,1,0]", "bayes"]
    results = arena.run({"markets": [market]}, agents=agents, episodes=12, seed=1)
    assert np.exp(get_log_wealth(results, agents[0])) == pytest.approx(9)
    assert np.exp(get_log_wealth(results, "bayes")) == pytest.approx(25)


def test_only_steps_from_scored_from_count_in_groups(working_directory):
    write_file(
        "p.csv", "date,A,B\n2020-01-01,1,1\n2020-01-02,9,1\n2020-01-03,9,2\n2020-01-04,9,4\n"
    )
    shares = []

    class ShareRecorder(WeightsAgent):
        feedback = "market"

        def observe(self, step):
            shares.append(step.share)

    market = {
        "kind": "historical",
        "file": "p.csv",
        "jumps": "keep",
        "values": "prices",
        "scored_from": "2020-01-03",
    }
    document = {"modes": ["free-for-all"], "episodes": 1, "markets": [market]}
    rows = arena.run(document, agents=["constant:weights=[1,0]", ShareRecorder], seed=1).episodes
    assert np.exp(rows.log_wealth).tolist() == pytest.approx([1, 2.25])
    assert np.exp(rows.regret).tolist() == pytest.approx([4, 4 / 2.25])
    assert shares == pytest.approx([5 / 14, 1.5 / 2.5, 2.25 / 3.25])


def test_paths_end_at_stored_result():
    results = arena.run(COIN_TOURNAMENT, seed=1)
    final_points = results.paths("coin").query("step == 200").sort_values(["episode", "agent"])
    assert final_points.regret.tolist() == pytest.approx(results.episodes.regret.tolist(), abs=1e-4)


def test_names_are_unique_and_repeated_agent_enters_once(working_directory):
    write_file("entries/bayes.py", COUNTER)
    agents = ["exp3", "entries/bayes.py", "eg:eta=0.1,floor=0.01"]
    results = arena.run(
        COIN_TOURNAMENT, agents=agents, submissions="entries", in_process=True, seed=1
    )
    names = [agent.name for agent in results.stored.agents]
    assert names == ["bayes", "exp3", "bayes-2", "eg:eta=0.1,floor=0.01"]


class Alternating(MarketKind):
    family: ClassVar = "arrow"
    period: int = 1

    def draw(self, rng):
        return Stream(np.arange(self.steps) // self.period % 2, 2)


def test_unregistered_market_kind_runs():
    results = arena.run(
        COIN_TOURNAMENT, markets=[Alternating(steps=10)], agents=["constant"], seed=1
    )
    rows = results.episodes.query("market == 'Alternating' and agent == 'constant'")
    assert rows.regret.tolist() == pytest.approx([0] * 4, abs=1e-12)


def test_broken_market_kind_is_reported_before_any_write(working_directory):
    with pytest.raises(
        InputError, match=r"'Alternating' could not be drawn: .* not \('arrow', 10, 3"
    ):
        arena.run(COIN_TOURNAMENT, markets=[Alternating(steps=10, n_assets=3)], db="a.db")
    assert not list(working_directory.iterdir())


def test_script_without_main_guard_runs_once_with_workers(working_directory):
    script = COUNTER + (
        "import arena, arena.engine.scheduler\n"
        "arena.engine.scheduler.MIN_PARALLEL_SECONDS = 0\n"
        f"print(len(arena.run({COIN_TOURNAMENT}, agents=[Counter], jobs=2).episodes))\n"
    )
    result = subprocess.run(
        [sys.executable, write_file("s.py", script)], capture_output=True, text=True
    )
    assert (result.stdout, result.stderr) == ("12\n", "")
