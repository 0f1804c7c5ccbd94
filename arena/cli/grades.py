from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from arena.cli import options
from arena.cli.console import print_note
lazy from arena.api.contests.grading import grade_run
lazy from arena.core.errors import InputError
lazy from arena.core.files import write_atomically
lazy from arena.participants.grades import create_gradebook_records
lazy from arena.report.document import Document
lazy from arena.report.renderers import print_document
lazy from arena.report.renderers.data import write_csv
lazy from arena.report.views.participants import build_grades_document


def grades(
    run: Annotated[
        str | None,
        Argument(
            metavar="[RUN]",
            help="A run's number or name.",
            show_default="the final, or else the latest",
        ),
    ] = None,
    gradebook: Annotated[
        Literal["canvas", "moodle"] | None, Option(help="Write the CSV that this system imports.")
    ] = None,
    assignment: Annotated[
        str, Option(help="With --gradebook, the heading of the points.")
    ] = "Arena",
    output: Annotated[Path | None, Option("--output", "-o", help="A CSV file to write.")] = None,
    db: options.Db = options.DEFAULT_DB,
    format: options.Format = "table",
) -> None:
    """Print each participant's points, or write them for a gradebook."""
    if output is not None and output.suffix.lower() != ".csv":
        raise InputError(f"--output writes CSV, so its name must end in .csv, got {output}")
    result = grade_run(db, run)
    if output is not None and output.resolve() == result.roster_path.resolve():
        raise InputError(f"{output} is the roster; give another --output")
    document = build_grades_document(result.run.name, result.grades, result.scale, result.markets)
    if gradebook is not None:
        max_points = result.scale.settings.target_points
        records = create_gradebook_records(result.grades, gradebook, assignment, max_points)
        document = Document(records=records, is_csv_only=True)
    if output is not None:
        with write_atomically(output) as path, path.open("w", encoding="utf-8", newline="") as file:
            write_csv(document, file)
        print_note(f"Wrote {len(result.grades):,} grades of {result.run.name} to {output}.")
        document = Document(payload=document.records)  # Only JSON repeats the file's content.
    print_document(document, format)
    for note in result.notes:
        print_note(note)
