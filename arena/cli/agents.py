import inspect
from typing import Annotated

from typer import Argument

from arena.cli import options
lazy from arena.api.listings import list_agent_rows
lazy from arena.config.registry import get_agent_registry
lazy from arena.report.renderers import print_document
lazy from arena.report.views.listings import build_agent_help_document, build_agents_document


def agents(
    name: Annotated[
        str | None,
        Argument(help="Describe this one in full.", metavar="[NAME]"),
    ] = None,
    format: options.Format = "table",
) -> None:
    """List the installed agents, or describe one."""
    if name is None:
        document = build_agents_document(list_agent_rows())
    else:
        docstring = inspect.cleandoc(get_agent_registry()[name].__doc__ or "")
        row = next(row for row in list_agent_rows() if row.name == name)
        document = build_agent_help_document(row, docstring)
    print_document(document, format)
