"""Normalize, floor, drift and project weight vectors. The kernels work in place."""

import math

import numpy as np

from arena.agent import Array
from arena.compiled import kernel
from arena.compiled.simd import vectorize_formula
from arena.compiled.vectors import compute_dot, compute_sum, find_max, set_scaled

MIN_WEIGHT = 1e-200
"""A lower bound on weights that changes no sum, and whose products are not subnormal."""
MIN_LOG_WEIGHT = math.log(MIN_WEIGHT)

_MAX_RATIO = 1e12


def create_uniform_weights(count: int) -> Array:
    """Return `count` equal weights, in half the time of `np.full`, which short episodes notice."""
    weights = np.empty(count)
    weights.fill(1 / count)
    return weights


@kernel(forceinline=True)
def apply_floor(weights: Array, floor: float) -> None:
    """Mix in the fraction `floor` of uniform weights, so that no weight is below `floor / n`."""
    if floor > 0:
        min_weight = floor / len(weights)
        for i in range(len(weights)):
            weights[i] = (1 - floor) * weights[i] + min_weight


@vectorize_formula("store")
def _set_quotient(value: float, factor: float, divisor: float) -> float:
    return value * factor / divisor


@kernel(forceinline=True)
def normalize_weights(weights: Array) -> None:
    """Scale `weights`, whose sum must be positive, to sum to 1."""
    total = compute_sum(weights)
    _set_quotient(weights, weights, 1.0, total)


@kernel(forceinline=True)
def set_softmax(scores: Array, weights: Array, rate: float) -> None:
    """Set `weights` in proportion to exp(rate · scores), for `rate` ≥ 0, without underflow to 0."""
    maximum = find_max(scores)
    for i in range(len(scores)):
        weights[i] = math.exp(max(MIN_LOG_WEIGHT, rate * (scores[i] - maximum)))
    normalize_weights(weights)


@kernel(forceinline=True)
def clip_ratio(ratio: float) -> float:
    """Clip a price ratio to a range in which its inverse, logarithm and square are finite."""
    return min(max(ratio, 1 / _MAX_RATIO), _MAX_RATIO)


@kernel(forceinline=True)
def set_floored_weights(weights: Array, portfolio: Array, floor: float) -> None:
    """Copy `portfolio` to `weights` and floor the copy, so that the floor does not compound."""
    set_scaled(weights, 1.0, portfolio)
    apply_floor(weights, floor)


@kernel(forceinline=True)
def drift_weights(portfolio: Array, payoffs: Array) -> None:
    """Update `portfolio` for `payoffs` without trading. It is unchanged if its growth is 0."""
    growth = compute_dot(portfolio, payoffs)
    if growth > 0:
        _set_quotient(portfolio, portfolio, payoffs, growth)


@kernel(forceinline=True)
def center_vector(values: Array) -> float:
    """Subtract the mean, and return the sum of squares, which is exactly 0 for equal `values`."""
    first = values[0]
    for i in range(len(values)):
        values[i] -= first
    mean = compute_sum(values) / len(values)
    for i in range(len(values)):
        values[i] -= mean
    return compute_dot(values, values)


@kernel
def project_to_simplex(point: Array) -> None:
    """Replace a finite `point` by its Euclidean projection onto the simplex.

    The projection is max(0, point − threshold) for one threshold. The iteration of Michelot (1986)
    raises a lower bound to that threshold in a few passes, without sorting. For a projection in the
    norm of a matrix, use `arena.compiled.quadratic`.
    """
    maximum = find_max(point)
    for i in range(len(point)):
        point[i] -= maximum  # Preserves the precision of the largest entries of a distant point.
    threshold, previous_count = -1.0, len(point) + 1
    while True:
        total, count = _sum_above(point, threshold)
        if not 0 < count < previous_count:
            break
        threshold, previous_count = (total - 1) / count, count
    for i in range(len(point)):
        point[i] = max(0.0, point[i] - threshold)


@kernel(forceinline=True)
def _sum_above(point: Array, threshold: float) -> tuple[float, int]:
    total = count = 0.0
    for i in range(len(point)):
        # A comparison would compile to an unpredictable branch.
        is_above = 0.5 - math.copysign(0.5, threshold - point[i])
        total += max(threshold, point[i]) * is_above
        count += is_above
    return total, int(count)
