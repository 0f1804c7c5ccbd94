"""The view of `arena leaderboard` and `arena tournament`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from textwrap import wrap

from arena.core.records import FailureRecord, Mode, RunResults
from arena.core.text import format_count, format_name_list, truncate_text
from arena.report.document import (
    TERMINAL,
    TEXT,
    Block,
    Cell,
    Column,
    Document,
    Paragraph,
    Section,
    Span,
    Table,
)
from arena.report.formatting import truncate_middle
from arena.report.views import finance, messages
from arena.report.views.failures import redact_private_failures, summarize_failures
from arena.report.views.scored_run import ScoredRun
from arena.report.views.standings import (
    MAX_GRID_AGENTS,
    MAX_GRID_MARKETS,
    AgentLabels,
    ColumnSpec,
    GridMetric,
    build_head_to_head_grid,
    build_market_grid,
    build_market_table,
    build_table,
    count_failures,
    create_label_columns,
    create_metric_columns,
    create_row_record,
    format_top_scope,
)
from arena.scoring.tables import OVERALL, StandingRow, Standings, StandingsTable

MAX_NOTES = 25

_MAX_BRIEF_FAILURES = 3
_MAX_REASON_LENGTH = 200
_LARGE_AGENT_COUNT, _LARGE_RUN_ROWS = 50, 25
# Up to _SCREEN_AGENTS agents, the default view leaves one line of a 100x40 screen for the prompt.
_SCREEN_AGENTS, _SCREEN_LINES, _SCREEN_WIDTH = 12, 39, 100
_TABLE_FRAME_LINES = 8
"""The blank lines, headings, headers and rules around the two tables."""
_MIN_GRID_ROWS = 3


def build_leaderboard_document(
    results: RunResults,
    standings: Standings,
    *,
    failures: Mapping[str, Sequence[FailureRecord]] | None = None,
    mode: str | None = None,
    market: str | None = None,
    details: bool = False,
    private: bool = False,
) -> Document:
    """Build the leaderboard.

    Args:
        failures: The failure records by agent name, for the reasons.
        mode: The only mode to include.
        market: The only market to include. Without it, a terminal shows the overall standings,
            and the other formats have every table.
        details: Whether a terminal shows every mode's table, the grids and all notes.
        private: Whether to include copy flags, and the reasons of failures on private prices.

    Raises:
        InputError: If the run has no such `mode` or `market`.
    """
    run = ScoredRun(results, standings, failures or {})
    run = run if private else redact_private_failures(run)
    tables = standings.select(mode, market)
    is_large = mode is None and len(results.agents) > _LARGE_AGENT_COUNT
    view = _TerminalView(
        run,
        standings.select(mode, OVERALL if market is None else market),
        AgentLabels(run, private),
        _LARGE_RUN_ROWS if is_large else None,
    )
    terminal_blocks = view.build_detailed_blocks() if details else view.build_brief_blocks()
    records = [create_row_record(run, row, private=private) for t in tables for row in t.rows]
    return Document(
        blocks=[
            Section("", terminal_blocks, media=TERMINAL),
            Section("", _build_text_blocks(run, tables, view.labels), media=TEXT),
        ],
        payload=messages.create_run_payload(results)
        | {
            "scoring": standings.scoring,
            "rank_by": standings.rank_by,
            "practice": standings.is_practice,
            "notes": messages.list_scoring_notes(run),
            "standings": records,
        },
        records=records,
        csv_notes=messages.list_run_alerts(results) + messages.list_scoring_notes(run),
    )


def build_live_document(run: ScoredRun, mode: str | None, market: str | None) -> Document:
    """Build the top of one table, for a display that is redrawn."""
    tables = run.standings.select(mode, OVERALL if market is None else market)
    view = _TerminalView(run, tables, AgentLabels(run), _LARGE_RUN_ROWS)
    return Document(blocks=[*view.build_header(), view.build_brief_table()])


def count_agent_failures(run: ScoredRun, table: StandingsTable) -> dict[str, int]:
    """Count the failed episodes of each agent that has any, best first, with practice markets."""
    markets = [market.name for market in run.list_markets(table.market)]
    counts = {
        row.agent: sum(count_failures(run.get_row(row.agent, row.mode, name)) for name in markets)
        for row in table.rows
    }
    return {agent: count for agent, count in counts.items() if count}


def _build_text_blocks(
    run: ScoredRun, tables: Sequence[StandingsTable], labels: AgentLabels
) -> Iterator[Block]:
    """Give each table a title that stands alone, because tables are pasted one at a time."""
    for table in tables:
        heading = messages.format_table_heading(run, table)
        sentences = [
            f"{messages.format_run_title(run.results)}: {heading}.",
            messages.describe_benchmarks(run, table.market),
            *messages.list_run_alerts(run.results),
        ]
        label_specs: list[ColumnSpec] = [
            (Column("Rank"), lambda row: Cell(str(row.rank))),
            (Column("Agent", "name"), labels.create_text_cell),
        ]
        specs = [*label_specs, *create_metric_columns(table.rows).values()]
        yield build_table(specs, table.rows, " ".join(sentences))
        title = f"{sentences[0].removesuffix('.')}: return and risk."
        yield from finance.iter_finance_table(
            label_specs, table.rows, " ".join([title, *sentences[2:]])
        )
        if any(row.partial_regret for row in table.rows):
            yield Paragraph(messages.PARTIAL_REGRET)
        if table.market == OVERALL:
            yield from map(Paragraph, messages.list_scoring_notes(run))


@dataclass(frozen=True)
class _TerminalView:
    """The terminal's blocks for `tables`, one per mode. Grids and notes follow the first."""

    run: ScoredRun
    tables: Sequence[StandingsTable]
    labels: AgentLabels
    max_screen_rows: int | None

    @property
    def table(self) -> StandingsTable:
        return self.tables[0]

    @property
    def has_market_grid(self) -> bool:
        return self.table.market == OVERALL and len(self.run.results.markets) > 1

    @property
    def shows_finance(self) -> bool:
        """Whether the breakdown has finance metrics, which describe price markets only."""
        families = {market.family for market in self.run.list_markets(self.table.market)}
        is_relevant = families == {"prices"} and self.table.rank_by != "sharpe"
        return is_relevant and finance.has_finance(self.table.rows)

    def build_header(self) -> list[Paragraph]:
        results = self.run.results
        title = Span(truncate_middle(messages.format_run_title(results), 60), "heading")
        description = Span(f"  {messages.describe_run(results)}", "note")
        return [Paragraph([title, description]), *messages.build_alert_blocks(results)]

    def build_brief_blocks(self) -> Iterator[Block]:
        header = self.build_header()
        footer = [
            Paragraph(self._describe_brief_columns(), "note", spaced=True),
            *self._build_failure_notes(_MAX_BRIEF_FAILURES),
            *self._build_copy_flag_notes(),
            *self._build_conclusion(),
        ]
        yield from header
        yield self.build_brief_table()
        row_count = MAX_GRID_AGENTS
        if len(self.table.rows) <= _SCREEN_AGENTS:
            line_count = _TABLE_FRAME_LINES + len(self.table.rows) + _count_lines(header + footer)
            row_count = max(_MIN_GRID_ROWS, _SCREEN_LINES - line_count)
        yield from self._build_breakdown(self.table.rows[:row_count])
        yield from footer

    def _build_breakdown(self, rows: Sequence[StandingRow]) -> Iterator[Block]:
        """Yield one table of the results by market and of return and risk, where they apply."""
        specs = [*finance.create_brief_finance_columns().values()] if self.shows_finance else []
        create_name_cell = self.labels.create_terminal_cell
        if self.has_market_grid:
            metric: GridMetric = "sharpe" if self.table.rank_by == "sharpe" else "score"
            yield build_market_grid(self.run, rows, metric, create_name_cell, specs)
            yield from self._build_omitted_market_note()
        elif specs:
            header = f"Return and risk{format_top_scope(len(rows), len(self.table.rows))}"
            yield build_table([(Column(header, "name"), create_name_cell), *specs], rows)

    def build_brief_table(self) -> Table:
        columns = create_metric_columns(self.table.rows)
        columns.pop("interval", None)
        # Overall regret mixes markets of different scales, so the regret score replaces it.
        is_regret_needed = not self.has_market_grid or self.run.standings.rank_by == "regret"
        if "regret_score" in columns and not is_regret_needed:
            del columns["regret"]
        if not any(map(count_failures, self.table.rows)):
            del columns["failed"]
        if self.table.rank_by == "sharpe":
            columns = finance.select_sharpe_ranking_columns(columns)
        rank_columns = [self._create_mode_rank_column(table.mode) for table in self.tables[1:]]
        return self._build_standings_table(self.table, [*columns.values(), *rank_columns])

    def build_detailed_blocks(self) -> Iterator[Block]:
        run, rows = self.run, self.table.rows
        yield from self.build_header()
        for table in self.tables:
            yield self._build_standings_table(table, [*create_metric_columns(table.rows).values()])
        legend = " ".join([messages.describe_columns(run, rows), *self._list_marker_definitions()])
        yield Paragraph(legend, "note", spaced=True)
        label_specs = create_label_columns(self.labels.create_terminal_cell)
        for block in finance.iter_finance_table(label_specs, rows):
            yield replace(block, max_screen_rows=self.max_screen_rows)
            yield Paragraph(finance.LEGEND, "note", spaced=True)
        if self.has_market_grid:
            top_rows, create_name_cell = rows[:MAX_GRID_AGENTS], self.labels.create_terminal_cell
            yield build_market_grid(run, top_rows, "score", create_name_cell)
            yield build_market_grid(run, top_rows, "survival", create_name_cell)
            yield from self._build_omitted_market_note()
        if len(rows) > 1:
            yield build_head_to_head_grid(run, self.table)
        yield build_market_table(run, self.table.market)
        for market in run.list_markets(self.table.market):
            if notes := messages.list_market_notes(market):
                yield Paragraph(f"{truncate_middle(market.name)}: {' '.join(notes)}", "note")
        if failure_notes := self._build_failure_notes(MAX_NOTES):
            yield Section("Failures", failure_notes)
        for group in (
            self._build_copy_flag_notes() + self._build_agent_notes(),
            self._build_conclusion(),
        ):
            yield from (replace(note, spaced=index == 0) for index, note in enumerate(group))

    def _build_standings_table(self, table: StandingsTable, specs: list[ColumnSpec]) -> Table:
        return build_table(
            [*create_label_columns(self.labels.create_terminal_cell), *specs],
            table.rows,
            messages.format_table_heading(self.run, table),
            highlighted_agent=table.rows[0].agent,
            max_screen_rows=self.max_screen_rows,
        )

    def _create_mode_rank_column(self, mode: Mode) -> ColumnSpec:
        rows = self.run.standings.tables[mode, self.table.market].by_agent
        return Column(mode.capitalize(), drop_order=1), lambda row: Cell(str(rows[row.agent].rank))

    def _list_marker_definitions(self) -> list[str]:
        tags = dict(chain.from_iterable(self.labels.list_tags(r).items() for r in self.table.rows))
        return [f"{marker} {tags[marker]}." for marker in "°*" if marker in tags]

    def _describe_brief_columns(self) -> str:
        sentences = [
            messages.SCORE_DEFINITIONS[self.run.standings.scoring],
            "Could be: 95% rank interval.",
            *(f"{table.mode.capitalize()}: rank in that mode." for table in self.tables[1:]),
        ]
        if self.table.rank_by == "sharpe" and any(row.failed for row in self.table.rows):
            sentences.append("Fewer failed or skipped episodes rank first.")
        if any(row.close_to_next for row in self.table.rows):
            sentences.append("≈ too close to call.")
        return " ".join([*sentences, *self._list_marker_definitions(), "--details shows more."])

    def _build_omitted_market_note(self) -> Iterator[Block]:
        if count := len(self.run.results.markets[MAX_GRID_MARKETS:]):
            yield Paragraph(f"and {count:,} more: `arena leaderboard --market NAME`", "note")

    def _build_failure_notes(self, max_count: int) -> list[Paragraph]:
        counts = count_agent_failures(self.run, self.table)
        names, notes = list(counts), []
        for name in names[:max_count]:
            records = self.run.failures.get(name, ())
            records = [
                record for record in records if self.table.market in (OVERALL, record.market)
            ]
            summary = f"failed in {format_count(counts[name], 'episode')}"
            if records:
                summary = truncate_text(summarize_failures(records), _MAX_REASON_LENGTH)
            notes.append(Paragraph([Span(truncate_middle(name), "error"), f": {summary}"]))
        if names:
            others = (
                f"Also failed: {format_name_list(names[max_count:])}. " if names[max_count:] else ""
            )
            notes.append(Paragraph(f"{others}`arena show AGENT` has the details.", "note"))
        return notes

    def _build_copy_flag_notes(self) -> list[Paragraph]:
        flagged = ((row, self.labels.list_tags(row).get("!")) for row in self.table.rows)
        notes = [f"! {truncate_middle(row.agent)} {tag}." for row, tag in flagged if tag]
        return _limit_notes([Paragraph(note, "warning") for note in notes])

    def _build_agent_notes(self) -> list[Paragraph]:
        notes = []
        for row in self.table.rows:
            name = truncate_middle(row.agent)
            if row.oracle:
                notes.append(Paragraph(f"* {name} is {messages.ORACLE}.", "warning"))
            if row.sat_out:
                skipped = messages.describe_skipped_markets(self.run, row)
                notes.append(
                    Paragraph(f"{name} {truncate_middle(skipped, _MAX_REASON_LENGTH)}.", "note")
                )
        return _limit_notes(notes)

    def _build_conclusion(self) -> list[Paragraph]:
        return [
            *(Paragraph(note, "warning") for note in messages.list_scoring_notes(self.run)),
            Paragraph(messages.summarize_table(self.run, self.table), "summary"),
            *messages.build_alert_blocks(self.run.results),
        ]


def _limit_notes(notes: list[Paragraph]) -> list[Paragraph]:
    if len(notes) <= MAX_NOTES:
        return notes
    hint = f"and {len(notes) - MAX_NOTES:,} more: --format csv lists them all"
    return [*notes[:MAX_NOTES], Paragraph(hint, "note")]


def _count_lines(paragraphs: Sequence[Paragraph]) -> int:
    texts = ("".join(span.text for span in paragraph.spans) for paragraph in paragraphs)
    return sum(len(wrap(text, _SCREEN_WIDTH, break_on_hyphens=False)) for text in texts)
