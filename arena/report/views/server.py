"""Build the contest server's public leaderboard, and the feedback on one version."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from arena.core.records import FailureRecord
from arena.core.server_messages import VersionFeedback
from arena.core.text import format_count
from arena.report.document import HTML, TERMINAL, TEXT, Block, Document, Paragraph, Section, Span
from arena.report.formatting import format_time
from arena.report.views import finance, messages
from arena.report.views.failures import group_failures
from arena.report.views.scored_run import ScoredRun
from arena.report.views.standings import (
    MAX_GRID_AGENTS,
    AgentLabels,
    build_market_grid,
    build_table,
    count_failures,
    create_label_columns,
    create_metric_columns,
    create_row_record,
)
from arena.scoring.tables import OVERALL

_MAX_FAILURE_GROUPS = 5
_MAX_OUTPUT_LINES = 15
_LEGEND = (
    "Could be: a 95% interval for the rank. First: the probability of rank 1. "
    "≈ too close to the next to call."
)
_VAGUE_CODES = ("unknown", "exception")


def build_board_document(run: ScoredRun, updated_at: datetime) -> Document:
    """Build the public leaderboard, which has no copy flag and no text that an entry wrote."""
    name = run.results.run.name
    payload = {"name": name, "updated_at": updated_at.isoformat(timespec="seconds")}
    tables, labels = run.standings.select(run.official_mode), AgentLabels(run)
    rows = tables[0].rows
    entry_count = run.results.submission_count
    columns = create_metric_columns(rows)
    if "regret_score" in columns and run.standings.rank_by != "regret":
        del columns["regret"]
    columns.pop("interval", None)
    legend = f"{messages.SCORE_DEFINITIONS[run.standings.scoring]} {_LEGEND}"
    if tables[0].rank_by == "sharpe":
        columns = finance.select_sharpe_ranking_columns(columns)
    description = (
        f"{format_count(entry_count, 'participant')}, {run.official_mode} on "
        f"{format_count(len(run.results.markets), 'market')}. Updated {format_time(updated_at)}."
    )
    board_blocks: list[Block] = [
        Paragraph([Span(name, "heading"), Span(f"  {description}", "note")], media=TERMINAL | TEXT),
        Paragraph(description, "note", media=HTML),
        Paragraph(messages.summarize_table(run, tables[0]), "summary"),
    ]
    for media, create_name_cell in (
        (TERMINAL, labels.create_terminal_cell),
        (TEXT, labels.create_text_cell),
        (HTML, labels.create_page_cell),
    ):
        specs = [*create_label_columns(create_name_cell), *columns.values()]
        table = build_table(specs, rows, css_class="standings")
        board_blocks.append(replace(table, media=media))
    notes = messages.list_scoring_notes(run)
    board_blocks += [
        Paragraph("° built-in.", "note", media=TERMINAL if labels.has_entries else frozenset()),
        Paragraph(legend, "note"),
        *(Paragraph(note, "warning") for note in notes),
    ]
    if len(tables) > 2:
        grid = build_market_grid(run, rows[:MAX_GRID_AGENTS], "score", labels.create_page_cell)
        board_blocks.append(Section("By market", [grid], media=HTML))
    records = [create_row_record(run, row, private=False) for t in tables for row in t.rows]
    payload |= {"scoring": run.standings.scoring, "rank_by": run.standings.rank_by}
    return Document(
        blocks=board_blocks,
        payload=payload | {"notes": notes, "standings": records},
        records=records,
        csv_notes=notes,
    )


def create_feedback(
    run: ScoredRun, failures: Sequence[FailureRecord], public_failures: Sequence[FailureRecord]
) -> VersionFeedback:
    """Return the feedback for the only agent of `run`.

    Args:
        run: Its results on the secret episodes.
        failures: Its failures there. It can write what it has seen into an exception or its
            output, so only their statuses and codes are counted.
        public_failures: Its failures on episodes that anyone may know, which are given in full.
    """
    agent = run.results.agents[0].name
    episodes = {(r.market, r.episode): r.failure for r in failures if not r.failure.is_skip}
    causes: dict[str, Counter[str]] = defaultdict(Counter)
    for (market_name, _), failure in episodes.items():
        causes[market_name][failure.status if failure.code in _VAGUE_CODES else failure.code] += 1
    overall, *rows = (
        run.get_row(agent, run.official_mode, name)
        for name in (OVERALL, *(market.name for market in run.list_markets()))
    )
    return {
        "regret_score": overall.regret_score,
        "failed": sum(map(count_failures, rows)),
        "markets": [
            {
                "market": row.market,
                "regret_score": row.regret_score,
                "regret": row.regret,
                "episodes": row.episodes,
                "failed": count_failures(row),
                "skipped": row.sat_out,
                "causes": dict(causes[row.market]),
            }
            for row in rows
        ],
        "failures": [
            {
                "status": failure.status,
                "reason": failure.reason,
                "traceback": failure.traceback,
                "output": "\n".join(failure.output.splitlines()[-_MAX_OUTPUT_LINES:]),
                "location": location,
            }
            for failure, location, _ in group_failures(public_failures)[:_MAX_FAILURE_GROUPS]
        ],
    }
