from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from arena.cli import options
from arena.cli.console import print_note
from arena.core.errors import InputError
from arena.core.text import format_count, format_name_list
lazy from arena.api.seasons.season import find_season_name, load_season_standings
lazy from arena.api.stored_runs.loading import load_scored_run
lazy from arena.report.document import Document
lazy from arena.report.renderers import print_document
lazy from arena.report.renderers.html import validate_page_path, write_page
lazy from arena.report.renderers.page_directory import write_page_directory
lazy from arena.report.views.messages import list_run_alerts
lazy from arena.report.views.report import build_agent_document, build_report_document
lazy from arena.report.views.season import build_member_document, build_season_document
lazy from arena.report.views.season_records import list_notes

_DEFAULT_PAGE = Path("report.html")


def report(
    run: options.Run = None,
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            help="The page to write.",
            show_default=f"{_DEFAULT_PAGE}, unless --per-agent is given",
        ),
    ] = None,
    per_agent: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="Write a page for each agent here, with nothing private of the others.",
        ),
    ] = None,
    private: Annotated[
        bool,
        Option("--private", help="Add every entry's parameters, copy flags, errors and output."),
    ] = False,
    rank_by: options.RankBy = None,
    survival_threshold: options.Threshold = None,
    db: options.Db = options.DEFAULT_DB,
    format: options.Format = "table",
) -> None:
    """Write a run's or a season's results as one HTML page that needs no network."""
    if output is None and per_agent is None:
        output = _DEFAULT_PAGE
    if output is not None:
        validate_page_path(output)
    if season_name := find_season_name(db, run):
        if rank_by or survival_threshold:
            raise InputError(
                "a season is ranked by wealth; omit --rank-by and --survival-threshold"
            )
        standings = load_season_standings(db, season_name, "week")
        names = [row.member.name for row in standings.rows if row.member.participant]
        build_report = partial(build_season_document, standings)
        build_page = partial(build_member_document, standings)
        alerts = list_notes(standings, private)
    else:
        scored = load_scored_run(db, run, rank_by=rank_by, survival_threshold=survival_threshold)
        names, build_report = list(scored.agent_indices), partial(build_report_document, scored)
        build_page, alerts = partial(build_agent_document, scored), list_run_alerts(scored.results)
    if per_agent is not None:
        _write_agent_pages(names, build_page, per_agent, output)
    if output is not None:
        write_page(build_report(private=private), output)
        print_note(f"Wrote {output}{', which is not for publishing' if private else ''}")
    for alert in alerts:
        print_note(alert)
    paths = [str(path) for path in (output, per_agent) if path is not None]
    print_document(Document(payload={"paths": paths}, records=[{"path": p} for p in paths]), format)


def _write_agent_pages(
    names: list[str],
    build_page: Callable[[str], Document],
    directory: Path,
    report_path: Path | None,
) -> None:
    other_pages = write_page_directory(directory, names, build_page)
    print_note(f"Wrote {format_count(len(names), 'page')} in {directory}")
    if removed := [path.name for path in other_pages.removed]:
        print_note(f"Removed the pages of entries that this run lacks: {format_name_list(removed)}")
    if kept := [path.name for path in other_pages.kept if path != report_path]:
        print_note(f"Not part of this run, and left unchanged: {format_name_list(kept)}")
