"""Store the contest server's tokens, its queue of versions to score, and what it publishes."""

import json
import time
from typing import Any, Literal, NamedTuple

from arena.core.server_messages import VersionFeedback
from arena.store.writer import RunWriter

MAX_LOG_LINES = 40
MAX_RETRY_DELAY_SECONDS = 300

_RUN_TABLES = ("runs", "markets", "agents", "places")
# Round-robin: everyone's first waiting job precedes anyone's second, and within a round the
# participant who was served longest ago is first.
_QUEUE_QUERY = """
with served as (
    select participant, max(leased_at) as served_at, max(state = 'running') as is_running
    from jobs join versions on versions.id = jobs.version group by participant)
select version, is_running or available_at > :now
from jobs join versions on versions.id = jobs.version join served using (participant)
where state = 'queued'
order by row_number() over (partition by participant order by version) + is_running,
         served_at, version"""


class Job(NamedTuple):
    """The scoring of one version. `progress` is a fraction, and `log` has Unix times."""

    version_id: int
    state: Literal["queued", "running", "finished"]
    fault_count: int
    preemption_count: int
    progress: float
    log: list[tuple[float, str]]
    feedback: VersionFeedback | None


class PublishedLeaderboard(NamedTuple):
    """An HTML fragment and a result of `encode_document`. `key` changes with their inputs."""

    key: str
    html: str
    json: bytes


class ServerStore(RunWriter):
    """The methods of `Repository` for the tables of the server."""

    def list_token_holders(self) -> set[str]:
        """Return the id of each participant who has a token."""
        return {row[0] for row in self.database.execute("select participant from tokens")}

    def set_token_hash(self, participant_id: str, token_hash: str) -> None:
        """Store the hash of a participant's token, which revokes the previous one."""
        self._write("insert or replace into tokens values (?, ?)", participant_id, token_hash)

    def find_token_holder(self, token_hash: str) -> str | None:
        """Return the id of the participant of the current roster whose token has this hash."""
        query = (
            "select id from tokens join participants on participants.id = tokens.participant"
            " where hash = ? and position is not null"
        )
        row = self.database.execute(query, (token_hash,)).fetchone()
        return str(row[0]) if row else None

    def enqueue_versions(self) -> None:
        """Queue each version that has no job, or whose rejection was withdrawn after its job."""
        query = (
            "select id from versions left join jobs on jobs.version = versions.id where state is"
            " null or (state = 'finished' and feedback is null and status != 'rejected')"
        )
        if self.database.execute(query).fetchone():
            self._write(f"insert or replace into jobs (version) {query}")

    def list_queue(self) -> dict[int, bool]:
        """Return the queued version ids in order, each with whether it can be leased now."""
        rows = self.database.execute(_QUEUE_QUERY, {"now": time.time()})
        return {version_id: not is_blocked for version_id, is_blocked in rows}

    def list_scored_versions(self) -> set[int]:
        """Return the id of each version whose results are all stored."""
        query = "select version from jobs where feedback is not null"
        return {row[0] for row in self.database.execute(query)}

    def load_job(self, version_id: int) -> Job:
        """Load a version's job. One that is not enqueued yet is reported as queued."""
        row = self.database.execute(
            "select state, fault_count, preemption_count, progress, log, feedback"
            " from jobs where version = ?",
            (version_id,),
        ).fetchone()
        if row is None:
            return Job(version_id, "queued", 0, 0, 0.0, [], None)
        state, fault_count, preemption_count, progress, log, feedback = row
        details = json.loads(log), json.loads(feedback or "null")
        return Job(version_id, state, fault_count, preemption_count, progress, *details)

    def lease_job(self, lease: str) -> Job | None:
        """Mark the next available job as run by the worker `lease`, and return it."""
        if not any(self.list_queue().values()):  # An idle worker does not take the write lock.
            return None
        with self.open_transaction(durable=False):
            for version_id, is_available in self.list_queue().items():
                if is_available:
                    self._write(
                        "update jobs set state = 'running', lease = ?, leased_at = ?"
                        " where version = ?",
                        *(lease, time.time(), version_id),
                    )
                    return self.load_job(version_id)
        return None

    def list_leases(self) -> dict[str, int]:
        """Return the version id that each worker is running."""
        query = "select lease, version from jobs where state = 'running'"
        return dict(self.database.execute(query).fetchall())

    def update_job(self, lease: str, message: str | None = None, **values: Any) -> None:
        """Set columns of the job that `lease` holds, and append `message` to its log.

        Nothing changes if the lease has ended, so a stale worker cannot overwrite its successor.
        """
        with self.open_transaction(durable=False):
            if (version_id := self.list_leases().get(lease)) is None:
                return
            if message:
                log = [*self.load_job(version_id).log, (time.time(), message)]
                values["log"] = json.dumps(log[-MAX_LOG_LINES:])
            if "feedback" in values:
                values["feedback"] = json.dumps(values["feedback"])
            assignments = ", ".join(f"{column} = ?" for column in values)
            query = f"update jobs set {assignments} where version = ?"
            self._write(query, *values.values(), version_id)

    def postpone_job(self, lease: str) -> None:
        """Requeue the job of `lease` after a fault of the host, with exponential backoff."""
        if (version_id := self.list_leases().get(lease)) is not None:
            fault_count = self.load_job(version_id).fault_count
            delay = min(2**fault_count, MAX_RETRY_DELAY_SECONDS)
            self.update_job(
                lease,
                f"The server had a fault, which does not count against you. Retrying in {delay} s.",
                state="queued",
                fault_count=fault_count + 1,
                available_at=time.time() + delay,
            )

    def load_leaderboard(self, known_key: str) -> PublishedLeaderboard | None:
        """Load the published leaderboard, unless there is none or its key is `known_key`."""
        query = "select key, html, json from documents where name = 'leaderboard' and key != ?"
        row = self.database.execute(query, (known_key,)).fetchone()
        return PublishedLeaderboard(*row) if row else None

    def has_leaderboard(self, key: str) -> bool:
        """Return whether the published leaderboard has `key`."""
        query = "select 1 from documents where name = 'leaderboard' and key = ?"
        return self.database.execute(query, (key,)).fetchone() is not None

    def save_leaderboard(self, leaderboard: PublishedLeaderboard, snapshot_at: float) -> None:
        """Publish `leaderboard`, unless one from a later snapshot is stored."""
        self._write(
            "insert into documents values ('leaderboard', ?1, ?2, ?3, ?4) on conflict do update set"
            " key = ?1, html = ?2, json = ?3, snapshot_at = ?4 where snapshot_at <= ?4",
            *leaderboard,
            snapshot_at,
        )

    def reset_temporary_runs(self) -> None:
        """Make this connection record its runs in empty temporary tables.

        These shadow the tables that define a run, so no other connection sees it and nothing
        remains of it after a crash. Its results go to the shared tables, where later runs reuse
        them.
        """
        for table in _RUN_TABLES:
            self.database.execute(f"drop table if exists temp.{table}")
            columns = ", ".join(
                f"{name} {kind} default {default or 'null'}"
                for _, name, kind, _, default, _ in self.database.execute(
                    f"pragma main.table_info({table})"
                ).fetchall()
            )
            self.database.execute(f"create temp table {table} ({columns})")

    def _write(self, query: str, *parameters: object) -> None:
        with self.open_transaction(durable=False):
            self.database.execute(query, parameters)
