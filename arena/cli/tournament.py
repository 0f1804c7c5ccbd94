from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from arena.cli import options
from arena.cli.console import open_progress, print_note
lazy from arena.api.database_path import get_default_database_path
lazy from arena.api.sandboxing import select_isolation
lazy from arena.api.seasons.season import open_season
lazy from arena.api.seasons.updates import PassOptions, find_live_market
lazy from arena.api.tournaments.launch import run_tournament
lazy from arena.api.tournaments.preparation import prepare_tournament
lazy from arena.report.renderers import print_document
lazy from arena.report.views.leaderboard import build_leaderboard_document
lazy from arena.report.views.season import build_season_board
lazy from arena.report.views.trace_command import list_trace_notes
lazy from arena.scoring.standings import compute_standings


def tournament(
    file: Annotated[
        str | None,
        Argument(
            metavar="[FILE or PRESET]",
            help="What to run.",
            show_default="./tournament.toml, or else the preset default with ./plugins",
        ),
    ] = None,
    agent: options.Agents = None,
    submissions: Annotated[Path | None, Option(help="A directory of submissions.")] = None,
    episodes: Annotated[int | None, Option(min=1, help="Episodes of each market.")] = None,
    seed: Annotated[
        str | None,
        Option(
            help="A number, for experiments, or the name of a secret seed.",
            show_default="the secret seed with the tournament's name",
        ),
    ] = None,
    details: options.Details = False,
    private: options.Private = False,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    trust: options.Trust = False,
    in_process: options.InProcess = False,
    db: options.ContestDb = None,
    format: options.Format = "table",
) -> None:
    """Run a tournament, store it and print the standings."""
    database_path = db or get_default_database_path(file)
    with open_progress(in_process) as progress:
        prepared = prepare_tournament(
            file,
            agents=agent or (),
            submissions=submissions,
            episodes=episodes,
            isolation=select_isolation(trust, in_process),
            db=database_path,
            remote=scheduler is not None,
            reporter=progress,
        )
        spec, season = prepared.spec, None
        if find_live_market(spec) and spec.roster_path and not agent:
            pass_options = PassOptions(select_isolation(trust, in_process), jobs, progress)
            season = open_season(spec, database_path, "week", seed, pass_options)
    if season is not None and len(spec.markets) == 1:
        print_document(build_season_board(season, private=private, details=details), format)
        return
    with open_progress(in_process) as progress:
        run = run_tournament(prepared, database_path, seed, jobs, scheduler, progress)
        try:
            with run as (repository, run_id):
                results = repository.load_run(run_id)
                failures = repository.load_all_failures(results)
        except KeyboardInterrupt:
            progress.log_message("Interrupted. The same command resumes.")
            raise
        if db is None and database_path.resolve() != options.DEFAULT_DB.resolve():
            progress.log_message(f"Stored in {database_path}: give that as --db to other commands.")
    document = build_leaderboard_document(
        results, compute_standings(results), failures=failures, details=details, private=private
    )
    print_document(document, format)
    for note in list_trace_notes(results, failures):
        print_note(note)
