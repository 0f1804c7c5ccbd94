"""Define the results of `arena verify`."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from arena.core.records import Mode, RunRecord

DifferenceCause = Literal[
    "machine-speed",
    "false-timeout",
    "persistent-timeout",
    "nondeterministic",
    "nondeterministic-opponent",
    "engine-version",
    "unexplained",
]


class SeriesName(NamedTuple):
    """A series of results. `agent` is the name of a reference portfolio if `is_reference`."""

    market: str
    agent: str
    mode: Mode | None = None
    opponent: str | None = None
    is_reference: bool = False


class Difference(NamedTuple):
    """An episode whose results differ. Each result is a log wealth, a status or "missing"."""

    series: SeriesName
    episode: int
    stored: float | str
    recomputed: float | str
    cause: DifferenceCause = "unexplained"


@dataclass(frozen=True)
class VerificationResult:
    """The result of recomputing a run.

    Attributes:
        compared_count: The number of agents' results that were compared.
        faults: Inconsistencies other than single results, as sentences.
        differences: The results that differ for any reason but the machine's speed.
        timeouts: The results that differ because a submission is near a time limit.
        version_changes: The original and the present version of each component that changed.
    """

    run: RunRecord
    compared_count: int
    faults: list[str]
    differences: list[Difference]
    timeouts: list[Difference]
    version_changes: dict[str, tuple[str, str | None]]

    @property
    def is_verified(self) -> bool:
        return not (self.faults or self.differences)


class SeasonVerification(NamedTuple):
    """The result of recomputing a season.

    Attributes:
        faults: A sentence for each discrepancy.
        notes: A sentence for each stored failure that depends on the machine, and was kept.
    """

    name: str
    compared_count: int
    faults: list[str]
    notes: list[str]
