"""The view of `arena show`: one agent's results, or two agents' on the same episodes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from arena.core.errors import InputError
from arena.report.document import TERMINAL, Block, Column, Document, Paragraph, Table
from arena.report.formatting import (
    format_interval,
    format_number,
    format_percent,
    select_decimals,
    truncate_middle,
)
from arena.report.views import messages
from arena.report.views.failures import build_failure_blocks
from arena.report.views.profile import AgentProfile, build_agent_charts
from arena.report.views.scored_run import ScoredRun, resolve_agent_name
from arena.report.views.standings import create_market_cell, create_row_record
from arena.report.views.trace_command import format_stored_trace_command
from arena.scoring.pairwise import Comparison, compare_agents
from arena.scoring.standings import to_optional_floats
from arena.scoring.tables import OVERALL

_SCORE_TOLERANCE = 1e-7


def build_show_document(
    run: ScoredRun,
    agent: str,
    *,
    opponent: str | None = None,
    mode: str | None = None,
    market: str | None = None,
    private: bool = False,
) -> Document:
    """Build the profile of `agent`, or its comparison with `opponent`.

    Args:
        run: A run with its timelines and the failures of `agent`.
        mode: The mode of the metrics; by default the official one.
        market: The market to chart; by default the agent's worst.
        private: Whether to include copy flags, and the equity curve of a private history.

    Raises:
        InputError: If a name is not in the run, or `opponent` is `agent`.
    """
    run = replace(run, shows_private_prices=private)
    selected_mode = run.standings.select(mode, market)[0].mode
    profile = AgentProfile(run, resolve_agent_name(run.results, agent), selected_mode)
    market = None if market == OVERALL else market
    if opponent is None:
        return _build_agent_document(profile, market, private)
    if (opponent := resolve_agent_name(run.results, opponent)) == profile.name:
        raise InputError(f"--vs needs an agent other than {agent} itself")
    return _build_comparison_document(profile, opponent, market)


def _build_agent_document(profile: AgentProfile, market: str | None, private: bool) -> Document:
    run = profile.run
    failures = run.failures.get(profile.name, ())
    overall_record = create_row_record(run, profile.get_row(), private=private)
    market_records = [
        create_row_record(run, profile.get_row(name), private=private)
        | profile.summarize_timeline(name)._asdict()
        for name in run.timelines
    ]
    curves = [
        {
            "steps": timeline.steps.astype(int),
            "share": to_optional_floats(timeline.share[profile.index]),
            "regret": to_optional_floats(timeline.regret[profile.index]),
        }
        for timeline in run.timelines.values()
    ]
    market_payloads = [
        record | {"over_time": curve} for record, curve in zip(market_records, curves, strict=True)
    ]
    blocks = [
        *profile.build_header(),
        *profile.build_description(parameters=True, copy_flags=private),
        *profile.build_result_blocks(),
        *profile.build_timeline_blocks(),
        *_build_charts([profile], market or profile.find_worst_market(profile.default_opponent)),
        *build_failure_blocks(run, profile.name),
    ]
    return Document(
        profile.name,
        blocks,
        payload=messages.create_run_payload(run.results)
        | {
            "agent": profile.name,
            "results": [overall_record, *market_payloads],
            "failures": [
                record.to_dict()
                | {"trace_command": format_stored_trace_command(run.results, profile.name, record)}
                for record in failures
            ],
        },
        records=[overall_record, *market_records],
        csv_notes=messages.list_run_alerts(run.results),
    )


def _build_comparison_document(
    profile: AgentProfile, opponent: str, market: str | None
) -> Document:
    run, results = profile.run, profile.run.results
    comparisons = compare_agents(results, profile.index, run.agent_indices[opponent], profile.mode)
    agent_label, opponent_label = truncate_middle(profile.name), truncate_middle(opponent)
    headers = ("Wins", "Score gap", "Score range", "Regret gap", "Regret range")
    rows = [
        (
            create_market_cell(run, item.market),
            format_percent(item.wins),
            *_format_gap(item.score_gap, item.score_gap_low, item.score_gap_high),
            *_format_gap(item.regret_gap, item.regret_gap_low, item.regret_gap_high),
        )
        for item in comparisons
    ]
    summary = _summarize_comparison(agent_label, opponent_label, comparisons[0], results.finished)
    profiles = [profile, AgentProfile(run, opponent, profile.mode)]
    blocks = [
        *profile.build_header(),
        Table(
            [Column("Market", "name"), *map(Column, headers)],
            rows,
            f"On the same episodes, {profile.mode}",
        ),
        Paragraph(f"A gap is {agent_label} minus {opponent_label}, with a 95% interval.", "note"),
        *_build_charts(profiles, market or profile.find_worst_market(opponent)),
        Paragraph(summary, "summary", spaced=True),
    ]
    names = {"agent": profile.name, "rival": opponent}
    records = [item.to_dict() for item in comparisons]
    run_state = {"finished": results.finished, "role": results.run.role}
    return Document(
        f"{agent_label} against {opponent_label}",
        blocks,
        payload=messages.create_run_payload(results)
        | names
        | {"mode": profile.mode, "comparison": records},
        records=[names | record | run_state for record in records],
        csv_notes=messages.list_run_alerts(results),
    )


def _build_charts(profiles: Sequence[AgentProfile], market: str) -> Iterator[Block]:
    run = profiles[0].run
    if any(profile.has_results(market) for profile in profiles):
        yield from build_agent_charts(run, [profile.name for profile in profiles], market)
        if len(run.timelines) > 1:
            yield Paragraph("--market NAME charts another market.", "note", media=TERMINAL)
    yield Paragraph(messages.describe_benchmarks(run), "note", spaced=True)


def _format_gap(value: float | None, low: float | None, high: float | None) -> tuple[str, str]:
    return format_number(value, select_decimals(value, low, high)), format_interval(low, high)


def _summarize_comparison(agent: str, opponent: str, overall: Comparison, is_finished: bool) -> str:
    gap = overall.score_gap or 0
    if abs(gap) < _SCORE_TOLERANCE:
        return "Their scores are equal."
    lead = f"{agent if gap > 0 else opponent} is ahead by {abs(gap):.3g} in score"
    significance = "which could be luck" if overall.close else "more than luck explains"
    return f"{lead}{'' if is_finished else ' so far'}, {significance}."
