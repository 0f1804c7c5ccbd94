"""Merge the portfolios of several agents into one, weighted by their wealth."""

import math
from typing import NamedTuple

import numpy as np

from arena.agent import Array
from arena.compiled.kernel import kernel


class AggregatePortfolio(NamedTuple):
    """Several agents as one portfolio. Log wealth is -inf at steps where no agent is active.

    Attributes:
        log_wealth_before: The total log wealth before each step, of shape (step_count,).
        weights: The wealth-weighted mean weights, of shape (step_count, asset_count).
        log_wealth_after: The total log wealth after each step, of shape (step_count,).
    """

    log_wealth_before: Array
    weights: Array
    log_wealth_after: Array

    def slice_steps(self, start: int, stop: int, log_unit: float = 0.0) -> AggregatePortfolio:
        """Return the steps from `start` to `stop`, with `log_unit` subtracted from log wealth."""
        steps = slice(start, stop)
        return AggregatePortfolio(
            self.log_wealth_before[steps] - log_unit,
            self.weights[steps],
            self.log_wealth_after[steps] - log_unit,
        )


def create_empty_aggregate(step_count: int, asset_count: int) -> AggregatePortfolio:
    """Return an aggregate with log wealth -inf and zero weights."""
    weights = np.zeros((step_count, asset_count))
    return AggregatePortfolio(np.full(step_count, -np.inf), weights, np.full(step_count, -np.inf))


@kernel
def add_logs(a: float, b: float) -> float:
    """Compute log(exp(a) + exp(b)). Either argument may be -inf."""
    high, low = max(a, b), min(a, b)
    return high if low == -math.inf else high + math.log1p(math.exp(low - high))


@kernel
def add_portfolio(
    group_log_wealth: float, group_weights: Array, log_wealth: float, weights: Array
) -> float:
    """Add a portfolio to the mean `group_weights` in place, and return the total log wealth."""
    total_log_wealth = add_logs(group_log_wealth, log_wealth)
    total = 0.0
    for weight in weights:
        total += weight
    group_factor = math.exp(group_log_wealth - total_log_wealth)
    agent_factor = math.exp(log_wealth - total_log_wealth) / total
    for i in range(len(weights)):
        group_weights[i] = group_factor * group_weights[i] + agent_factor * weights[i]
    return total_log_wealth


@kernel
def merge_aggregates(target: AggregatePortfolio, source: AggregatePortfolio) -> None:
    """Add `source` to `target`, in place."""
    for t in range(len(target.log_wealth_before)):
        if source.log_wealth_before[t] > -math.inf:
            target.log_wealth_before[t] = add_portfolio(
                target.log_wealth_before[t],
                target.weights[t],
                source.log_wealth_before[t],
                source.weights[t],
            )
            target.log_wealth_after[t] = add_logs(
                target.log_wealth_after[t], source.log_wealth_after[t]
            )
