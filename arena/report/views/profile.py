"""One agent's results, for `arena show` and the pages."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from arena.core.records import Mode
from arena.core.text import format_count, truncate_text
from arena.report.document import TEXT, Block, Cell, Chart, Column, Line, Paragraph, Table
from arena.report.formatting import MISSING, format_percent, format_value
from arena.report.views import finance, messages
from arena.report.views.scored_run import ScoredRun
from arena.report.views.standings import (
    ColumnSpec,
    build_table,
    create_market_cell,
    create_metric_columns,
    format_rank_interval,
)
from arena.scoring.standings import to_optional_floats
from arena.scoring.tables import OVERALL, StandingRow

_MAX_RECIPIENTS = 3
_MIN_TRANSFER_FRACTION = 0.005
_MAX_PARAMETERS_LENGTH = 300
_ORIGIN_NOUNS = {"installed": "installed agent", "class": "class", "submission": "submission"}


class TimelineSummary(NamedTuple):
    """How an agent's wealth developed in one market. The field names are JSON keys."""

    regret_growth: str | None
    vanished: float | None
    median_vanishing_step: int | None
    wealth_went_to: dict[str, float]


@dataclass(frozen=True)
class AgentProfile:
    """The results of the agent `name` in `mode`. `run` must have its timelines."""

    run: ScoredRun
    name: str
    mode: Mode

    @property
    def index(self) -> int:
        return self.run.agent_indices[self.name]

    @property
    def default_opponent(self) -> str:
        """The leader, or for the leader the runner-up."""
        top_rows = self.run.standings.tables[self.mode, OVERALL].rows[:2]
        return next((row.agent for row in top_rows if row.agent != self.name), self.name)

    def get_row(self, market: str = OVERALL) -> StandingRow:
        """Return the agent's row in the table of `market`."""
        return self.run.get_row(self.name, self.mode, market)

    def has_results(self, market: str) -> bool:
        """Return whether the agent finished any episode of `market`."""
        return self.get_row(market).regret is not None

    def find_worst_market(self, opponent: str) -> str:
        """Return the market with results where the score is furthest behind that of `opponent`."""

        def get_sort_key(market: str) -> tuple[bool, float]:
            opponent_score = self.run.get_row(opponent, self.mode, market).score or 0
            return not self.has_results(market), (self.get_row(market).score or 0) - opponent_score

        return min(self.run.timelines, key=get_sort_key)

    def summarize_timeline(self, market: str) -> TimelineSummary:
        """Return how the agent's regret grew in `market`, and which agents gained its losses."""
        timeline, agents = self.run.timelines[market], self.run.results.agents
        transfers = np.nan_to_num(timeline.compute_wealth_transfers(self.index))
        vanished, step = to_optional_floats(
            np.array([timeline.vanished[self.index], timeline.vanished_at[self.index]])
        )
        recipients = {
            agents[index].name: float(transfers[index])
            for index in np.argsort(-transfers, kind="stable")[:_MAX_RECIPIENTS]
            if transfers[index] >= _MIN_TRANSFER_FRACTION
        }
        median_step = None if step is None else round(step)
        return TimelineSummary(timeline.growth[self.index], vanished, median_step, recipients)

    def build_header(self) -> list[Paragraph]:
        """Return the run's name, size and alerts."""
        results = self.run.results
        text = f"{messages.format_run_title(results)}. {messages.describe_run(results)}"
        return [Paragraph(text, "note"), *messages.build_alert_blocks(results)]

    def build_description(self, *, parameters: bool, copy_flags: bool) -> Iterator[Block]:
        """Yield what the agent is, optionally with `parameters` and `copy_flags`, and its ranks."""
        agent = self.run.get_agent(self.name)
        text = f"The {_ORIGIN_NOUNS[agent.origin]} {agent.use}, with {agent.feedback} feedback"
        if parameters and agent.parameters:
            text += f" and {truncate_text(format_value(agent.parameters), _MAX_PARAMETERS_LENGTH)}"
        yield Paragraph(text + (f". It is {messages.ORACLE}." if agent.oracle else "."))
        if agent.initial_wealth != 1:
            yield Paragraph(f"Its initial wealth is {agent.initial_wealth:g}.")
        if copy_flags and (flags := messages.list_copy_flags(self.get_row())):
            yield Paragraph(f"It resembles {'; '.join(flags)}.", "warning")
        for table in self.run.standings.select(market=OVERALL):
            row = table.by_agent[self.name]
            rank = f"rank {row.rank} of {len(table.rows):,}"
            if row.rank_low != row.rank_high:
                rank += f", and could be {format_rank_interval(row, ' to ')}"
            yield Paragraph(f"{messages.format_table_heading(self.run, table)}: {rank}.")
        if self.get_row().sat_out:
            yield Paragraph(f"It {messages.describe_skipped_markets(self.run, self.get_row())}.")

    def build_result_blocks(self) -> Iterator[Block]:
        """Yield the agent's standing, and then its finance metrics, overall and in each market."""
        rows = [self.get_row(market) for market in (OVERALL, *self.run.timelines)]
        metrics = create_metric_columns(rows)
        market_spec: ColumnSpec = (
            Column("Market", "name"),
            lambda row: create_market_cell(self.run, row.market),
        )
        specs: list[ColumnSpec] = [
            market_spec,
            (Column("Rank"), lambda row: Cell(str(row.rank))),
            *(spec for key, spec in metrics.items() if key not in ("bar", "interval")),
            (Column("Benchmark", "text", media=TEXT), lambda r: Cell(format_value(r.benchmark))),
            (Column("Threshold", media=TEXT), lambda r: Cell(format_value(r.survival_threshold))),
        ]
        yield build_table(specs, rows, f"Results, {self.mode}")
        yield from finance.iter_finance_table([market_spec], rows)

    def build_timeline_blocks(self) -> Iterator[Block]:
        """Yield a table of `summarize_timeline` with its legend, or nothing without results."""
        rows = []
        for market in filter(self.has_results, self.run.timelines):
            summary = self.summarize_timeline(market)
            step, recipients = summary.median_vanishing_step, summary.wealth_went_to.items()
            transfers = ", ".join(f"{name} {format_percent(part)}" for name, part in recipients)
            rows.append(
                [
                    market,
                    summary.regret_growth or MISSING,
                    format_percent(summary.vanished),
                    f"{step:,}" if step else MISSING,
                    transfers or MISSING,
                ]
            )
        if not rows:
            return
        columns = [Column("Market", "name"), Column("Regret growth", "text"), Column("Vanished")]
        columns += [Column("At step"), Column("Its losses went to", "text")]
        yield Table(columns, rows, "Wealth over time")
        sample_sizes = [
            timeline.episode_count
            for market in self.run.list_markets()
            if (timeline := self.run.timelines[market.name]).episode_count < market.episodes
        ]
        scope = (
            f", in the first {format_count(min(sample_sizes), 'episode')}" if sample_sizes else ""
        )
        yield Paragraph(
            f"With all agents in one group{scope}. At step: the median step from which its share "
            "stayed below the threshold. Regret growth is classified on arrow markets only.",
            "note",
        )


def build_agent_charts(run: ScoredRun, agents: Sequence[str], market: str) -> list[Block]:
    """Return charts of wealth, mean share and mean regret in `market`, with a line per agent."""
    timeline = run.timelines[market]
    return [*finance.iter_equity_chart(run, agents, market, height=8)] + [
        Chart(
            f"Mean {metric} in {market}",
            timeline.steps,
            [Line(name, curves[run.agent_indices[name]]) for name in dict.fromkeys(agents)],
            "step",
            percent=metric == "share",
            height=8,
        )
        for metric, curves in (("share", timeline.share), ("regret", timeline.regret))
    ]
