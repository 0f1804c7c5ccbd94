"""Reject invalid values, and returns, bars, codes or volumes that would be read as prices."""

from dataclasses import replace
from itertools import combinations, permutations

import numpy as np

from arena.core.errors import InputError
from arena.core.text import format_name_list, truncate_text
from arena.prices.history import Floats, Mask
from arena.prices.labels import RETURN_ROLES, get_role, split_label
from arena.prices.options import ReadOptions, format_option, has_return_values
from arena.prices.table import PriceTable

_DESCRIPTIONS = {
    "gross": "gross returns",
    "returns": "returns",
    "percent": "returns in percent",
    "log": "log returns",
}
# Research files mark a missing return with an impossible one.
_MISSING_PERCENTS = (-99.99, -999.0, -999.99, -9999.0)
_MISSING_RETURNS = (*_MISSING_PERCENTS, -44.0, -55.0, -66.0, -77.0, -88.0, -99.0)
_MAX_FIELD_COUNT = 16
_MIN_BAR_COUNT = 15
_MAX_BAR_WIDTH = 0.15


def validate_values(table: PriceTable, options: ReadOptions) -> PriceTable:
    """Return `table` with valid prices, or with gross returns if `options.values` has returns."""
    if not has_return_values(options):
        is_ambiguous = table.is_ambiguous and options.values is None
        if is_ambiguous and options.price_column is None:
            _reject_other_fields(table)  # First, because a volume of 0 is not a price to correct.
        option = format_option("values", "returns", "percent")
        if is_ambiguous and len(table.assets) > 1:
            option += "; if the column is no asset, use --price-column"
        reason = f"a price must be above zero. If these are returns, use {option}; otherwise"
        _reject_out_of_range(table, table.values, reason, allows_zero=0 in table.accepted_jumps)
        if is_ambiguous:
            _reject_returns(table)
        return table
    kind, values = str(options.values), table.values
    notes = [f"The numbers are {_DESCRIPTIONS[kind]}."]
    if kind != "gross":
        is_missing = np.isin(values, _MISSING_PERCENTS if kind == "percent" else _MISSING_RETURNS)
        if is_missing.any():
            notes.append(f"Took {values[is_missing][0]:g} to mean a missing return.")
        values = np.where(is_missing, np.nan, values / (100 if kind == "percent" else 1))
        with np.errstate(over="ignore"):
            values = np.exp(values) if kind == "log" else 1 + values
    option = format_option("values", "returns" if kind == "gross" else "percent")
    reason = f"as {_DESCRIPTIONS[kind]} that is a loss of over 100%. Use {option}, or"
    _reject_out_of_range(table, values, reason, allows_zero=True)
    sample = values[:: max(1, len(values) // 50), :50]
    sample = sample[~np.isnan(sample)]
    # pct_change() keeps the label 'Close', so that label contradicts only a series of gains.
    are_closes = not table.is_ambiguous and len(sample) > 2 and (sample > 1.03).all()
    if are_closes or (sample > 5).sum() > max(10, len(sample) / 2):
        raise InputError(
            f"{table.source}: as {_DESCRIPTIONS[kind]}, nearly every number would be a large gain. "
            f"If they are prices, use {format_option('values', 'prices')}"
        )
    return replace(table, values=values).add_notes(*notes)


def _reject_out_of_range(table: PriceTable, values: Floats, reason: str, allows_zero: bool) -> None:
    minimum, maximum = replace(table, values=values).extrema
    if minimum > 0 and maximum < np.inf:
        return
    if (is_invalid := (values < 0 if allows_zero else values <= 0) | np.isinf(values)).any():
        row, column = np.argwhere(is_invalid)[0]
        raise InputError(
            f"{table.locate_cell(row, column)}: {truncate_text(table.assets[column])} is "
            f"{table.values[row, column]:g}, "
            f"{'so' if np.isinf(values[row, column]) else f'but {reason}'} correct or remove it"
        )


def _reject_other_fields(table: PriceTable) -> None:
    sample = table.values[:200]
    if (sample < 0).any():  # These are returns, which the range check reports.
        return
    sample = np.where((sample > 0) & (sample < np.inf), sample, np.nan)
    if columns := _find_ohlc_columns(np.log(sample)):
        description = "the open, high, low and close of one asset"
    elif columns := _find_open_and_close(np.log(sample)):
        description = "the open and close of one asset"
    elif columns := np.flatnonzero(_detect_codes_and_volumes(sample[:60])).tolist():
        description = "a code or a volume"
    else:
        return
    names = format_name_list([table.assets[column] for column in columns])
    raise InputError(
        f"{table.source}: the numbers in {names} look like {description}. Select the price with "
        f"{format_option('price_column', 'N')}; if every column is an asset, use "
        + format_option("values", "prices")
    )


def _detect_codes_and_volumes(sample: Floats) -> Mask:
    """A code is a large integer that rarely changes. A volume changes a lot, and reverts."""
    moves = np.diff(np.log(sample), axis=0)
    count = (~np.isnan(moves)).sum(axis=0)
    is_integer, maximum = ~(sample % 1 > 0).any(axis=0), np.fmax.reduce(sample, axis=0)
    is_constant = (count >= 2) & ~(np.abs(moves) > 0).any(axis=0)
    min_code = np.where(count < _MIN_BAR_COUNT, 1000, 100)
    is_code = is_integer & is_constant & (maximum > min_code) & (np.log10(maximum) % 1 > 0)
    is_volatile = (count >= 2) & (2 * (np.abs(moves) > 0.1).sum(axis=0) > count)
    is_reverting = np.nansum(moves[1:] * moves[:-1], axis=0) < -0.25 * np.nansum(moves**2, axis=0)
    is_count = is_integer & (maximum >= (1e4 if is_volatile.all() else 500))
    is_volume = is_volatile & (is_count | (is_reverting & (count >= 30) & (maximum > 20)))
    is_huge = is_integer & (maximum >= 1e6) & (maximum / 1e4 > maximum[~is_integer].max(initial=0))
    return np.asarray(is_code | is_volume | (is_huge & ~is_integer.all()))


def _reject_returns(table: PriceTable) -> None:
    sample = table.values[:, :: max(1, len(table.assets) // 8)]
    has_return_labels = all(get_role(split_label(name)[0]) in RETURN_ROLES for name in table.assets)
    if _has_gross_returns(sample):
        description, kinds = "stay near 1, as gross returns do", ["gross"]
    elif _has_small_returns(sample):
        description, kinds = "are small and vary as returns do", ["returns", "percent"]
    elif has_return_labels and not (sample > 20).any():
        description, kinds = "are labelled as returns", ["returns", "percent", "gross"]
    else:
        return
    raise InputError(
        f"{table.source}: the numbers {description}, but are also valid prices. "
        f"Use {format_option('values', *kinds, 'prices')}"
    )


def _has_gross_returns(sample: Floats) -> bool:
    """A price near 1 is much closer to its predecessor than to 1; a gross return is not."""
    if (np.abs(sample[-1] - 1) >= 0.9).all():
        return False
    votes = []
    for column in sample.T:
        logs = np.log(column[column > 0][-500:])
        if len(logs) > 1 and logs.any():
            is_short = len(logs) < 30
            is_noise = np.mean(logs**2) < (3 if is_short else 1.5) * np.mean(np.diff(logs) ** 2)
            votes.append(is_noise and abs(logs.mean()) < 0.2 and not (is_short and logs[0] == 0))
    return any(votes) and 2 * sum(votes) >= len(votes)


def _has_small_returns(sample: Floats) -> bool:
    """A low price moves by a few percent a row. A return is constant or changes by far more."""
    if (sample >= 1).any():
        return False
    votes = [
        1e-4 <= np.median(column) < 0.5 and not 0 < np.median(abs(np.diff(np.log(column)))) < 0.05
        for column in (column[column > 0] for column in sample.T)
        if len(column) > 1
    ]
    return any(votes) and all(votes)


def _find_ohlc_columns(logs: Floats) -> list[int]:
    """Find four columns of which two are always inside the narrow band between the others."""
    if not 4 <= logs.shape[1] <= _MAX_FIELD_COUNT:
        return []
    is_below = ~(logs[:, :, None] > logs[:, None, :]).any(axis=0)
    for low, high in permutations(range(len(is_below)), 2):
        inside = set(np.flatnonzero(is_below[low] & is_below[:, high]).tolist()) - {low, high}
        for first, second in combinations(inside, 2):
            columns = [low, first, second, high]
            bars = logs[:, columns][~np.isnan(logs[:, columns]).any(axis=1)]
            is_adjacent = abs(high - low) == 1 and max(columns) - min(columns) <= 4
            if len(bars) > 1 and _has_ohlc_pattern(bars, is_adjacent):
                return [] if _has_gross_returns(np.exp(bars)) else sorted(columns)
    return []


def _find_open_and_close(logs: Floats) -> list[int]:
    """An open is closer to the previous close than the next close is."""
    min_count, logs = max(_MIN_BAR_COUNT, len(logs) / 2), logs[~np.isnan(logs).any(axis=1)]
    if not 2 <= logs.shape[1] <= _MAX_FIELD_COUNT or len(logs) < min_count:
        return []
    distances = np.abs(logs[1:, :, None] - logs[:-1, None, :]).mean(axis=0)
    moves = distances.diagonal()
    pairs = np.argwhere(distances < 0.75 * np.minimum.outer(moves, moves))
    return [] if not len(pairs) or _has_gross_returns(np.exp(logs)) else sorted(pairs[0].tolist())


def _has_ohlc_pattern(bars: Floats, is_adjacent: bool) -> bool:
    """Open and close cross often. In a short table, adjacent high and low columns must suffice."""
    low, first, second, high = bars.T
    width = np.median(high - low)
    has_ohlc_layout = is_adjacent and 0 < width < _MAX_BAR_WIDTH and high[0] != low[0]
    if len(bars) < _MIN_BAR_COUNT:
        return bool(has_ohlc_layout)
    crosses = np.diff(first > second).mean() > 0.25
    return bool(crosses and (has_ohlc_layout or np.ptp(first) >= 2 * width))
