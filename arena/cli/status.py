from typing import Annotated

from typer import Argument, Option

from arena.cli import options
from arena.cli.server_options import Server, Token, open_client
from arena.core.errors import InputError
lazy from arena.report.renderers import print_document
lazy from arena.report.views.versions import build_status_document
lazy from arena.server.credentials import resolve_credentials


def status(
    version: Annotated[
        int | None,
        Argument(metavar="[VERSION]", help="Whose feedback to show.", show_default="the latest"),
    ] = None,
    select: Annotated[
        str | None,
        Option(metavar="VERSION|latest", help="Make this version count."),
    ] = None,
    server: Server = None,
    token: Token = None,
    format: options.Format = "table",
) -> None:
    """Show your versions on a contest server, with their logs and feedback."""
    with open_client(resolve_credentials(server, token)) as client:
        if select is not None:
            client.select_version(select)
        result = client.fetch_status()
    if version is not None and not 1 <= version <= len(result["versions"]):
        raise InputError(f"there is no version {version}; you have {len(result['versions'])}")
    print_document(build_status_document(result, version), format)
