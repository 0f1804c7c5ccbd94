"""Load stored runs for the views, once or by polling."""

import time
from collections.abc import Generator, Iterable
from dataclasses import replace
from pathlib import Path

from arena.core.hooks import ProgressReporter
from arena.core.records import RunResults, RunSummary
from arena.store.repository import Repository, open_repository
lazy from arena.core.recordings import PriceRecording
lazy from arena.report.views.leaderboard import MAX_NOTES, count_agent_failures
lazy from arena.report.views.scored_run import ScoredRun, resolve_agent_name
lazy from arena.scoring.standings import compute_standings
lazy from arena.scoring.timeline import compute_timeline, count_timeline_episodes

POLL_INTERVAL_SECONDS = 0.5
STALL_SECONDS = 30
WATCH_IDLE_FACTOR = 4
"""Seconds of sleep per second of work, so that watching does not slow the tournament."""


def list_runs(db_path: Path) -> list[RunSummary]:
    """Return a summary of each run in the database."""
    with open_repository(db_path) as repository:
        return repository.list_runs()


def load_results(db_path: Path, run: str | None) -> RunResults:
    """Load `run`, which is a number, a name, or None for the latest."""
    with open_repository(db_path) as repository:
        return repository.load_run(repository.find_run(run))


def poll_leaderboard(
    db_path: Path,
    run: str | None,
    *,
    mode: str | None = None,
    market: str | None = None,
    rank_by: str | None = None,
    survival_threshold: float | None = None,
    reporter: ProgressReporter,
) -> Generator[ScoredRun]:
    """Yield the standings of `run` now, and after each change until it is finished.

    Each item has the failures that the leaderboard of `mode` and `market` explains.

    Raises:
        InputError: If the run, mode or market does not exist, or a scoring option is invalid.
    """
    with open_repository(db_path) as repository:
        run_id = repository.find_run(run)
        while True:
            version, start_time = repository.get_data_version(), time.monotonic()
            scored_run = _score_run(repository, run_id, rank_by, survival_threshold)
            failed_agents = list(
                count_agent_failures(scored_run, scored_run.standings.select(mode, market)[0])
            )
            yield _add_failures(repository, scored_run, failed_agents[:MAX_NOTES])
            if scored_run.results.finished:
                return
            time.sleep(WATCH_IDLE_FACTOR * (time.monotonic() - start_time))
            if not _wait_for_change(repository, version, STALL_SECONDS):
                reporter.log_message(
                    "Waiting for results. If the tournament has stopped, run it again to resume."
                )
                _wait_for_change(repository, version, float("inf"))


def load_scored_run(
    db_path: Path,
    run: str | None,
    *,
    agent: str | None = None,
    rank_by: str | None = None,
    survival_threshold: float | None = None,
) -> ScoredRun:
    """Load `run` with its timelines, and the failures of `agent` or by default of all agents.

    Raises:
        InputError: If the run or agent does not exist, or a scoring option is invalid.
    """
    with open_repository(db_path) as repository:
        run_id = repository.find_run(run)
        scored_run = _score_run(repository, run_id, rank_by, survival_threshold)
        results, thresholds = scored_run.results, scored_run.standings.thresholds
        if agent is None:
            scored_run = replace(scored_run, failures=repository.load_all_failures(results))
        else:
            scored_run = _add_failures(repository, scored_run, [resolve_agent_name(results, agent)])
        timelines = {
            item.market.name: compute_timeline(
                item,
                repository.load_paths(run_id, index, count_timeline_episodes(item)),
                thresholds[item.market.name],
            )
            for index, item in enumerate(results.markets)
        }
        prices = {
            item.market.name: PriceRecording.unpack(content)
            for index, item in enumerate(results.markets)
            if (content := repository.load_price_recording(run_id, index))
        }
    return replace(scored_run, timelines=timelines, prices=prices)


def _score_run(
    repository: Repository, run_id: int, rank_by: str | None, survival_threshold: float | None
) -> ScoredRun:
    results = repository.load_run(run_id)
    standings = compute_standings(results, rank_by=rank_by, survival_threshold=survival_threshold)
    return ScoredRun(results, standings)


def _add_failures(repository: Repository, run: ScoredRun, agents: Iterable[str]) -> ScoredRun:
    run_id = run.results.run.id
    failures = {name: repository.load_failures(run_id, run.agent_indices[name]) for name in agents}
    return replace(run, failures=failures)


def _wait_for_change(repository: Repository, version: int, timeout_seconds: float) -> bool:
    deadline = time.monotonic() + timeout_seconds
    while time.monotonic() < deadline:
        time.sleep(POLL_INTERVAL_SECONDS)
        if repository.get_data_version() != version:
            return True
    return False
