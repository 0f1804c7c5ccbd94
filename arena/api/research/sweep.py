"""Run an agent with every combination of parameters, for `arena sweep` and `arena.run_sweep`."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

lazy import pandas as pd

from arena.api.research.episode_samples import parse_public_seed
from arena.api.research.sweep_plan import plan_history, plan_tournament, validate_holdout
from arena.api.sandboxing import create_sandbox_config, select_isolation
from arena.compiled.learner import Learner
from arena.config.grid import expand_grid
from arena.config.spec import TournamentSource, get_default_source, load_spec
from arena.core.errors import InputError, suggest_choice
from arena.core.hooks import ProgressReporter
from arena.core.parameters import list_agent_parameters
from arena.core.text import escape_control_characters, format_name_list
from arena.core.validation import to_sequence, validate_model
from arena.engine.context import RunContext
from arena.engine.entrants import AgentReference, Entrant, create_entrant
from arena.engine.executors import LocalWorkerPool, ThreadWorkerPool, WorkerPool
from arena.engine.scheduler import Scheduler
from arena.engine.screening import screen_entrants
from arena.markets.replay import ReplayMarket
from arena.prices import Source
from arena.report.views import sweep as view
from arena.sandbox.config import SandboxConfig
from arena.sandbox.runner import SubmissionRunner
from arena.scoring.sweep import SweepResult
lazy from arena.report.renderers.html import validate_page_path, write_page
lazy from arena.report.renderers.progress import ConsoleProgress

_DEFAULT_FOLD_COUNT = 5
_MAX_THREADED_SECONDS = 2.0
"""Above this much work, processes repay their start: threads share the GIL between kernels."""


class Sweep:
    """The results of a sweep.

    Attributes:
        result: The arrays from which the views and the DataFrames are built.
        selected: The parameters with the best training result, or None if none has a result.
        walk_forward_log_wealth: The sum over `folds`, or None without walk-forward selection.
    """

    def __init__(self, result: SweepResult) -> None:
        self.result, index = result, result.selected_index
        self.selected = None if index is None else dict(result.combinations[index])
        self.walk_forward_log_wealth = result.walk_forward_log_wealth

    @cached_property
    def results(self) -> pd.DataFrame:
        """A row per combination: its parameters, its training and held-out metrics, any failure."""
        return pd.DataFrame(view.build_columns(self.result))

    @cached_property
    def folds(self) -> pd.DataFrame:
        """A row per walk-forward fold: its periods, the selected parameters and the log wealth."""
        return pd.DataFrame(view.build_fold_records(self.result))

    def __repr__(self) -> str:
        return escape_control_characters(view.summarize_selection(self.result))


def run_sweep(
    agent: AgentReference,
    parameters: Mapping[str, Iterable[Any]],
    *,
    prices: Source | None = None,
    tournament: TournamentSource | None = None,
    episodes: int | None = None,
    holdout: float = 0.3,
    walk_forward: bool = False,
    folds: int | None = None,
    seed: int = 0,
    jobs: int | None = None,
    html: str | Path | None = None,
    trust: bool = False,
    in_process: bool = False,
    progress: bool = False,
    **market_options: Any,
) -> Sweep:
    """Run `agent` with every combination of `parameters`, as `arena sweep` does.

    Args:
        agent: A name, a path or a class. Its own parameters, as in "eg:floor=0.01", stay fixed.
        parameters: The values of each parameter.
        prices: A DataFrame, a file, a list of files or the name of a data set.
        tournament: Without `prices`: a file, a preset or a dict. By default ./tournament.toml, or
            else the preset "default".
        episodes: The episodes of each market; by default the tournament's, but at most 20.
        holdout: The fraction of the periods or episodes, at the end, that the selection ignores.
        walk_forward: With `prices`, also select again before each fold of held-out periods.
        folds: The number of folds; 5 by default. It implies `walk_forward`.
        seed: A number. The name of a secret seed is refused.
        jobs: The number of cores; by default all. It does not affect the results.
        html: The path of a page to write.
        **market_options: With `prices`, the keys of a `historical` market: `fee` and the other
            trading rules, `every`, `cash`, `warmup`, `features`, and those of `read_prices`.

    Raises:
        InputError: An argument or the data is invalid. A combination's failure is a row.
    """
    page_path = None if html is None else Path(html)
    reporter = ConsoleProgress(not in_process) if progress else ProgressReporter()
    root_seed, pool = parse_public_seed(seed), LocalWorkerPool(jobs)
    entrant, combinations = create_entrant(agent), expand_grid(parameters)
    _validate_parameter_names(entrant, parameters)
    validate_holdout(holdout)
    if page_path is not None:
        validate_page_path(page_path)
    isolation = select_isolation(trust, in_process)
    if walk_forward and folds is None:
        folds = _DEFAULT_FOLD_COUNT
    if prices is not None:
        if tournament is not None or episodes is not None:
            raise InputError("prices are one history, so omit tournament and episodes")
        sources = to_sequence(prices)
        market = _load_replay_market(sources, market_options)
        paths = [Path(source) for source in sources if isinstance(source, str | os.PathLike)]
        private_paths = [*paths, *market.input_paths]
        if page_path is not None and page_path.resolve() in map(Path.resolve, private_paths):
            raise InputError(f"the page would overwrite the input {page_path}; give another path")
        config = create_sandbox_config([entrant], isolation, [*private_paths, page_path])
        label = format_name_list([path.name for path in paths]) or "the prices"
        plan = plan_history(_screen_entrant(entrant, config), market, label, holdout, folds)
    else:
        if names := [*market_options, *(["walk_forward"] if folds is not None else [])]:
            raise InputError(f"{names[0]} needs prices, and does not apply to a tournament")
        source = get_default_source() if tournament is None else tournament
        spec = load_spec(source, episodes=episodes)
        config = create_sandbox_config([entrant], isolation, [page_path], spec)
        plan = plan_tournament(_screen_entrant(entrant, config), spec, holdout, episodes)

    tasks = plan.create_tasks(combinations)
    context = RunContext(dict(enumerate(plan.markets)), {0: plan.entrant}, root_seed, config)
    selected_pool = _select_pool(pool, entrant, sum(task.cost for task in tasks))
    with Scheduler(context, selected_pool, reporter) as scheduler:
        result = plan.collect_result(combinations, scheduler.run_tasks("Sweeping", tasks))
    if page_path is not None:
        write_page(view.build_sweep_document(result), page_path)
    return Sweep(result)


def _validate_parameter_names(entrant: Entrant, names: Iterable[str]) -> None:
    """Only the sandbox may import a submission, so its unknown parameters fail as rows."""
    agent_class = entrant.factory.agent_class
    declared = [] if agent_class is None else list_agent_parameters(agent_class)
    accepts_any = agent_class is None or any(p.kind is p.VAR_KEYWORD for p in declared)
    known_names = [parameter.name for parameter in declared]
    for name in names:
        if not accepts_any and name not in known_names:
            suggestion = suggest_choice(str(name), known_names) if known_names else "it has none"
            raise InputError(f"{entrant.use} has no parameter '{name}'; {suggestion}")
        if name in view.RESERVED_COLUMNS:
            raise InputError(f"the parameter '{name}' has the name of a column of the results")


def _load_replay_market(sources: Sequence[Source], options: Mapping[str, Any]) -> ReplayMarket:
    if names := sorted(options.keys() & {"kind", "name", "file", "dataset", "steps"}):
        raise InputError(f"{names[0]} is not an option of a sweep")
    return validate_model(ReplayMarket, {"file": tuple(sources), **options}, noun="option")


def _screen_entrant(entrant: Entrant, config: SandboxConfig) -> Entrant:
    if entrant.capabilities is None:
        with SubmissionRunner(config) as runner:
            (entrant,) = screen_entrants([entrant], runner)
    if entrant.failure:
        raise InputError(f"{entrant.name} cannot be loaded: {entrant.failure}")
    if entrant.is_interactive:
        raise InputError(
            f"{entrant.name} has 'market' feedback, which needs opponents, and a sweep runs it "
            "alone; enter its variants in `arena tournament` instead"
        )
    return entrant


def _select_pool(pool: LocalWorkerPool, entrant: Entrant, estimated_seconds: float) -> WorkerPool:
    factory, jobs = entrant.factory, pool.count_workers()
    is_compiled = factory.is_builtin and issubclass(factory.agent_class or object, Learner)
    if jobs > 1 and is_compiled and estimated_seconds < _MAX_THREADED_SECONDS:
        return ThreadWorkerPool(jobs)
    return pool
