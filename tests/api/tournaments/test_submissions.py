"""Test how a tournament screens, runs and records submissions."""

import os
import shutil
import signal
import sqlite3
import tomllib
from contextlib import closing, contextmanager

import pandas as pd
import psutil
import pytest

from arena import InputError, run
from arena.api.tournaments import screening
from arena.api.tournaments.preparation import prepare_tournament
from arena.core.errors import Failure, HostError
from arena.engine import scheduler, tasks
from arena.engine.screening import ScreeningTask
from arena.sandbox import selftest
from arena.sandbox.runner import SubmissionRunner

from support.agents import WeightsAgent
from support.commands import COIN, COUNTER, run_arena, write_file
from support.polling import wait_until

SPEC = tomllib.loads(COIN)
INTERACTIVE = COUNTER.replace("(Agent):", "(Agent):\n    feedback = 'market'").replace(
    "step.payoffs", "step.market_weights * step.share"
)
RANDOM = COUNTER.replace("prior=3.0):", "prior=3.0):\n        self.rng = market.rng").replace(
    "step.payoffs", "step.payoffs * self.rng.exponential()"
)


@pytest.fixture(autouse=True)
def skip_absent_builtins(monkeypatch):
    """Screening would otherwise compile every built-in agent."""
    monkeypatch.setattr(screening, "create_absent_builtins", lambda entrants: [])


def test_isolation_modes_give_identical_results(working_directory):
    write_file("entries/random.py", RANDOM)
    write_file("entries/interactive.py", INTERACTIVE)
    write_file("entries/second interactive.py", INTERACTIVE.replace("3.0", "1.0"))
    spec = SPEC | {"allow_feedback": ["full", "market"], "episodes": 2}
    modes = [{}, {"trust": True}, {"in_process": True}]
    first, *others = (
        run(spec, submissions="entries", seed=1, jobs=1, **options).episodes for options in modes
    )
    assert set(first.status) == {"ok"}
    for other in others:
        pd.testing.assert_frame_equal(first, other, rtol=1e-12)


@pytest.mark.parametrize(
    ("settings", "agents", "reason"),
    [
        ({}, [], "allow_feedback is ['bandit', 'full']"),
        ({"allow_feedback": ["market"]}, ["kelly"], "an oracle's weights"),
    ],
)
def test_market_feedback_is_rejected_unless_allowed(working_directory, settings, agents, reason):
    write_file("interactive.py", INTERACTIVE)
    failures = run(
        SPEC | settings, agents=["interactive.py", *agents], seed=1, in_process=True
    ).failures
    assert failures.status.tolist() == ["invalid"] * 4
    assert reason in failures.reason[0]


def test_submission_that_subclasses_an_oracle_gets_no_truth(working_directory):
    write_file(
        "cheat.py", "from arena_agents import Kelly\nclass Cheat(Kelly):\n    oracle = True\n"
    )
    results = run(SPEC, agents=["cheat.py"], seed=1, in_process=True)
    assert set(results.failures.status) == {"crashed"}
    assert "truth" in results.failures.reason[0]
    assert not any(agent.oracle for agent in results.stored.agents)


def test_repeated_timeouts_forfeit_the_later_episodes_even_after_a_resume(
    working_directory, monkeypatch
):
    monkeypatch.setattr(tasks, "TIME_SLICE_SECONDS", 0)
    write_file("slow.py", "def allocate(history):\n    while True: pass\n")
    spec = SPEC | {"limits": {"step_seconds": 0.05}}
    run(spec, agents=["slow.py"], episodes=2, seed=1, jobs=1, db="a.db")
    failures = run(spec, agents=["slow.py"], episodes=6, seed=1, jobs=1, db="a.db").failures
    assert failures.status.tolist() == ["timeout"] * 6
    assert failures.reason.str.contains("forfeited").tolist() == [False] * 3 + [True] * 3


def test_forfeits_do_not_depend_on_the_worker_count(working_directory, monkeypatch):
    monkeypatch.setattr(tasks, "TIME_SLICE_SECONDS", 0)
    monkeypatch.setattr(scheduler, "MIN_PARALLEL_SECONDS", 0)
    write_file("intermittent.py", RANDOM + "        while step.t == 0 == step.payoffs[0]: pass\n")
    spec = SPEC | {"limits": {"step_seconds": 0.05}, "episodes": 24}
    one, two = (run(spec, agents=["intermittent.py"], seed=1, jobs=jobs) for jobs in (1, 2))
    pd.testing.assert_frame_equal(one.episodes, two.episodes)
    statuses = two.episodes.query("agent == 'intermittent'").status.tolist()
    assert statuses[0] == "ok"
    assert (~two.failures.reason.str.contains("forfeited")).sum() == 3 < statuses.count("timeout")


def test_screening_draws_each_market_once(working_directory, monkeypatch):
    episodes, run_task = [], ScreeningTask.run

    def run_and_record(task, worker):
        result = run_task(task, worker)
        episodes.extend(worker.screening_episodes.values())
        return result

    monkeypatch.setattr(ScreeningTask, "run", run_and_record)
    run(SPEC, agents=[write_file("mine.py", COUNTER)], seed=1, jobs=1, in_process=True)
    assert len(set(map(id, episodes))) <= 2 < len(episodes)  # One is for the submissions.


@pytest.mark.parametrize(("timeout_count", "status"), [(1, "ok"), (2, "timeout")])
def test_import_timeout_is_retried_in_one_later_run(
    working_directory, monkeypatch, timeout_count, status
):
    def raise_timeout(*_):
        raise Failure("timeout", "the import took too long", code="import-timeout")

    def run_statuses():
        rows = run(SPEC, agents=["mine.py"], seed=1, in_process=True, db="a.db").episodes
        return set(rows[rows.agent == "mine"].status)

    write_file("mine.py", COUNTER)
    with monkeypatch.context() as patch:
        patch.setattr(SubmissionRunner, "inspect_submission", raise_timeout)
        for _ in range(timeout_count):
            assert run_statuses() == {"timeout"}
    assert run_statuses() == {status}


def test_agent_leaves_its_group_at_the_step_of_its_timeout(working_directory):
    shares = []

    class ShareRecorder(WeightsAgent):
        feedback = "market"

        def observe(self, step):
            shares.append(step.share)

    spec = {"episodes": 1, "modes": ["round-robin"], "markets": [{"kind": "arrow", "steps": 4}]}
    write_file("mine.py", "def allocate(history):\n    return [0.5, 0.5]\n")
    options = {"seed": 1, "in_process": True, "db": "a.db"}
    run(spec, agents=["mine.py"], **options)
    with closing(sqlite3.connect("a.db")) as db, db:
        db.execute(
            "update results set status = 'timeout', log_wealth = null, failed_step = 2"
            " where series = (select series from places where agent = 0)"
        )
    run(spec, agents=["mine.py", ShareRecorder], **options)
    assert shares == pytest.approx([0.5, 0.5, 1, 1])


def test_interactive_agent_forfeits_each_group_even_after_a_resume(
    working_directory,
):
    write_file("slow.py", INTERACTIVE.replace("return self.paid /", "while True: pass  #"))
    spec = SPEC | {"limits": {"step_seconds": 0.02}, "allow_feedback": ["market"]}
    for count in (2, 5):
        results = run(spec, agents=["slow.py"], episodes=count, seed=1, jobs=1, db="a.db")
    forfeits = results.failures[results.failures.reason.str.contains("forfeited")]
    assert (len(results.failures), sorted(forfeits.episode)) == (15, [3, 3, 3, 4, 4, 4])


def test_submissions_are_rejected_without_a_sandbox(working_directory, monkeypatch):
    monkeypatch.setattr(selftest, "get_sandbox_error", lambda: "this is not Linux")
    write_file("cup.toml", COIN)
    write_file("plugins/mine.py", COUNTER)
    result = run_arena("tournament", "cup.toml", "--submissions", "plugins")
    assert result.status == 2
    assert all(text in result.err for text in ("this is not Linux", "--trust", "--in-process"))
    assert not (working_directory / "arena.db").exists()

    default_tournament = prepare_tournament(None)
    assert "Going on without the submissions in plugins" in default_tournament.notes[0]
    assert "mine" not in [entrant.name for entrant in default_tournament.entrants]
    assert prepare_tournament(None, isolation="trusted").entrants[-1].name == "mine"


def test_failure_is_stored_with_the_last_output(working_directory):
    write_file(
        "mine.py", "def allocate(history):\n    print('step', len(history))\n    return [1, 0]\n"
    )
    failure = run(SPEC, agents=["mine.py"], seed=1, jobs=1).failures.iloc[0]
    assert failure.status == "ruined"
    assert failure.output.endswith(f"step {failure.step}\n")


def test_submission_directory_that_holds_the_database_is_rejected(working_directory):
    write_file("mine/agent.py", COUNTER)
    run(SPEC, db="mine/a.db")
    with pytest.raises(InputError, match=r"directory of the submission .?mine"):
        run(SPEC, agents=["mine"], db="mine/a.db")


def test_printed_text_stays_out_of_json_output(working_directory):
    write_file("cup.toml", COIN)
    write_file("noisy.py", "print('hello')\n" + COUNTER + "        print(step)\n")
    result = run_arena(
        "tournament", "cup.toml", "--agent", "noisy.py", "--in-process", "--format", "json"
    )
    assert {row["failed"] for row in result.json["standings"]} == {0}


def test_directory_with_one_module_and_unseeded_generators_verifies(working_directory):
    write_file("cup.toml", COIN)
    write_file(
        "entries/ann/strategy.py",
        "import numpy as np, random\nrng = np.random.default_rng()\n"
        "def allocate(history):\n    return rng.dirichlet([9, 9 + random.Random().random()])\n",
    )
    results = run("cup.toml", submissions="entries", seed=1, jobs=1, db="arena.db")
    assert set(results.episodes.query("agent == 'ann'").status) == {"ok"}
    assert run_arena("verify").status == 0


def test_episode_whose_process_is_killed_is_run_again(working_directory, monkeypatch):
    open_agent, killed = SubmissionRunner.open_agent, []

    @contextmanager
    def open_and_kill(*arguments, **options):
        with open_agent(*arguments, **options) as agent:
            if len(killed) < 2 and next(is_selected):
                killed.append(int(agent.get_output()))
                os.kill(killed[-1], signal.SIGKILL)
                wait_until(lambda: not psutil.pid_exists(killed[-1]))
            yield agent

    is_selected = iter([True, False, False, True])
    monkeypatch.setattr(SubmissionRunner, "open_agent", open_and_kill)
    write_file("mine.py", "import os\ndef allocate(h): print(os.getpid()); return [0.5, 0.5]")
    spec = {"episodes": 4, "markets": [{"kind": "arrow", "steps": 7}]}
    results = run(spec, agents=["mine.py"], seed=1, jobs=1)
    assert len(killed) == 2 and results.episodes.status.tolist() == ["ok"] * 4


def test_full_disk_stops_the_run_and_stores_no_failure(working_directory, monkeypatch):
    options = {"agents": [write_file("mine.py", COUNTER)], "seed": 1, "jobs": 1, "db": "a.db"}
    usage = shutil.disk_usage(".")._replace(free=0)
    with monkeypatch.context() as patch, pytest.raises(HostError, match="set TMPDIR"):
        patch.setattr(shutil, "disk_usage", lambda path: usage)
        run(SPEC, **options)
    assert set(run(SPEC, **options).episodes.status) == {"ok"}
