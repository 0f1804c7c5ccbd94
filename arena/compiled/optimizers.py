"""Solve for the log-optimal portfolio: the constant weights with the highest final wealth.

Log wealth is concave, so its gradient certifies a solution. No portfolio exceeds the log wealth of
w by more than the duality gap max_i gradient_i, where gradient_i = Σ_t (x_ti / w·x_t − 1).

The optimum is sparse. Newton's method therefore runs on the active assets and on the others with
the largest gradients, and only the computation of the gap reads every column.
"""

import numpy as np
from numpy.typing import NDArray

from arena.agent import Array
from arena.compiled.kernel import kernel
from arena.compiled.quadratic import (
    QuadraticProblem,
    create_quadratic,
    factorize_hessian,
    solve_active_set,
)
from arena.compiled.vectors import (
    add_scaled,
    compute_dot,
    compute_sum,
    fill_vector,
    find_argmax,
    set_scaled,
)

Indices = NDArray[np.int64]

MAX_GAP = 1e-7
"""The maximum difference in total log wealth between a solution and the optimum."""

_GRADIENT_TOLERANCE_PER_ROW = 1e-14  # The total exceeds MAX_GAP only above ten million rows.
_MAX_ITERATIONS = 100
_MIN_CANDIDATES = 4
_RIDGE = 1e-12


def solve_log_optimal(payoffs: Array, initial_weights: Array | None = None) -> Array:
    """Return the constant weights that maximize log wealth, of shape (asset_count,).

    Args:
        payoffs: Gross returns of shape (step_count, asset_count). Rows of zeros ruin every
            portfolio and are ignored.
        initial_weights: The start of the search, a point of the simplex. With it, `payoffs` may be
            negative: the growth of every iterate stays positive.

    Raises:
        ValueError: `payoffs` is not two-dimensional or has no column, or `initial_weights` do not
            have positive growth on every row.
        ArithmeticError: The duality gap stays above the tolerance, as it does with NaN payoffs.
    """
    payoffs = np.require(payoffs, np.float64, ["C", "W"])
    if payoffs.ndim != 2 or not payoffs.shape[1]:
        raise ValueError(f"payoffs must have shape (step_count, asset_count), got {payoffs.shape}")
    weights = np.zeros(payoffs.shape[1])
    if initial_weights is not None:
        weights[:] = initial_weights
        if not ((payoffs @ weights > 0) | ~payoffs.any(axis=1)).all():
            raise ValueError("initial_weights must have positive growth on every nonzero row")
    rows = np.arange(len(payoffs), dtype=np.int64)
    gap = maximize_log_wealth(payoffs, rows, weights, initial_weights is None)
    if not gap <= max(MAX_GAP, _GRADIENT_TOLERANCE_PER_ROW * len(payoffs)):
        raise ArithmeticError(f"the log-optimal solver did not converge: duality gap {gap:.3g}")
    return weights


@kernel(allocates=True, shared=True)
def maximize_log_wealth(payoffs: Array, rows: Indices, weights: Array, can_reset: bool) -> float:
    """Set `weights` to the log-optimal portfolio of `payoffs[rows]`, and return the duality gap.

    On entry `weights` is an initial guess, such as the solution of a similar problem. With
    `can_reset`, which needs non-negative payoffs, a poor guess or zeros are replaced.
    """
    tolerance = max(MAX_GAP, _GRADIENT_TOLERANCE_PER_ROW * len(rows))
    gradient, selected = np.zeros(len(weights)), np.zeros(len(weights), np.int64)
    nonzero_rows = np.zeros(len(rows), np.int64)
    gap, row_count = _compute_gradient(payoffs, rows, weights, gradient, nonzero_rows)
    if can_reset and not (gap < len(rows) and 0 < _count_active(weights) <= len(rows)):
        _reset_weights(payoffs, rows, weights, gradient, nonzero_rows)
        gap, row_count = _compute_gradient(payoffs, rows, weights, gradient, nonzero_rows)
    for _ in range(_MAX_ITERATIONS):
        if not tolerance < gap < np.inf:
            break
        selected_count = _select_assets(weights, gradient, selected)
        columns, subset_weights = np.empty((selected_count, row_count)), np.zeros(selected_count)
        _gather_columns(payoffs, nonzero_rows[:row_count], selected[:selected_count], columns)
        for j in range(selected_count):
            subset_weights[j] = weights[selected[j]]
        scratch = np.empty((selected_count + 1, row_count))
        _solve_subproblem(
            columns,
            subset_weights,
            tolerance / 2,
            create_quadratic(selected_count),
            np.zeros(selected_count),
            scratch,
        )
        for j in range(selected_count):
            weights[selected[j]] = subset_weights[j]
        gap, row_count = _compute_gradient(payoffs, rows, weights, gradient, nonzero_rows)
    return gap


@kernel
def _compute_gradient(
    payoffs: Array, rows: Indices, weights: Array, gradient: Array, nonzero_rows: Indices
) -> tuple[float, int]:
    """Fill `gradient` and `nonzero_rows`, and return the duality gap and the row count."""
    fill_vector(gradient, 0.0)
    row_count = 0
    for t in rows:
        row = payoffs[t]
        growth = compute_dot(weights, row)
        if growth == 0 and compute_sum(row) == 0:
            continue
        nonzero_rows[row_count] = t
        row_count += 1
        inverse = 1 / growth
        for i in range(len(row)):
            gradient[i] += (row[i] - growth) * inverse
    return (
        gradient[find_argmax(gradient)] if abs(compute_sum(gradient)) < np.inf else np.inf
    ), row_count


@kernel
def _count_active(weights: Array) -> int:
    """Count the positive weights. An optimum needs at most one per row, and each costs time."""
    active_count = 0
    for weight in weights:
        active_count += weight > 0
    return active_count


@kernel
def _reset_weights(
    payoffs: Array, rows: Indices, weights: Array, gradient: Array, nonzero_rows: Indices
) -> None:
    """Replace a poor guess by a few assets that earn at least 1% of every row's maximum."""
    fill_vector(weights, 0.0)
    for t in rows:
        best_asset = find_argmax(payoffs[t])
        if compute_dot(weights, payoffs[t]) < 0.01 * payoffs[t, best_asset]:
            weights[best_asset] = 1.0
    if compute_sum(weights) == 0:
        fill_vector(weights, 1.0)
    set_scaled(weights, 1 / compute_sum(weights), weights)
    gap, row_count = _compute_gradient(payoffs, rows, weights, gradient, nonzero_rows)
    if row_count and gap < np.inf:  # One iteration of Cover (1984), exact on one-hot rows.
        for i in range(len(weights)):
            weights[i] *= max(0.0, row_count + gradient[i])
        set_scaled(weights, 1 / compute_sum(weights), weights)


@kernel
def _select_assets(weights: Array, gradient: Array, selected: Indices) -> int:
    """Select the active assets and as many others by gradient, and return their number.

    Overwrites `gradient`.
    """
    selected_count = 0
    for asset in range(len(weights)):
        if weights[asset] > 0:
            selected[selected_count], gradient[asset] = asset, 0.0
            selected_count += 1
    for _ in range(max(selected_count, _MIN_CANDIDATES)):
        asset = find_argmax(gradient)
        if gradient[asset] <= 0:
            break
        selected[selected_count], gradient[asset] = asset, 0.0
        selected_count += 1
    return selected_count


@kernel
def _gather_columns(payoffs: Array, rows: Indices, assets: Indices, columns: Array) -> None:
    for t in range(len(rows)):
        row = payoffs[rows[t]]
        for j in range(len(assets)):
            columns[j, t] = row[np.uint64(assets[j])]


@kernel
def _solve_subproblem(
    columns: Array,
    subset_weights: Array,
    tolerance: float,
    problem: QuadraticProblem,
    target: Array,
    scratch: Array,
) -> None:
    """Run Newton's method on the selected assets, whose payoffs are the rows of `columns`."""
    excess, per_step = scratch[:-1], scratch[-1]
    for _ in range(_MAX_ITERATIONS):
        _combine_rows(per_step, subset_weights, columns)
        for t in range(len(per_step)):
            per_step[t] = 1 / per_step[t]
        for j in range(len(subset_weights)):
            problem.gradient[j] = _compute_excess(excess[j], columns[j], per_step)
        gap = problem.gradient[find_argmax(problem.gradient)]
        if not gap > tolerance:
            return
        _set_hessian(problem.hessian, excess, subset_weights, gap)
        set_scaled(target, 1.0, subset_weights)
        factorize_hessian(problem, target)
        solve_active_set(problem, target, tolerance / 2)
        # While no step's growth is more than halved, log(1 + u) > u − u² ensures a gain.
        _combine_rows(per_step, target, excess)
        step_length = 1.0
        for change in per_step:
            if step_length * change < -0.5:
                step_length = -0.5 / change
        set_scaled(subset_weights, 1 - step_length, subset_weights)
        add_scaled(subset_weights, step_length, target)


@kernel
def _combine_rows(result: Array, subset_weights: Array, columns: Array) -> None:
    fill_vector(result, 0.0)
    for j in range(len(subset_weights)):
        if subset_weights[j] > 0:
            add_scaled(result, subset_weights[j], columns[j])


@kernel
def _compute_excess(excess: Array, column: Array, inverse_growth: Array) -> float:
    for t in range(len(excess)):
        excess[t] = column[t] * inverse_growth[t] - 1
    return compute_sum(excess)


@kernel
def _set_hessian(hessian: Array, excess: Array, subset_weights: Array, gap: float) -> None:
    """Set the negated Hessian along the simplex, made positive definite.

    A constant added to every entry changes nothing along the simplex. The ridge separates assets
    that are collinear.
    """
    constant = gap
    for j in range(len(subset_weights)):
        hessian[j, j] = compute_dot(excess[j], excess[j])
        constant += subset_weights[j] * hessian[j, j]
    for j in range(len(subset_weights)):
        hessian[j, j] = (hessian[j, j] + constant) * (1 + _RIDGE)
        for i in range(j):
            hessian[i, j] = hessian[j, i] = compute_dot(excess[i], excess[j]) + constant
