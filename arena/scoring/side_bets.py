"""Decide whether a field is so small that a side bet could win it.

A fair long shot that multiplies an agent's wealth by about `agent_count / survival_threshold`
makes its opponents vanish. It wins with at most the inverse of that probability, and survival is
half of the score, so it gains at most `50 * survival_threshold / agent_count` points on them.
"""

from collections.abc import Iterable
from math import ceil

MAX_SIDE_BET_POINTS = 5
"""The largest bound on a side bet's gain at which a field is ranked by `score` by default."""


def compute_min_field_size(survival_thresholds: Iterable[float]) -> int:
    """Return the fewest agents among which no side bet gains over `MAX_SIDE_BET_POINTS`."""
    return ceil(50 * max(survival_thresholds) / MAX_SIDE_BET_POINTS)


def is_small_field(agent_count: int, survival_thresholds: Iterable[float]) -> bool:
    """Return whether there are opponents, and fewer agents than `compute_min_field_size`."""
    return 1 < agent_count < compute_min_field_size(survival_thresholds)
