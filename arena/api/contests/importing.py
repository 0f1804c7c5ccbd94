"""Store the items of a course system's export as versions, for `arena import`."""

import hashlib
import shutil
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

from arena.api.contests.contest import Contest
from arena.core.hooks import ProgressReporter
from arena.core.submission import create_submission
from arena.core.text import format_name_list
from arena.participants.exports import ExportItem, ImportResult, Layout, read_export
from arena.participants.matching import OVERRIDE_COLUMN, RosterIndex
from arena.sandbox.config import Isolation

_GIT_TIMEOUT_SECONDS = 10


def import_export(
    contest: Contest,
    path: Path,
    received_at: datetime | None,
    isolation: Isolation,
    reporter: ProgressReporter,
) -> ImportResult:
    """Store and validate each item of the export at `path` that is new or changed.

    Args:
        contest: The open contest.
        path: As for `read_export`.
        received_at: The time of receipt of every item. None means the export's own, or else now.
        isolation: How to run the validation.
        reporter: Receives progress.

    Raises:
        InputError: The export is unreadable, or this machine cannot provide `isolation`.
    """
    repository, deadline = contest.repository, contest.spec.settings.deadline
    index = RosterIndex(repository.list_participants())
    layout, items = read_export(path, index.is_known)
    matched, unmatched = index.match_items(items, layout)
    listing = [(i.label, sorted((p, entry.size) for p, entry in i.files.items())) for i in items]
    export_hash = hashlib.sha256(ascii(listing).encode()).hexdigest()
    now, is_new = datetime.now(UTC).replace(microsecond=0), {}
    superseded_ids = []
    with reporter.track_phase("Importing", len(matched)) as advance:
        for participant_id, item in matched.items():
            submission = create_submission(participant_id, item.files.copy)
            given_time = received_at or item.received_at
            time = given_time or _estimate_receipt(item, layout, deadline, now)
            key = export_hash, participant_id, submission.digest, given_time and time.timestamp()
            with repository.open_transaction():
                # Exports are cumulative, and an old one must not displace the versions since.
                earlier = [
                    version.digest
                    for version in contest.get_entry(participant_id).versions
                    if not version.is_uploaded and version.received_at <= time
                ]
                is_unseen = repository.add_import(hashlib.sha256(ascii(key).encode()).hexdigest())
                is_new[participant_id] = is_unseen and earlier[-1:] != [submission.digest]
                if not is_unseen and earlier and earlier[-1] != submission.digest:
                    superseded_ids.append(participant_id)
                if is_new[participant_id]:
                    repository.add_version(
                        participant_id,
                        submission,
                        time,
                        "import",
                        item.label,
                        is_marked_late=item.is_marked_late,
                    )
            advance(1)
    contest.validate_pending_versions(isolation, reporter)
    notes = _list_git_warnings(contest)
    if superseded_ids:
        notes.append(
            "This export was imported before, and later versions supersede it for "
            f"{format_name_list(superseded_ids)}. To return to it, use `arena submissions select`."
        )
    if unmatched:
        notes.append(
            f"To assign an unmatched item, put its name in a roster column {OVERRIDE_COLUMN}, and "
            "import again."
        )
    has_guessed_time = received_at is None and layout != "Gradescope" and any(is_new.values())
    if has_guessed_time and deadline and now > deadline:
        notes.append(
            "Canvas exports no times, so an item marked LATE counts as one day late."
            if layout == "Canvas"
            else "The export has no times and the deadline has passed, so its new versions are "
            "late. If they were not, import it again with --received-at TIME."
        )
    reasons = [(item.label, reason) for item, reason in unmatched]
    return ImportResult(layout, contest.list_entries(), is_new, reasons, notes)


def _estimate_receipt(
    item: ExportItem, layout: Layout, deadline: datetime | None, now: datetime
) -> datetime:
    """Canvas says only on which side of the deadline an item arrived."""
    if layout != "Canvas" or deadline is None:
        return now
    return min(now, deadline + timedelta(seconds=item.is_marked_late))


def _list_git_warnings(contest: Contest) -> list[str]:
    if (path := contest.spec.roster_path) is None or not shutil.which("git"):
        return []
    try:
        status = subprocess.run(
            ["git", "-C", path.parent, "check-ignore", "--quiet", "--", path.name],
            capture_output=True,
            timeout=_GIT_TIMEOUT_SECONDS,
        ).returncode
    except subprocess.TimeoutExpired:
        return []
    # The status is 0 for an ignored file, and 128 outside a repository.
    return [f"Git does not ignore the roster {path}: add it to .gitignore."] if status == 1 else []
