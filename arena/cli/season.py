from typing import Annotated, Literal

from typer import Argument, Option

from arena.cli import options
from arena.cli.console import open_progress, print_note
lazy from arena.api.sandboxing import select_isolation
lazy from arena.api.seasons.season import find_season_name, load_season_standings, open_season
lazy from arena.api.seasons.updates import PassOptions
lazy from arena.config.spec import LOCAL_FILE
lazy from arena.report.document import Document
lazy from arena.report.renderers import print_document
lazy from arena.report.views.season import build_rounds_document, build_season_document


def season(
    file: Annotated[
        str | None,
        Argument(
            metavar="[FILE]",
            help="A tournament with a roster and a live market.",
            show_default="./tournament.toml, or else the stored season",
        ),
    ] = None,
    by: Annotated[Literal["day", "week", "month"], Option(help="The length of a round.")] = "week",
    rounds: Annotated[
        bool, Option("--rounds", help="Print a row for each round and participant.")
    ] = False,
    details: Annotated[
        bool, Option("--details", help="Add every round's winner and each participant's versions.")
    ] = False,
    private: Annotated[
        bool, Option("--private", help="Add ids and errors, which are not for publishing.")
    ] = False,
    update: Annotated[bool, Option(help="Score the new prices first.")] = True,
    seed: Annotated[
        str | None,
        Option(
            help="For a new season: a number, or the name of a secret seed.",
            show_default="the secret seed with the tournament's name",
        ),
    ] = None,
    jobs: options.Jobs = None,
    trust: options.Trust = False,
    in_process: options.InProcess = False,
    db: options.ContestDb = None,
    format: options.Format = "table",
) -> None:
    """Score the new prices of a live market, and print the season's standings."""
    name, database_path = None, db or options.DEFAULT_DB
    if file is None and not (update and LOCAL_FILE.is_file()):
        name = find_season_name(database_path, None)
    with open_progress(in_process) as progress:
        isolation = select_isolation(trust, in_process)
        pass_options = PassOptions(isolation, jobs, progress) if update else None
        standings = (
            load_season_standings(database_path, name, by)
            if name
            else open_season(file, db, by, seed, pass_options)
        )
    if standings is None:
        print_note("No live period is scored yet. `arena tournament` rehearses on earlier prices.")
        document = Document()
    elif rounds:
        document = build_rounds_document(standings, private)
    else:
        document = build_season_document(standings, private=private, details=details)
    print_document(document, format)
