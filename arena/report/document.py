"""The format-independent content of a command's output.

Every string is plain text and may come from a user: the renderers escape it.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, NamedTuple

lazy import numpy as np
lazy from numpy.typing import NDArray

from arena.report.formatting import format_value, is_numeric_text
lazy from arena.agent import Array

type Style = Literal[
    "", "heading", "strong", "note", "accent", "good", "warning", "error", "summary", "alert"
]
"""`summary` is for a conclusion, and `alert` for a warning about the whole document."""

type Record = Mapping[str, Any]
"""One row of CSV or JSON output, by key."""

type Medium = Literal["terminal", "text", "html"]

TERMINAL = frozenset[Medium]({"terminal"})
TEXT = frozenset[Medium]({"text"})
"""Markdown and LaTeX."""
HTML = frozenset[Medium]({"html"})
ALL_MEDIA = TERMINAL | TEXT | HTML


@dataclass(frozen=True, slots=True)
class Span:
    """Text with a style. `link` is a URL or "#id" that the view created, never user input."""

    text: str
    style: Style = ""
    link: str = ""


class Bar(NamedTuple):
    """A value and its interval, as fractions of the column's width."""

    value: float
    low: float = 0.0
    high: float = 0.0


@dataclass(frozen=True, slots=True)
class Cell(Span):
    """A table cell that needs more than a string.

    Attributes:
        suffix: A marker after the text, which is never truncated.
        detail: Small print below the text, in HTML only.
        heat: A value from 0 (worst) to 1 (best) that sets the colour.
        bar: The content of a cell in a "bar" column.
    """

    _: KW_ONLY
    suffix: str = ""
    detail: str = ""
    heat: float | None = None
    bar: Bar | None = None


@dataclass(frozen=True)
class Column:
    """A table column.

    Attributes:
        kind: A "number" is right-aligned and never cut. A "text" wraps. A "name" is truncated in
            the middle. A "bar" takes the spare width, and text formats omit it.
        drop_order: If positive, a narrow terminal or screen omits the column, highest first.
        media: Where the column appears.
    """

    header: str
    kind: Literal["number", "text", "name", "bar"] = "number"
    _: KW_ONLY
    drop_order: int = 0
    media: frozenset[Medium] = ALL_MEDIA


class Row(NamedTuple):
    """A table row with a style for all its cells."""

    cells: Sequence[str | Cell]
    style: Style = ""


@dataclass(frozen=True, kw_only=True)
class Block:
    """A part of a document that appears in `media`. In HTML it has the class `css_class`."""

    media: frozenset[Medium] = ALL_MEDIA
    css_class: str = ""


@dataclass(frozen=True)
class Paragraph(Block):
    """Text. In a terminal, `spaced` puts a blank line before it.

    A command has `wraps` false, so that a terminal adds no line break to what a user copies.
    """

    content: str | Sequence[str | Span]
    style: Style = ""
    _: KW_ONLY
    indent: int = 0
    spaced: bool = False
    wraps: bool = True

    @property
    def spans(self) -> list[Span]:
        parts = [self.content] if isinstance(self.content, str) else self.content
        return [Span(part) if isinstance(part, str) else part for part in parts]


@dataclass(frozen=True)
class Preformatted(Block):
    """Text whose line breaks are kept, such as a traceback."""

    text: str
    _: KW_ONLY
    indent: int = 2


@dataclass(frozen=True)
class Verbatim(Block):
    """Lines for another program to read. A terminal never wraps them, and other media omit them."""

    text: str
    media: frozenset[Medium] = field(default=TERMINAL, kw_only=True)


@dataclass(frozen=True)
class Markdown(Block):
    """Markdown source, such as a docstring. Only a terminal interprets it."""

    source: str


@dataclass(frozen=True)
class Table(Block):
    """Rows with one cell per column.

    Attributes:
        compact: Whether a terminal narrows the gaps between columns.
        max_screen_rows: The limit on rows in an interactive terminal. A pipe gets all rows.
        keeps_last_rows: Whether that limit omits the first rows, instead of the last.
    """

    columns: Sequence[Column]
    rows: Sequence[Row | Sequence[str | Cell]]
    title: str = ""
    _: KW_ONLY
    compact: bool = False
    max_screen_rows: int | None = None
    keeps_last_rows: bool = False

    @classmethod
    def from_records(
        cls, records: Sequence[Record], title: str = "", *, media: frozenset[Medium] = ALL_MEDIA
    ) -> Table:
        """Create a table with a column per key, right-aligned if all its values are numeric."""
        texts = {
            key: [format_value(record.get(key)) for record in records]
            for key in list_record_keys(records)
        }
        columns = [
            Column(key, "number" if all(map(is_numeric_text, set(values))) else "text")
            for key, values in texts.items()
        ]
        return cls(columns, list(zip(*texts.values(), strict=True)), title, media=media)

    def select_cells(self, medium: Medium) -> tuple[list[Column], list[tuple[list[Cell], Style]]]:
        """Return the columns that appear in `medium`, and each row's cells and style."""
        indices = [
            index
            for index, column in enumerate(self.columns)
            if medium in column.media and (column.kind, medium) != ("bar", "text")
        ]
        rows = []
        for row in self.rows:
            cells, style = row if isinstance(row, Row) else Row(row)
            selected = (cells[index] for index in indices)
            rows.append(([Cell(c) if isinstance(c, str) else c for c in selected], style))
        return [self.columns[index] for index in indices], rows


class Line(NamedTuple):
    """One series of a chart. NaN in `y` leaves a gap, and `x` overrides the chart's.

    Only HTML shades the (low, high) `band` and draws a line `dashed`.
    """

    name: str
    y: Array
    band: tuple[Array, Array] | None = None
    dashed: bool = False
    x: NDArray[Any] | None = None


@dataclass(frozen=True)
class Chart(Block):
    """A line chart, which text formats omit.

    Attributes:
        x: Numbers or datetime64 values.
        percent: Whether y is a fraction, shown as a percentage from zero.
        stacked: Whether HTML draws stacked areas.
        height: The height in terminal lines.
        full_width: Whether HTML gives it a row, instead of a cell beside adjacent charts.
    """

    title: str
    x: NDArray[Any]
    lines: Sequence[Line]
    x_label: str = ""
    log_x: bool = False
    log_y: bool = False
    percent: bool = False
    stacked: bool = False
    height: int = 10
    full_width: bool = False

    def get_points(self, line: Line) -> tuple[NDArray[Any], Array]:
        """Return the x and y of `line`, with y NaN where the axes cannot show the point."""
        x, y = np.asarray(self.x if line.x is None else line.x), np.asarray(line.y, float)
        is_visible = np.isfinite(x) & np.isfinite(y)
        if self.log_x:
            is_visible &= x > 0
        if self.log_y:
            is_visible &= y > 0
        return x, np.where(is_visible, y, np.nan)


@dataclass(frozen=True)
class Section(Block):
    """Blocks under a heading.

    In HTML, `id` is the target of links, a `collapsed` section opens on a click, and `subtitle`
    follows the title in small print.
    """

    title: str
    blocks: Iterable[Block]
    _: KW_ONLY
    id: str = ""
    collapsed: bool = False
    subtitle: Sequence[Span] = ()


@dataclass(frozen=True)
class Tabs(Block):
    """Alternative sections. HTML has a switch between them; other media show the selected one."""

    label: str
    sections: Sequence[Section]
    selected_index: int = 0


@dataclass(frozen=True)
class RecordStream:
    """Records that are too many to hold in memory. `is_ascii` is true if all their text is."""

    keys: Sequence[str]
    rows: Iterable[Sequence[Any]]
    is_ascii: bool


@dataclass(frozen=True)
class Document:
    """The output of one command, in every format.

    Attributes:
        title: The first line, or empty.
        blocks: The content for people. A generator runs only if a renderer needs it, and once.
        payload: The JSON value; `records` if None. It may hold dataclasses and numpy values.
        records: The CSV rows.
        csv_notes: Messages that go to stderr with CSV, or with JSON that is only a list of rows.
        is_csv_only: Whether every format but JSON gives the CSV, as for a file to import.
        footer: The last line of an HTML page.
    """

    title: str = ""
    blocks: Iterable[Block] = ()
    _: KW_ONLY
    payload: object = None
    records: Sequence[Record] | RecordStream = ()
    csv_notes: Sequence[str] = ()
    is_csv_only: bool = False
    footer: str = "Made by Arena."

    @classmethod
    def from_record(cls, record: Record, blocks: Iterable[Block] = ()) -> Document:
        """Create a document whose JSON is the object `record`, and whose CSV is that one row."""
        return cls(blocks=blocks, payload=record, records=[record])


def list_record_keys(records: Iterable[Record]) -> list[str]:
    """Return every key of `records`, in order of first appearance."""
    return list(dict.fromkeys(key for record in records for key in record))
