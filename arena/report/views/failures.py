"""Summarize an agent's failures. A skipped market ("sat-out") is not reported as one."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from arena.core.errors import Failure
from arena.core.records import FailureRecord
from arena.core.text import format_count
from arena.report.document import HTML, TERMINAL, Block, Paragraph, Section
from arena.report.views.failure_log import iter_log_blocks
from arena.report.views.scored_run import ScoredRun
from arena.report.views.trace_command import format_stored_trace_command, format_trace_command

_MAX_GROUPS = 20
_MAX_LISTED_EPISODES = 6


class FailureGroup(NamedTuple):
    """Failures with one status, reason and traceback: the first of them, and where they occur."""

    failure: Failure
    location: str
    first_record: FailureRecord


def redact_private_failures(run: ScoredRun) -> ScoredRun:
    """Remove what an agent wrote after it could see prices of a market with `private = true`.

    An exception, a traceback or printed output can contain those prices.
    """
    private_markets = {market.name for market in run.list_markets() if market.rules.get("private")}

    def redact_record(record: FailureRecord) -> FailureRecord:
        if record.market not in private_markets:
            return record
        failure = replace(record.failure, output="")
        if failure.step is not None:
            reason = f"{failure.code} (the details are withheld, as the prices are private)"
            failure = Failure(failure.status, reason, step=failure.step, code=failure.code)
        return record._replace(failure=failure)

    failures = {name: list(map(redact_record, records)) for name, records in run.failures.items()}
    return replace(run, failures=failures)


def summarize_failures(records: Sequence[FailureRecord]) -> str:
    """Return the most common status with its first reason, which may have caused the later ones."""
    failures = {(r.market, r.episode): r.failure for r in _exclude_skipped(records)}.values()
    ((status, count),) = Counter(failure.status for failure in failures).most_common(1)
    reason = next(failure.reason for failure in failures if failure.status == status)
    others = f" ({len(failures) - count:,} more failed otherwise)" if count < len(failures) else ""
    return f"{status} in {format_count(count, 'episode')}{others}: {reason}"


def group_failures(records: Sequence[FailureRecord]) -> list[FailureGroup]:
    """Group `records`, largest group first. Groups without a step or traceback come last."""
    groups = defaultdict(list)
    for record in _exclude_skipped(records):
        failure = record.failure
        groups[failure.status, failure.reason, failure.traceback].append(record)

    def get_sort_key(group: list[FailureRecord]) -> tuple[bool, int]:
        return group[0].failure.step is None and not group[0].failure.traceback, -len(group)

    return [
        FailureGroup(group[0].failure, _describe_location(group), group[0])
        for group in sorted(groups.values(), key=get_sort_key)
    ]


def build_failure_blocks(run: ScoredRun, agent: str, *, has_database: bool = True) -> list[Block]:
    """Return a section with the traceback and output of each group, or nothing without failures.

    A reader who lacks the database, such as a contestant, gets the command of a practice episode.
    """
    if not (groups := group_failures(run.failures.get(agent, ()))):
        return []

    def format_hint(record: FailureRecord) -> str:
        if has_database:
            return f"To reproduce it: {format_stored_trace_command(run.results, agent, record)}"
        command = format_trace_command("FILE", market=record.market)
        return f"To trace a practice episode of that market: {command}"

    return [Section("Failures", _build_group_blocks(groups, format_hint))]


def _build_group_blocks(
    groups: Sequence[FailureGroup], format_hint: Callable[[FailureRecord], str]
) -> Iterator[Block]:
    for failure, location, first_record in groups[:_MAX_GROUPS]:
        yield Paragraph(f"{failure.status}: {failure.reason}", "error", spaced=True)
        yield Paragraph(location)
        yield Paragraph(format_hint(first_record), "accent", wraps=False)
        yield from iter_log_blocks(failure.traceback, failure.output, TERMINAL | HTML)
    if omitted_count := len(groups[_MAX_GROUPS:]):
        omitted = format_count(omitted_count, "more kind")
        yield Paragraph(
            f"And {omitted}: `arena show --format json` lists all.", "note", spaced=True
        )


def _exclude_skipped(records: Sequence[FailureRecord]) -> list[FailureRecord]:
    return [record for record in records if not record.failure.is_skip]


def _describe_location(records: Sequence[FailureRecord]) -> str:
    episodes: dict[str, dict[int, None]] = defaultdict(dict)
    for record in records:
        episodes[record.market][record.episode] = None
    locations = [
        f"{market} ({format_count(len(indices), 'episode')})"
        if len(indices) > _MAX_LISTED_EPISODES
        else f"{market} (episode{'s' if len(indices) > 1 else ''} {', '.join(map(str, indices))})"
        for market, indices in episodes.items()
    ]
    first = records[0]
    step = "" if first.failure.step is None else f" at step {first.failure.step:,}"
    opponent = f" against {first.opponent}" if first.opponent else ""
    prefix = "; first" if len(records) > 1 and (step or opponent) else ""
    return f"In {', '.join(locations)}{prefix}{step}{opponent}."
