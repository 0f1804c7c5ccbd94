import shlex
from typing import Annotated

from typer import Argument

from arena.cli import options
from arena.cli.console import print_note
lazy from arena.api.contests.scaffolding import create_starter_agent
lazy from arena.report.document import Document
lazy from arena.report.renderers import print_document


def new(
    name: Annotated[str, Argument(metavar="NAME", help="The agent's name, or a path.")],
    format: options.Format = "table",
) -> None:
    """Write a starter agent, NAME.py."""
    path = str(create_starter_agent(name))
    argument = f"./{path}" if path.startswith("-") else path
    print_note(f"Wrote {path}. Try it with:\n\n  arena check {shlex.quote(argument)}")
    print_document(Document.from_record({"path": path}), format)
