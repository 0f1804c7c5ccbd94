"""Store participants, their versions and the recorded actions."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from datetime import UTC, datetime
from typing import Any

from arena.core.participants import Action, Participant, Version, VersionOrigin, VersionStatus
from arena.core.submission import Submission
from arena.core.text import escape_surrogates
from arena.store.database import translate_corruption_errors
from arena.store.writer import RunWriter


class ParticipantStore(RunWriter):
    """The methods of `Repository` for the tables of participants."""

    def set_roster(
        self, participants: Sequence[Participant], generate_alias: Callable[[set[str]], str]
    ) -> None:
        """Replace the roster. A removed participant keeps their versions and generated alias.

        Args:
            participants: The rows, in order.
            generate_alias: Returns an alias that is not in its argument.
        """
        rows = [(p.id, p.name, p.alias or None, json.dumps(p.columns)) for p in participants]
        stored_rows = self.database.execute(
            "select id, name, alias, columns from participants"
            " where position not null order by position"
        )
        if rows == stored_rows.fetchall():
            return
        with self.open_transaction():
            aliases = dict(self.database.execute("select id, generated_alias from participants"))
            used_aliases = {*aliases.values(), *(p.alias for p in participants)}
            self.database.execute("update participants set position = null")
            for position, row in enumerate(rows):
                used_aliases.add(alias := aliases.get(row[0]) or generate_alias(used_aliases))
                self.database.execute(
                    "insert into participants (id, name, alias, columns, position, generated_alias)"
                    " values (?1, ?2, ?3, ?4, ?5, ?6) on conflict (id)"
                    " do update set name = ?2, alias = ?3, columns = ?4, position = ?5",
                    (*row, position, alias),
                )

    @translate_corruption_errors()
    def list_participants(self) -> list[Participant]:
        """Return the current roster, in order, each row with an alias."""
        rows = self.database.execute(
            "select id, name, coalesce(alias, generated_alias), columns from participants"
            " where position not null order by position"
        )
        return [Participant(id, name, alias, json.loads(text)) for id, name, alias, text in rows]

    def add_version(
        self,
        participant_id: str,
        submission: Submission,
        received_at: datetime,
        origin: VersionOrigin = "upload",
        file_name: str = "",
        *,
        is_marked_late: bool = False,
    ) -> Version:
        """Store a participant's next version: "rejected" if it is invalid, and else "pending"."""
        with self.open_transaction():
            version_id, number = self.database.execute(
                "select (select coalesce(max(id), 0) + 1 from versions), count(*) + 1"
                " from versions where participant = ?",
                (participant_id,),
            ).fetchone()
            self._insert_source(submission)
            row = {
                "id": version_id,
                "participant": participant_id,
                "number": number,
                "received_at": received_at.astimezone(UTC).isoformat(),
                "origin": origin,
                "file_name": escape_surrogates(file_name),
                "digest": submission.digest,
                "entry": submission.entry,
                "is_marked_late": is_marked_late,
                "status": "rejected" if submission.validation_error else "pending",
                "reason": submission.validation_error,
                "log": "",
                "intake_error": submission.validation_error,
            }
            self._insert_rows("versions", [row])
            return self.get_version(version_id)

    def set_version_status(
        self, version_id: int, status: VersionStatus, reason: str | None = None, log: str = ""
    ) -> Version:
        """Store the result of a validation, and return the updated version."""
        with self.open_transaction():
            self.database.execute(
                "update versions set status = ?, reason = ?, log = ? where id = ?",
                (status, reason and escape_surrogates(reason), escape_surrogates(log), version_id),
            )
        return self.get_version(version_id)

    def get_version(self, version_id: int) -> Version:
        """Return the version with this id, which must exist."""
        return self._select_versions("id = ?", version_id)[0]

    def list_versions(self, participant_id: str | None = None) -> list[Version]:
        """Return the versions of one participant or of all, in the order of storage."""
        if participant_id is None:
            return self._select_versions("true")
        return self._select_versions("participant = ?", participant_id)

    def load_version_submission(self, version: Version, name: str) -> Submission:
        """Load the files of `version`, as a submission called `name`."""
        rows = self.database.execute(
            "select iif(is_entry, ?, path), content from sources where digest = ?",
            (version.entry, version.digest),
        )
        (error,) = self.database.execute(
            "select intake_error from versions where id = ?", (version.id,)
        ).fetchone()
        return Submission(name, version.entry, dict(rows), None, error)

    def add_import(self, digest: str) -> bool:
        """Record that the export with this hash has been imported. Return whether it is new."""
        with self.open_transaction():
            cursor = self.database.execute("insert or ignore into imports values (?)", (digest,))
        return cursor.rowcount > 0

    def add_action(self, action: Action) -> None:
        """Append to the record of actions."""
        reason = action.reason and escape_surrogates(action.reason)
        with self.open_transaction():
            self.database.execute(
                "insert into actions (recorded_at, actor, kind, participant, version_number,"
                " reason) values (?, ?, ?, ?, ?, ?)",
                (action.recorded_at.astimezone(UTC).isoformat(), *action[1:-1], reason),
            )

    @translate_corruption_errors()
    def list_actions(self, participant_id: str | None = None) -> list[Action]:
        """Return the actions on one participant or on all, oldest first."""
        rows = self.database.execute(
            "select recorded_at, actor, kind, participant, version_number, reason from actions"
            " where participant = coalesce(?, participant) order by id",
            (participant_id,),
        )
        return [Action(datetime.fromisoformat(time), *values) for time, *values in rows]

    def add_run_versions(self, run_id: int, version_ids: Mapping[int, int]) -> None:
        """Record which version each agent of a run is, by agent index."""
        if rows := [{"run": run_id, "agent": i, "version": v} for i, v in version_ids.items()]:
            with self.open_transaction():
                self._insert_rows("run_versions", rows, "replace")

    def load_run_versions(self, run_id: int) -> dict[int, Version]:
        """Return the versions that a run scored, by agent index."""
        rows = self.database.execute(
            "select agent, version from run_versions where run = ?", (run_id,)
        )
        return {agent: self.get_version(version_id) for agent, version_id in rows.fetchall()}

    @translate_corruption_errors()
    def _select_versions(self, condition: str, *parameters: Any) -> list[Version]:
        rows = self.database.query(
            f"select *, participant as participant_id from versions where {condition} order by id",
            parameters,
        )
        versions = []
        for row in rows:
            row["received_at"] = datetime.fromisoformat(row["received_at"])
            row["is_marked_late"] = bool(row["is_marked_late"])
            versions.append(Version(*(row[field.name] for field in fields(Version))))
        return versions
