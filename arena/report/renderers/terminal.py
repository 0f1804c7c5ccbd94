"""Render a document for a terminal."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from rich.console import Console, Group, RenderableType
from rich.segment import Segment, Segments
from rich.text import Text
lazy from rich.markdown import Markdown as RichMarkdown

from arena.core.text import escape_control_characters
from arena.report.document import (
    Block,
    Chart,
    Document,
    Markdown,
    Paragraph,
    Preformatted,
    Section,
    Table,
    Tabs,
    Verbatim,
)
from arena.report.formatting import truncate_middle
from arena.report.renderers.console import STYLES, create_console, create_escaped_text, escape_text
from arena.report.renderers.terminal_table import render_table
lazy from arena.report.renderers.terminal_chart import render_chart

_MIN_WRAP_WIDTH = 20


def print_terminal(document: Document, console: Console | None = None) -> None:
    """Print `document` on `console`, by default on stdout. No line is cropped."""
    console = console or create_console()
    for renderable in _TerminalRenderer(console).render_document(document):
        console.print(renderable, crop=False)


def render_terminal(document: Document, console: Console) -> Group:
    """Return `document` as one renderable for `console`, such as for a live display."""
    return Group(*_TerminalRenderer(console).render_document(document))


class _TerminalRenderer:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._ascii_only = console.options.ascii_only
        self._is_at_start = True
        """Whether nothing precedes the next block in its section."""

    def render_document(self, document: Document) -> Iterator[RenderableType]:
        if document.title:
            yield self._render_heading(truncate_middle(document.title, 2 * self._console.width))
            self._is_at_start = False
        yield from self._render_blocks(document.blocks)

    def _render_blocks(self, blocks: Iterable[Block]) -> Iterator[RenderableType]:
        for block in blocks:
            if "terminal" not in block.media:
                continue
            if isinstance(block, Tabs):
                block = block.sections[block.selected_index]
            is_spaced = isinstance(block, Section | Table | Chart) or (
                isinstance(block, Paragraph) and block.spaced
            )
            if is_spaced and not self._is_at_start:
                yield ""
            self._is_at_start = isinstance(block, Section)
            yield from self._render_block(block)

    def _render_block(self, block: Block) -> Iterator[RenderableType]:
        if isinstance(block, Section | Table) and block.title:
            yield self._render_heading(block.title)
        match block:
            case Section():
                yield from self._render_blocks(block.blocks)
            case Table():
                yield from self._render_table(block)
            case Chart():
                yield from render_chart(block, self._console)
            case Paragraph():
                spans = (
                    create_escaped_text(span.text, span.style, self._ascii_only)
                    for span in block.spans
                )
                text = Text.assemble(*spans, style=STYLES[block.style])
                if block.wraps:
                    yield self._wrap_text(text, block.indent)
                else:
                    yield Segments((Text(" " * block.indent) + text).render(self._console, "\n"))
            case Preformatted():
                text = create_escaped_text(block.text.rstrip(), "", self._ascii_only, keep="\n\t")
                yield self._wrap_text(text, block.indent)
            case Verbatim():
                yield Segments([Segment(escape_control_characters(block.text, keep="\n\t"))])
            case Markdown():
                yield RichMarkdown(escape_text(block.source, self._ascii_only, keep="\n"))

    def _render_table(self, table: Table) -> Iterator[RenderableType]:
        rows, limit = table.rows, table.max_screen_rows
        if self._console.is_terminal and limit is not None:
            rows = rows[-limit:] if table.keeps_last_rows else rows[:limit]
        yield from render_table(replace(table, rows=rows), self._console.width, self._ascii_only)
        if omitted_count := len(table.rows) - len(rows):
            yield Text(f"and {omitted_count:,} more: a pipe or another --format lists all", "dim")

    def _render_heading(self, title: str) -> Text:
        return create_escaped_text(title, "heading", self._ascii_only)

    def _wrap_text(self, text: Text, indent: int) -> Text:
        lines = text.wrap(self._console, max(_MIN_WRAP_WIDTH, self._console.width - indent))
        for line in lines:
            line.rstrip()
            line.pad_left(indent)
        return Text("\n").join(lines)
