"""The views of `arena import`, `arena submissions` and `arena grades`, which are all private."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from arena.core.participants import Action, Version
from arena.core.text import format_count
from arena.report.document import (
    Block,
    Cell,
    Column,
    Document,
    Paragraph,
    Preformatted,
    Style,
    Table,
)
from arena.report.formatting import format_minute
lazy from arena.participants.exports import ImportResult
lazy from arena.participants.grades import Grade, GradeScale
lazy from arena.participants.rules import Entry

_STATUS_STYLES: dict[str, Style] = {"valid": "good", "rejected": "error", "disqualified": "error"}
_STATUS_HEADINGS = {
    "unmatched": "Unmatched",
    "missing": "Missing",
    "rejected": "Broken",
    "late": "Too late to count",
    "pending": "Not validated yet",
    "disqualified": "Disqualified",
    "valid": "Counted, with a note",
}


class _EntryRow(NamedTuple):
    """A participant, or an item that matches none. The field names are JSON keys."""

    id: str | None = None
    name: str = ""
    alias: str | None = None
    version: int | None = None
    status: str = "unmatched"
    received_at: str | None = None
    late: bool = False
    late_days: int | None = None
    versions: int | None = None
    reason: str | None = None


def create_entry_record(entry: Entry) -> dict[str, Any]:
    """Return a participant's row. `version` is the one that counts, if any does."""
    return _EntryRow(
        id=entry.participant.id,
        name=entry.participant.name,
        alias=entry.participant.alias,
        version=entry.version.number if entry.version else None,
        status=entry.status,
        received_at=_format_receipt(entry),
        late=entry.late_days > 0,
        late_days=entry.late_days,
        versions=len(entry.versions),
        reason=entry.reason,
    )._asdict()


def create_import_records(result: ImportResult) -> list[dict[str, Any]]:
    """Return a row per participant, and one per unmatched item with its label as `name`."""
    records = [
        create_entry_record(entry) | {"new": result.is_new.get(entry.participant.id, False)}
        for entry in result.entries
    ]
    return records + [
        _EntryRow(name=label, reason=reason)._asdict() | {"new": False}
        for label, reason in result.unmatched
    ]


def build_entries_document(entries: Sequence[Entry]) -> Document:
    """Build the table of `entries`, a line for each one that needs attention, and their counts."""
    columns = [Column("Id", "name"), Column("Name", "name"), Column("Alias", "name", drop_order=2)]
    columns += [Column("Version"), Column("Status", "text"), Column("Late")]
    columns += [Column("Received (UTC)", drop_order=1)]
    rows: list[list[str | Cell]] = [
        [
            entry.participant.id,
            entry.participant.name,
            entry.participant.alias,
            str(entry.version.number) if entry.version else "",
            Cell(entry.status, _STATUS_STYLES.get(entry.status, "warning")),
            _format_late_days(entry.late_days),
            format_minute(_format_receipt(entry) or ""),
        ]
        for entry in entries
    ]
    tables = [Table(columns, rows, compact=True)] if rows else []
    records = list(map(create_entry_record, entries))
    return Document(blocks=[*tables, *_iter_status_blocks(entries)], records=records)


def build_import_document(result: ImportResult) -> Document:
    """Build the counts of an import, and a line for each entry or item that needs attention."""
    new_count = sum(result.is_new.values())
    source = "Items by id" if result.layout == "id" else f"{result.layout} export"
    title = (
        f"{source}: {format_count(new_count, 'new version')}, "
        f"{len(result.is_new) - new_count} unchanged"
    )
    blocks = _iter_status_blocks(result.entries, result.unmatched)
    return Document(title, blocks, records=create_import_records(result))


def build_versions_document(entry: Entry) -> Document:
    """Build the list of one participant's versions, with the log of each rejected one."""
    records = [
        _create_version_record(version) | {"counts": version == entry.version}
        for version in entry.versions
    ]
    summaries = [{key: value for key, value in r.items() if key != "log"} for r in records]
    blocks: list[Block] = [Table.from_records(summaries)] if records else []
    for version in entry.versions:
        if version.log:
            heading = Paragraph(f"Version {version.number}", "heading", spaced=True)
            blocks += [heading, Preformatted(version.log)]
    participant = entry.participant
    title = f"{participant.id} {participant.name} ({participant.alias}): {entry.status}"
    return Document(title, blocks, records=records)


def build_actions_document(actions: Sequence[Action]) -> Document:
    """Build the record of actions."""
    keys = ("recorded_at", "actor", "action", "id", "version", "reason")
    records = [dict(zip(keys, (_format_time(a[0]), *a[1:]), strict=True)) for a in actions]
    block = Table.from_records(records) if records else Paragraph("No action has been recorded.")
    return Document(blocks=[block], records=records)


def build_grades_document(
    run_name: str, grades: Sequence[Grade], scale: GradeScale, markets: Sequence[str]
) -> Document:
    """Build the grades. The table omits the roster's other columns, which CSV and JSON have."""
    columns = [Column("Id", "name"), Column("Name", "name"), Column("Version"), Column("Late")]
    columns += [Column("Regret score"), Column("Points"), Column("Note", "text")]
    rows = [
        (
            grade.participant.id,
            grade.participant.name,
            str(grade.version or ""),
            _format_late_days(grade.late_days),
            *("" if x is None else f"{x:.2f}" for x in (grade.regret_score, grade.points)),
            grade.note or "",
        )
        for grade in grades
    ]
    settings = scale.settings
    explanation = (
        f"Points run from {settings.baseline_points:g} at the regret score of {settings.baseline} "
        f"({scale.baseline_score:.2f}) to {settings.target_points:g} at that of {settings.target} "
        f"({scale.target_score:.2f}), over the markets {', '.join(markets)}."
    )
    blocks = [Table(columns, rows, compact=True), Paragraph(explanation, "note", spaced=True)]
    return Document(f"Grades of {run_name}", blocks, records=[g.to_record() for g in grades])


def _iter_status_blocks(
    entries: Sequence[Entry], unmatched: Sequence[tuple[str, str]] = ()
) -> Iterator[Block]:
    items: list[tuple[str, str | None]] = [
        (entry.status, _describe_entry(entry)) for entry in entries
    ]
    items += [("unmatched", f"{label}: {reason}") for label, reason in unmatched]
    for heading_status, heading in _STATUS_HEADINGS.items():
        if lines := [line for status, line in items if status == heading_status and line]:
            yield Paragraph(heading, "heading", spaced=True)
            yield from (Paragraph(line, indent=2) for line in lines)
    counts = Counter(status for status, _ in items).most_common()
    summary = ", ".join(f"{count} {status}" for status, count in counts) or "The roster is empty"
    yield Paragraph(f"{summary}.", spaced=True)


def _describe_entry(entry: Entry) -> str | None:
    """Return the line for an entry that needs attention."""
    label = f"{entry.participant.id} {entry.participant.name}".rstrip()
    if entry.status == "missing":
        return label
    lateness = f"{_format_late_days(entry.late_days)} late" if entry.late_days else None
    details = "; ".join(filter(None, [lateness, entry.reason]))
    return f"{label}: {details}" if details else None


def _format_late_days(day_count: int) -> str:
    return format_count(day_count, "day") if day_count else ""


def _format_receipt(entry: Entry) -> str | None:
    """Return the time of the version that counts, or else of the last one."""
    return (entry.version or entry.versions[-1]).received_at.isoformat() if entry.versions else None


def _create_version_record(version: Version) -> dict[str, Any]:
    return {
        "version": version.number,
        "received_at": _format_time(version.received_at),
        "origin": version.origin,
        "file": version.file_name,
        "status": version.status,
        "reason": version.reason,
        "log": version.log,
    }


def _format_time(time: datetime) -> str:
    return time.isoformat(timespec="seconds")
