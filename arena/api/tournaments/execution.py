"""Run a tournament into a repository, computing only the results that are not stored."""

from arena.api.tournaments.preparation import Tournament
from arena.api.tournaments.recording import record_run
from arena.api.tournaments.screening import TournamentScreening
from arena.core.hooks import ProgressReporter
from arena.core.seeds import Seed
from arena.engine.context import RunContext
from arena.engine.executors import WorkerPool
from arena.engine.planner import TaskPlan, plan_tasks
from arena.engine.scheduler import Scheduler
from arena.engine.tasks import EpisodeTask
from arena.engine.timeouts import TimeoutLimiter
from arena.store.repository import Repository


def execute_tournament(
    tournament: Tournament,
    repository: Repository,
    seed: Seed,
    pool: WorkerPool,
    reporter: ProgressReporter,
    *,
    detect_copies: bool = True,
) -> int:
    """Screen the entrants, compute and store the missing results, and return the run's id.

    Raises:
        InputError: The screened tournament is too large, or a market cannot be drawn.
        HostError: The machine failed. The results so far are stored, and a second call resumes.
    """
    spec, sandbox_config = tournament.spec, tournament.sandbox_config
    screening = TournamentScreening(tournament, seed, detect_copies)
    markets, agents = dict(enumerate(spec.markets)), dict(enumerate(screening.agents))
    with Scheduler(RunContext(markets, agents, seed, sandbox_config), pool, reporter) as scheduler:
        entrants = screening.screen_entrants(repository, scheduler)
        plan = plan_tasks(
            spec.markets, entrants, spec.modes, seed, sandbox_config, repository.load_statuses
        )
        run_id = record_run(repository, tournament, seed, entrants, plan.series_keys)
        if plan.reused_count:
            reporter.log_message(f"Reused {plan.reused_count:,} of {plan.total_count:,} results.")
        _execute_plan(plan, repository, scheduler)
        screening.record_copies(repository, run_id)
        repository.finish_run(run_id)
    return run_id


def _execute_plan(plan: TaskPlan, repository: Repository, scheduler: Scheduler) -> None:
    for results in plan.iter_skipped_results():
        repository.add_episode_results(results)
    solo_tasks = plan.create_solo_tasks()
    scheduler.prepare_workers(sum(task.cost for task in solo_tasks))
    for _ in scheduler.run_tasks("Compiling", plan.create_compile_tasks()):
        pass
    _run_episode_tasks("Playing", solo_tasks, repository, scheduler)
    _run_episode_tasks("Playing groups", plan.create_group_tasks(), repository, scheduler)


def _run_episode_tasks(
    title: str, tasks: list[EpisodeTask], repository: Repository, scheduler: Scheduler
) -> None:
    limiter = TimeoutLimiter()
    for task in tasks:
        if task.is_sequential and task.is_solo:
            for key in task.series_keys.values():
                limiter.register_episodes(key, task.episodes, task.timeout_counts[key])
    load = repository.load_recordings
    for results in scheduler.run_tasks(title, tasks, lambda task: task.load_recordings(load)):
        repository.add_episode_results(limiter.release_results(results))
