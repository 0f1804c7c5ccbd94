from typing import Annotated

from typer import Argument

from arena.cli import options
lazy from arena.api.listings import list_kind_rows, list_preset_rows
lazy from arena.config.registry import get_preset_registry
lazy from arena.report.renderers import print_document
lazy from arena.report.views.listings import build_markets_document


def markets(
    preset: Annotated[
        str | None,
        Argument(help="Print this preset's file, to copy.", metavar="[PRESET]"),
    ] = None,
    format: options.Format = "table",
) -> None:
    """List the market kinds and the presets, or print a preset."""
    if preset is None:
        print_document(build_markets_document(list_kind_rows(), list_preset_rows()), format)
    else:
        print(get_preset_registry()[preset].read_text(encoding="utf-8"), end="")
