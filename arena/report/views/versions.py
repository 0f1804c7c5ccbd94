"""The views of `arena status` and `arena submit`, and of a participant's page on the server."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from arena.core.server_messages import StatusMessage, UploadMessage, VersionMessage
from arena.core.text import format_count
from arena.report.document import (
    HTML,
    TERMINAL,
    TEXT,
    Block,
    Cell,
    Column,
    Document,
    Paragraph,
    Preformatted,
    Row,
    Section,
    Span,
    Style,
    Table,
)
from arena.report.formatting import format_number, format_time
from arena.report.views.failure_log import iter_log_blocks

_CHECK_HINT = "Try `arena check FILE --episodes 20`, with several values of --seed."
_STATUS_STYLES: dict[str, Style] = {
    "queued": "warning",
    "running": "accent",
    "scored": "good",
    "rejected": "error",
}


def describe_version_status(version: VersionMessage) -> str:
    """Return a version's status, with its position in the queue or its progress."""
    if version["status"] == "queued" and version["position"]:
        return f"queued, position {version['position']}"
    if version["status"] == "running":
        return f"running, {version['progress']:.0%}"
    return version["status"]


def build_status_document(status: StatusMessage, version_number: int | None = None) -> Document:
    """Build a participant's own page.

    Args:
        status: The participant's state.
        version_number: The version whose feedback a terminal shows, by default the latest. HTML
            has that of each version.
    """
    versions = status["versions"]
    blocks: list[Block] = [
        Paragraph(
            [f"{status['name']}, on the leaderboard as ", Span(status["alias"], "strong"), "."],
            "summary",
        ),
        Paragraph(_describe_entry(status)),
        Paragraph(describe_allowance(status), "note"),
    ]
    if versions:
        blocks.append(_build_version_table(versions))
    for version in reversed(versions):
        is_shown = version["version"] == (version_number or versions[-1]["version"])
        blocks.append(
            Section(
                f"Version {version['version']}",
                [*_build_feedback_blocks(version), *_build_log_blocks(version)],
                id=f"version-{version['version']}",
                collapsed=not is_shown,
                media=HTML | TERMINAL | TEXT if is_shown else HTML,
            )
        )
    nested_keys = ("markets", "failures", "log")
    records = [
        {key: value for key, value in row.items() if key not in nested_keys} for row in versions
    ]
    return Document(blocks=blocks, payload=status, records=records)


def build_submit_document(version: UploadMessage) -> Document:
    """Build the output of `arena submit` for an upload that was stored."""
    status = version["status"]
    heading = f"Version {version['version']}: {describe_version_status(version)}."
    blocks: list[Block] = [Paragraph(heading, _STATUS_STYLES[status])]
    if version["is_duplicate"]:
        blocks.append(Paragraph("It equals your latest version, so none was added.", "note"))
    if status in ("scored", "rejected"):
        blocks += _build_feedback_blocks(version)
    else:
        blocks.append(Paragraph("It is stored. `arena status` shows its progress.", "note"))
    record = {"version": version["version"], "status": status, "reason": version["reason"]}
    return Document(blocks=blocks, payload=version, records=[record])


def build_refusal_document(reason: str) -> Document:
    """Build the output of `arena submit` for an upload that was not stored."""
    record = {"version": None, "status": "rejected", "reason": reason}
    return Document.from_record(record, [Paragraph(f"Rejected: {reason}", "error")])


def describe_allowance(status: StatusMessage) -> str:
    """State the deadline, and whether and how often the participant can still upload."""
    if status["refusal"]:
        return f"You cannot upload now: {status['refusal']}."
    sentences = []
    if status["deadline"]:
        sentences.append(f"Deadline: {_format_iso_time(status['deadline'])}.")
    if status["uploads_left"] is not None:
        sentences.append(f"{format_count(status['uploads_left'], 'upload')} left for now.")
    return " ".join(sentences) or "There is no deadline, and no limit on uploads."


def _format_iso_time(text: str) -> str:
    return format_time(datetime.fromisoformat(text))


def _describe_entry(status: StatusMessage) -> str:
    if status["version"] is not None:
        return f"Version {status['version']} counts."
    if not status["versions"]:
        return "You have not submitted anything yet."
    return f"No version counts{': ' + status['reason'] if status['reason'] else ' yet'}."


def _build_version_table(versions: Sequence[VersionMessage]) -> Table:
    columns = [
        Column("Version"),
        Column("Status", "text"),
        Column("Received", "text", drop_order=1),
        Column("Regret score"),
        Column("Failed"),
    ]
    rows = [
        Row(
            [
                Cell(str(version["version"]), link=f"#version-{version['version']}"),
                Cell(
                    describe_version_status(version),
                    _STATUS_STYLES[version["status"]],
                    suffix=" (late)" * version["late"] + " (counts)" * version["counts"],
                ),
                _format_iso_time(version["received_at"]),
                format_number(version["regret_score"]),
                format_number(version["failed"], 0),
            ],
            "strong" if version["counts"] else "",
        )
        for version in reversed(versions)
    ]
    return Table(columns, rows, css_class="versions")


def _build_feedback_blocks(version: VersionMessage) -> Iterator[Block]:
    if version["reason"]:
        yield Paragraph(version["reason"], "error")
    if version["details"]:
        yield Preformatted(version["details"])
    if version["markets"]:
        headers = ("Regret score", "Regret", "Failed", "Episodes")
        yield Table(
            [Column("Market", "name"), *map(Column, headers)],
            [
                [
                    Cell(row["market"], suffix=" (skipped)" * bool(row["skipped"])),
                    format_number(row["regret_score"]),
                    format_number(row["regret"], 2),
                    Cell(f"{row['failed']:,}", "error" if row["failed"] else "note"),
                    f"{row['episodes']:,}",
                ]
                for row in version["markets"]
            ],
        )
    failed_rows = [row for row in version["markets"] if row["failed"]]
    for index, row in enumerate(failed_rows):
        causes = ", ".join(f"{cause} ({count:,})" for cause, count in row["causes"].items())
        yield Paragraph(f"Failed in {row['market']}: {causes}.", "error", spaced=index == 0)
    if failed_rows:
        hint = "On public episodes it fails as follows." if version["failures"] else _CHECK_HINT
        yield Paragraph(f"Messages from the scored episodes are secret. {hint}", "note")
    for failure in version["failures"]:
        yield Paragraph(f"{failure['status']}: {failure['reason']}", "error", spaced=True)
        yield Paragraph(failure["location"])
        yield from iter_log_blocks(failure["traceback"], failure["output"])


def _build_log_blocks(version: VersionMessage) -> Iterator[Block]:
    if version["log"]:
        yield Paragraph("Log", "strong", spaced=True)
        lines = (f"{line['time'][11:19]}  {line['text']}" for line in version["log"])
        yield Preformatted("\n".join(lines), css_class="log")
