import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, prompt

from arena.cli import options
from arena.cli.server_options import open_client
lazy from arena.report.document import Document, Paragraph, Table
lazy from arena.report.renderers import print_document
lazy from arena.server.credentials import resolve_credentials, save_credentials, unpack_kit


def join(
    url: Annotated[str, Argument(help="The contest server.")],
    token: Annotated[
        str | None, Option(help="Your token, from the organizer.", show_default="prompt for it")
    ] = None,
    directory: Annotated[Path, Option(help="Where to put the starter kit.")] = Path(),
    format: options.Format = "table",
) -> None:
    """Download a contest's starter kit, and remember its server and your token."""
    credentials = resolve_credentials(url, token, directory)
    if credentials.token is None and sys.stdin.isatty():
        credentials = resolve_credentials(url, prompt("Token", hide_input=True, err=True))
    with open_client(credentials) as client:
        alias = client.fetch_status()["alias"] if credentials.token else None
        outcomes = unpack_kit(client.download_kit(), directory)
    save_credentials(directory, credentials)
    records = [{"file": name, "status": outcome} for name, outcome in outcomes.items()]
    identity = f"as {alias}" if alias else "without a token"
    blocks = [Paragraph(f"Joined {credentials.server} {identity}."), Table.from_records(records)]
    if "kept" in outcomes.values():
        note = "A kept file differs from the kit's. To replace it, delete it and join again."
        blocks.append(Paragraph(note, "note", spaced=True))
    location = "" if directory == Path() else f", in {directory}"
    hint = f"Next{location}: edit agent.py, `arena check agent.py`, `arena submit agent.py --wait`."
    blocks.append(Paragraph(hint, spaced=True))
    payload = {"server": credentials.server, "alias": alias, "files": records}
    print_document(Document(blocks=blocks, payload=payload, records=records), format)
