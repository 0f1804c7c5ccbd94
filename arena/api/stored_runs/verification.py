"""Recompute a stored run, and compare the results."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from arena.api.sandboxing import create_sandbox_config
from arena.api.stored_runs.differences import (
    compare_results,
    explain_differences,
    find_market_faults,
)
from arena.api.stored_runs.restoration import restore_entrants, restore_spec
from arena.api.tournaments.execution import execute_tournament
from arena.api.tournaments.launch import open_worker_pool
from arena.api.tournaments.preparation import Tournament
from arena.config.spec import FINAL_NAME, TournamentSpec
from arena.core.hooks import ProgressReporter
from arena.core.records import RunRecord, RunResults
from arena.core.seeds import Seed
from arena.core.verification import VerificationResult
from arena.engine.entrants import Entrant
from arena.engine.executors import WorkerPool
from arena.sandbox.config import Isolation
from arena.sandbox.selftest import get_isolation_error
from arena.store.commitments import load_commitments
from arena.store.database import translate_corruption_errors
from arena.store.repository import Repository, open_repository


def verify_run(
    database_path: Path,
    run: int | str | None,
    isolation: Isolation,
    jobs: int | None,
    scheduler: str | None,
    reporter: ProgressReporter,
) -> VerificationResult:
    """Recompute a run in memory, and compare it with the stored one.

    Args:
        database_path: The database. No result is written to it.
        run: The run's number or name, or None for the latest.
        isolation: How to run the stored submissions.
        jobs: The number of local workers, or None for one per core.
        scheduler: The address of a Dask scheduler, to use instead of local workers.
        reporter: Receives progress.

    Raises:
        InputError: If the database is damaged, or lacks an agent's code or a market's data.
    """
    with open_repository(database_path) as repository, translate_corruption_errors():
        stored = repository.load_run(repository.find_run(run))
        seed = repository.load_seed(stored.run.seed_hash)
        entrants = restore_entrants(repository, stored)
        spec = restore_spec(repository, stored, database_path.parent)
        faults = [
            *_find_seed_faults(repository, stored.run, seed, database_path.parent),
            *_find_definition_faults(stored, spec, entrants),
        ]
    is_remote = scheduler is not None
    config = create_sandbox_config(entrants, isolation, [database_path], spec, remote=is_remote)
    with open_worker_pool(jobs, scheduler) as pool:
        recompute = partial(
            _recompute_run, Tournament(spec, entrants, config), seed, pool, reporter
        )
        recomputed = recompute(None, 1)
        assert recomputed is not None
        compared_count, differences = compare_results(stored, recomputed)
        differences = explain_differences(differences, stored, recomputed, recompute)
    versions = recomputed.run.versions
    return VerificationResult(
        stored.run,
        compared_count,
        [*faults, *find_market_faults(stored, recomputed)],
        [difference for difference in differences if difference.cause != "machine-speed"],
        [difference for difference in differences if difference.cause == "machine-speed"],
        {
            name: (version, versions.get(name))
            for name, version in stored.run.versions.items()
            if version != versions.get(name)
        },
    )


def _recompute_run(
    tournament: Tournament,
    seed: Seed,
    pool: WorkerPool,
    reporter: ProgressReporter,
    agents: Collection[str] | None,
    time_factor: float,
) -> RunResults | None:
    config = tournament.sandbox_config
    if time_factor != 1:
        if config.isolation == "in-process":  # Only a separate process has time limits.
            if get_isolation_error("trusted"):
                return None
            config = replace(config, isolation="trusted")
        limits = replace(
            config.limits,
            import_seconds=config.limits.import_seconds * time_factor,
            step_seconds=config.limits.step_seconds * time_factor,
            episode_seconds=config.limits.episode_seconds * time_factor,
        )
        config = replace(config, limits=limits)
    entrants = tuple(e for e in tournament.entrants if agents is None or e.name in agents)
    tournament = replace(tournament, entrants=entrants, sandbox_config=config)
    with open_repository(None, create=True) as repository:
        run_id = execute_tournament(
            tournament, repository, seed, pool, reporter, detect_copies=False
        )
        return repository.load_run(run_id)


def _find_seed_faults(
    repository: Repository, run: RunRecord, seed: Seed, database_directory: Path
) -> Iterator[str]:
    if seed.hash != run.seed_hash:
        yield "The stored seed does not have the run's hash."
    seed_name = run.definition["seed"]
    is_final_file = run.definition.get("final", run.definition["name"] == FINAL_NAME)
    secret = next((s for s in repository.load_secret_seeds().values() if s.seed == seed), None)
    if seed_name is None:
        is_unofficial = is_final_file or secret is not None
    else:
        is_unofficial = bool(secret and secret.revealed_at and secret.revealed_at < run.started_at)
    if is_unofficial and run.role != "unofficial":
        yield "The run's seed was not secret, but the run is not stored as unofficial."
    elif run.role == "final" and not is_final_file:
        yield "The run is stored as a final, but its tournament is not one."
    commitment = load_commitments(database_directory).get(seed_name)
    if run.role == "final" and commitment and commitment.hash != run.seed_hash:
        yield f"The run's seed is not the committed seed '{seed_name}'."


def _find_definition_faults(
    stored: RunResults, spec: TournamentSpec, entrants: tuple[Entrant, ...]
) -> Iterator[str]:
    run, settings = stored.run, spec.settings
    if run.modes != spec.modes:
        yield "The modes are not stored as the run defines them."
    if (run.scoring, run.rank_by) != (settings.scoring, settings.rank_by):
        yield "The scoring rule is not stored as the run defines it."
    for agent, entrant, entry in zip(
        stored.agents, entrants, run.definition["agents"], strict=True
    ):
        if (agent.name, agent.use) != (entry["name"], entry["use"]):
            yield f"The agent {agent.name} entered as {entry['name']} ({entry['use']})."
        if agent.initial_wealth != entry.get("initial_wealth", 1):
            yield f"The initial wealth of {agent.name} is not the one that it entered with."
        submission = entrant.factory.submission
        if submission and submission.digest != agent.source:
            yield f"The stored source of {agent.name} is not the one that entered."
