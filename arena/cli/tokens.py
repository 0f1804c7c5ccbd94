from typing import Annotated

from typer import Option

from arena.cli import options
from arena.cli.console import print_note
lazy from arena.api.contests.tokens import issue_tokens
lazy from arena.report.document import Column, Document, Table
lazy from arena.report.renderers import print_document


def tokens(
    reset: Annotated[
        list[str] | None,
        Option(metavar="ID", help="Replace this participant's token. Repeats."),
    ] = None,
    file: options.ContestFile = None,
    db: options.ContestDb = None,
    format: options.Format = "table",
) -> None:
    """Issue a token to each participant who has none, and print it once."""
    issued_tokens = issue_tokens(file, db, reset or ())
    if issued_tokens:
        print_note("Only their hashes are stored, so this is the only copy of these tokens.")
    else:
        print_note("Every participant has a token. `arena tokens --reset ID` replaces a lost one.")
    # A "number" column is never truncated or wrapped.
    table = Table([Column("id", "text"), Column("token", "number")], list(issued_tokens.items()))
    records = [{"id": key, "token": token} for key, token in issued_tokens.items()]
    print_document(Document(blocks=[table] if records else [], records=records), format)
