"""Define the records of participants, their versions, and the actions that affect them."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple

VersionStatus = Literal["pending", "valid", "rejected"]
VersionOrigin = Literal["import", "upload"]
Actor = Literal["author", "organizer"]
ActionKind = Literal["select", "disqualify", "reinstate", "excuse", "recheck", "export", "diff"]


@dataclass(frozen=True)
class Participant:
    """A row of the roster.

    Attributes:
        alias: The only field that a public output may show. Empty until the row is stored, if the
            roster gives none.
        columns: The roster's other columns, by header.
    """

    id: str
    name: str
    alias: str = ""
    columns: dict[str, str] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Version:
    """An immutable submission with its time of receipt, and the result of its validation.

    Attributes:
        id: Unique in the database.
        number: Counts the participant's versions from 1, in the order in which they were stored.
        file_name: What was uploaded, or its name in an export.
        digest: The key of its files in the table `sources`.
        entry: The file to import.
        is_marked_late: Whether the exporting system called it late.
        status: "pending" until it has been validated in the sandbox.
        reason: Why it was rejected.
        log: The traceback and output of that failure.
    """

    id: int
    participant_id: str
    number: int
    received_at: datetime
    origin: VersionOrigin
    file_name: str
    digest: str
    entry: str
    is_marked_late: bool = False
    status: VersionStatus = "pending"
    reason: str | None = None
    log: str = ""

    @property
    def is_uploaded(self) -> bool:
        """Whether it came through the server, and not from an import."""
        return self.origin == "upload"


class Action(NamedTuple):
    """A recorded action. A "select" without `version_number` withdraws the actor's selection."""

    recorded_at: datetime
    actor: Actor
    kind: ActionKind
    participant_id: str
    version_number: int | None = None
    reason: str | None = None
