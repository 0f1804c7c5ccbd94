from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from arena.cli import options
from arena.cli.console import open_progress, print_note
lazy from arena.api.contests.contest import open_contest
lazy from arena.api.contests.importing import import_export
lazy from arena.api.sandboxing import select_isolation
lazy from arena.config.spec import parse_time
lazy from arena.core.validation import prefix_errors
lazy from arena.report.renderers import print_document
lazy from arena.report.views.participants import build_import_document


def import_(
    path: Annotated[
        Path,
        Argument(
            metavar="PATH",
            help="A zip or directory from Canvas, Moodle, Gradescope or GitHub Classroom, or with "
            "one item for each roster id.",
        ),
    ],
    received_at: Annotated[
        str | None,
        Option(
            metavar="TIME",
            help="The time of receipt, such as 2027-03-01T18:00:00+01:00.",
            show_default="the export's, or else now",
        ),
    ] = None,
    tournament: options.ContestFile = None,
    trust: options.Trust = False,
    in_process: options.InProcess = False,
    db: options.ContestDb = None,
    format: options.Format = "table",
) -> None:
    """Store an export's submissions, and list who is missing, late, unmatched or broken."""
    with prefix_errors("--received-at"):
        time = None if received_at is None else parse_time(received_at)
    with open_progress(in_process) as progress, open_contest(tournament, db) as contest:
        isolation = select_isolation(trust, in_process)
        result = import_export(contest, path, time, isolation, progress)
    print_document(build_import_document(result), format)
    for note in result.notes:
        print_note(note)
