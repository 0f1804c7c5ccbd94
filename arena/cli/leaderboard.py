from contextlib import closing
from typing import Annotated

from typer import Option

from arena.cli import options
from arena.core.errors import InputError
lazy from arena.api.seasons.season import find_season_name, load_season_standings
lazy from arena.api.stored_runs.loading import poll_leaderboard
lazy from arena.report.renderers import print_document, print_updates
lazy from arena.report.renderers.live import open_live_display
lazy from arena.report.renderers.progress import ConsoleProgress
lazy from arena.report.views.leaderboard import build_leaderboard_document, build_live_document
lazy from arena.report.views.messages import list_run_alerts
lazy from arena.report.views.season import build_season_board
lazy from arena.server.client import ContestClient
lazy from arena.server.credentials import CREDENTIALS_PATH, resolve_credentials


def leaderboard(
    run: options.Run = None,
    mode: Annotated[str | None, Option(help="Only free-for-all, or only round-robin.")] = None,
    market: Annotated[
        str | None, Option(help="Only this market; 'all' is the overall table.")
    ] = None,
    rank_by: options.RankBy = None,
    survival_threshold: options.Threshold = None,
    details: options.Details = False,
    private: options.Private = False,
    watch: Annotated[
        bool, Option("--watch", help="Follow a server, or a tournament until it ends.")
    ] = False,
    server: Annotated[
        str | None,
        Option(
            metavar="URL",
            help="Show a contest server's live standings.",
            show_default="the joined one, if there is no database",
        ),
    ] = None,
    db: options.Db = options.DEFAULT_DB,
    format: options.Format = "table",
) -> None:
    """Print the standings of a stored run or a contest server, with their uncertainty."""
    if server or (db == options.DEFAULT_DB and not db.exists() and CREDENTIALS_PATH.exists()):
        if any([run, mode, market, rank_by, survival_threshold, details, private]):
            raise InputError("a server's leaderboard takes only --watch and --format")
        with ContestClient(resolve_credentials(server, None)) as client:
            documents = client.poll_leaderboard()
            if watch:
                print_updates(documents, format)
            else:
                print_document(next(documents), format)
        return
    if season_name := find_season_name(db, run):
        if any([mode, market, rank_by, survival_threshold, watch]):
            raise InputError("a season takes only --details and --private; or give a run's number")
        standings = load_season_standings(db, season_name, "week")
        print_document(build_season_board(standings, private=private, details=details), format)
        return
    updates = poll_leaderboard(
        db,
        run,
        mode=mode,
        market=market,
        rank_by=rank_by,
        survival_threshold=survival_threshold,
        reporter=ConsoleProgress(),
    )
    with closing(updates):
        latest = next(updates)
        if watch and not latest.results.finished:
            with open_live_display() as update_display:
                while not latest.results.finished:
                    status = " ".join(list_run_alerts(latest.results))
                    update_display(build_live_document(latest, mode, market), status)
                    latest = next(updates)
    document = build_leaderboard_document(
        latest.results,
        latest.standings,
        failures=latest.failures,
        mode=mode,
        market=market,
        details=details,
        private=private,
    )
    print_document(document, format)
