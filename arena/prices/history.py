"""Define `History`: the gross returns of some assets, with their dates and features."""

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Literal, cast

import numpy as np
from numpy.typing import NDArray

from arena.agent import DEFAULT_PERIODS_PER_YEAR
from arena.core.errors import InputError, suggest_choice
from arena.core.text import format_count

Floats = NDArray[np.float64]
Dates = NDArray[np.datetime64]
Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]
Spacing = Literal["intraday", "day", "week", "month", "quarter", "year"]

SPACING_ADJECTIVES: dict[str, str] = {
    "intraday": "intraday",
    "day": "daily",
    "week": "weekly",
    "month": "monthly",
    "quarter": "quarterly",
    "year": "yearly",
}
DAY = np.timedelta64(1, "D")

_SERIAL_FORMAT = 1
_CALENDAR_UNITS = {"day": "D", "week": "W", "month": "M"}
_CALENDAR_PERIODS_PER_YEAR = {"week": 52.0, "month": 12.0, "quarter": 4.0, "year": 1.0}
_MAX_SPACING_DAYS: dict[Spacing, float] = {
    "intraday": 0.8, "day": 5, "week": 20, "month": 70, "quarter": 250, "year": np.inf
}  # fmt: skip


@dataclass(frozen=True, eq=False)
class History:
    """The gross returns of some assets, period by period.

    Attributes:
        assets: The asset names.
        payoffs: Finite gross returns, shape (periods, assets). A bankruptcy is 0. A period
            without a new price is 1, as is every period after a bankruptcy.
        dates: The end of each period: in days, or in microseconds for intraday data.
        first_date: The first date in the source: of the initial prices, or of the first returns.
        spacing: The median length of a period.
        cash: The index of the riskless asset.
        notes: Sentences that describe what was read.
        start_date: The start of the first period. It precedes `first_date` in a file of returns.
        stale: The negation of `tradable`, or None if every price is fresh.
        features: Shape (periods, assets, features), NaN where missing. Row t is known at the end
            of period t.
        feature_names: The names along the last axis of `features`.
        traded_values: Volume times unadjusted close, shape (periods, assets), NaN where unknown.
    """

    assets: tuple[str, ...]
    payoffs: Floats
    dates: Dates | None = None
    first_date: np.datetime64 | None = None
    spacing: Spacing | None = None
    cash: int | None = None
    notes: tuple[str, ...] = ()
    start_date: np.datetime64 | None = None
    stale: Mask | None = None
    features: Floats | None = None
    feature_names: tuple[str, ...] = ()
    traded_values: Floats | None = None

    @property
    def tradable(self) -> Mask:
        """Which assets have a fresh price, shape (periods + 1, assets).

        Row t is the start of period t, and the last row is the end of the history.
        """
        shape = len(self.payoffs) + 1, len(self.assets)
        return np.broadcast_to(True, shape) if self.stale is None else ~self.stale

    @property
    def period_bounds(self) -> NDArray[Any]:
        """The start of each period and the end of the last: dates, or else 0, 1, 2 and so on."""
        if self.dates is None or self.start_date is None:
            return np.arange(len(self.payoffs) + 1)
        return np.append(self.start_date, self.dates)

    @property
    def years(self) -> float | None:
        """The total length of the periods, or None without dates."""
        if self.dates is None or self.start_date is None:
            return None
        return float((self.dates[-1] - self.start_date) / DAY) / 365.25

    @property
    def periods_per_year(self) -> float:
        """52, 12, 4 or 1 for calendar periods, else the observed frequency; 252 without dates."""
        if (years := self.years) is None:
            return DEFAULT_PERIODS_PER_YEAR
        return _CALENDAR_PERIODS_PER_YEAR.get(str(self.spacing), len(self.payoffs) / years)

    def resample(self, every: str | None) -> History:
        """Compound the periods of each calendar day, week (Monday to Sunday) or month.

        Raises:
            InputError: `every` is unknown or finer than `spacing`, or there are no dates.
        """
        if every is None:
            return self
        if every not in _CALENDAR_UNITS:
            suggestion = suggest_choice(str(every), _CALENDAR_UNITS)
            raise InputError(f"every cannot be {every!r}: {suggestion}")
        if self.dates is None or self.spacing is None:
            raise InputError(
                f"the data has no dates, so it cannot be grouped by {every}: omit 'every'"
            )
        if every == self.spacing:
            return self
        if _MAX_SPACING_DAYS[cast(Spacing, every)] < _MAX_SPACING_DAYS[self.spacing]:
            raise InputError(
                f"the data is {SPACING_ADJECTIVES[self.spacing]}, so it has no prices for every "
                f"{every}: omit 'every', or use finer data"
            )
        groups = floor_dates(self.dates, every)
        starts = np.flatnonzero(np.append(True, groups[1:] != groups[:-1]))
        boundaries = np.append(starts, len(groups))
        with reject_overflow(every):
            payoffs = np.multiply.reduceat(self.payoffs, starts, axis=0)
        if (features := self.features) is not None:
            layers = zip(self.feature_names, np.moveaxis(features, 2, 0), strict=True)
            features = np.stack([aggregate_feature(*layer, starts) for layer in layers], axis=2)
        if (traded_values := self.traded_values) is not None:
            traded_values = aggregate_feature("volume", traded_values, starts)
        return replace(
            self,
            payoffs=payoffs,
            dates=self.dates[boundaries[1:] - 1],
            spacing=cast(Spacing, every),
            notes=(*self.notes, f"Grouped by {every}, into {format_count(len(starts), 'period')}."),
            stale=None if self.stale is None else self.stale[boundaries],
            features=features,
            traded_values=traded_values,
        )

    def slice_periods(self, start: int, stop: int) -> History:
        """Return a view of the periods in [`start`, `stop`)."""
        changes: dict[str, Any] = {
            name: array[start : stop + (name == "stale")]
            for name in ("payoffs", "dates", "stale", "features", "traded_values")
            if (array := getattr(self, name)) is not None
        }
        if start and self.dates is not None:
            changes |= dict.fromkeys(("first_date", "start_date"), self.dates[start - 1])
        return replace(self, **changes)

    def with_cash(self) -> History:
        """Return this history with a riskless asset in the last column, unless it has one."""
        if self.cash is not None:
            return self
        name = "cash"
        while name in self.assets:
            name += "_"

        def append_column(array: NDArray[Any] | None, value: float) -> Any:
            return None if array is None else np.insert(array, len(self.assets), value, axis=1)

        return replace(
            self,
            assets=(*self.assets, name),
            payoffs=append_column(self.payoffs, 1),
            cash=len(self.assets),
            stale=append_column(self.stale, False),
            features=append_column(self.features, np.nan),
            traded_values=append_column(self.traded_values, np.nan),
        )

    def to_bytes(self) -> bytes:
        """Serialize as one line of JSON, followed by the arrays that it lists, in NPY format.

        Databases store the result, so its keys must not change.
        """
        arrays = {
            "payoffs": self.payoffs,
            "dates": self.dates,
            "first_date": self.first_date,
            "start_date": self.start_date,
            "stale": self.stale,
            "features": self.features,
            "traded_values": self.traded_values,
        }
        header = {
            "format": _SERIAL_FORMAT,
            "assets": self.assets,
            "spacing": self.spacing,
            "cash": self.cash,
            "notes": self.notes,
            "feature_names": self.feature_names,
            "arrays": [name for name, array in arrays.items() if array is not None],
        }
        buffer = io.BytesIO()
        buffer.write(json.dumps(header).encode() + b"\n")
        for array in arrays.values():
            if array is not None:
                np.save(buffer, np.asarray(array, order="C"), allow_pickle=False)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> History:
        """Deserialize the result of `to_bytes`.

        Raises:
            InputError: `data` is corrupt, or in a newer format.
        """
        buffer = io.BytesIO(data)
        try:
            header = json.loads(buffer.readline())
            if header["format"] != _SERIAL_FORMAT:
                raise ValueError(f"format is {header['format']}, expected {_SERIAL_FORMAT}")
            arrays = {name: np.load(buffer, allow_pickle=False)[()] for name in header["arrays"]}
            return cls(
                assets=tuple(header["assets"]),
                spacing=header["spacing"],
                cash=header["cash"],
                notes=tuple(header["notes"]),
                feature_names=tuple(header["feature_names"]),
                **arrays,
            )
        except (ValueError, KeyError, TypeError, EOFError) as error:
            raise InputError(f"cannot read the stored price history: {error}") from None


def aggregate_feature(name: str, values: Floats, starts: Indices) -> Floats:
    """Reduce the groups of rows of `values` that begin at `starts`, ignoring NaN.

    Volume is summed, high and low are the extremes, open is the first value, and any other feature
    is the last value.
    """
    name, is_known = name.lower(), ~np.isnan(values)
    if name in ("high", "low"):
        return (np.fmax if name == "high" else np.fmin).reduceat(values, starts)
    if name == "volume":
        result = np.add.reduceat(np.where(is_known, values, 0), starts)
    else:
        rows = np.where(is_known, np.arange(len(values))[:, None], np.nan)
        rows = (np.fmin if name == "open" else np.fmax).reduceat(rows, starts)
        result = np.take_along_axis(values, np.nan_to_num(rows).astype(np.intp), axis=0)
    return np.where(np.logical_or.reduceat(is_known, starts), result, np.nan)


@contextmanager
def reject_overflow(period: str, source: str = "") -> Iterator[None]:
    """Raise InputError if a gross return overflows or underflows inside the block."""
    try:
        with np.errstate(over="raise", under="raise"):
            yield
    except FloatingPointError:
        reason = f"a price changes by a factor beyond 1e300 in one {period}. Correct it"
        raise InputError(f"{source}: {reason}" if source else reason) from None


def infer_spacing(dates: Dates) -> Spacing:
    """Classify the median interval between at least two ascending `dates`."""
    intervals = np.diff(dates)
    middle = (len(intervals) - 1) // 2
    # Dividing or partitioning time deltas is several times slower than sorting integers.
    median_days = np.sort(intervals.view(np.int64)).view(intervals.dtype)[middle] / DAY
    return next(spacing for spacing, limit in _MAX_SPACING_DAYS.items() if median_days < limit)


def floor_dates(dates: Dates, spacing: str) -> Dates:
    """Return the first day of each date's day, week (from Monday) or month."""
    shift = 3 * DAY * (spacing == "week")  # NumPy's weeks start on Thursday.
    groups = (dates.astype("datetime64[D]") + shift).astype(f"M8[{_CALENDAR_UNITS[spacing]}]")
    return np.asarray(groups.astype("datetime64[D]") - shift)


def format_date(date: np.datetime64) -> str:
    """Format `date` in ISO order, with its time of day only if it has one."""
    return str(np.datetime_as_string(date, unit="auto")).replace("T", " ")
