"""Define `PriceTable` and its size limits, and pivot a long table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from weakref import ref

import numpy as np
lazy import pandas as pd

from arena.core.errors import InputError
from arena.core.text import truncate_text
from arena.prices.history import Dates, Floats, Indices, format_date
from arena.prices.options import format_option

MAX_ASSETS = 10_000
MAX_PRICES = 40_000_000
MAX_BYTES = 2_000_000_000
FEATURE_PREFIX = "feature "

_DUPLICATE_TOLERANCE = 1e-9


@dataclass(frozen=True, eq=False)
class PriceTable:
    """Prices or returns by date and asset.

    Attributes:
        values: Shape (rows, assets), NaN where missing.
        extras: Other fields in the same shape, by role or by `FEATURE_PREFIX` and name.
        locator: Returns the file and line of a (row, column).
        utc_offsets: The UTC offset of each row in seconds, NaN where the source has none.
        is_ambiguous: No label says that the values are closing prices.
        adjusted_assets: The assets whose values are labelled as adjusted for splits.
        accepted_jumps: Gross returns that an earlier read of the same data accepted.
        start_date: The date of a row of ones that `read_prices` put before a file's returns.
    """

    source: str
    assets: tuple[str, ...]
    values: Floats
    dates: Dates | None
    notes: tuple[str, ...] = ()
    extras: dict[str, Floats] = field(default_factory=dict)
    locator: Callable[[int, int], str] | None = None
    utc_offsets: Floats | None = None
    is_ambiguous: bool = False
    adjusted_assets: frozenset[str] = frozenset()
    accepted_jumps: tuple[float, ...] = ()
    cash: str | None = None
    start_date: np.datetime64 | None = None
    _extrema: list[tuple[ref[Floats], float, float]] = field(default_factory=list, repr=False)

    @property
    def extrema(self) -> tuple[float, float]:
        """The smallest and the largest value, or NaN if any is missing."""
        # The copies that `replace` makes share the list, so the same values are scanned once.
        if not self._extrema or self._extrema[0][0]() is not self.values:
            self._extrema[:] = [(ref(self.values), self.values.min(), self.values.max())]
        return self._extrema[0][1:]

    @property
    def minimum(self) -> float:
        return self.extrema[0]

    def locate_cell(self, row: int, column: int) -> str:
        """Return the location of a value, for the start of an error message."""
        return self.locator(row, column) if self.locator else f"{self.source}, {self.name_row(row)}"

    def name_row(self, row: int) -> str:
        """Return the date of `row`, or its number from 1."""
        return f"row {row + 1}" if self.dates is None else format_date(self.dates[row])

    def add_notes(self, *notes: str) -> PriceTable:
        """Return a copy with `notes` appended."""
        return replace(self, notes=(*self.notes, *notes))

    def select_cells(self, rows: Indices, columns: Indices) -> PriceTable:
        """Return a copy with only `rows` and `columns`."""
        return replace(
            self,
            assets=tuple(self.assets[column] for column in columns),
            values=self.values[np.ix_(rows, columns)],
            dates=None if self.dates is None else self.dates[rows],
            extras={name: extra[np.ix_(rows, columns)] for name, extra in self.extras.items()},
            locator=lambda row, column: self.locate_cell(rows[row], columns[column]),
            utc_offsets=None if self.utc_offsets is None else self.utc_offsets[rows],
        )


def check_size(source: str, row_count: int, asset_count: int) -> None:
    """Raise InputError for a table that exceeds `MAX_ASSETS` or `MAX_PRICES`."""
    if asset_count > MAX_ASSETS:
        raise InputError(
            f"{source} has {asset_count:,} assets, and the limit is {MAX_ASSETS:,}: remove some"
        )
    if row_count * asset_count > MAX_PRICES:
        raise InputError(
            f"{source} has about {row_count * asset_count:,} prices, and the limit is "
            f"{MAX_PRICES:,}: remove some dates or assets"
        )


def merge_duplicates(
    frame: pd.DataFrame, describe: Callable[[int, int], tuple[str, str, str]], noun: str = "price"
) -> pd.DataFrame:
    """Merge the rows of `frame` that share an index label, and reject conflicting values.

    `describe` returns the location, asset and date of a (row, column), for the error.
    """
    if frame.index.is_unique:
        return frame
    merged = frame.groupby(level=0, sort=False).first()
    values, expected = frame.to_numpy(), merged.reindex(frame.index).to_numpy()
    conflicts = ~np.isclose(values, expected, rtol=_DUPLICATE_TOLERANCE, atol=0) & ~np.isnan(values)
    if conflicts.any():
        row, column = np.argwhere(conflicts)[0]
        location, asset, date = describe(row, column)
        raise InputError(
            f"{location}: {truncate_text(asset)} has two different {noun}s on {date}, "
            f"{expected[row, column]:.10g} and {values[row, column]:.10g}. Remove one; if they "
            f"belong to different assets, rename one or use {format_option('ticker_column', 'N')}"
        )
    return merged


def pivot_table(long: PriceTable, date_codes: Indices, names: Sequence[str]) -> PriceTable:
    """Convert a one-column table to one column for each of `names`, which has an entry per row."""
    columns, assets = pd.factorize(np.asarray(names, dtype=object))
    rows, _ = pd.factorize(date_codes)
    first_rows = np.flatnonzero(~pd.Index(rows).duplicated())
    check_size(long.source, len(first_rows), len(assets))
    cells = rows * len(assets) + columns

    def pivot_field(values: Floats, noun: str) -> Floats:
        merged = merge_duplicates(
            pd.DataFrame(values, cells),
            lambda row, _: (long.locate_cell(row, 0), names[row], long.name_row(row)),
            noun,
        )
        wide = np.full(len(first_rows) * len(assets), np.nan)
        wide[merged.index] = merged[0]
        return wide.reshape(-1, len(assets))

    def locate_cell(row: int, column: int) -> str:
        matches = np.flatnonzero(cells == row * len(assets) + column)
        priced = matches[~np.isnan(long.values[matches, 0])]
        return long.locate_cell(priced[0] if len(priced) else first_rows[row], 0)

    return replace(
        long.select_cells(first_rows, np.arange(0)),
        assets=tuple(assets),
        values=pivot_field(long.values, "price"),
        extras={key: pivot_field(extra, f"'{key}' value") for key, extra in long.extras.items()},
        locator=locate_cell,
        adjusted_assets=frozenset(assets if long.adjusted_assets else ()),
    )
