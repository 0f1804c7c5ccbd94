"""Build a run's standings: one table per mode and market, and an overall table per mode."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from math import ceil, floor, isfinite, log10
from typing import Any

import numpy as np

from arena.agent import Array
from arena.core.errors import InputError, suggest_choice
from arena.core.records import (
    MarketRecord,
    Mode,
    ResultArrays,
    ResultKey,
    RunResults,
)
from arena.core.threads import limit_threads
from arena.scoring.estimates import METRICS, MarketEstimator, compute_intervals
from arena.scoring.ranks import SortKey, compute_ranking
from arena.scoring.scores import EpisodeCounts
from arena.scoring.side_bets import is_small_field
from arena.scoring.summary import Summary, SummaryAverage
from arena.scoring.tables import OVERALL, StandingRow, Standings, StandingsTable

RANK_ORDERS = {
    "score": ("score", "failed", "regret"),
    "survival": ("survival", "failed", "regret"),
    "regret": ("failed", "regret"),
    "regret-score": ("regret_score", "failed", "regret"),
    "sharpe": ("failed", "sharpe"),
}


def compute_standings(
    results: RunResults, *, rank_by: str | None = None, survival_threshold: float | None = None
) -> Standings:
    """Score and rank a finished or unfinished run.

    Args:
        results: The run.
        rank_by: A key of RANK_ORDERS. The default is the run's own.
        survival_threshold: Replaces the threshold of every market.

    Raises:
        InputError: An option is invalid, or the run lacks the metric that `rank_by` names.
    """
    rank_by = results.run.rank_by if rank_by is None else str(rank_by)
    if rank_by not in RANK_ORDERS:
        raise InputError(f"cannot rank by '{rank_by}'; {suggest_choice(rank_by, RANK_ORDERS)}")
    if rank_by == "regret-score" and any(market.uniform is None for market in results.markets):
        raise InputError(
            "cannot rank by 'regret-score': this run has no stored results of uniform weights; "
            "run the tournament again"
        )
    if rank_by == "sharpe" and not any(market.has_finance for market in results.markets):
        raise InputError(
            "cannot rank by 'sharpe': this run has no finance metrics, because it has no market "
            "of prices or was stored in format 1"
        )
    if survival_threshold is not None and not 0 < survival_threshold <= 0.5:
        raise InputError(
            f"the survival threshold must be above 0 and at most 0.5, got {survival_threshold}"
        )
    results = _normalize_results(results, survival_threshold)
    # These products are too small to gain from threads, and stall if a tournament uses the cores.
    with limit_threads("blas"):
        tables = _build_tables(results, rank_by)
    markets = [market_results.market for market_results in results.markets]
    thresholds = {market.name: market.survival_threshold for market in markets}
    notes: tuple[str, ...] = ()
    if (rank_by, results.run.scoring) == ("score", "survival-regret"):
        notes = _describe_regret_leader(results, tables[0])
    elif results.finished and rank_by == results.run.rank_by == "regret-score":
        notes = _describe_small_field(tables[0], thresholds.values())
    return Standings(
        tables={(table.mode, table.market): table for table in tables},
        rank_by=rank_by,
        thresholds=thresholds,
        scoring=results.run.scoring,
        practice_markets=tuple(m.name for m in markets if _is_practice(results, m)),
        notes=notes,
    )


def list_counted_markets(results: RunResults) -> list[MarketRecord]:
    """Return the markets of the overall table: those that are not practice, or else all."""
    markets = [market_results.market for market_results in results.markets]
    return [market for market in markets if not _is_practice(results, market)] or markets


def to_optional_floats(values: Array) -> list[float | None]:
    """Convert a vector to a list, with None for each value that is not finite."""
    return [value if isfinite(value) else None for value in values.tolist()]


def _is_practice(results: RunResults, market: MarketRecord) -> bool:
    return market.is_public and results.submission_count > 0


def _describe_regret_leader(results: RunResults, table: StandingsTable) -> tuple[str, ...]:
    """Warn if a submission leads through survival alone, which a bet or an accomplice can move."""
    leader, best = table.rows[0], max(table.rows, key=lambda row: row.regret_score or 0)
    gap = (best.regret_score or 0) - (leader.regret_score or 0)
    is_submission = any(a.name == leader.agent and a.is_submission for a in results.agents)
    if not is_submission or gap <= METRICS["regret_score"].tolerance:
        return ()
    return (f"{leader.agent} leads on survival; {best.agent} has the highest regret score.",)


def _describe_small_field(table: StandingsTable, thresholds: Iterable[float]) -> tuple[str, ...]:
    """Explain why a small field is ranked by regret score."""
    agent_count = sum(row.failed < row.episodes for row in table.rows)
    if not is_small_field(agent_count, thresholds):
        return ()
    return (f"Survival does not rank {agent_count} agents: among so few, a side bet can buy it.",)


def _normalize_results(results: RunResults, threshold: float | None) -> RunResults:
    """Apply `threshold` and sort agents by name, so that rounding ignores the entry order."""
    order = sorted(range(len(results.agents)), key=lambda index: results.agents[index].name)
    new_indices: dict[int | None, int] = {old: new for new, old in enumerate(order)}

    def remap_keys[Value](values: Mapping[ResultKey, Value]) -> dict[ResultKey, Value]:
        return {
            key._replace(
                agent=new_indices.get(key.agent, key.agent), opponent=new_indices.get(key.opponent)
            ): value
            for key, value in values.items()
        }

    markets = tuple(
        replace(
            m,
            market=replace(m.market, survival_threshold=threshold or m.market.survival_threshold),
            solo=ResultArrays(m.solo.status[order], m.solo.log_wealth[order]),
            group_results=remap_keys(m.group_results),
            paths=remap_keys(m.paths),
            finance=remap_keys(m.finance),
            group_uniform=remap_keys(m.group_uniform),
            initial_wealth=None if m.initial_wealth is None else m.initial_wealth[order],
        )
        for m in results.markets
    )
    return replace(results, agents=tuple(results.agents[i] for i in order), markets=markets)


def _build_tables(results: RunResults, rank_by: str) -> list[StandingsTable]:
    modes, counted_markets = results.run.modes, list_counted_markets(results)
    totals = {mode: SummaryAverage(len(results.agents)) for mode in modes}
    tables: dict[tuple[Mode, str], StandingsTable] = {}
    for market_results in results.markets:
        market, estimator = market_results.market, None
        for mode in modes:
            estimator = MarketEstimator(market_results, mode, results.run.scoring, estimator)
            counts = EpisodeCounts.from_metrics(estimator.metrics)
            summary = Summary(estimator.estimates, estimator.finance, counts)
            tables[mode, market.name] = _build_table(
                results, mode, market.name, [market], summary, rank_by
            )
            if market in counted_markets:
                totals[mode].add_market(summary, market.episodes)
    for mode in modes:
        if len(counted_markets) == 1:
            table = tables[mode, counted_markets[0].name]
            rows = [replace(row, market=OVERALL) for row in table.rows]
            tables[mode, OVERALL] = replace(table, market=OVERALL, rows=rows)
        else:
            summary = totals[mode].compute_summary(rank_by)
            tables[mode, OVERALL] = _build_table(
                results, mode, OVERALL, counted_markets, summary, rank_by
            )
    names = [OVERALL, *(market_results.market.name for market_results in results.markets)]
    return [tables[mode, name] for mode in modes for name in names]


def _build_table(
    results: RunResults,
    mode: Mode,
    name: str,
    markets: Sequence[MarketRecord],
    summary: Summary,
    rank_by: str,
) -> StandingsTable:
    estimates, finance, counts = summary
    if rank_by == "sharpe" and not finance:
        rank_by = "score"
    keys = [SortKey(estimates[metric], *METRICS[metric]) for metric in RANK_ORDERS[rank_by]]
    tested_count = len(keys) if RANK_ORDERS[rank_by][0] == "failed" else 1
    ranking = compute_ranking(keys, tested_count, counts.episodes > counts.failed)
    intervals = compute_intervals(estimates, results.run.scoring)
    if counts.pending_markets.any():  # an agent without results can still finish anywhere
        ranking = ranking.discard_uncertainty()
        intervals = {key: np.full_like(bound, np.nan) for key, bound in intervals.items()}
    values = {metric: item.value for metric, item in estimates.items() if metric != "failed"}
    floats = values | finance | intervals | {"p_first": ranking.first_probability}
    columns = {key: to_optional_floats(column) for key, column in floats.items()} | {
        "rank": ranking.rank.tolist(),
        "rank_low": ranking.low.tolist(),
        "rank_high": ranking.high.tolist(),
        "close_to_next": ranking.is_close_to_next.tolist(),
        "failed": counts.failed.tolist(),
        "episodes": counts.episodes.tolist(),
        "sat_out": counts.skipped.tolist(),
        "partial_regret": ((counts.missed_markets > 0) & np.isfinite(values["regret"])).tolist(),
    }
    shared_fields = {
        "mode": mode,
        "market": name,
        "benchmark": _get_only_value({market.benchmark for market in markets}),
        "survival_threshold": _get_only_value({market.survival_threshold for market in markets}),
        "finished": results.finished,
        "practice": _is_practice(results, markets[0]),
    }
    rows = [
        StandingRow(
            agent=agent.name,
            origin=agent.origin,
            oracle=agent.oracle,
            resembles=agent.resembles,
            similarities=agent.similarities,
            **shared_fields,
            **dict[str, Any](zip(columns, cells, strict=True)),
        )
        for agent, *cells in zip(results.agents, *columns.values(), strict=True)
    ]
    rows.sort(key=lambda row: row.rank)
    episodes_needed = None
    if ranking.episode_factor:
        episodes = max(m.episodes for m in markets if m.independent_window_count is None)
        episodes_needed = _round_up_to_two_digits(ranking.episode_factor * episodes)
    return StandingsTable(mode, name, rows, episodes_needed, rank_by)


def _get_only_value(values: set[Any]) -> Any:
    return values.pop() if len(values) == 1 else None


def _round_up_to_two_digits(count: float) -> int:
    unit: int = 10 ** max(0, floor(log10(count)) - 1)
    return ceil(count / unit) * unit
