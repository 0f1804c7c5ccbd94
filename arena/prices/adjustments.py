"""Correct gross returns for splits, distributions and delistings, and reject unexplained jumps.

`payoffs` has shape (periods, assets), is NaN without a new price, and is modified in place. Its
rows correspond to the last rows of the table.
"""

import numpy as np
lazy import pandas as pd

from arena.core.errors import InputError
from arena.core.text import format_name_list, truncate_text
from arena.prices.history import Floats, Mask
from arena.prices.options import format_option
from arena.prices.table import PriceTable

_MAX_MOVE_FACTOR = 3.5
_SPLIT_TOLERANCE = 0.02
_RETURN_TOLERANCE = 1e-4
_MAX_DISTRIBUTION = 0.15  # In logarithms. A larger change of an adjustment factor is a split.
_SPLIT_MANTISSAS = np.array([1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 7, 8, 10])


def apply_extra_fields(table: PriceTable, payoffs: Floats, is_returns: bool) -> list[str]:
    """Apply the table's splits, adjustment factors, total returns and delisting returns."""
    extras = {key: values[-len(payoffs) :] for key, values in table.extras.items()}
    is_listed = is_returns or np.logical_or.accumulate(~np.isnan(table.values))[:-1]
    notes = []

    def apply_values(mask: Mask, values: Floats, description: str) -> None:
        mask = mask & np.isfinite(values)
        payoffs[mask] = values[mask]
        if mask.any():
            notes.append(f"Applied {description}: {describe_cells(table, mask)}.")

    with np.errstate(all="ignore"):
        if (splits := extras.get("split")) is not None:
            apply_values(_has_split(payoffs, np.log(splits)), payoffs * splits, "splits")
        if (factors := table.extras.get("factor")) is not None:
            # Vendors multiply or divide by the factor, so the data must give the direction.
            factors = np.where((factors > 0) & ~np.isnan(table.values), factors, np.nan)
            changes = np.diff(np.log(pd.DataFrame(factors).ffill().to_numpy()), axis=0)
            is_small = (np.abs(changes) < _MAX_DISTRIBUTION) & (changes != 0)
            direction = np.sign(np.where(is_small, changes, 0).sum(axis=0))
            changes *= np.where(is_small, direction, -np.sign(changes * np.log(payoffs)))
            mask = (is_small | _has_split(payoffs, changes)) & ~np.isnan(payoffs)
            apply_values(mask, payoffs * np.exp(changes), "the adjustment factor")
        if (returns := extras.get("return")) is not None:
            returns = np.where(is_listed, returns, np.nan)
            apply_values(_select_total_returns(payoffs, returns), 1 + returns, "total returns")
        if (returns := extras.get("delisting")) is not None:
            values = np.where(np.isnan(payoffs), 1, payoffs) * (1 + returns)
            apply_values((returns >= -1) & is_listed, values, "delisting returns")
    return notes


def _has_split(payoffs: Floats, log_ratios: Floats) -> Mask:
    return np.abs(np.log(payoffs) + log_ratios) < np.abs(log_ratios) / 3


def _select_total_returns(payoffs: Floats, returns: Floats) -> Mask:
    """Select the returns that differ from the prices, for assets where the two otherwise agree.

    A column of returns may also be lagged, rounded or in another unit.
    """
    excess = 1 + returns - payoffs
    is_valid = returns >= -1
    is_sample = is_valid & (np.abs(np.log(payoffs)) < 0.25) & ((payoffs != 1) | (returns != 0))
    is_sample[1:] &= ~(is_valid & np.isnan(payoffs))[:-1]  # The price then spans two returns.
    is_equal = np.abs(excess) < _RETURN_TOLERANCE
    is_dividend = (excess > -_RETURN_TOLERANCE) & (excess < 0.02)
    count, equal_count, dividend_count = (
        (is_sample & mask).sum(axis=0) for mask in (is_sample, is_equal, is_dividend)
    )
    is_consistent = (2 * equal_count >= count) | (dividend_count >= 0.9 * count)
    is_log_return = np.abs(returns - np.log(payoffs)) < _RETURN_TOLERANCE
    return np.asarray(is_valid & is_consistent & ~is_equal & ~is_log_return)


def detect_jumps(payoffs: Floats, is_adjusted: Mask | bool = False) -> Mask:
    """Mark moves beyond a factor of 3.5, and falls to a half or a third unless `is_adjusted`."""
    falls = np.minimum(payoffs, 1)
    is_split = np.minimum(abs(2 * falls - 1), abs(3 * falls - 1)) <= _SPLIT_TOLERANCE + 1e-12
    is_large = (payoffs > _MAX_MOVE_FACTOR) | (payoffs < 1 / _MAX_MOVE_FACTOR)
    return np.asarray(is_large | (is_split & ~np.asarray(is_adjusted)))


def resolve_jumps(
    table: PriceTable, payoffs: Floats, action: str | None, is_returns: bool
) -> list[str]:
    """Keep the unexplained jumps, adjust them as splits, or raise InputError, by `action`."""
    minimum, maximum = table.extrema
    if not is_returns or table.extras or np.isnan(minimum):  # Otherwise `payoffs` are the values.
        minimum, maximum = np.fmin.reduce(payoffs, None), np.fmax.reduce(payoffs, None)
    if minimum > 0.52 and maximum < _MAX_MOVE_FACTOR:
        return []
    is_adjusted = np.array([is_returns or asset in table.adjusted_assets for asset in table.assets])
    mask = detect_jumps(payoffs, is_adjusted) & (payoffs > 0)
    if "delisting" in table.extras:
        mask &= ~(table.extras["delisting"][-len(payoffs) :] >= -1)
    accepted = np.array([*sorted(table.accepted_jumps), np.inf])
    nearest = accepted[np.searchsorted(accepted, payoffs[mask] * (1 - 1e-9))]
    mask[mask] = ~np.isclose(payoffs[mask], nearest, rtol=1e-9, atol=0)
    if not mask.any():
        return []
    if action == "split":
        payoffs[mask] /= [_round_split_ratio(payoff) for payoff in payoffs[mask]]
        return [f"Adjusted as splits: {describe_cells(table, mask)}."]
    if action == "keep":
        return [f"Kept as real moves: {describe_cells(table, mask)}."]
    period, column = np.argwhere(mask)[0]
    row, payoff = period + len(table.values) - len(payoffs), float(payoffs[period, column])
    ratio, later = _round_split_ratio(payoff), payoffs[period + 1 :, column]
    if 0.8 < payoff * next(iter(later[~np.isnan(later)].tolist()), np.nan) < 1.25:
        cause = "a typing error, because the next price reverses it"
    elif round(abs(np.log10(ratio)), 6) in (2, 3):
        cause = "a change of unit, as between pence and pounds, or a split"
    else:
        cause = f"a {1 / ratio:g}:1 split" if ratio < 1 else f"a 1:{ratio:g} reverse split"
    date = "" if table.dates is None else f" on {table.name_row(row)}"
    raise InputError(
        f"{table.locate_cell(row, column)}: {truncate_text(table.assets[column])} moves by a "
        f"factor of {payoff:.4g}{date}. The likely cause is {cause}. Correct "
        f"it, or adjust for it or accept it with {format_option('jumps', 'split', 'keep')}"
    )


def _round_split_ratio(payoff: float) -> float:
    """Return the usual split ratio, or its reciprocal, that is nearest to `payoff`."""
    magnitude = min(abs(np.log10(payoff)), 300)
    ratios = np.arange(2.0, 11) if magnitude < 1 else _SPLIT_MANTISSAS * 10.0 ** int(magnitude)
    ratio = float(ratios[np.abs(np.log10(ratios) - magnitude).argmin()])
    return ratio if payoff > 1 else 1 / ratio


def describe_cells(table: PriceTable, mask: Mask, preposition: str = "on") -> str:
    """List the assets that have a true cell in `mask`, each with its first such date."""
    rows, columns = mask.argmax(axis=0) + len(table.values) - len(mask), mask.any(axis=0)
    names = [
        f"{truncate_text(table.assets[c], 14)} ({preposition} {table.name_row(rows[c])})"
        for c in np.flatnonzero(columns)
    ]
    return format_name_list(names, 3)
