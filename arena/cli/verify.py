from typer import Exit

from arena.cli import options
from arena.cli.console import open_progress
from arena.core.errors import InputError
lazy from arena.api.sandboxing import select_isolation
lazy from arena.api.seasons.season import find_season_name
lazy from arena.api.seasons.updates import PassOptions
lazy from arena.api.seasons.verification import verify_season
lazy from arena.api.stored_runs.verification import verify_run
lazy from arena.report.renderers import print_document
lazy from arena.report.views.season import build_season_verification
lazy from arena.report.views.verify import build_verification_document


def verify(
    run: options.Run = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    trust: options.Trust = False,
    in_process: options.InProcess = False,
    db: options.Db = options.DEFAULT_DB,
    format: options.Format = "table",
) -> None:
    """Recompute a run or a season from the database alone, and compare."""
    with open_progress(in_process) as progress:
        isolation = select_isolation(trust, in_process)
        if name := find_season_name(db, run):
            if scheduler is not None:
                raise InputError("a season runs on this machine; omit --scheduler")
            season = verify_season(db, name, PassOptions(isolation, jobs, progress))
            document, is_verified = build_season_verification(season), not season.faults
        else:
            result = verify_run(db, run, isolation, jobs, scheduler, progress)
            document, is_verified = build_verification_document(result), result.is_verified
    print_document(document, format)
    if not is_verified:
        raise Exit(1)
