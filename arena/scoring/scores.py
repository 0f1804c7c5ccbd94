"""Compute the score, survival and regret of each agent in one market and mode."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from arena.agent import Array
from arena.core.records import (
    OK,
    PENDING,
    STATUSES,
    MarketResults,
    Mode,
    ResultArrays,
    ResultKey,
    Scoring,
)
from arena.scoring.shares import (
    ShareMetrics,
    compute_log_share_gains,
    compute_pair_metrics,
    compute_share_metrics,
    sum_pair_share_scores,
    sum_pair_survival,
    sum_unequal_pairs,
)
from arena.scoring.statistics import compute_mean, divide_or_default

_SKIPPED = STATUSES.index("sat-out")
_CRASHED = STATUSES.index("crashed")
_REGRET_CAP_FACTOR = 3


class EpisodeMetrics(NamedTuple):
    """Arrays of shape (agents, episodes), with NaN where the result is pending."""

    share_score: Array
    """Valid only with scoring="share", since its round-robin cost is quadratic in agents."""
    survival: Array
    regret: Array
    """Also NaN where the agent failed."""
    failed: Array
    skipped: NDArray[np.bool_]
    """The failures that only mean that the agent does not support the market."""
    uniform_regret: Array
    """The regret of uniform weights, with shape (1, episodes). NaN where it is not stored.
    In a round-robin on long-lived assets, each agent has a row: the mean over its groups."""

    @property
    def has_finished(self) -> NDArray[np.bool_]:
        """Whether each agent finished at least one episode."""
        return np.asarray((self.failed == 0).any(axis=1))


class EpisodeCounts(NamedTuple):
    """Counts per agent that add up over markets."""

    episodes: NDArray[np.int64]
    failed: NDArray[np.int64]
    skipped: NDArray[np.int64]
    missed_markets: NDArray[np.int64]
    """Markets in which the agent finished no episode and another agent finished one."""
    pending_markets: NDArray[np.int64]
    """Markets in which the agent has no result yet."""

    @classmethod
    def from_metrics(cls, metrics: EpisodeMetrics) -> EpisodeCounts:
        """Count the episodes of one market."""
        episodes, has_finished = (metrics.failed >= 0).sum(axis=1), metrics.has_finished
        return cls(
            episodes,
            (metrics.failed > 0).sum(axis=1),
            metrics.skipped.sum(axis=1),
            (~has_finished & has_finished.any()).astype(np.int64),
            (episodes == 0).astype(np.int64),
        )


class MeanScores(NamedTuple):
    """Means over episodes, with one row per agent."""

    score: Array
    survival: Array
    regret: Array
    regret_score: Array


def compute_regret_cap(uniform_regret: Array) -> Array:
    """Return the regret that scores 0, given the mean regret of uniform weights."""
    return _REGRET_CAP_FACTOR * np.maximum(uniform_regret, 1)


def clip_regret(metrics: EpisodeMetrics, cap: Array) -> Array:
    """Return min(regret, cap) for each episode, and `cap` for a failed one."""
    return np.where(metrics.failed == 1, cap, np.minimum(metrics.regret, cap))


def compute_regret_score(mean_clipped_regret: Array, cap: Array) -> Array:
    """Map a mean of `clip_regret` to the range 0 to 100."""
    fraction = 1 - np.arcsinh(mean_clipped_regret) / np.arcsinh(cap)
    # The mean of equal values can differ from them in the last bit.
    return np.where(fraction < 1e-12, 0, 100 * np.minimum(fraction, 1))


def combine_scores(survival: Array, regret_score: Array) -> Array:
    """Return the "survival-regret" score."""
    return (100 * survival + regret_score) / 2


def compute_mean_scores(metrics: EpisodeMetrics, scoring: Scoring) -> MeanScores:
    """Reduce the last axis of `metrics`, which indexes episodes."""
    cap = compute_regret_cap(compute_mean(metrics.uniform_regret))
    regret_score = compute_regret_score(compute_mean(clip_regret(metrics, cap[..., None])), cap)
    survival = compute_mean(metrics.survival)
    if scoring == "share":
        score = compute_mean(metrics.share_score)
    else:
        score = combine_scores(survival, regret_score)
    return MeanScores(score, survival, compute_mean(metrics.regret), regret_score)


def score_free_for_all(
    log_wealth: Array,
    benchmark: Array,
    uniform: Array,
    threshold: float,
    scoring: Scoring = "survival-regret",
    initial_wealth: Array | None = None,
) -> MeanScores:
    """Score one market in free-for-all mode, as the standings do, without intervals.

    Args:
        log_wealth: Final log wealth of shape (agents, episodes), with NaN for a failure.
        benchmark: The benchmark's final log wealth, of shape (episodes,).
        uniform: The final log wealth of uniform constant weights, of shape (episodes,).
        threshold: The market's `survival_threshold`.
        scoring: The formula of `score`.
        initial_wealth: Of shape (agents,), or None if it is equal.
    """
    series = ResultArrays(np.where(np.isnan(log_wealth), _CRASHED, OK).astype(np.int8), log_wealth)
    shares = compute_share_metrics(compute_log_share_gains(log_wealth, initial_wealth), threshold)
    return compute_mean_scores(_build_metrics(series, shares, benchmark, uniform), scoring)


def compute_episode_metrics(results: MarketResults, mode: Mode, scoring: Scoring) -> EpisodeMetrics:
    """Compute every agent's metrics in every episode of one market."""
    threshold = results.market.survival_threshold
    if mode == "free-for-all":
        agents = range(len(results.solo.status))
        series = _stack_series([get_agent_series(results, agent, mode) for agent in agents])
        gains = compute_log_share_gains(series.log_wealth, results.initial_wealth)
        shares = compute_share_metrics(gains, threshold)
        values = [array for key, array in results.group_uniform.items() if key.mode == mode]
        uniform = np.fmax.reduce(values, keepdims=True) if values else None
    else:
        series, shares, uniform = _score_round_robin(results, threshold, scoring)
    if uniform is None or results.uniform is None:
        return _build_metrics(series, shares, results.benchmark, results.uniform)
    # An agent without a finished group still needs a cap to score 0.
    uniform = np.where(np.isnan(uniform).all(axis=1, keepdims=True), results.uniform, uniform)
    return _build_metrics(series, shares, results.benchmark, uniform)


def get_agent_series(
    results: MarketResults, agent: int, mode: Mode, opponent: int | None = None
) -> ResultArrays:
    """Return an agent's results in one group. They are its solo results if it has no others."""
    return results.get_series(ResultKey(agent, mode, opponent if mode == "round-robin" else None))


def _build_metrics(
    series: ResultArrays, shares: ShareMetrics, benchmark: Array, uniform: Array | None
) -> EpisodeMetrics:
    is_pending = series.status == PENDING
    return EpisodeMetrics(
        share_score=np.where(is_pending, np.nan, shares.share_score),
        survival=np.where(is_pending, np.nan, shares.survival),
        regret=benchmark - series.log_wealth,
        failed=np.where(is_pending, np.nan, series.status > OK),
        skipped=series.status == _SKIPPED,
        uniform_regret=benchmark[None] - (np.nan if uniform is None else uniform),
    )


def _score_round_robin(
    results: MarketResults, threshold: float, scoring: Scoring
) -> tuple[ResultArrays, ShareMetrics, Array | None]:
    """Return means over each agent's groups; the last is uniform weights', on long-lived assets."""
    series = ResultArrays(results.solo.status.copy(), results.solo.log_wealth.copy())
    uniform = np.full(series.log_wealth.shape, np.nan) if results.group_uniform else None
    log_initial = np.zeros((len(series.status), 1))
    if results.initial_wealth is None:
        share_scores = np.full(series.log_wealth.shape, np.nan)
        if scoring == "share":
            share_scores = sum_pair_share_scores(series.log_wealth, threshold)
        totals = ShareMetrics(share_scores, sum_pair_survival(series.log_wealth, threshold))
    else:
        log_initial[:, 0] = np.log(results.initial_wealth)
        totals = sum_unequal_pairs(series.log_wealth, threshold, results.initial_wealth)
    is_ok = series.status == OK
    opponent_count = is_ok * (is_ok.sum(axis=0) - 1)
    for agent, opponents in _list_group_opponents(results).items():
        own = _stack_series([get_agent_series(results, agent, "round-robin", i) for i in opponents])
        # An agent that is the only entrant has one group, whose opponent is None.
        indices = [agent if opponent is None else opponent for opponent in opponents]
        other = _stack_series([get_agent_series(results, i, "round-robin", agent) for i in indices])
        is_counted = (other.status == OK) & (own.status != PENDING) & (opponents != [None])
        opponent_count[agent] = is_counted.sum(axis=0)
        is_solo = np.array(
            [ResultKey(i, "round-robin", agent) not in results.group_results for i in indices]
        )
        solo_rows = np.array(indices)[is_solo]
        opponent_count[solo_rows] += (is_counted & (own.status == OK))[is_solo]
        log_ratio = log_initial[indices] - log_initial[agent]
        for total, agent_values, opponent_values in zip(
            totals,
            compute_pair_metrics(own.log_wealth, other.log_wealth, threshold, log_ratio),
            compute_pair_metrics(other.log_wealth, own.log_wealth, threshold, -log_ratio),
            strict=True,
        ):
            total[solo_rows] += opponent_values[is_solo]
            total[agent] = agent_values.sum(axis=0)
        series.status[agent] = own.status.max(axis=0)
        is_counted |= ~is_counted.any(axis=0)
        series.log_wealth[agent] = compute_mean(np.where(is_counted, own.log_wealth, np.nan), 0)
        if uniform is not None:
            values = [results.group_uniform[ResultKey(agent, "round-robin", i)] for i in opponents]
            uniform[agent] = compute_mean(np.where(is_counted, values, np.nan), 0)
    unopposed = compute_share_metrics(np.where(series.status == OK, 0.0, np.nan), threshold)
    means = (
        np.where(opponent_count > 0, divide_or_default(total, opponent_count), default)
        for total, default in zip(totals, unopposed, strict=True)
    )
    return series, ShareMetrics(*means), uniform


def _list_group_opponents(results: MarketResults) -> dict[int, list[int | None]]:
    opponents = defaultdict(list)
    for key in sorted(key for key in results.group_results if key.mode == "round-robin"):
        if key.agent is not None:
            opponents[key.agent].append(key.opponent)
    return opponents


def _stack_series(series: list[ResultArrays]) -> ResultArrays:
    return ResultArrays(
        np.array([item.status for item in series]), np.array([item.log_wealth for item in series])
    )
