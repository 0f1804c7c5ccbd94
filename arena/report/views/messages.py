"""The sentences about a run that every view and format shares."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from arena.core.records import PENDING, MarketRecord, RunResults
from arena.core.text import format_count, format_name_list
from arena.report.document import Paragraph
from arena.report.formatting import format_percent, truncate_middle
from arena.report.views.rules import describe_trading_rules
from arena.report.views.scored_run import ScoredRun
from arena.scoring.tables import OVERALL, StandingRow, StandingsTable

ORACLE = "an oracle, which is given the market's true probabilities"
PARTIAL_REGRET = "A partial regret omits whole markets, so it is given only per market."
UNOFFICIAL = "UNOFFICIAL: this run is not the final. It did not use the committed secret seed."

SCORE_DEFINITIONS = {
    "survival-regret": "Score: the mean of survival and regret score, each from 0 to 100.",
    "share": "Score: 0 for vanishing, 100 for keeping the starting share, more for gaining.",
}


def create_run_payload(results: RunResults) -> dict[str, Any]:
    """Return the keys with which every JSON object about a run begins."""
    run = results.run
    return {
        "run": run.id,
        "name": run.name,
        "seed_hash": run.seed_hash,
        "finished": results.finished,
        "role": run.role,
    }


def format_run_title(results: RunResults) -> str:
    """Return the run's name, marked if the run could be mistaken for a final."""
    return results.run.name + (" (unofficial)" if results.run.role == "unofficial" else "")


def describe_run(results: RunResults) -> str:
    """Return the run's number, size and seed hash."""
    counts = [item.market.episodes for item in results.markets]
    episodes = format_count(max(counts), "episode")
    if min(counts) < max(counts):
        episodes = f"{min(counts):,} to {episodes}"
    size = (
        f"Run {results.run.id}: {format_count(len(results.agents), 'agent')}, "
        f"{format_count(len(counts), 'market')}, {episodes} per market."
    )
    return f"{size} {describe_seed(results, 12)}".rstrip()


def describe_seed(results: RunResults, digit_count: int | None = None) -> str:
    """Return the seed hash, or "" for an unofficial run, whose hash may equal the commitment."""
    if results.run.role == "unofficial":
        return ""
    label = "Committed seed hash" if results.run.role == "final" else "Seed hash"
    return f"{label} {results.run.seed_hash[:digit_count]}."


def list_run_alerts(results: RunResults) -> list[str]:
    """Return the warnings that accompany every output of an unofficial or unfinished run."""
    alerts = [UNOFFICIAL] if results.run.role == "unofficial" else []
    if not results.finished:
        fraction = format_percent(_compute_completed_fraction(results))
        alerts.append(f"UNFINISHED: {fraction} of the results are in. Nothing here is final.")
    return alerts


def build_alert_blocks(results: RunResults) -> list[Paragraph]:
    """Return `list_run_alerts` as paragraphs."""
    return [Paragraph(alert, "alert") for alert in list_run_alerts(results)]


def _compute_completed_fraction(results: RunResults) -> float:
    is_solo = np.array([agent.feedback != "market" for agent in results.agents])
    statuses = [item.solo.status[is_solo] for item in results.markets]
    statuses += [group.status for item in results.markets for group in item.group_results.values()]
    completed_count = sum(int(np.count_nonzero(status != PENDING)) for status in statuses)
    return completed_count / max(1, sum(status.size for status in statuses))


def format_table_heading(run: ScoredRun, table: StandingsTable) -> str:
    """Name `table`. Only the finished overall table under the run's own rules is "official"."""
    record, standings = run.results.run, run.standings
    changes = []
    if table.rank_by != "score" or table.rank_by != record.rank_by:
        changes.append(f"ranked by {table.rank_by}")
    is_rescored = any(
        standings.thresholds[market.name] != market.survival_threshold
        for market in run.list_markets()
    )
    if is_rescored:
        changes.append(f"re-scored with threshold {table.rows[0].survival_threshold:g}")

    heading = table.mode.capitalize()
    if table.market != OVERALL:
        heading += f" in {table.market}"
    elif not run.results.finished:
        heading += " so far"
    if table.is_practice or standings.is_practice:
        heading += " (practice)"
    elif (
        (table.mode, table.market) == (run.official_mode, OVERALL)
        and run.results.finished
        and record.role != "unofficial"
        and standings.rank_by == record.rank_by
        and not is_rescored
    ):
        heading += " (official)"
    return ", ".join([heading, *changes])


def summarize_table(run: ScoredRun, table: StandingsTable) -> str:
    """State who is first in `table`, and whether the lead is significant."""
    rows, is_finished = table.rows, run.results.finished
    top_row, names = rows[0], [truncate_middle(row.agent) for row in rows[:2]]
    if all(row.failed == row.episodes and not row.score for row in rows):
        return "No agent has finished an episode."
    if len(rows) == 1:
        return f"{names[0]} is the only agent."
    if (tied_count := sum(row.rank == 1 for row in rows)) > 1:
        others = names[1] if tied_count == 2 else f"{tied_count - 1:,} others"
        return f"{names[0]} and {others} share first place{'' if is_finished else ' so far'}."
    if not is_finished:
        return f"{names[0]} leads so far."
    if top_row.p_first is None:
        return f"{names[0]} is first, but a single sample cannot tell skill from luck."
    if top_row.rank_high == 1:
        return f"{names[0]} is first, by more than luck explains."
    if not top_row.close_to_next:
        return f"{names[0]} is first, but its true rank could be as low as {top_row.rank_high}."
    summary = f"{names[0]} is first, but its lead over {names[1]} could be luck."
    if table.episodes_needed:
        return f"{summary} About {table.episodes_needed:,} episodes per market would separate them."
    if any(market.independent_window_count for market in run.list_markets(table.market)):
        return f"{summary} More episodes of the same history would not separate them."
    return summary


def describe_benchmarks(run: ScoredRun, market_name: str = OVERALL) -> str:
    """State the benchmark and survival threshold, per market where they differ."""
    names = defaultdict(list)
    for market in run.list_markets(market_name):
        threshold = run.standings.thresholds[market.name]
        names[f"{market.benchmark} and {threshold:g}"].append(market.name)
    groups = [f"{pair} in {', '.join(markets)}" for pair, markets in names.items()]
    return f"Benchmark and survival threshold: {'; '.join(groups if len(groups) > 1 else names)}."


def list_market_notes(market: MarketRecord) -> list[str]:
    """Return the trading rules, the sample size of a history and the stored notes of `market`."""
    notes = [f"The fee is {100 * market.fee:g}%."] if market.fee else []
    notes += describe_trading_rules(market.rules)
    if rate := market.reinvestment_rate:
        notes.append(
            f"Assets are long-lived, with reinvestment_rate {rate:g}: regret is against an "
            "investor too small to move the group's prices."
        )
    window_count = market.independent_window_count
    if window_count == 1:
        notes.append("Its history is a single sample.")
    elif window_count and window_count < market.episodes:
        notes.append(f"Its windows overlap, and count as {window_count} independent samples.")
    return [*notes, *market.notes]


def list_scoring_notes(run: ScoredRun) -> list[str]:
    """Return the warnings of the standings, and which markets do not count."""
    notes = list(run.standings.notes)
    if run.standings.is_practice:
        notes.append("Practice only: every market is public history, which an entry can memorize.")
    elif names := run.standings.practice_markets:
        notes.append(
            f"Practice, not in the overall score: {format_name_list(names)} (public history)."
        )
    return notes


def describe_columns(run: ScoredRun, rows: Sequence[StandingRow]) -> str:
    """Define the columns of a full standings table with `rows`."""
    sentences = [SCORE_DEFINITIONS[run.standings.scoring]]
    if has_regret_scores(rows):
        sentences.append("Regret score: 100 for no regret, 0 for far more than uniform weights.")
    sentences.append("Regret: the benchmark's log wealth minus the agent's.")
    if any(row.partial_regret for row in rows):
        sentences.append(PARTIAL_REGRET)
    sentences.append(
        "Could be: a 95% interval for the rank. First: the bootstrap probability of rank 1. "
        "≈ too close to the next to call."
    )
    return " ".join(sentences)


def has_regret_scores(rows: Sequence[StandingRow]) -> bool:
    """Return whether any row has a regret score. Runs stored in format 1 have none."""
    return any(row.regret_score is not None for row in rows)


def describe_skipped_markets(run: ScoredRun, row: StandingRow) -> str:
    """Name the markets within the scope of `row` that its agent skips, as a predicate."""
    names = [
        market.name
        for market in run.list_markets(row.market)
        if run.get_row(row.agent, row.mode, market.name).sat_out
    ]
    return f"skips {', '.join(names)}, and scores 0 there"


def list_copy_flags(row: StandingRow) -> list[str]:
    """Describe each agent that `row` resembles. Only private output may contain the result."""
    flags = [
        f"{'an earlier version of ' if match.earlier_version else ''}{match.agent} "
        f"({format_percent(match.similarity)} similar in {format_name_list(match.markets, 24)})"
        for match in row.similarities
    ]
    measured_names = {match.agent for match in row.similarities}
    return flags + [name for name in row.resembles if name not in measured_names]
