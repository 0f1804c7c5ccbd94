"""Build the output of `arena verify`."""

from collections.abc import Iterator, Sequence
from typing import Any

from arena.core.text import format_count, format_name_list
from arena.core.verification import Difference, DifferenceCause, VerificationResult
from arena.report.document import Block, Document, Paragraph, Table

MAX_TABLE_ROWS = 20

_CAUSE_MESSAGES: dict[DifferenceCause, str] = {
    "false-timeout": "A timeout is stored for {agents}, which finishes well inside the limits.",
    "persistent-timeout": "A result is stored for {agents}, which times out here even with "
    "longer limits. Verify on a faster machine if this one is slow or busy.",
    "nondeterministic": "The cause is {agents}: two recomputations on the same seed disagree, so "
    "its code uses the clock, os.urandom or another source that Arena cannot seed.",
    "nondeterministic-opponent": "The results of {agents} depend on those of that agent.",
    "engine-version": "The likely cause for {agents} is the engine, which has changed since the "
    "run ({versions}). Verify with the original versions.",
    "unexplained": "For {agents}, the stored results were changed, or depend on something outside "
    "the run, such as the date or an installed package.",
}


def build_verification_document(result: VerificationResult) -> Document:
    """Return the differences, their causes and the conclusion."""
    causes = list(_describe_causes(result))
    notes = [
        f"It was run with {name} {original}, and is recomputed with {present}."
        for name, (original, present) in result.version_changes.items()
    ]
    if result.run.role == "unofficial":
        notes.append("This run is unofficial: it is not the final, nor on a secret committed seed.")
    records = {
        "difference": [_to_record(difference) for difference in result.differences],
        "timeout": [_to_record(difference) for difference in result.timeouts],
    }
    conclusion = _build_conclusion(result)
    blocks: list[Block] = [_build_table(kind, rows) for kind, rows in records.items() if rows]
    blocks += [Paragraph(text, "note") for text in notes]
    blocks += [Paragraph(text, "warning") for text in (*result.faults, *causes)]
    blocks.append(Paragraph(conclusion, "good" if result.is_verified else "error"))
    payload = {
        "verified": result.is_verified,
        "run": result.run.id,
        "name": result.run.name,
        "role": result.run.role,
        "finished": result.run.finished_at is not None,
        "compared": result.compared_count,
        "faults": result.faults,
        "causes": causes,
        "differences": records["difference"],
        "timeouts": records["timeout"],
        "notes": notes,
    }
    return Document(
        "",
        blocks,
        payload=payload,
        records=[{"kind": kind} | row for kind, rows in records.items() for row in rows],
        csv_notes=[*notes, *result.faults, *causes, conclusion],
    )


def _to_record(difference: Difference) -> dict[str, Any]:
    return {
        "market": difference.series.market,
        "episode": difference.episode,
        "agent": difference.series.agent,
        "mode": difference.series.mode,
        "opponent": difference.series.opponent,
        "stored": difference.stored,
        "recomputed": difference.recomputed,
        "cause": difference.cause,
    }


def _build_table(kind: str, records: Sequence[dict[str, Any]]) -> Table:
    visible_records = records[:MAX_TABLE_ROWS]
    keys = [key for key in records[0] if any(row[key] is not None for row in visible_records)]
    return Table.from_records(
        [{key: row[key] for key in keys} for row in visible_records],
        f"{len(visible_records)} of {format_count(len(records), kind)}",
    )


def _describe_causes(result: VerificationResult) -> Iterator[str]:
    versions = ", ".join(
        "Arena's source code" if name == "code" else f"{name} {original} to {present}"
        for name, (original, present) in result.version_changes.items()
    )
    for cause, message in _CAUSE_MESSAGES.items():
        if agents := {d.series.agent for d in result.differences if d.cause == cause}:
            yield message.format(agents=format_name_list(sorted(agents)), versions=versions)


def _build_conclusion(result: VerificationResult) -> str:
    run = result.run
    if not result.is_verified:
        status = "does NOT verify"
    else:
        status = "is verified" if run.finished_at else "is unfinished, and correct so far"
    label = {"final": ", the final,", "unofficial": ", which is unofficial,"}.get(run.role, "")
    counts = (
        f"{format_count(result.compared_count, 'result')} recomputed, "
        f"{format_count(len(result.differences), 'difference')}"
    )
    if result.timeouts:
        counts += f", and {len(result.timeouts):,} more from timeouts near the limits"
    return f"Run {run.id}{label} {status}: {counts}."
