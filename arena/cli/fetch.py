from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from arena.cli import options, price_options
from arena.cli.console import print_note
lazy from arena.core.validation import validate_model
lazy from arena.prices import ReadOptions
lazy from arena.prices.download import fetch_prices
lazy from arena.report.document import Document
lazy from arena.report.renderers import print_document

_DATE_FORMATS = ["%Y-%m-%d"]


def fetch(
    tickers: Annotated[
        list[str], typer.Argument(metavar="TICKER", help="As Yahoo Finance spells them.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The CSV file to write.")
    ],
    start: Annotated[
        datetime | None,
        typer.Option(formats=_DATE_FORMATS, metavar="DATE", help="The first day to keep."),
    ] = None,
    end: Annotated[
        datetime | None,
        typer.Option(formats=_DATE_FORMATS, metavar="DATE", help="The last day to keep."),
    ] = None,
    jumps: price_options.Jumps = None,
    format: options.Format = "table",
) -> None:
    """Download daily total-return prices from Yahoo Finance."""
    read_options = validate_model(ReadOptions, {"jumps": jumps}, noun="option")
    history = fetch_prices(
        tickers, output, read_options, start and start.date(), end and end.date()
    )
    for note in history.notes:
        print_note(note)
    print_note(f"Wrote {output}: closes adjusted for splits and dividends, from Yahoo Finance.")
    record = {"path": str(output), "assets": len(history.assets), "periods": len(history.payoffs)}
    print_document(Document.from_record(record), format)
