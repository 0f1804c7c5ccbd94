"""Maximize a concave quadratic over the simplex, with an active set that persists between calls.

The active assets are those with positive weight. Their block of the Hessian is stored as L D Lᵀ, so
adding an asset, removing one and a rank-one update each cost O(active_count²).
"""

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from arena.agent import Array
from arena.compiled.kernel import kernel
from arena.compiled.vectors import add_scaled, compute_dot, compute_sum, set_scaled

_MIN_RELATIVE_PIVOT = 1e-14  # A smaller ratio of pivot to diagonal entry is rounding error.


class QuadraticProblem(NamedTuple):
    """The objective gradient · Δ − ½ Δᵀ hessian Δ of a change Δ in the weights."""

    hessian: Array
    """The negated Hessian, positive definite. Call `factorize_hessian` after writing to it."""
    gradient: Array
    """The gradient at the current weights, up to a constant."""
    active: NDArray[np.int64]
    """The first `active_count[0]` entries are the indices of the assets with positive weight."""
    active_count: NDArray[np.int64]
    factor: Array
    """D on the diagonal and Lᵀ above it, in the order of `active`."""
    scratch: Array


@register_jitable  # type: ignore[untyped-decorator]  # A call from Python compiles nothing.
def create_quadratic(asset_count: int) -> QuadraticProblem:
    """Return a problem of `asset_count` assets whose arrays are all zero."""
    active, active_count = np.zeros(asset_count, np.int64), np.zeros(1, np.int64)
    return QuadraticProblem(
        np.zeros((asset_count, asset_count)),
        np.zeros(asset_count),
        active,
        active_count,
        np.zeros((asset_count, asset_count)),
        np.zeros((2, asset_count)),
    )


@kernel
def factorize_hessian(problem: QuadraticProblem, weights: Array) -> None:
    """Reset the active set to the assets with positive `weights`, and factorize their Hessian."""
    problem.active_count[0] = 0
    for asset in range(len(weights)):
        if weights[asset] > 0:
            _activate_asset(problem, asset)


@kernel
def add_outer_product(problem: QuadraticProblem, vector: Array) -> None:
    """Add vector vectorᵀ to the Hessian, and update the factorization."""
    for asset in range(len(vector)):
        add_scaled(problem.hessian[asset], vector[asset], vector)
    active_values = problem.scratch[0, : problem.active_count[0]]
    for j in range(len(active_values)):
        active_values[j] = vector[problem.active[j]]
    _update_factor(problem.factor, active_values, 1.0, 0)


@kernel
def solve_active_set(problem: QuadraticProblem, weights: Array, tolerance: float) -> None:
    """Move `weights` to the maximum in place, and update the gradient and the active set.

    It stops when no inactive asset's gradient exceeds that of the active assets by `tolerance`.
    The factorization must match `weights`.
    """
    gradient, active = problem.gradient, problem.active
    for _ in range(100 + 10 * len(weights)):
        step = problem.scratch[0, : problem.active_count[0]]
        _solve_newton_step(problem, step)
        step_length, blocking_index = 1.0, -1
        for j in range(len(step)):
            if weights[active[j]] + step_length * step[j] < 0:
                step_length, blocking_index = -weights[active[j]] / step[j], j
        if not abs(compute_sum(step)) < np.inf:
            break
        for j in range(len(step)):
            weights[active[j]] += step_length * step[j]
            add_scaled(gradient, -step_length * step[j], problem.hessian[active[j]])
        for j in range(len(step) - 1, -1, -1):
            if j == blocking_index or weights[active[j]] <= 0:
                weights[active[j]] = 0.0
                _deactivate_asset(problem, j)
        if step_length == 0:  # The last asset was activated by rounding error.
            break
        if blocking_index < 0:
            multiplier, max_gradient, entering_asset = compute_dot(weights, gradient), tolerance, -1
            for asset in range(len(weights)):
                gradient[asset] -= multiplier
                if gradient[asset] > max_gradient and weights[asset] == 0:
                    max_gradient, entering_asset = gradient[asset], asset
            if entering_asset < 0:
                break
            _activate_asset(problem, entering_asset)
    set_scaled(weights, 1 / compute_sum(weights), weights)


@kernel
def _solve_newton_step(problem: QuadraticProblem, step: Array) -> None:
    """Solve hessian Δ = gradient − λ on the active set, with the λ that makes Δ sum to zero."""
    active_count, factor = problem.active_count[0], problem.factor
    ones = problem.scratch[1, :active_count]
    for j in range(active_count):
        step[j], ones[j] = (
            problem.gradient[problem.active[j]] - problem.gradient[problem.active[0]],
            1.0,
        )
    numerator = denominator = 0.0
    for j in range(active_count):
        row, entry, ones_entry, inverse = factor[j], step[j], ones[j], 1 / factor[j, j]
        # LLVM vectorizes this loop only with unsigned indices.
        for i in range(np.uint64(j + 1), np.uint64(active_count)):
            step[i] -= entry * row[i]
            ones[i] -= ones_entry * row[i]
        numerator += ones_entry * entry * inverse
        denominator += ones_entry * ones_entry * inverse
        step[j], ones[j] = entry * inverse, ones_entry * inverse
    add_scaled(step, -numerator / denominator, ones)
    for j in range(active_count - 2, -1, -1):
        step[j] -= compute_dot(factor[j, j + 1 : active_count], step[j + 1 :])


@kernel
def _activate_asset(problem: QuadraticProblem, asset: int) -> None:
    active_count, factor, column = problem.active_count[0], problem.factor, problem.scratch[0]
    for j in range(active_count):
        column[j] = problem.hessian[asset, problem.active[j]]
    pivot = diagonal = problem.hessian[asset, asset]
    for j in range(active_count):
        add_scaled(column[j + 1 : active_count], -column[j], factor[j, j + 1 : active_count])
        factor[j, active_count] = column[j] / factor[j, j]
        pivot -= factor[j, active_count] * column[j]
    factor[active_count, active_count] = max(pivot, _MIN_RELATIVE_PIVOT * diagonal)
    problem.active[active_count] = asset
    problem.active_count[0] = active_count + 1


@kernel
def _deactivate_asset(problem: QuadraticProblem, index: int) -> None:
    active_count, factor = problem.active_count[0] - 1, problem.factor
    removed_row, pivot = problem.scratch[0, :active_count], factor[index, index]
    for j in range(index, active_count):
        removed_row[j] = factor[index, j + 1]
        problem.active[j] = problem.active[j + 1]
    for j in range(active_count):
        source = factor[j + 1 if j >= index else j]
        for i in range(np.uint64(max(j, index)), np.uint64(active_count)):
            factor[j, i] = source[i + np.uint64(1)]
    problem.active_count[0] = active_count
    _update_factor(factor, removed_row, pivot, index)


@kernel
def _update_factor(factor: Array, vector: Array, scale: float, first_row: int) -> None:
    """Add scale · vector vectorᵀ from `first_row` on (Gill, Golub, Murray and Saunders, 1974)."""
    for j in range(first_row, len(vector)):
        row, entry = factor[j], vector[j]
        pivot = row[j] + scale * entry * entry
        ratio = scale / pivot
        scale, row[j] = row[j] * ratio, pivot
        for i in range(np.uint64(j + 1), np.uint64(len(vector))):
            vector[i] -= entry * row[i]
            row[i] += entry * ratio * vector[i]
