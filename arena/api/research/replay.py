"""Backtest agents on one price history, for `arena replay` and `arena.replay`."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import date
from functools import cache, cached_property
from pathlib import Path
from typing import Any
lazy from html import escape

import numpy as np
lazy import pandas as pd

from arena.agent import Array
from arena.api.research.multiseed import MultiSeedRunner
from arena.api.sandboxing import create_sandbox_config, select_isolation
from arena.config import registry
from arena.config.spec import read_document
from arena.core import sizes
from arena.core.errors import Failure, InputError, suggest_choice
from arena.core.hooks import ProgressReporter
from arena.core.seeds import parse_seed
from arena.core.text import escape_control_characters
from arena.core.validation import to_sequence, validate_model
from arena.engine.entrants import (
    AgentReference,
    Entrant,
    create_entrant,
    merge_entrants,
    validate_parameters,
)
from arena.engine.screening import screen_entrants
from arena.markets.replay import ReplayMarket
from arena.prices import SPACING_ADJECTIVES, ReadOptions, Source
from arena.report.views import replay as view
from arena.sandbox.config import Isolation
from arena.sandbox.runner import SubmissionRunner
from arena.scoring.metrics import AgentBacktest, ReplayResult
lazy from arena.engine.scheduler import use_worker_settings
lazy from arena.report.renderers.html import validate_page_path, wrap_notebook_html, write_page
lazy from arena.report.renderers.progress import ConsoleProgress
lazy from arena.report.views.replay_page import build_replay_page
lazy from arena.store.repository import open_repository

_PRESET_NAME = "replay"
_PAGE_SPACINGS = ("day", "week", "month")


class Replay:
    """The results of some agents on one history. A randomized agent's are those of its median run.

    Each DataFrame over time has one row per period, indexed by the date on which the period ends
    or, without dates, by its number from 1.
    """

    def __init__(self, result: ReplayResult) -> None:
        self._result = result
        self.first, self.last = result.date_range
        self.periods, self.every = len(result.history.payoffs), result.history.spacing
        self.fee, self.seed_hash, self.notes = result.fee, result.seed_hash, result.history.notes

    @cached_property
    def agents(self) -> pd.DataFrame:
        """The metrics, with one row per agent in the order given."""
        return pd.DataFrame(view.build_records(self._result, self._result.backtests))

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """The columns of `agents`, for the best asset and for buy-and-hold."""
        return pd.DataFrame(view.build_records(self._result, self._result.comparisons))

    @cached_property
    def assets(self) -> pd.Series[float]:
        """Each asset's final wealth, from an initial wealth of 1."""
        return pd.Series(self._result.asset_wealth, name="wealth")

    @cached_property
    def log_wealth(self) -> pd.DataFrame:
        """Periods × agents. A column is NaN from its agent's failure on."""
        return self._build_frame(lambda backtest: backtest.log_wealth)

    @cached_property
    def wealth(self) -> pd.DataFrame:
        """Periods × agents, from an initial wealth of 1. Unlike `log_wealth`, it can overflow."""
        with np.errstate(over="ignore", under="ignore"):
            return self._build_frame(lambda backtest: np.exp(backtest.log_wealth))

    @cached_property
    def regret(self) -> pd.DataFrame:
        """Periods × agents, in log wealth, against the asset that had grown most by each date."""
        return self._build_frame(self._result.compute_regret)

    @cached_property
    def leaders(self) -> pd.Series[str]:
        """The asset that had grown most, at each date on which it changed."""
        changes, assets = self._result.leader_changes, self._result.history.assets
        names = [assets[index] for index in self._result.leaders.indices[changes]]
        return pd.Series(names, self._index[changes], name="leader")

    def holdings(self, agent: str) -> pd.DataFrame:
        """Return the weights that `agent` held, as periods × assets.

        Above 32 million weights over all agents, the rows are evenly spaced periods.

        Raises:
            InputError: No agent has that name, or it failed.
        """
        backtests = {backtest.name: backtest for backtest in self._result.backtests}
        if agent not in backtests:
            raise InputError(f"there is no agent '{agent}'; {suggest_choice(agent, backtests)}")
        backtest = backtests[agent]
        if backtest.weights is None:
            raise InputError(f"{agent} did not finish, so it has no holdings: {backtest.failure}")
        weights = backtest.weights / backtest.weights.sum(axis=1, keepdims=True)
        assets = list(self._result.history.assets)
        return pd.DataFrame(weights, self._index[:: backtest.stride], assets, copy=False)

    @cached_property
    def _index(self) -> pd.Index[Any]:
        if (dates := self._result.history.dates) is None:
            return pd.RangeIndex(1, self.periods + 1, name="period")
        return pd.DatetimeIndex(dates.astype("datetime64[us]"), name="date")

    def _build_frame(self, get_column: Callable[[AgentBacktest], Array]) -> pd.DataFrame:
        backtests = self._result.backtests
        values = np.array([get_column(backtest) for backtest in backtests])
        return pd.DataFrame(values.T, self._index, [item.name for item in backtests], copy=False)

    def _build_summary(self) -> tuple[pd.DataFrame, list[str]]:
        headers = [column.header for column in view.SUMMARY_COLUMNS]
        frame = pd.DataFrame(view.format_summary_rows(self._result), columns=headers)
        return frame, view.format_failures(self._result) + view.format_notes(self._result)

    def __repr__(self) -> str:
        frame, notes = self._build_summary()
        table = frame.map(escape_control_characters).to_string(index=False)
        return "\n".join([table, *map(escape_control_characters, notes)])

    def _repr_html_(self) -> str:
        frame, notes = self._build_summary()
        content = f"{frame.to_html(index=False)}<p>{escape(' '.join(notes))}</p>"
        return wrap_notebook_html(content)


def replay(
    prices: Source,
    *,
    agents: AgentReference | Sequence[AgentReference] = (),
    every: str | None = None,
    fee: float = 0.0,
    cash: bool = False,
    allow_short: bool = False,
    max_leverage: float = 1.0,
    impact: float = 0.0,
    capital: float | None = None,
    cash_rate: float = 0.0,
    borrow_rate: float = 0.0,
    delay: int = 0,
    warmup: int | None = None,
    scored_from: date | str | None = None,
    scored_to: date | str | None = None,
    features: str | Sequence[str] = (),
    features_file: str | Path | None = None,
    seed: int | str | None = None,
    episodes: int | None = None,
    html: str | Path | None = None,
    db: str | Path | None = None,
    trust: bool = False,
    in_process: bool = False,
    progress: bool = False,
    **read_options: str | int | None,
) -> Replay:
    """Run agents over one price history, as `arena replay` does.

    The arguments from `every` to `features_file` are the keys of a `historical` market.

    Args:
        prices: A DataFrame, a file, a list of files or the name of a data set.
        agents: Replaces the default agents. Classes run in this process.
        every: The trading interval: "day", "week" or "month". By default that of the data.
        episodes: The number of seeds of a randomized agent, of which the median run is reported.
        html: The path of a page to write.
        db: The database that holds a named `seed`. Nothing else is stored.
        **read_options: The options of `read_prices`: `values`, `dates`, `decimal`, `jumps`,
            `price_column`, `date_column`, `ticker_column`, `sheet`, `encoding` and `timezone`.

    Raises:
        InputError: An argument or the data is invalid. An agent's failure is a row of the result.
    """
    validate_model(ReadOptions, read_options)  # Rejects the keys of a market that a replay sets.
    market_keys = read_options | {
        "every": every,
        "fee": fee,
        "cash": cash,
        "allow_short": allow_short,
        "max_leverage": max_leverage,
        "impact": impact,
        "capital": capital,
        "cash_rate": cash_rate,
        "borrow_rate": borrow_rate,
        "delay": delay,
        "warmup": warmup,
        "scored_from": scored_from,
        "scored_to": scored_to,
        "features": to_sequence(features),
        "features_file": features_file,
    }
    result = run_replay(
        to_sequence(prices),
        {key: value for key, value in market_keys.items() if value is not None},
        agents=to_sequence(agents),
        seed=seed,
        seed_count=episodes,
        db_path=None if db is None else Path(db),
        page_path=None if html is None else Path(html),
        isolation=select_isolation(trust, in_process),
        reporter=ConsoleProgress() if progress else ProgressReporter(),
    )
    for backtest in result.backtests:
        if backtest.failure and backtest.failure.status != "sat-out":
            message = f"{backtest.name} failed: {backtest.failure}"
            print(escape_control_characters(message), file=sys.stderr)
    return Replay(result)


def run_replay(
    sources: Sequence[Source],
    market_keys: Mapping[str, Any],
    *,
    agents: Sequence[AgentReference],
    seed: int | str | None,
    seed_count: int | None,
    db_path: Path | None,
    page_path: Path | None,
    isolation: Isolation,
    reporter: ProgressReporter,
) -> ReplayResult:
    """Run the backtests, and write the page if `page_path` is given. See `replay`.

    Raises:
        InputError: An argument or the data is invalid. It is raised before any agent runs.
    """
    entrants = merge_entrants([], map(create_entrant, agents or _load_preset()["agents"]))
    root_seed = parse_seed(0 if seed is None else seed)
    if isinstance(root_seed, str) and db_path is None:
        raise InputError(f"the secret seed '{root_seed}' needs a database: give db, or a number")
    inputs = [*sources, market_keys.get("features_file"), db_path]
    input_paths = [Path(item) for item in inputs if isinstance(item, str | os.PathLike)]
    if page_path is not None:
        if os.path.realpath(page_path) in map(os.path.realpath, input_paths):
            raise InputError(f"the page would overwrite the input {page_path}; give another path")
        validate_page_path(page_path)
    sandbox_config = create_sandbox_config(entrants, isolation, [*input_paths, page_path])

    keys = {
        **market_keys,
        "episodes": _load_preset()["episodes"] if seed_count is None else seed_count,
    }
    market = validate_model(ReplayMarket, keys | {"file": tuple(sources)})
    sizes.EPISODES.check_size(market.episodes or 1)
    for entrant in entrants:
        validate_parameters(entrant, [market])
    if isinstance(root_seed, str):
        with open_repository(db_path, create=True) as repository:
            root_seed = repository.ensure_secret_seed(root_seed)
    for note in market.scored_history.notes:
        reporter.log_message(note)

    markets = [market] if page_path is None else _create_page_markets(market, keys)
    with ExitStack() as stack:
        if not all(entrant.factory.is_reproducible for entrant in entrants):
            # Their results may depend on the thread count, so use that of a tournament's workers.
            stack.enter_context(use_worker_settings())
        runner = stack.enter_context(SubmissionRunner(sandbox_config))
        phase = reporter.track_phase("Replaying", len(entrants) * len(markets))
        report_progress = stack.enter_context(phase)
        entrants = tuple(map(_skip_interactive, screen_entrants(entrants, runner)))
        results = [
            MultiSeedRunner(item, entrants, runner, root_seed, report_progress).run_backtests()
            for item in markets
        ]
    selected_index = [item.spacing for item in markets].index(market.spacing)
    if page_path is not None:
        write_page(build_replay_page(results, selected_index), page_path)
    return results[selected_index]


@cache
def _load_preset() -> dict[str, Any]:
    return read_document(registry.get_preset_registry()[_PRESET_NAME])


def _skip_interactive(entrant: Entrant) -> Entrant:
    if entrant.failure or not entrant.is_interactive:
        return entrant
    reason = "'market' feedback needs opponents, and in a replay each agent runs alone"
    return replace(entrant, failure=Failure("sat-out", reason))


def _create_page_markets(market: ReplayMarket, keys: Mapping[str, Any]) -> list[ReplayMarket]:
    """Return `market`, and the same at each page spacing with several periods, finest first."""
    source = market.source_history
    # A warm-up or a delay counts periods, so at another spacing it would be another rule.
    if source.spacing is None or keys.get("warmup") or market.delay:
        return [market]
    spacings, markets = list(SPACING_ADJECTIVES), []
    for spacing in spacings[spacings.index(source.spacing) :]:
        if spacing == market.spacing:
            markets.append(market)
        elif spacing in _PAGE_SPACINGS:
            with suppress(InputError):  # The scored dates may hold no period of this length.
                other = validate_model(ReplayMarket, {**keys, "file": source, "every": spacing})
                markets += [other] if other.steps > 1 else []
    return markets
