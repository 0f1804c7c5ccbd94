from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from arena.cli import options
from arena.cli.console import print_note
from arena.cli.server_options import Server, Token, open_client
lazy from arena.report.document import Document, Paragraph
lazy from arena.report.renderers import print_document
lazy from arena.report.renderers.live import open_live_display
lazy from arena.report.views.versions import (
    build_refusal_document,
    build_submit_document,
    describe_version_status,
)
lazy from arena.server.client import UploadRefusedError
lazy from arena.server.credentials import resolve_credentials


def submit(
    path: Annotated[Path, Argument(help="A .py file, a directory, a zip or a notebook.")],
    server: Server = None,
    token: Token = None,
    wait: Annotated[bool, Option("--wait", help="Wait until it is scored or rejected.")] = False,
    format: options.Format = "table",
) -> None:
    """Upload an entry to a contest server. The exit status is 1 if it is rejected."""
    with open_client(resolve_credentials(server, token)) as client:
        try:
            version = client.upload_path(path)
        except UploadRefusedError as error:
            print_document(build_refusal_document(str(error)), format)
            raise Exit(1) from None
        if wait and version["status"] in ("queued", "running"):
            print_note(f"Version {version['version']} is stored. Ctrl-C only stops the waiting.")
            with open_live_display() as update_display:
                for latest in client.poll_version(version["version"]):
                    version = {**version, **latest}
                    status = describe_version_status(version)
                    update_display(Document(blocks=[Paragraph(status)]), status)
    print_document(build_submit_document(version), format)
    if version["status"] == "rejected":
        raise Exit(1)
