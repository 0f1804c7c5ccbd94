"""Check submissions under a tournament's rules, on a fixed number of its episodes."""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

from arena.api.sandboxing import create_sandbox_config
from arena.checks.attribution import attribute_loss
from arena.checks.background import JobQueue, open_job_queue
from arena.checks.diagnostics import Diagnostic, diagnose_failure, merge_diagnostics
from arena.checks.imports import check_imports
from arena.checks.profiling import MarketProfiler, run_profilers
from arena.checks.result import CheckResult
from arena.compiled.settlement import is_ledger_compiled
from arena.config import registry
from arena.config.spec import TournamentSpec, get_default_source, load_spec
from arena.core.errors import InputError
from arena.core.hooks import ProgressReporter
from arena.core.parameters import list_agent_parameters
from arena.core.seeds import Seed
from arena.core.source_scanner import SourceSummary, scan_sources
from arena.core.submission import ENTRY_FILE_NAME, find_submissions, read_submission
from arena.core.validation import prefix_errors, resolve_path
from arena.engine.compilation import create_compile_tasks
from arena.engine.context import RunContext, WorkerContext
from arena.engine.entrants import (
    Entrant,
    create_entrant,
    create_submission_entrant,
    get_skip_reason,
    list_submissions,
    merge_entrants,
    validate_parameters,
)
from arena.engine.screening import screen_entrants, validate_feedback
from arena.sandbox.config import Isolation, SandboxConfig
from arena.sandbox.runner import SubmissionRunner
lazy from arena.engine.executors import LocalWorkerPool
lazy from arena.engine.scheduler import Scheduler

_DEFAULT_TOTAL_STEPS = 50_000
_MAX_DEFAULT_EPISODES = 20
_TIMING_FRACTION = 1 / 30
"""The fraction of `seconds` after which a submission that is far too slow is stopped."""


def load_check_spec(tournament: str | None, episode_count: int | None = None) -> TournamentSpec:
    """Load `tournament`, ./tournament.toml or the default preset, with a check's episode counts.

    Without `episode_count`, the count depends on the markets' lengths only, never on the clock.
    """
    spec = load_spec(tournament or get_default_source(), episodes=episode_count)
    if episode_count is not None:
        return spec
    step_count = sum(market.steps + market.warmup for market in spec.markets)
    max_count = min(max(1, _DEFAULT_TOTAL_STEPS // step_count), _MAX_DEFAULT_EPISODES)
    markets = (
        market.model_copy(update={"episodes": min(market.episodes or 1, max_count)})
        for market in spec.markets
    )
    return replace(spec, markets=tuple(markets))


def is_entry_directory(path: Path, spec: TournamentSpec) -> bool:
    """Return whether `path` is a directory of submissions, as opposed to one submission."""
    if not path.is_dir() or (path / ENTRY_FILE_NAME).exists():
        return False
    directory = spec.settings.submissions
    if directory and resolve_path(directory, spec.base_directory).resolve() == path.resolve():
        return True
    return (
        any(path.glob(f"*/{ENTRY_FILE_NAME}")) or read_submission(path).validation_error is not None
    )


def read_entries(directory: Path, reporter: ProgressReporter) -> list[Entrant]:
    """Return an entrant for each submission in `directory`. Raises InputError if there is none."""
    submissions, notes = find_submissions(directory)
    for note in notes:
        reporter.log_message(note)
    if not submissions:
        raise InputError(f"{directory} holds neither {ENTRY_FILE_NAME} nor any submission")
    return [create_submission_entrant(submission) for submission in submissions]


def read_entry(reference: str) -> Entrant:
    """Return the entrant for "PATH" or "PATH:name=value,...". PATH may omit its suffix .py."""
    path, separator, values = (reference, "", "")
    if not os.path.lexists(reference):
        path, separator, values = reference.partition(":")
    if not os.path.lexists(path) and os.path.lexists(f"{path}.py"):
        path += ".py"
    if not os.path.lexists(path):
        raise InputError(f"{path or reference} does not exist")
    return create_entrant(path + separator + values)


def check_submissions(
    entrants: Sequence[Entrant],
    spec: TournamentSpec,
    isolation: Isolation,
    *,
    against: Sequence[str],
    seconds: float,
    seed: int,
    reporter: ProgressReporter,
) -> list[CheckResult]:
    """Check each of `entrants` separately.

    Args:
        entrants: The submissions.
        spec: The result of `load_check_spec`.
        isolation: How to run the submissions.
        against: The baselines, as `--agent` takes them; by default the tournament's built-ins.
        seconds: The approximate time limit for each submission. One that exceeds it gets no score.
        seed: The tournament seed.
        reporter: Receives the progress.

    Raises:
        InputError: A baseline is invalid, or `isolation` is not available on this machine.
    """
    sandbox_config = create_sandbox_config(entrants, isolation, spec=spec)
    results = []
    episode_count = len(entrants) * sum(market.episodes or 1 for market in spec.markets)
    with SubmissionRunner(sandbox_config) as runner, ExitStack() as stack:
        if is_ledger_compiled():  # Otherwise workers are forked first, which a thread prevents.
            runner.start_fork_server(list_submissions(entrants)[0])
        installed_agents = _list_installed_agents(spec)
        baselines = create_baselines(spec, against)
        for baseline in baselines:
            validate_parameters(baseline, spec.markets)
        # Other agents may use the global generators, which an in-process submission replaces.
        use_thread = isolation != "in-process" and all(b.factory.is_builtin for b in baselines)
        jobs = stack.enter_context(open_job_queue(use_thread))
        _compile_baselines(spec, baselines, jobs, reporter)
        advance_progress = stack.enter_context(reporter.track_phase("Checking", episode_count))
        for entrant in screen_entrants(entrants, runner):
            entrant = validate_feedback(entrant, spec.settings.allow_feedback, installed_agents)
            group = merge_entrants([*baselines, entrant])
            descriptions = {baseline.name: _describe_baseline(baseline) for baseline in group[:-1]}
            result = CheckResult(group[-1].name, spec.label, sandbox_config, seed, descriptions)
            if entrant.failure is not None:
                result.diagnostics.append(diagnose_failure(entrant.failure))
            else:
                _profile_markets(result, spec, group, runner, jobs, seconds, advance_progress)
            _add_source_diagnostics(result, entrant, spec)
            if isolation == "in-process":
                result.notes.append("With --in-process there is no sandbox and no memory limit.")
            results.append(result)
    return results


def create_baselines(spec: TournamentSpec, against: Sequence[str]) -> list[Entrant]:
    """Return the installed agents that `against` names, or by default the tournament's."""
    return [_create_baseline(reference) for reference in against] or _list_installed_agents(spec)


def _list_installed_agents(spec: TournamentSpec) -> list[Entrant]:
    """Omit the tournament's files and unknown plugins, which a contestant may not have."""
    entrants = []
    for i, table in enumerate(spec.settings.agents):
        name = table.get("use") if isinstance(table, Mapping) else table
        if isinstance(name, str) and name.partition(":")[0] in registry.get_agent_registry():
            with prefix_errors(f"{spec.label}, agents[{i}]"):
                entrants.append(create_entrant(table, spec.base_directory))
    installed_agents = [entrant for entrant in entrants if entrant.factory.is_installed]
    return installed_agents or _list_installed_agents(load_spec("default"))


def _create_baseline(reference: str) -> Entrant:
    baseline = create_entrant(reference)
    if not baseline.factory.is_installed:
        raise InputError(
            f"--against takes an installed agent, got {reference}; to compare two submissions, "
            "pass each to `arena tournament` with --agent"
        )
    return baseline


def _describe_baseline(baseline: Entrant) -> str:
    agent_class = baseline.factory.agent_class
    assert agent_class is not None
    summary = inspect.cleandoc(agent_class.__doc__ or "").partition("\n")[0]
    has_models = any(parameter.name == "models" for parameter in list_agent_parameters(agent_class))
    if has_models and "models" not in baseline.parameters:
        summary += " It chooses among `market.models`, which every agent receives."
    return f"{summary} `arena agents {baseline.use}` has its rule.".lstrip()


def _compile_baselines(
    spec: TournamentSpec, baselines: Sequence[Entrant], jobs: JobQueue, reporter: ProgressReporter
) -> None:
    """Fill an empty kernel cache on all cores, and load the kernels while the sandbox starts."""
    markets, entrants = dict(enumerate(spec.markets)), dict(enumerate(baselines))
    context = RunContext(markets, entrants, Seed(0), SandboxConfig("in-process"))
    tasks = create_compile_tasks(markets, entrants, product(markets, [None, *entrants]))
    if not is_ledger_compiled():
        with Scheduler(context, LocalWorkerPool(None), reporter) as scheduler:
            list(scheduler.run_tasks("Compiling", tasks))
    for task in tasks:
        jobs.submit_job(partial(task.run, WorkerContext(context)))


def _profile_markets(
    result: CheckResult,
    spec: TournamentSpec,
    group: Sequence[Entrant],
    runner: SubmissionRunner,
    jobs: JobQueue,
    seconds: float,
    advance_progress: Callable[[float], None],
) -> None:
    """Add the diagnostics, timings and scores of the last entrant of `group` to `result`."""
    skipped_markets = [m for m in spec.markets if get_skip_reason(group[-1], m.family)]
    if skipped_markets:
        reason = f"does not support {skipped_markets[0].family} markets"
        if len(skipped_markets) == len(spec.markets):
            reason = f"it {reason}, and this tournament has no others"
            hint = "Remove `families`, or add to it."
            result.diagnostics.append(Diagnostic("sat-out", reason, hint, code="skipped"))
            return
        names = ", ".join(market.name for market in skipped_markets)
        result.notes.append(f"It {reason}, so it scores 0 on {names}.")
    profilers = [
        MarketProfiler(market, group, runner, Seed(result.seed), _TIMING_FRACTION * seconds, jobs)
        for market in spec.markets
    ]
    is_complete = run_profilers(profilers, seconds, advance_progress)
    jobs.wait_for_jobs()
    for profiler in profilers:
        result.diagnostics += profiler.diagnostics
        result.timings += filter(None, [profiler.timing])
    if not result.has_passed:
        return
    max_seconds = runner.sandbox_config.limits.episode_seconds / 2
    if names := ", ".join(t.market for t in result.timings if t.episode_seconds > max_seconds):
        result.notes.append(
            f"On {names} it needs over half of the time limit, and the organizer's machine may be "
            "slower than this one."
        )
    if names := ", ".join(profiler.market.name for profiler in profilers if profiler.is_shortened):
        result.notes.append(f"The episodes of {names} were shortened, so a tournament differs.")
    if not is_complete:
        result.notes.append(
            f"The check was cut short after about {seconds:g} s, so there is no score and a late "
            "fault may be missed. Raise --seconds, or lower --episodes."
        )
        return
    baselines = _select_comparable_baselines(group)
    for market, profiler in zip(spec.markets, profilers, strict=True):
        result.scores.append(profiler.compute_scores(spec.settings.scoring))
        if not get_skip_reason(group[-1], market.family):
            attribution = attribute_loss(market, profiler.attributions, len(group) - 1, baselines)
            result.attributions += filter(None, [attribution])


def _select_comparable_baselines(group: Sequence[Entrant]) -> dict[int, str]:
    """Prefer the baselines that observe as much as the submission, which is last in `group`."""

    def is_bandit(entrant: Entrant) -> bool:
        return entrant.capabilities is not None and entrant.capabilities.feedback == "bandit"

    baselines = {i: e for i, e in enumerate(group[:-1]) if not e.factory.is_oracle}
    comparable = {i: e for i, e in baselines.items() if is_bandit(e) == is_bandit(group[-1])}
    return {i: entrant.name for i, entrant in (comparable or baselines).items()}


def _add_source_diagnostics(result: CheckResult, entrant: Entrant, spec: TournamentSpec) -> None:
    """Add the static import errors, and merge the diagnostics that have one cause."""
    (submission,) = list_submissions([entrant])
    summaries = scan_sources(submission.files)
    import_errors, notes = check_imports(submission, summaries, result.sandbox_config.packages)
    result.notes += notes
    diagnostics = [_add_allocate_line(item, summaries) for item in result.diagnostics]
    failed_lines = {(item.file, item.line) for item in diagnostics}
    diagnostics += (item for item in import_errors if (item.file, item.line) not in failed_lines)
    market_names = {market.name for market in spec.markets}
    result.diagnostics = []
    for item in merge_diagnostics(diagnostics):
        # Edge cases add no information about a fault that occurs in a real market.
        markets = tuple(location for location in item.locations if location in market_names)
        result.diagnostics.append(replace(item, locations=markets or item.locations))


def _add_allocate_line(item: Diagnostic, summaries: Mapping[str, SourceSummary]) -> Diagnostic:
    """Invalid weights have no traceback, so point to `allocate` if there is exactly one."""
    locations = [(path, line) for path, s in summaries.items() for line in s.allocate_lines]
    if item.kind not in ("invalid", "ruined") or item.step is None or len(locations) != 1:
        return item
    ((path, line),) = locations
    return replace(item, file=Path(path).name, line=line)
