"""The results of a task do not depend on how it is split, interrupted or retried."""

from dataclasses import replace

import pytest

import arena
from arena import Agent
from arena.api.tournaments.preparation import prepare_tournament
from arena.core.errors import Failure, HostError
from arena.core.seeds import Seed
from arena.engine import tasks
from arena.engine.context import MAX_TASK_ATTEMPTS, RunContext, WorkerContext
from arena.engine.planner import plan_tasks
from arena.store.repository import open_repository

AGENTS = ["exp3", "dirichlet", "imitator", "price-follower"]
COIN = {"episodes": 1, "markets": [{"kind": "arrow", "steps": 50}]}


def create_tasks(episode_count):
    tournament = prepare_tournament(COIN | {"episodes": episode_count}, agents=AGENTS)
    spec, entrants, config = tournament.spec, tournament.entrants, tournament.sandbox_config
    plan = plan_tasks(spec.markets, entrants, spec.modes, Seed(1), config, lambda *_: {})
    context = RunContext({0: spec.markets[0]}, dict(enumerate(entrants)), Seed(1), config)
    return WorkerContext(context), *plan.create_solo_tasks(), *plan.create_group_tasks()


def split_recursively(task):
    parts = task.split()
    return parts if len(parts) == 1 else [p for part in parts for p in split_recursively(part)]


def iter_result_batches(worker, task_list):
    for task in task_list:
        while task is not None:
            results, task = task.run(worker)
            yield results


def collect_results(worker, task_list):
    return sorted(result for batch in iter_result_batches(worker, task_list) for result in batch)


def create_flaky_agent(error, failure_count):
    """Return a class whose first `failure_count` instances raise `error`."""
    errors = [error] * failure_count

    class Flaky(Agent):
        def allocate(self):
            if errors:
                raise errors.pop()
            return [0.5, 0.5]

    return Flaky


@pytest.mark.parametrize(("is_sequential", "part_count"), [(False, 3 * (3 + 6)), (True, 3 + 6)])
def test_tasks_split_into_single_groups(is_sequential, part_count):
    worker, *task_list = create_tasks(3)
    parts = [
        part
        for task in task_list
        for part in split_recursively(replace(task, is_sequential=is_sequential))
    ]
    assert len(parts) == part_count
    assert collect_results(worker, parts) == collect_results(worker, task_list)


def test_single_episode_reports_after_each_agent(monkeypatch):
    worker, solo_task, _ = create_tasks(1)
    expected = collect_results(worker, [solo_task])
    monkeypatch.setattr(tasks, "TIME_SLICE_SECONDS", -1)
    worker.report_seconds = -1
    assert [len(batch) for batch in iter_result_batches(worker, [solo_task])] == [1] * 4
    assert collect_results(worker, [solo_task]) == expected


def test_report_seconds_extends_the_time_slice(monkeypatch):
    worker, solo_task, _ = create_tasks(3)
    monkeypatch.setattr(tasks, "TIME_SLICE_SECONDS", 0)
    assert len(list(iter_result_batches(worker, [solo_task]))) >= 3
    worker.report_seconds = 1_000
    assert len(list(iter_result_batches(worker, [solo_task]))) == 1


def test_uniform_reference_equals_uniform_agent_with_fees():
    class Uniform(Agent):
        def allocate(self):
            return [0.25] * 4

    market = {"kind": "prices", "steps": 40, "n_assets": 4, "volatility": 0.2}
    with_fee, without_fee = (
        arena.run(
            {"markets": [market | {"fee": fee}]}, agents=[Uniform], episodes=2, seed=1
        ).stored.markets[0]
        for fee in (0.01, 0)
    )
    assert with_fee.uniform == pytest.approx(with_fee.solo.log_wealth[0], abs=1e-12)
    assert (with_fee.uniform < without_fee.uniform).all()


def test_host_error_is_retried():
    agent = create_flaky_agent(HostError("killed"), MAX_TASK_ATTEMPTS - 1)
    assert arena.run(COIN, agents=[agent], seed=1).episodes.status.tolist() == ["ok"]


def test_repeated_host_error_stops_the_run_and_is_not_stored(working_directory):
    agent = create_flaky_agent(HostError("killed"), MAX_TASK_ATTEMPTS)
    with pytest.raises(HostError, match="killed"):
        arena.run(COIN, agents=[agent], seed=1, db="arena.db")
    with open_repository(working_directory / "arena.db") as repository:
        assert not any(repository.load_all_failures(repository.load_run(1)).values())


@pytest.mark.parametrize(("failure_count", "status"), [(1, "ok"), (2, "crashed")])
def test_episode_with_lost_process_is_repeated_once(failure_count, status):
    agent = create_flaky_agent(Failure("crashed", "lost", code="process-lost"), failure_count)
    assert arena.run(COIN, agents=[agent], seed=1).episodes.status.tolist() == [status]
