"""Trace one episode of a stored run or of a practice tournament, step by step."""

from collections.abc import Callable, Sequence
from functools import cached_property
from math import isclose
from pathlib import Path
from typing import get_args

lazy import pandas as pd

from arena.api.research.trace_requests import TraceOptions, prepare_trace
from arena.checks.tracing import EpisodeTrace, record_trace
from arena.core.errors import Failure, InputError
from arena.core.files import DATABASE_FILE_NAME
from arena.core.hooks import ProgressReporter
from arena.core.records import Mode
from arena.engine.entrants import AgentReference
from arena.report.views import trace as view
lazy from arena.report.renderers.html import validate_page_path, write_page


class Trace:
    """One episode of one agent. Each DataFrame has a row per step, up to its failure.

    Attributes:
        failure: Why the agent stopped, or None.
        opponent: The name of the agent in the columns `opponent_log_wealth` and `opponent_share`.
        notes: Warnings, such as a difference from the stored result.
    """

    def __init__(self, result: EpisodeTrace) -> None:
        self._result, self._index = result, pd.RangeIndex.from_range(result.steps, name="step")
        self.failure, self.notes = result.agent.failure, tuple(view.list_notes(result))
        self.opponent = result.opponent and result.opponent.name

    @cached_property
    def steps(self) -> pd.DataFrame:
        """The columns of `arena trace --format csv`."""
        return pd.DataFrame(view.build_flat_columns(self._result)).set_index("step")

    @cached_property
    def weights(self) -> pd.DataFrame:
        """Steps × assets: the weights held, after the delay and the tradable mask."""
        return pd.DataFrame(self._result.agent.weights, self._index, self._result.asset_labels)

    @cached_property
    def trades(self) -> pd.DataFrame:
        """Steps × assets: `weights` minus the holdings before the step."""
        return pd.DataFrame(self._result.agent.trades, self._index, self._result.asset_labels)

    def __repr__(self) -> str:
        return f"{view.format_title(self._result)}\n{self.steps!r}"


def trace_episode(
    agent: AgentReference,
    market: str | None = None,
    episode: int = 0,
    *,
    run: int | str | None = None,
    db: str | Path = DATABASE_FILE_NAME,
    private: bool = False,
    tournament: str | Path | None = None,
    seed: int | None = None,
    against: Sequence[str] = (),
    edge_case: str | None = None,
    vs: str | None = None,
    mode: str = "free-for-all",
    steps: slice = slice(None),
    html: str | Path | None = None,
    trust: bool = False,
    in_process: bool = False,
) -> Trace:
    """Run one episode and return its steps, as `arena trace` does. Nothing is stored.

    Args:
        agent: A path, a class or an installed agent, or a name in a stored run.
        market: The market's name. By default the first.
        episode: The episode's index, from 0.
        run: The number or name of a run in `db`. Without it, a name is looked up in the latest
            run, and any other agent gets a practice episode: one of those of `arena check`.
        private: Whether to allow a run whose seed is still secret.
        tournament: For practice, the file or preset. `seed` and `against` are as in `arena check`.
        edge_case: For practice, the name of an edge case of `arena check`.
        vs: The opponent to record beside the agent. By default the one that ends wealthiest.
        mode: "free-for-all" runs the whole group, and "round-robin" only the agent and `vs`.
        steps: The steps to return. The episode stops at `steps.stop`.
        html: The path of a page to write.

    Raises:
        InputError: An argument is invalid, or the seed is secret. A failure is in the result.
    """
    options = TraceOptions(
        market=market,
        episode=episode,
        run=run,
        db=Path(db),
        private=private,
        tournament=None if tournament is None else str(tournament),
        seed=seed,
        against=against,
        edge_case=edge_case,
        vs=vs,
        mode=mode,
        steps=steps,
        html=None if html is None else Path(html),
        trust=trust,
        in_process=in_process,
    )
    return Trace(run_trace(agent, options, ProgressReporter()))


def run_trace(
    agent: AgentReference,
    options: TraceOptions,
    reporter: ProgressReporter,
    on_failure: Callable[[Failure], None] | None = None,
) -> EpisodeTrace:
    """Trace an episode, and write its page if requested. See `trace_episode` and `record_trace`."""
    _validate_options(options)
    request, stored_result = prepare_trace(agent, options)
    if (start := options.steps.start or 0) >= (step_count := request.episode.stream.steps):
        raise InputError(f"steps start at {start:,}, but the last step is {step_count - 1:,}")
    trace = record_trace(request, options.steps, reporter, on_failure)
    if step_count < request.horizon:
        trace.notes.append("The episode is shortened, as in `arena check`.")
    result = trace.agent.failure.status if trace.agent.failure else trace.final_log_wealth
    if None not in (result, stored_result) and not _is_same_result(result, stored_result):
        trace.notes.append(view.describe_difference(stored_result, result))
    if options.html is not None:
        write_page(view.build_trace_page(trace), options.html)
    return trace


def _validate_options(options: TraceOptions) -> None:
    if options.run is not None and options.is_practice:
        raise InputError("--run excludes --tournament, --seed, --against and --edge-case")
    if options.mode not in get_args(Mode):
        raise InputError(f"mode is '{options.mode}'; choose from {', '.join(get_args(Mode))}")
    if options.mode == "round-robin" and options.vs is None:
        raise InputError("--mode round-robin needs the opponent, as --vs NAME")
    if min(options.episode, options.seed or 0) < 0:
        raise InputError(f"episode and seed start at 0, got {options.episode} and {options.seed}")
    start, stop = options.steps.start or 0, options.steps.stop
    if start < 0 or (stop is not None and stop <= start) or options.steps.step is not None:
        raise InputError(f"steps must be START:STOP with 0 <= START < STOP, got {start}:{stop}")
    if options.html is not None:
        validate_page_path(options.html)


def _is_same_result(result: float | str | None, stored: float | str | None) -> bool:
    if isinstance(result, float) and isinstance(stored, float):
        return isclose(result, stored, rel_tol=1e-9, abs_tol=1e-9)
    return stored == ("ok" if isinstance(result, float) else result)
