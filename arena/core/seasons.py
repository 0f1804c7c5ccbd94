"""Define the records of a season: its prices, and each participant's account."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

lazy import numpy as np

from arena.core.errors import Failure
lazy from arena.agent import Array

BASELINE_PREFIX, PARTICIPANT_PREFIX = "agent:", "participant:"
"""An account's key is one of these, followed by the name in `[[agents]]` or the roster's id."""


class Assignment(NamedTuple):
    """What decides an account's trades. With neither a version nor a baseline, nothing does.

    Attributes:
        baseline: An `[[agents]]` table, as JSON.
        is_excluded: Whether the participant is disqualified, or no longer listed.
    """

    version_id: int | None = None
    baseline: str | None = None
    is_excluded: bool = False

    @property
    def has_agent(self) -> bool:
        return self.version_id is not None or self.baseline is not None


@dataclass(frozen=True)
class Segment:
    """Consecutive periods of one account under one assignment. Period 0 is the season's first.

    Attributes:
        initial_holdings: The weights before `start`, or None before the first purchase.
        failure: Why the agent stopped. Its `step` is the first period without a trade.
    """

    start: int
    stop: int
    assignment: Assignment
    initial_holdings: tuple[float, ...] | None = None
    failure: Failure | None = None


@dataclass(frozen=True, eq=False)
class Account:
    """The scored periods of one participant or baseline.

    Attributes:
        periods: Of shape (period_count, 3): growth after costs, turnover, and the fraction of
            wealth paid in costs. After the growth of 0 that is ruin, growth is 1.
        holdings: The weights after the last period, or None before the first purchase.
    """

    segments: tuple[Segment, ...] = ()
    periods: Array = field(default_factory=lambda: np.empty((0, 3)))
    holdings: tuple[float, ...] | None = None

    @property
    def is_ruined(self) -> bool:
        return not self.periods[:, 0].all()

    def compute_return(self, segment: Segment) -> float:
        """Return the compound return over the periods of `segment`."""
        return float(self.periods[segment.start : segment.stop, 0].prod() - 1)


class SeasonRules(NamedTuple):
    """What is fixed when the first period is scored. The field names are stored JSON keys.

    Attributes:
        market: The market's keys that results depend on.
        warmup: The number of stored periods before the season's first.
        horizon: The `Market.steps` of every pass, so that no agent can tell where prices end.
    """

    market: dict[str, Any]
    warmup: int
    horizon: int
    periods_per_year: float


@dataclass(frozen=True)
class Season:
    """A season as of one update.

    Attributes:
        prices: The result of `History.to_bytes` for the warm-up and the scored periods.
        settings: The tournament's keys that the latest update ran under, and its price files.
        accounts: By key. Each has `period_count` periods.
        notes: How the price files differ from `prices`.
    """

    name: str
    rules: SeasonRules
    seed_hash: str
    prices: bytes
    period_count: int
    settings: dict[str, Any]
    accounts: dict[str, Account]
    notes: tuple[str, ...]
    updated_at: str
