"""Run a `Tournament` into a database, for `arena tournament` and `arena.run`."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

from arena.agent import Array
from arena.api.tournaments.execution import execute_tournament
from arena.api.tournaments.preparation import Tournament
from arena.api.tournaments.secret_seeds import assign_seed, validate_seed_choice
from arena.config.registry import is_builtin
from arena.core.errors import InputError
from arena.core.hooks import ProgressReporter
from arena.core.records import FailureRecord, ResultKey, RunResults
from arena.core.seeds import Seed
from arena.engine.executors import LocalWorkerPool, WorkerPool
from arena.store.repository import Repository, open_repository
lazy from arena.engine.cluster import connect_cluster


@contextmanager
def run_tournament(
    tournament: Tournament,
    database_path: Path | None,
    seed: int | str | None,
    jobs: int | None,
    scheduler: str | None,
    reporter: ProgressReporter,
) -> Iterator[tuple[Repository, int]]:
    """Compute the results that the database lacks, and yield its repository and the run's id.

    Args:
        tournament: The result of `prepare_tournament`.
        database_path: The database, or None for one in memory.
        seed: A number, or the name of a secret seed. None means the tournament's name.
        jobs: The number of local workers, or None for one per core.
        scheduler: The address of a Dask scheduler, to use instead of local workers.
        reporter: Receives progress and notes.

    Raises:
        InputError: If the seed is not the committed one, or a market or the database is invalid.
        HostError: If the machine fails. The same call resumes the run.
    """
    seed_choice = validate_seed_choice(tournament, seed, database_path)
    _validate_plugin_markets(tournament)
    with (
        open_worker_pool(jobs, scheduler) as pool,
        open_repository(database_path, create=True) as repository,
    ):
        tournament, run_seed = assign_seed(tournament, seed_choice, repository)
        for note in tournament.notes:
            reporter.log_message(note)
        run_id = execute_tournament(tournament, repository, run_seed, pool, reporter)
        if database_path is not None:  # Otherwise the versions are in the contest's database.
            repository.add_run_versions(run_id, tournament.version_ids)
        yield repository, run_id


def run_in_memory(
    tournament: Tournament, seed: Seed
) -> tuple[RunResults, list[dict[ResultKey, Array]], dict[str, list[FailureRecord]]]:
    """Run `tournament` on one core, without a database file or copy detection.

    Returns:
        The results, all wealth paths of each market, and the failures by agent name.
    """
    with open_repository(None, create=True) as repository:
        run_id = execute_tournament(
            tournament,
            repository,
            seed,
            LocalWorkerPool(1),
            ProgressReporter(),
            detect_copies=False,
        )
        results = repository.load_run(run_id)
        paths = [repository.load_paths(run_id, index) for index in range(len(results.markets))]
        return results, paths, repository.load_all_failures(results)


def open_worker_pool(jobs: int | None, scheduler: str | None) -> AbstractContextManager[WorkerPool]:
    """Return the Dask cluster at the address `scheduler`, or else `jobs` local workers."""
    return nullcontext(LocalWorkerPool(jobs)) if scheduler is None else connect_cluster(scheduler)


def _validate_plugin_markets(tournament: Tournament) -> None:
    """Draw from each kind that is not built in, to find a broken one before anything is stored."""
    context = tournament.create_context(Seed(0))
    for index, market in context.markets.items():
        if is_builtin(type(market)):
            continue
        first_hash, _, repeated_hash = (
            hash(context.draw_episode(index, episode).stream.values.tobytes())
            for episode in (0, 1, 0)
        )
        if first_hash != repeated_hash:
            raise InputError(
                f"the market '{market.name}' drew two different episodes from one seed, so agents "
                "would not get the same ones; draw() must take all random numbers from rng, and "
                "keep no state between calls"
            )
