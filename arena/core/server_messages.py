"""Define the JSON objects with which the contest server answers a participant.

Times are in ISO 8601, with the UTC offset of the deadline.
"""

from typing import Literal, TypedDict

type VersionProgress = Literal["queued", "running", "scored", "rejected"]


class MarketFeedback(TypedDict):
    """A version's results in one market. `causes` counts its failures by code or status."""

    market: str
    regret_score: float | None
    regret: float | None
    episodes: int
    failed: int
    skipped: int
    causes: dict[str, int]


class FailureFeedback(TypedDict):
    """A failure on public episodes."""

    status: str
    reason: str
    traceback: str
    output: str
    location: str


class VersionFeedback(TypedDict):
    """A version's results. They are None or empty until it is scored."""

    regret_score: float | None
    failed: int | None
    markets: list[MarketFeedback]
    failures: list[FailureFeedback]


class LogLine(TypedDict):
    time: str
    text: str


class VersionMessage(VersionFeedback):
    """One version. `position` is in the queue, and `details` is the log behind `reason`."""

    version: int
    status: VersionProgress
    reason: str | None
    received_at: str
    file_name: str
    late: bool
    counts: bool
    position: int | None
    progress: float
    details: str
    log: list[LogLine]


class UploadMessage(VersionMessage):
    """The answer to an upload. A duplicate of the latest version is not stored again."""

    is_duplicate: bool


class StatusMessage(TypedDict):
    """A participant. `version` is the one that counts, and `refusal` why they cannot upload."""

    id: str
    name: str
    alias: str
    status: str
    version: int | None
    reason: str | None
    deadline: str | None
    uploads_left: int | None
    refusal: str | None
    versions: list[VersionMessage]
