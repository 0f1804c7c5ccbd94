"""Write a `Document`. No other package branches on the output format."""

import sys
from collections.abc import Iterable, Mapping

from arena.core.text import escape_control_characters
from arena.report.document import Document
lazy from arena.report.renderers.data import write_csv, write_json
lazy from arena.report.renderers.live import open_live_display
lazy from arena.report.renderers.terminal import print_terminal
lazy from arena.report.renderers.text import LATEX, MARKDOWN, write_text


def print_document(document: Document, output_format: str) -> None:
    """Print `document` to stdout as "table", "json", "csv", "markdown" or "latex"."""
    if document.is_csv_only and output_format != "json":
        output_format = "csv"
    match output_format:
        case "table":
            print_terminal(document)
        case "json":
            if not isinstance(document.payload, Mapping):
                _print_notes(document)
            write_json(document, sys.stdout)
        case "csv":
            _print_notes(document)
            write_csv(document, sys.stdout)
        case "markdown":
            write_text(document, MARKDOWN, sys.stdout)
        case "latex":
            write_text(document, LATEX, sys.stdout)
        case _:
            raise ValueError(f"unknown output_format {output_format!r}")


def print_updates(documents: Iterable[Document], output_format: str) -> None:
    """Redraw a terminal with each of `documents`. Any other output gets them one after another."""
    if output_format == "table" and sys.stdout.isatty() and sys.stderr.isatty():
        with open_live_display() as update_display:
            for document in documents:
                update_display(document, "")
    else:
        for document in documents:
            print_document(document, output_format)
            sys.stdout.flush()


def _print_notes(document: Document) -> None:
    for note in document.csv_notes:
        print(escape_control_characters(note, keep="\n"), file=sys.stderr)
