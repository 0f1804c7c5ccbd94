"""Format numbers, times and names for display. An undefined value is shown as `MISSING`."""

import re
from collections.abc import Mapping
from datetime import datetime
from math import floor, isfinite, log10

lazy from rich.cells import cell_len, set_cell_size

from arena.core.text import escape_control_characters

MISSING = "-"
MAX_NAME_WIDTH = 32

_NUMERIC_TEXT = re.compile(r"[-+<>=]?[\d.,e+ ±-]*%?(to [-<>\d.,e]+%?)?")


def format_number(value: float | None, decimals: int = 1) -> str:
    """Format `value` in at most nine characters, and never as a negative zero."""
    if value is None or not isfinite(value):
        return MISSING
    if abs(value) >= 1e6:
        return f"{value:.2e}".replace("e+0", "e").replace("e+", "e")
    return f"{value:z,.{0 if abs(value) >= 1e4 else decimals}f}"


def format_percent(fraction: float | None) -> str:
    """Format `fraction` as a whole percentage. Only 0 gives "0%", and only 1 gives "100%"."""
    if fraction is None or not isfinite(fraction):
        return MISSING
    if 1e-12 < fraction <= 0.005:
        return "<1%"
    # Round half to even regardless of the last bits, so that x and 1 - x sum to 100%.
    return ">99%" if 0.995 <= fraction < 1 - 1e-12 else f"{round(100 * fraction, 9):.0f}%"


def format_rate(fraction: float | None) -> str:
    """Format a return or another unbounded `fraction` as a percentage with one decimal."""
    if fraction is None or not isfinite(100 * fraction):
        return MISSING
    return f"{format_number(100 * fraction)}%"


def format_probability(fraction: float | None) -> str:
    """Format a bootstrap probability, which is never shown as certain."""
    return format_percent(None if fraction is None else min(max(fraction, 0.001), 0.999))


def select_decimals(*values: float | None) -> int:
    """Return the number of decimals for `values` that are shown side by side."""
    return 2 if max(abs(value or 0) for value in values) < 10 else 1


def format_interval(low: float | None, high: float | None, *, percent: bool = False) -> str:
    """Format an interval as "low to high", or as one number if both ends round alike."""
    decimals = select_decimals(low, high)
    ends = (format_percent(end) if percent else format_number(end, decimals) for end in (low, high))
    return " to ".join(dict.fromkeys(ends))


def format_with_error(value: float | None, error: float | None) -> str:
    """Format "value ± error" to the second significant digit of `error`, within five decimals."""
    if value is None or not isfinite(value):
        return MISSING
    if error is None or not isfinite(error):
        return format_number(value, 3)
    if abs(value) >= 1e6:
        return f"{format_number(value)} ± {format_number(error, 0)}"
    decimals = min(max(0, 1 - floor(log10(error))), 5) if error >= 1e-5 else 4
    return f"{value:z,.{decimals}f} ± {error:,.{decimals}f}"


def format_time(time: datetime) -> str:
    """Format an aware time to the second, with its offset from UTC."""
    return f"{time:%Y-%m-%d %H:%M:%S} UTC{time:%:z}".removesuffix("+00:00")


def format_minute(iso_time: str) -> str:
    """Shorten an ISO 8601 time to its date, hour and minute."""
    return iso_time[:16].replace("T", " ")


def format_value(value: object) -> str:
    """Format any value of a record: a scalar, a numpy value, or a list or mapping of them."""
    match value:
        case str():
            return value
        case None:
            return MISSING
        case bool():
            return "yes" if value else "no"
        case float():
            return f"{value:z.6g}" if isfinite(value) else MISSING
        case list() | tuple():
            return ", ".join(map(format_value, value))
        case Mapping():
            return ", ".join(f"{key}={format_value(item)}" for key, item in value.items())
    return format_value(value.tolist()) if hasattr(value, "tolist") else str(value)


def is_numeric_text(text: str) -> bool:
    """Return whether `text` is a formatted number, percentage or interval, or is missing."""
    return _NUMERIC_TEXT.fullmatch(text) is not None


def truncate_middle(text: str, width: int = MAX_NAME_WIDTH) -> str:
    """Fit `text` in `width` terminal cells, keeping both ends, where long names tend to differ."""
    text = escape_control_characters(text)
    if cell_len(text) <= width:
        return text
    tail_width = (width - 1) // 2
    tail = set_cell_size(text[::-1], tail_width)[::-1].lstrip()
    return f"{set_cell_size(text, width - 1 - tail_width).rstrip()}…{tail}"
