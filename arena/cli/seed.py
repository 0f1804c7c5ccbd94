import sys
from typing import Annotated

from typer import Argument, Option, confirm

from arena.cli import options
from arena.cli.console import print_note
lazy from arena.api.tournaments.secret_seeds import commit_seed, reveal_seed
lazy from arena.report.document import TEXT, Document, Table, Verbatim
lazy from arena.report.renderers import print_document


def seed(
    name: Annotated[str, Argument(help="The seed's name, as given to --seed.")],
    reveal: Annotated[
        bool, Option("--reveal", help="Print the seed itself. It then scores no new submission.")
    ] = False,
    db: options.Db = options.DEFAULT_DB,
    format: options.Format = "table",
) -> None:
    """Commit to a secret seed, generating it if it is new, and print its hash."""
    if reveal:
        revealed = reveal_seed(name, db, _confirm_unused_seed)
        # As text, because many JSON parsers round a 128-bit integer.
        record = {"name": name.strip(), "hash": revealed.hash, "seed": str(revealed.value)}
        print_note("Its SHA-256, without a line end, is the hash that was published.")
    else:
        committed = commit_seed(name, db)
        record = {"name": committed.name, "hash": committed.hash}
        if committed.is_new:
            print_note(
                f"The seed '{committed.name}' is new. Back up {db.resolve()}, its only copy."
            )
            if committed.commitments_path:
                print_note(f"Its hash is in {committed.commitments_path}: keep that file too.")
    blocks = [
        Verbatim(record["seed" if reveal else "hash"] + "\n"),
        Table.from_records([record], media=TEXT),
    ]
    print_document(Document.from_record(record, blocks), format)


def _confirm_unused_seed() -> bool:
    question = (
        "No finished run has used this seed, and once revealed it scores no entry. Reveal it?"
    )
    return not sys.stdin.isatty() or confirm(question, err=True)
