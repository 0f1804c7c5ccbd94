from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from arena.cli import options
from arena.cli.console import print_note
from arena.core.errors import create_missing_extra_error
lazy from arena.api.database_path import get_default_database_path
lazy from arena.api.sandboxing import select_isolation
lazy from arena.api.serving.served_files import ServiceConfig
lazy from arena.report.document import Document, Paragraph
lazy from arena.report.renderers import print_document
lazy from arena.server.process import open_server


def serve(
    file: Annotated[Path, Argument(metavar="[FILE]", help="The practice tournament.")] = Path(
        "tournament.toml"
    ),
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="The port; 0 selects a free one.")] = 8000,
    jobs: Annotated[
        int | None,
        Option(min=1, help="Entries to score at once.", show_default="all cores but one, up to 4"),
    ] = None,
    install_from: Annotated[
        str | None,
        Option(metavar="SOURCE", help="What contestants give to `pip install` to get Arena."),
    ] = None,
    trust: options.Trust = False,
    db: options.ContestDb = None,
    format: options.Format = "table",
) -> None:
    """Run the contest server: uploads, scoring, the live leaderboard and the rules."""
    if not all(map(find_spec, ("starlette", "uvicorn", "python_multipart"))):
        raise create_missing_extra_error("server", "`arena serve`")
    database_path = db or get_default_database_path(file)
    config = ServiceConfig(file, database_path, select_isolation(trust, False), install_from)
    with open_server(config, host, port, jobs) as server:
        for note in server.service.list_setup_notes():
            print_note(note)
        blocks = [Paragraph(f"Serving on {server.url}. Ctrl-C stops, and loses no upload.")]
        print_document(Document.from_record({"url": server.url}, blocks), format)
        server.serve_requests()
