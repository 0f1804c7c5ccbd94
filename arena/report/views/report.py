"""The views of `arena report`: the page of a whole run, and one page per agent."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from arena.core.records import MarketRecord
from arena.core.text import format_count
from arena.report.document import Block, Chart, Document, Line, Paragraph, Section, Span
from arena.report.formatting import format_number
from arena.report.views import finance, messages
from arena.report.views.failures import build_failure_blocks, redact_private_failures
from arena.report.views.prices import build_price_blocks
from arena.report.views.profile import AgentProfile, build_agent_charts
from arena.report.views.scored_run import ScoredRun
from arena.report.views.standings import (
    MAX_GRID_AGENTS,
    AgentLabels,
    GridMetric,
    build_head_to_head_grid,
    build_market_grid,
    build_market_table,
    build_table,
    count_failures,
    create_label_columns,
    create_metric_columns,
)
from arena.scoring.tables import OVERALL, StandingRow, StandingsTable

_MAX_CHART_AGENTS = 11
"""One less than the palette's colours, to leave one for the remaining agents."""
_MARKET_LEADER_COUNT = 3
_MAX_MARKET_ROWS = 5_000
"""The limit on the rows of all per-market tables together."""
_MAX_AGENT_POINTS = 80_000
"""The limit on agents × sample steps of all markets, above which an agent gets one market."""
_TOP_ROW_COUNT, _NEIGHBOR_COUNT = 10, 3


def build_report_document(run: ScoredRun, *, private: bool) -> Document:
    """Build the page of `run`. `private` adds parameters, flags, failures and private curves."""
    blocks = _build_report_blocks(replace(run, shows_private_prices=private), private)
    return Document(messages.format_run_title(run.results), blocks, footer=_format_footer(run))


def build_agent_document(run: ScoredRun, agent: str) -> Document:
    """Build the page for `agent`. Of others it has only names, standings and a leader's curves."""
    profile = AgentProfile(run, agent, run.official_mode)
    tables = run.standings.select(market=OVERALL)
    blocks = [
        *profile.build_header(),
        *profile.build_description(parameters=False, copy_flags=False),
        *profile.build_result_blocks(),
        *build_failure_blocks(redact_private_failures(run), agent, has_database=False),
        *_build_timeline_blocks(profile, list(run.timelines)),
        *(
            _build_standings_section(AgentLabels(run), t, _select_nearby_rows(t.rows, agent), agent)
            for t in tables
        ),
        *_build_legend(run, tables[0]),
        Section("Markets", [build_market_table(run)]),
    ]
    return Document(agent, blocks, footer=_format_footer(run))


def _build_report_blocks(run: ScoredRun, private: bool) -> Iterator[Block]:
    links = {name: f"#agent-{index}" for name, index in run.agent_indices.items()}
    labels = AgentLabels(run, private, links)
    official_table, *other_tables = run.standings.select(market=OVERALL)
    rows = official_table.rows
    yield Paragraph(messages.describe_run(run.results), "note")
    yield from messages.build_alert_blocks(run.results)
    yield Paragraph(messages.summarize_table(run, official_table), "summary")
    yield _build_standings_section(labels, official_table, rows)
    yield from _build_legend(run, official_table)
    yield from (_build_standings_section(labels, table, table.rows) for table in other_tables)
    create_name_cell = AgentLabels(run, links=links).create_page_cell
    metrics: list[GridMetric] = ["score", "survival"]
    if finance.has_finance(run.standings.rows):
        metrics.append("sharpe")
    grids = [build_market_grid(run, rows[:MAX_GRID_AGENTS], m, create_name_cell) for m in metrics]
    yield Section(f"By market, {run.official_mode}", grids)
    if len(rows) > 1:
        yield build_head_to_head_grid(run, official_table)
    legend = "The curves are for all agents in one group. Click a name to hide or show its line."
    market_sections = (
        Section(market.name, _build_market_blocks(labels, market)) for market in run.list_markets()
    )
    yield Section("Markets", [build_market_table(run), Paragraph(legend, "note"), *market_sections])
    yield Section("Agents", (_build_agent_section(run, row, private) for row in rows))


def _build_legend(run: ScoredRun, table: StandingsTable) -> Iterator[Block]:
    columns = messages.describe_columns(run, table.rows)
    yield Paragraph(f"{columns} Small figures are 95% intervals.", "note")
    if finance.has_finance(table.rows):
        yield Paragraph(finance.LEGEND, "note")
    yield from (Paragraph(note, "warning") for note in messages.list_scoring_notes(run))


def _build_standings_section(
    labels: AgentLabels,
    table: StandingsTable,
    rows: Sequence[StandingRow],
    highlighted_agent: str | None = None,
) -> Section:
    label_specs = create_label_columns(labels.create_page_cell)
    specs = [*label_specs, *create_metric_columns(rows).values()]
    blocks: list[Block] = [
        build_table(specs, rows, highlighted_agent=highlighted_agent, css_class="standings")
    ]
    if table.mode == labels.run.official_mode:
        tables = finance.iter_finance_table(label_specs, rows, highlighted_agent=highlighted_agent)
        index = 0 if table.rank_by == "sharpe" else 1
        blocks[index:index] = [replace(item, css_class="finance") for item in tables]
    if omitted_count := len(table.rows) - len(rows):
        blocks.append(Paragraph(f"{format_count(omitted_count, 'more agent')} not shown.", "note"))
    return Section(messages.format_table_heading(labels.run, table), blocks)


def _build_market_blocks(labels: AgentLabels, market: MarketRecord) -> Iterator[Block]:
    run = labels.run
    if notes := messages.list_market_notes(market):
        yield Paragraph(" ".join(notes), "note")
    yield from _build_market_charts(run, market)
    if market.name in run.prices:
        yield from build_price_blocks(run.prices[market.name])
    max_rows = max(_TOP_ROW_COUNT, _MAX_MARKET_ROWS // len(run.standings.tables))
    for table in run.standings.select(market=market.name):
        yield replace(
            _build_standings_section(labels, table, table.rows[:max_rows]), collapsed=True
        )


def _build_market_charts(run: ScoredRun, market: MarketRecord) -> list[Block]:
    timeline, agents = run.timelines[market.name], run.results.agents
    # The overall leaders keep their colours in every market, and its own leaders join them.
    rows = run.standings.tables[run.official_mode, OVERALL].rows
    indices = [run.agent_indices[row.agent] for row in rows[:_MAX_CHART_AGENTS]]
    by_final_share = np.argsort(-np.nan_to_num(timeline.share[:, -1]), kind="stable").tolist()
    extra_indices = [i for i in by_final_share[:_MARKET_LEADER_COUNT] if i not in indices]
    indices = indices[: _MAX_CHART_AGENTS - len(extra_indices)] + extra_indices
    survival_lines = [Line(agents[index].name, timeline.surviving[index]) for index in indices]
    share_lines = [Line(agents[index].name, timeline.share[index]) for index in indices]
    if remaining_count := len(agents) - len(indices):
        remaining_share = np.nansum(np.delete(timeline.share, indices, axis=0), axis=0)
        share_lines.append(Line(f"{remaining_count:,} more", remaining_share))
    create_chart = partial(Chart, x=timeline.steps, x_label="step", percent=True)
    return [
        *finance.iter_equity_chart(run, [agents[index].name for index in indices], market.name),
        # On arrow markets, most agents that vanish do so in the first few hundred steps.
        create_chart("Not yet vanished", lines=survival_lines, log_x=market.family == "arrow"),
        create_chart("Mean share of wealth", lines=share_lines, stacked=True),
    ]


def _build_agent_section(run: ScoredRun, row: StandingRow, private: bool) -> Section:
    profile, markets = AgentProfile(run, row.agent, row.mode), list(run.timelines)
    point_count = sum(len(market.sample_steps) for market in run.list_markets())
    if len(run.results.agents) * point_count > _MAX_AGENT_POINTS:
        markets = [profile.find_worst_market(profile.default_opponent)]
    subtitle = [Span(f"score {format_number(row.score)}")]
    if failure_count := count_failures(row):
        subtitle += [
            Span(", "),
            Span(f"failed in {format_count(failure_count, 'episode')}", "error"),
        ]
    blocks = [
        *profile.build_description(parameters=private, copy_flags=private),
        *profile.build_result_blocks(),
        *(build_failure_blocks(run, row.agent) if private else ()),
        *_build_timeline_blocks(profile, markets),
    ]
    return Section(
        f"{row.rank}. {row.agent}",
        blocks,
        id=f"agent-{profile.index}",
        collapsed=True,
        subtitle=subtitle,
        css_class="agent",
    )


def _build_timeline_blocks(profile: AgentProfile, markets: Sequence[str]) -> Iterator[Block]:
    yield from profile.build_timeline_blocks()
    for market in filter(profile.has_results, markets):
        yield from build_agent_charts(profile.run, [profile.name, profile.default_opponent], market)


def _select_nearby_rows(rows: Sequence[StandingRow], agent: str) -> list[StandingRow]:
    """Return the top rows, and the row of `agent` with its neighbours."""
    agent_index = next(index for index, row in enumerate(rows) if row.agent == agent)
    return [
        row
        for index, row in enumerate(rows)
        if index < _TOP_ROW_COUNT or abs(index - agent_index) <= _NEIGHBOR_COUNT
    ]


def _format_footer(run: ScoredRun) -> str:
    started_at, seed = run.results.run.started_at, messages.describe_seed(run.results)
    return f"Made by Arena. Started {started_at}. {seed}".rstrip()
