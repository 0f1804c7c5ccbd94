"""Answer the contest server's requests. Nothing here imports, compiles or runs a submission."""

import threading
from collections.abc import Mapping
from contextlib import AbstractContextManager
from datetime import UTC, datetime, timedelta
from typing import Literal

from arena.api.contests.contest import Contest
from arena.api.contests.tokens import hash_token
from arena.api.serving.served_files import ServedFiles, ServiceConfig
from arena.api.serving.starter_kit import build_starter_kit, render_served_rules
from arena.config.spec import TournamentSpec
from arena.core.errors import InputError
from arena.core.participants import Version
from arena.core.server_messages import (
    StatusMessage,
    UploadMessage,
    VersionFeedback,
    VersionMessage,
    VersionProgress,
)
from arena.core.submission import read_upload
from arena.core.text import format_count, format_name_list, truncate_text
from arena.participants.rules import Entry, apply_extension, count_late_days, is_accepting_versions
from arena.report.formatting import format_time
from arena.sandbox.selftest import get_isolation_error
from arena.store.repository import Repository, open_repository
from arena.store.server import PublishedLeaderboard

QUOTA_PERIOD = timedelta(days=1)
"""`submissions_per_day` applies to any period of this length, so no time zone matters."""

_MAX_FILE_NAME_LENGTH = 200
_EMPTY_FEEDBACK = VersionFeedback(regret_score=None, failed=None, markets=[], failures=[])

type RefusalCode = Literal["deadline", "quota", "disqualified", "invalid", "not-found", "selection"]


class RefusalError(InputError):
    """A request breaks a rule. The message is for the participant, and nothing was stored."""

    def __init__(self, code: RefusalCode, message: str) -> None:
        super().__init__(message)
        self.code = code


class ContestService:
    """The operations of the server's process. Any thread may call them.

    Raises:
        InputError: If the contest cannot be served, or this machine lacks the isolation.
    """

    def __init__(self, config: ServiceConfig) -> None:
        if reason := get_isolation_error(config.isolation):
            raise InputError(reason)
        self.config, self._files = config, ServedFiles(config)
        # SQLite polls for its write lock, which would delay some uploads of a burst by seconds.
        self._write_lock = threading.Lock()

    @property
    def spec(self) -> TournamentSpec:
        return self._files.spec

    def reload_files(self) -> bool:
        """Apply changes to the contest's files, and return whether there were any."""
        return self._files.reload_files()

    def render_rules(self) -> str:
        """Return the rules as Markdown."""
        return render_served_rules(self.spec, self._files.commitments, self.config.install_source)

    def build_kit(self) -> bytes:
        """Return the starter kit as a zip archive."""
        return build_starter_kit(self.spec, self.render_rules())

    def list_setup_notes(self) -> list[str]:
        """Describe what the organizer has not done yet."""
        with self._open_repository() as repository:
            ids = {participant.id for participant in repository.list_participants()}
            count = len(ids - repository.list_token_holders())
        notes = []
        if count:
            notes.append(
                f"No token yet for {format_count(count, 'participant')}: run `arena tokens`."
            )
        if not (self._files.commitments or self.spec.has_live_market):
            notes.append("The rules show no seed hash yet: run `arena seed final`.")
        return notes

    def load_leaderboard(self, known_key: str) -> PublishedLeaderboard | None:
        """Load the published leaderboard, unless there is none or its key is `known_key`."""
        with self._open_repository() as repository:
            return repository.load_leaderboard(known_key)

    def release_leases(self) -> None:
        """Requeue the jobs that an earlier server was running."""
        message = "The server restarted. Scoring resumes."
        with self._open_repository() as repository:
            for lease in repository.list_leases():
                repository.update_job(lease, message, state="queued")

    def release_failed_lease(self, lease: str) -> None:
        """Requeue the job of a worker that has died, if it had one."""
        with self._open_repository() as repository:
            repository.postpone_job(lease)

    def find_participant(self, token: str) -> str | None:
        """Return the id of the participant of the current roster who has `token`."""
        with self._open_repository() as repository:
            return repository.find_token_holder(hash_token(token))

    def accept_upload(
        self, participant_id: str, files: Mapping[str, bytes], received_at: datetime
    ) -> UploadMessage:
        """Store and enqueue a version durably, and return it.

        A repeat of the latest version is not stored again, so that a client can retry safely.

        Raises:
            RefusalError: If the files are no submission, or a rule forbids the upload.
        """
        if not files:
            raise RefusalError("invalid", "the upload has no file")
        submission = read_upload(files)
        if submission.validation_error:
            raise RefusalError("invalid", submission.validation_error)
        digest = submission.digest
        file_name = truncate_text(format_name_list(list(files)), _MAX_FILE_NAME_LENGTH)
        with self._open_repository() as repository:
            with self._write_lock, repository.open_transaction():
                entry = Contest(self.spec, repository).get_entry(participant_id)
                version = entry.versions[-1] if entry.versions else None
                is_duplicate = True
                if version is None or version.digest != digest or version.status == "rejected":
                    if refusal := self._find_refusal(entry, received_at):
                        raise refusal
                    version = repository.add_version(
                        participant_id, submission, received_at, "upload", file_name
                    )
                    repository.enqueue_versions()
                    is_duplicate = False
            (record,) = self._create_version_records(repository, entry, [version])
        return {**record, "is_duplicate": is_duplicate}

    def get_version(self, participant_id: str, number: int) -> VersionMessage:
        """Return a participant's version with its log and feedback, or raise `RefusalError`."""
        with self._open_repository() as repository, repository.database.atomic():
            entry = Contest(self.spec, repository).get_entry(participant_id)
            if not (versions := [v for v in entry.versions if v.number == number]):
                raise RefusalError("not-found", f"you have no version {number}")
            return self._create_version_records(repository, entry, versions)[0]

    def get_status(self, participant_id: str) -> StatusMessage:
        """Return a participant's own state and versions."""
        now, deadline = datetime.now(UTC), self.spec.settings.deadline
        with self._open_repository() as repository, repository.database.atomic():
            entry = Contest(self.spec, repository).get_entry(participant_id)
            versions = sorted(entry.versions, key=lambda version: version.number)
            records = self._create_version_records(repository, entry, versions)
        quota, refusal = self.spec.settings.submissions_per_day, self._find_refusal(entry, now)
        return {
            "id": entry.participant.id,
            "name": entry.participant.name,
            "alias": entry.participant.alias,
            "status": entry.status,
            "version": entry.version.number if entry.version else None,
            "reason": entry.reason,
            "deadline": deadline.isoformat() if deadline else None,
            "uploads_left": quota and max(0, quota - len(_list_recent_uploads(entry, now))),
            "refusal": str(refusal) if refusal else None,
            "versions": records,
        }

    def select_version(self, participant_id: str, number: int | None) -> None:
        """Make a version count, or the latest for None. Raises `RefusalError`."""
        with self._open_repository() as repository, self._write_lock:
            try:
                Contest(self.spec, repository).select_version(participant_id, number, "author")
            except InputError as error:
                raise RefusalError("selection", str(error)) from None

    def _open_repository(self) -> AbstractContextManager[Repository]:
        return open_repository(self.config.database_path)

    def _find_refusal(self, entry: Entry, now: datetime) -> RefusalError | None:
        settings = apply_extension(self.spec.settings, entry.is_excused)
        if entry.status == "disqualified":
            return RefusalError("disqualified", f"you are disqualified: {entry.reason}")
        if settings.deadline and not is_accepting_versions(settings, now):
            return RefusalError("deadline", f"the deadline was {format_time(settings.deadline)}")
        quota, times = settings.submissions_per_day, _list_recent_uploads(entry, now)
        if quota is not None and len(times) >= quota:
            next_time = format_time(self._localize_time(times[-quota] + QUOTA_PERIOD))
            limit = f"the limit is {format_count(quota, 'upload')} in 24 hours"
            return RefusalError("quota", f"{limit}, and your next is possible after {next_time}")
        return None

    def _localize_time(self, time: datetime) -> datetime:
        """Convert `time` to the deadline's UTC offset, so that the two are easy to compare."""
        deadline = self.spec.settings.deadline
        return time.astimezone(deadline.tzinfo if deadline else UTC).replace(microsecond=0)

    def _create_version_records(
        self, repository: Repository, entry: Entry, versions: list[Version]
    ) -> list[VersionMessage]:
        records, queue = [], list(repository.list_queue())
        for version in versions:
            job = repository.load_job(version.id)
            status: VersionProgress = "scored" if job.state == "finished" else job.state
            log = [(version.received_at, "Received.")]
            log += [(datetime.fromtimestamp(time, UTC), text) for time, text in job.log]
            failure = repository.describe_version_failure(version.id)
            reason, details = failure or (version.reason, version.log)
            record: VersionMessage = {
                "version": version.number,
                "status": "rejected" if version.status == "rejected" else status,
                "reason": reason,
                "received_at": self._localize_time(version.received_at).isoformat(),
                "file_name": version.file_name,
                "late": count_late_days(version, self.spec.settings) > 0,
                "counts": version == entry.version,
                "position": queue.index(version.id) + 1 if version.id in queue else None,
                "progress": job.progress,
                "details": details,
                "log": [{"time": self._localize_time(t).isoformat(), "text": s} for t, s in log],
                **(job.feedback or _EMPTY_FEEDBACK),
            }
            records.append(record)
        return records


def _list_recent_uploads(entry: Entry, now: datetime) -> list[datetime]:
    """Return the times of the uploads that count toward the quota, oldest first."""
    times = (version.received_at for version in entry.versions if version.is_uploaded)
    return [time for time in times if time > now - QUOTA_PERIOD]
