"""Convert a recorded agent to the opponent that interactive agents are simulated with."""

import math

import numpy as np

from arena.compiled.aggregation import AggregatePortfolio
from arena.engine.session import Trajectory


def aggregate_trajectory(
    trajectory: Trajectory, warmup: int, initial_wealth: float = 1.0
) -> AggregatePortfolio:
    """Convert a trajectory with weights and log wealth at every step to an aggregate of one agent.

    The agent leaves the aggregate when it fails or stops. `warmup` is `Stream.warmup`.
    """
    weights = trajectory.executed_weights
    weights = np.where(np.isnan(weights), 0.0, weights)
    after = np.nan_to_num(trajectory.log_wealth, nan=-np.inf)
    before = np.concatenate([[0.0], after[:-1]])
    if warmup and before[warmup] > -np.inf:
        before[warmup] = 0.0
    before[trajectory.settled_step_count :] = -np.inf
    log_unit = math.log(initial_wealth)
    return AggregatePortfolio(before + log_unit, weights, after + log_unit)
