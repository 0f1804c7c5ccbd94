"""Score the queued versions of a served contest, and publish its leaderboard."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from arena.api.contests.contest import Contest, add_grade_entrants
from arena.api.sandboxing import create_sandbox_config
from arena.api.seasons.season import update_season_board
from arena.api.seasons.updates import find_live_market
from arena.api.serving.served_files import ServedFiles, ServiceConfig
from arena.api.tournaments.execution import execute_tournament
from arena.api.tournaments.preparation import Tournament
from arena.config.spec import TournamentSpec
from arena.core.errors import ArenaError
from arena.core.hooks import ProgressReporter
from arena.core.participants import Version
from arena.core.records import FailureRecord
from arena.core.seeds import Seed
from arena.engine.entrants import Entrant, merge_entrants
from arena.engine.executors import LocalWorkerPool
from arena.engine.hashing import compute_digest
from arena.participants.rules import resolve_entry
from arena.report.document import Document
from arena.report.renderers.html import render_fragment
from arena.report.renderers.wire import encode_document
from arena.report.views.scored_run import ScoredRun
from arena.report.views.server import build_board_document, create_feedback
from arena.scoring.standings import compute_standings
from arena.store.repository import Repository, open_repository
from arena.store.server import Job, PublishedLeaderboard

TIME_SLICE_SECONDS = 20.0
"""How long a job runs while another participant waits. It doubles each time the job yields."""
PUBLIC_SEED, PUBLIC_EPISODE_COUNT = Seed(0), 2
"""The episodes on which a failure is repeated, for a traceback that its author may read."""

_PROGRESS_INTERVAL_SECONDS = 0.5
_PUBLISH_IDLE_FACTOR = 4
"""While jobs wait, the seconds of scoring per second of computing standings."""
_PUBLISH_RETRY_SECONDS = 10

_logger = logging.getLogger(__name__)


class _PreemptedError(Exception):
    pass


class QueueWorker:
    """Runs jobs one at a time in this process, which keeps its kernels loaded between them."""

    def __init__(self, config: ServiceConfig, repository: Repository, lease: str) -> None:
        self._config, self._repository, self._lease = config, repository, lease
        self._files = ServedFiles(config)
        self._update_job = partial(repository.update_job, lease)
        self._published_files_key: str | None = None
        self._data_version: int | None = None
        self._next_publish_time = self._next_retry_time = 0.0
        repository.postpone_job(lease)  # After a fault of the database, it may still hold a job.

    def run_next_job(self) -> bool:
        """Validate and score the next version in the queue, and return whether there was one.

        A fault that is not the entry's requeues the job. Its stored results are reused.
        """
        self._repository.enqueue_versions()
        if (job := self._repository.lease_job(self._lease)) is None:
            return False
        try:
            message = self._run_job(job)
        except _PreemptedError:
            message, count = "Paused, so that others get a turn.", job.preemption_count + 1
            self._update_job(message, state="queued", preemption_count=count)
        except Exception as error:
            _log_fault(f"Scoring the version with id {job.version_id}", error)
            self._repository.postpone_job(self._lease)
        else:
            self._data_version = None  # This connection's own commits do not change it.
            self.publish_leaderboard()
            self._update_job(message, state="finished", progress=1)
        return True

    def publish_leaderboard(self) -> None:
        """Update the leaderboard if its inputs have changed. A fault keeps the previous one."""
        start_time = time.monotonic()
        if start_time < self._next_retry_time:
            return
        if start_time < self._next_publish_time and any(self._repository.list_queue().values()):
            return
        try:
            self._files.reload_files()
            data_version = self._repository.get_data_version()
            # The first update also loads the kernels, before any upload needs them.
            files_key = self._files.key
            if find_live_market(self._files.spec):  # A price dated today is scored tomorrow.
                files_key += datetime.now(UTC).date().isoformat()
            has_new_files = files_key != self._published_files_key
            if data_version == self._data_version and not has_new_files:
                return
            snapshot_at, versions = time.time(), self._list_board_versions()
            key = compute_digest(files_key, [(alias, v.id) for alias, v in versions])
            if has_new_files or not self._repository.has_leaderboard(key):
                document = self._build_leaderboard(versions)
                content = render_fragment(document), encode_document(document)
                self._repository.save_leaderboard(PublishedLeaderboard(key, *content), snapshot_at)
                duration = time.monotonic() - start_time
                self._next_publish_time = time.monotonic() + _PUBLISH_IDLE_FACTOR * duration
            self._data_version, self._published_files_key = data_version, files_key
        except Exception as error:
            _log_fault("Updating the leaderboard", error)
            self._next_retry_time = time.monotonic() + _PUBLISH_RETRY_SECONDS

    def _build_leaderboard(self, versions: Sequence[tuple[str, Version]]) -> Document:
        spec, contest = self._files.spec, Contest(self._files.spec, self._repository)
        if season_board := update_season_board(contest, self._config.isolation):
            return season_board
        entrants = add_grade_entrants(spec, self._files.entrants)
        entrants += [contest.create_entrant(version, alias) for alias, version in versions]
        run, deadline = self._run_entrants(spec, entrants), spec.settings.deadline
        now = datetime.now(deadline.tzinfo if deadline else UTC)
        return build_board_document(run, now)

    def _list_board_versions(self) -> list[tuple[str, Version]]:
        """Return each alias with the version that counts among those already scored."""
        spec, board_versions = self._files.spec, []
        scored_ids = self._repository.list_scored_versions()
        for entry in Contest(spec, self._repository).list_entries():
            versions = [version for version in entry.versions if version.id in scored_ids]
            actions = self._repository.list_actions(entry.participant.id)
            scored_entry = resolve_entry(entry.participant, versions, actions, spec.settings)
            if version := scored_entry.version:
                board_versions.append((entry.participant.alias, version))
        return board_versions

    def _run_job(self, job: Job) -> str:
        """Store the version's validity and feedback, and return the last line of its log."""
        self._files.reload_files()
        spec = self._files.spec
        contest = Contest(spec, self._repository)
        version = self._repository.get_version(job.version_id)
        if version.status == "pending":
            self._update_job("Checking it in the sandbox.")
            (version,) = contest.validate_versions([version], self._config.isolation)
        if version.status == "rejected":
            return "Rejected."
        self._update_job("Scoring it on the practice markets.")
        entrant = contest.create_entrant(version)
        reporter = _JobReporter(self._repository, self._lease, job)
        run = self._run_entrants(spec, [entrant], reporter=reporter)
        failures = self._repository.load_failures(run.results.run.id, 0)
        feedback = create_feedback(run, failures, self._repeat_failures(spec, entrant, failures))
        self._update_job(feedback=feedback)
        return "Scored."

    def _repeat_failures(
        self, spec: TournamentSpec, entrant: Entrant, failures: Sequence[FailureRecord]
    ) -> list[FailureRecord]:
        """Return the failures of `entrant` on public episodes of the markets in which it failed.

        An entry can write what it saw into an exception, so this shows it no secret seed's episode
        and no price file.
        """
        names = {record.market for record in failures if not record.failure.is_skip}
        markets = tuple(
            market.model_copy(update={"episodes": PUBLIC_EPISODE_COUNT})
            for market in spec.markets
            if market.name in names and not market.input_paths
        )
        if not markets:
            return []
        run = self._run_entrants(replace(spec, markets=markets), [entrant], PUBLIC_SEED)
        return self._repository.load_failures(run.results.run.id, 0)

    def _run_entrants(
        self,
        spec: TournamentSpec,
        entrants: Sequence[Entrant],
        seed: Seed | None = None,
        reporter: ProgressReporter | None = None,
    ) -> ScoredRun:
        """Compute the missing results of a temporary run, by default on the tournament's seed."""
        config, repository = self._config, self._repository
        entrants = merge_entrants(entrants)
        sandbox = create_sandbox_config(entrants, config.isolation, [config.database_path], spec)
        self._repository.reset_temporary_runs()
        run_id = execute_tournament(
            Tournament(spec, entrants, sandbox),
            repository,
            seed or repository.ensure_secret_seed(spec.settings.name),
            LocalWorkerPool(1),
            reporter or ProgressReporter(),
            detect_copies=False,
        )
        results = repository.load_run(run_id)
        return ScoredRun(results, compute_standings(results))


class _JobReporter(ProgressReporter):
    """Stores a job's progress, and interrupts it after its time slice if another job waits."""

    def __init__(self, repository: Repository, lease: str, job: Job) -> None:
        self._repository, self._lease, self._progress = repository, lease, job.progress
        self._time_slice_seconds = TIME_SLICE_SECONDS * 2**job.preemption_count

    @contextmanager
    def track_phase(self, title: str, total: float) -> Iterator[Callable[[float], None]]:
        start_time = update_time = time.monotonic()
        completed = 0.0

        def advance(amount: float) -> None:
            nonlocal completed, update_time
            completed, now = completed + amount, time.monotonic()
            if now - update_time < _PROGRESS_INTERVAL_SECONDS or completed >= total * 0.999:
                return
            update_time, progress = now, self._progress + (1 - self._progress) * completed / total
            self._repository.update_job(self._lease, progress=progress)
            is_expired = now - start_time > self._time_slice_seconds
            if is_expired and any(self._repository.list_queue().values()):
                raise _PreemptedError

        yield advance


@contextmanager
def open_queue_worker(config: ServiceConfig, lease: str) -> Iterator[QueueWorker]:
    """Open the database for a worker, whose unique name is `lease`.

    Raises:
        InputError: If the contest's files or the database are invalid.
        HostError: If the database cannot be written.
    """
    with open_repository(config.database_path) as repository:
        yield QueueWorker(config, repository, lease)


def _log_fault(action: str, error: Exception) -> None:
    is_expected = isinstance(error, ArenaError)
    _logger.error("%s failed, and will be retried: %s", action, error, exc_info=not is_expected)
