"""The Python equivalents of `arena import`, `arena submissions` and `arena grades`.

In each function, `tournament` is a file with a roster (./tournament.toml by default), and `db` is
its database (arena.db in the contest's directory by default). Bad input raises `InputError`.
"""

from datetime import datetime
from pathlib import Path

lazy import pandas as pd

from arena.api.contests.contest import open_contest
from arena.config.spec import TournamentSource, parse_time
from arena.core.files import DATABASE_FILE_NAME
from arena.core.hooks import ProgressReporter
from arena.core.validation import prefix_errors
from arena.report.views.participants import create_entry_record, create_import_records
lazy from arena.api.contests.grading import grade_run
lazy from arena.api.contests.importing import import_export
lazy from arena.api.contests.versions import diff_versions, export_versions
lazy from arena.api.sandboxing import select_isolation


def import_submissions(
    path: str | Path,
    *,
    received_at: datetime | str | None = None,
    tournament: TournamentSource | None = None,
    db: str | Path | None = None,
    trust: bool = False,
    in_process: bool = False,
) -> pd.DataFrame:
    """Store and validate an export's versions. Return a row per participant and unmatched item."""
    with prefix_errors("received_at"):
        time = None if received_at is None else parse_time(received_at)
    with open_contest(tournament, db) as contest:
        isolation = select_isolation(trust, in_process)
        result = import_export(contest, Path(path), time, isolation, ProgressReporter())
    frame = _create_frame(create_import_records(result))
    frame.attrs["notes"] = result.notes
    return frame


def list_submissions(
    *, tournament: TournamentSource | None = None, db: str | Path | None = None
) -> pd.DataFrame:
    """Return a row per participant, with the version that counts or the reason why none does."""
    with open_contest(tournament, db) as contest:
        return _create_frame(list(map(create_entry_record, contest.list_entries())))


def export_submission(
    participant: str,
    output: str | Path | None = None,
    *,
    run: int | str | None = None,
    tournament: TournamentSource | None = None,
    db: str | Path | None = None,
) -> Path:
    """Write the files of "ID" or "ID:VERSION", or those that `run` scored. Return the directory."""
    with open_contest(tournament, db) as contest:
        directory = None if output is None else Path(output)
        return export_versions(contest, participant, run, directory)[0][1]


def diff_submissions(
    first: str,
    second: str | None = None,
    *,
    run: int | str | None = None,
    tournament: TournamentSource | None = None,
    db: str | Path | None = None,
) -> str:
    """Return the unified diff of two of "ID" or "ID:VERSION", or of one and its predecessor."""
    with open_contest(tournament, db) as contest:
        return diff_versions(contest, first, second, run)


def select_submission(
    participant: str,
    version: int | None,
    *,
    reason: str | None = None,
    tournament: TournamentSource | None = None,
    db: str | Path | None = None,
) -> None:
    """Make a valid version count, even a late one. None withdraws the selection."""
    with open_contest(tournament, db) as contest:
        contest.select_version(participant, version, "organizer", reason)


def disqualify_participant(
    participant: str,
    *,
    reason: str,
    undo: bool = False,
    tournament: TournamentSource | None = None,
    db: str | Path | None = None,
) -> None:
    """Exclude a participant from later runs and give them 0 points, or reverse that."""
    with open_contest(tournament, db) as contest:
        contest.record_decision("reinstate" if undo else "disqualify", participant, reason)


def compute_grades(
    run: int | str | None = None, *, db: str | Path = DATABASE_FILE_NAME
) -> pd.DataFrame:
    """Return a row per participant for `run`: by default the final, or else the latest run."""
    result = grade_run(Path(db), run)
    frame = _create_frame([grade.to_record() for grade in result.grades])
    frame.attrs["notes"] = result.notes
    return frame


def _create_frame(records: list[dict[str, object]]) -> pd.DataFrame:
    frame = pd.DataFrame(records)
    return frame.astype({"version": "Int64"}) if records else frame
