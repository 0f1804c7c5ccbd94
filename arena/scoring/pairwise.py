"""Compare two agents at a time on the same episodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from arena.agent import Array
from arena.core.records import OK, PENDING, MarketResults, Mode, ResultArrays, RunResults
from arena.scoring.estimates import METRICS, MarketEstimator
from arena.scoring.ranks import SortKey, compute_ranking
from arena.scoring.scores import get_agent_series
from arena.scoring.standings import list_counted_markets, to_optional_floats
from arena.scoring.statistics import Estimate, MarketAverage, compute_mean
from arena.scoring.tables import OVERALL

_DRAW_TOLERANCE = 1e-8


@dataclass(frozen=True)
class Comparison:
    """An agent's metrics minus an opponent's. The field names are public JSON keys."""

    market: str
    wins: float | None
    score_gap: float | None
    score_gap_low: float | None
    score_gap_high: float | None
    regret_gap: float | None
    regret_gap_low: float | None
    regret_gap_high: float | None
    close: bool
    """Whether the score gap is not significant."""

    def to_dict(self) -> dict[str, Any]:
        """Return the comparison as JSON-compatible values."""
        return dict(vars(self))


def compute_win_rates(results: RunResults, agents: Sequence[int], market: str = OVERALL) -> Array:
    """Return how often the row's agent beats the column's, with shape (len(agents), len(agents)).

    For OVERALL, this is the mean over the markets that count.
    """
    names = [m.name for m in list_counted_markets(results)] if market == OVERALL else [market]
    markets = [m for m in results.markets if m.market.name in names]
    rates = np.full((len(agents), len(agents)), np.nan)
    for row, column in combinations(range(len(agents)), 2):
        market_rates = [_compute_win_rate(results, m, agents[row], agents[column]) for m in markets]
        rates[row, column] = compute_mean(np.array(market_rates))
        rates[column, row] = 1 - rates[row, column]
    return rates


def compare_agents(results: RunResults, agent: int, opponent: int, mode: Mode) -> list[Comparison]:
    """Compare two agents, given by index: overall first, and then in each market."""
    counted_markets, pair = list_counted_markets(results), [agent, opponent]
    averages = MarketAverage(2), MarketAverage(1), MarketAverage(1)
    comparisons, any_finished = [], np.zeros(2, bool)
    for market_results in results.markets:
        market = market_results.market
        estimator = MarketEstimator(market_results, mode, results.run.scoring)
        scores = estimator.estimates["score"].select_rows(pair)
        estimates = scores, scores.subtract_rows(), estimator.estimate_regret_gap(agent, opponent)
        has_finished = estimator.metrics.has_finished[pair]
        if market in counted_markets:
            any_finished |= has_finished
            for average, estimate in zip(averages, estimates, strict=True):
                average.add_market(estimate)
        win_rate = compute_win_rates(results, pair, market.name)[0, 1]
        comparisons.append(_build_comparison(market.name, win_rate, has_finished, estimates))
    overall = [average.compute_estimate() for average in averages]
    win_rate = compute_win_rates(results, pair)[0, 1]
    return [_build_comparison(OVERALL, win_rate, any_finished, overall), *comparisons]


def _build_comparison(
    market: str, win_rate: float, has_finished: np.ndarray, estimates: Sequence[Estimate]
) -> Comparison:
    scores, *gaps = estimates
    ranking = compute_ranking([SortKey(scores, *METRICS["score"])], 1, has_finished)
    values = np.hstack([win_rate, *(np.hstack([g.value, *g.interval]) for g in gaps)])
    fields: list[Any] = [*to_optional_floats(values), bool(ranking.is_close_to_next.any())]
    return Comparison(market, *fields)


def _compute_win_rate(
    results: RunResults, market_results: MarketResults, agent: int, opponent: int
) -> Array:
    # Where results depend on the group, agents are compared in the pair's own group, if any.
    mode: Mode = "round-robin" if "round-robin" in results.run.modes else "free-for-all"
    agent_series = get_agent_series(market_results, agent, mode, opponent)
    opponent_series = get_agent_series(market_results, opponent, mode, agent)
    return compute_mean(_compute_win_indicators(agent_series, opponent_series))


def _compute_win_indicators(agent: ResultArrays, opponent: ResultArrays) -> Array:
    """Return 1 for a win and 0.5 for a draw; NaN where both failed or either is pending."""
    gap = agent.log_wealth - opponent.log_wealth
    indicators = 0.5 + 0.5 * np.sign(gap) * (np.abs(gap) > _DRAW_TOLERANCE)
    only_one_finished = (agent.status == OK) != (opponent.status == OK)
    only_one_finished &= (agent.status != PENDING) & (opponent.status != PENDING)
    return np.where(only_one_finished, agent.status == OK, indicators)
