"""The tables and records that present standings, shared by the leaderboard and the pages."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import isnan
from typing import Any, Literal

from arena.report.document import HTML, TERMINAL, Bar, Cell, Column, Row, Style, Table
from arena.report.formatting import (
    MISSING,
    format_interval,
    format_number,
    format_percent,
    format_probability,
    truncate_middle,
)
from arena.report.views.messages import has_regret_scores, list_copy_flags
from arena.report.views.scored_run import ScoredRun
from arena.scoring.pairwise import compute_win_rates
from arena.scoring.tables import OVERALL, StandingRow, StandingsTable

MAX_GRID_AGENTS = 20
MAX_GRID_MARKETS = 24

_MAX_HEADER_WIDTH = 14
_MAX_PAGE_NAME_WIDTH = 80
_COPY_FLAG_KEYS = ("resembles", "similarities")

type CellFactory = Callable[[StandingRow], Cell]
type GridMetric = Literal["score", "survival", "sharpe"]
type ColumnSpec = tuple[Column, CellFactory]


def create_row_record(run: ScoredRun, row: StandingRow, *, private: bool) -> dict[str, Any]:
    """Return `row` for JSON and CSV, with the run's role. Copy flags are null unless `private`."""
    record = row.to_dict() | {"role": run.results.run.role}
    return record if private else record | dict.fromkeys(_COPY_FLAG_KEYS)


def count_failures(row: StandingRow) -> int:
    """Return the number of failed episodes, without the skipped ones."""
    return row.failed - row.sat_out


def is_skipped(row: StandingRow) -> bool:
    """Return whether the agent skipped every episode of `row`."""
    return 0 < row.sat_out == row.episodes


def format_rank_interval(row: StandingRow, separator: str = "-") -> str:
    """Format the rank interval of `row`, as one number if its ends are equal."""
    return separator.join(map(str, dict.fromkeys((row.rank_low, row.rank_high))))


@dataclass(frozen=True)
class AgentLabels:
    """Creates the cells that name the agents of a run.

    Attributes:
        private: Whether to show copy flags.
        links: The link target of each agent name.
    """

    run: ScoredRun
    private: bool = False
    links: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def has_entries(self) -> bool:
        """Whether any agent is not a built-in."""
        return not all(agent.is_installed for agent in self.run.results.agents)

    def is_marked_builtin(self, row: StandingRow) -> bool:
        """Return whether `row` is a built-in among other kinds of entry."""
        return self.run.get_agent(row.agent).is_installed and self.has_entries

    def list_tags(self, row: StandingRow) -> dict[str, str]:
        """Return the description of each marker that applies to `row`."""
        tags = {"°": "built-in"} if self.is_marked_builtin(row) else {}
        if row.oracle:
            tags["*"] = "oracle"
        if self.private and (flags := list_copy_flags(row)):
            tags["!"] = f"resembles {'; '.join(flags)}"
        return tags

    def create_terminal_cell(self, row: StandingRow) -> Cell:
        """Return the name followed by its markers."""
        style: Style = "note" if self.is_marked_builtin(row) else ""
        return Cell(row.agent, style, suffix=f" {''.join(self.list_tags(row))}".rstrip())

    def create_text_cell(self, row: StandingRow) -> Cell:
        """Return the name followed by its tags in parentheses."""
        tags = list(self.list_tags(row).values())
        if row.sat_out and not is_skipped(row):
            tags.append(f"{row.sat_out:,} skipped")
        return Cell(row.agent, suffix=f" ({', '.join(tags)})" if tags else "")

    def create_page_cell(self, row: StandingRow) -> Cell:
        """Return the linked name above its tags."""
        return Cell(
            truncate_middle(row.agent, _MAX_PAGE_NAME_WIDTH),
            link=self.links.get(row.agent, ""),
            detail=", ".join(self.list_tags(row).values()),
        )


def create_label_columns(create_name_cell: CellFactory) -> list[ColumnSpec]:
    """Return the rank, with "≈" where a row is not significantly above the next, and the name."""
    return [
        (Column("#"), lambda row: Cell(str(row.rank), suffix="≈" if row.close_to_next else " ")),
        (Column("Agent", "name"), create_name_cell),
    ]


def create_market_cell(run: ScoredRun, market: str) -> Cell:
    """Return the name of `market`, marked if it does not count toward the overall score."""
    return Cell(market, suffix=" (practice)" if market in run.standings.practice_markets else "")


def create_metric_columns(rows: Sequence[StandingRow]) -> dict[str, ColumnSpec]:
    """Return the metric columns for `rows` in display order, by key."""
    scale = max(100.0, *(row.score_high or row.score or 0 for row in rows))

    def create_bar_cell(row: StandingRow) -> Cell:
        values = (row.score, row.score_low, row.score_high)
        return Cell("", "accent", bar=Bar(*((value or 0) / scale for value in values)))

    columns: dict[str, ColumnSpec] = {
        "score": (Column("Score"), _create_score_cell),
        "bar": (Column("", "bar", media=TERMINAL | HTML), create_bar_cell),
        "interval": (Column("95% interval", drop_order=6, media=TERMINAL), _create_interval_cell),
        "survival": (Column("Survival"), _create_survival_cell),
        "regret_score": (Column("Regret score"), _create_regret_score_cell),
        "regret": (Column("Regret", drop_order=2), _create_regret_cell),
        "failed": (Column("Failed", drop_order=3), _create_failure_cell),
        "rank_interval": (Column("Could be"), lambda row: Cell(format_rank_interval(row))),
        "p_first": (Column("First", drop_order=5), lambda r: Cell(format_probability(r.p_first))),
    }
    if not has_regret_scores(rows):
        del columns["regret_score"]
    if all(row.score_low is None for row in rows):
        del columns["interval"]
    return columns


def build_table(
    specs: Sequence[ColumnSpec],
    rows: Sequence[StandingRow],
    title: str = "",
    *,
    highlighted_agent: str | None = None,
    **options: Any,
) -> Table:
    """Return a table of `rows` with the columns of `specs`. `options` are those of `Table`."""
    table_rows = [
        Row(
            [create_cell(row) for _, create_cell in specs],
            "strong" if row.agent == highlighted_agent else "",
        )
        for row in rows
    ]
    return Table([column for column, _ in specs], table_rows, title, **options)


def build_market_grid(
    run: ScoredRun,
    rows: Sequence[StandingRow],
    metric: GridMetric,
    create_name_cell: CellFactory,
    extra_specs: Sequence[ColumnSpec] = (),
) -> Table:
    """Return a heat map of `metric` for `rows`, with a column per market and then `extra_specs`."""

    def create_column(market: str) -> ColumnSpec:
        def create_cell(overall_row: StandingRow) -> Cell:
            row = run.get_row(overall_row.agent, overall_row.mode, market)
            if is_skipped(row):
                return Cell("skip", "note")
            if metric == "survival":
                return _create_rate_cell(row.survival)
            if metric == "sharpe":
                heat = None if row.sharpe is None else min(max((1 + row.sharpe) / 2, 0), 1)
                return Cell(format_number(row.sharpe, 2), heat=heat)
            heat = None if row.score is None else min(row.score / 100, 1)
            return Cell(format_number(row.score, 0), heat=heat)

        header = truncate_middle(market, _MAX_HEADER_WIDTH)
        is_practice = market in run.standings.practice_markets
        return Column(f"({header})" if is_practice else header), create_cell

    scope = format_top_scope(len(rows), len(run.results.agents))
    specs = [(Column(f"{metric.capitalize()} by market{scope}", "name"), create_name_cell)]
    markets = [m for m in run.list_markets() if metric != "sharpe" or m.family == "prices"]
    specs += [create_column(market.name) for market in markets[:MAX_GRID_MARKETS]]
    return build_table([*specs, *extra_specs], rows, css_class=f"grid {metric}")


def build_head_to_head_grid(run: ScoredRun, table: StandingsTable) -> Table:
    """Return the win rates among the top agents of `table`."""
    rows = table.rows[:MAX_GRID_AGENTS]
    indices = [run.agent_indices[row.agent] for row in rows]
    win_rates = compute_win_rates(run.results, indices, table.market).tolist()
    columns = [Column("Agent", "name"), *(Column(str(row.rank)) for row in rows)]
    grid_rows = []
    for index, row in enumerate(rows):
        cells = [_create_rate_cell(rate, unit="") for rate in win_rates[index]]
        cells[index] = Cell("·", "note")
        grid_rows.append([Cell(f"{row.rank}. {truncate_middle(row.agent, 24)}"), *cells])
    scope = format_top_scope(len(rows), len(table.rows))
    title = f"Head to head{scope}: % of episodes in which the row beats the column"
    return Table(columns, grid_rows, title, compact=True, css_class="grid head-to-head")


def build_market_table(run: ScoredRun, market_name: str = OVERALL) -> Table:
    """Return the settings of the market `market_name`, or of every market."""
    columns = [Column("Market", "name"), Column("Kind", "name", drop_order=1)]
    columns += [Column("Benchmark", "name"), *map(Column, ("Threshold", "Steps", "Episodes"))]
    rows = [
        [
            create_market_cell(run, market.name),
            Cell(market.kind),
            Cell(market.benchmark),
            Cell(f"{run.standings.thresholds[market.name]:g}"),
            Cell(f"{market.steps:,}"),
            Cell(f"{market.episodes:,}"),
        ]
        for market in run.list_markets(market_name)
    ]
    return Table(columns, rows)


def format_top_scope(visible_count: int, total_count: int) -> str:
    """Return ", top N" for a heading over fewer than `total_count` agents."""
    return f", top {visible_count}" if visible_count < total_count else ""


def format_detail(low: float | None, high: float | None, *, percent: bool = False) -> str:
    """Format an interval for the small print of a cell, or return "" if it is a point."""
    return "" if low == high else format_interval(low, high, percent=percent)


def _create_score_cell(row: StandingRow) -> Cell:
    detail = format_detail(row.score_low, row.score_high)
    return Cell(format_number(row.score), "strong", detail=detail)


def _create_interval_cell(row: StandingRow) -> Cell:
    return Cell(format_interval(row.score_low, row.score_high), "note")


def _create_survival_cell(row: StandingRow) -> Cell:
    detail = format_detail(row.survival_low, row.survival_high, percent=True)
    return Cell(format_percent(row.survival), detail=detail)


def _create_regret_score_cell(row: StandingRow) -> Cell:
    detail = format_detail(row.regret_score_low, row.regret_score_high)
    return Cell(format_number(row.regret_score), detail=detail)


def _create_regret_cell(row: StandingRow) -> Cell:
    if row.partial_regret:
        return Cell("partial", "note")
    return Cell(format_number(row.regret, 2), detail=format_detail(row.regret_low, row.regret_high))


def _create_failure_cell(row: StandingRow) -> Cell:
    if is_skipped(row):
        return Cell("skipped", "note")
    return Cell(f"{count_failures(row):,}", "error" if count_failures(row) else "note")


def _create_rate_cell(rate: float | None, unit: str = "%") -> Cell:
    if rate is None or isnan(rate):
        return Cell(MISSING, "note")
    return Cell(format_percent(rate).replace("%", unit), heat=rate)
