"""Define `Standings` and its tables and rows, which reports and DataFrames present."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from arena.core.errors import InputError, suggest_choice
from arena.core.records import (
    Mode,
    Origin,
    Scoring,
    Similarity,
)

OVERALL = "all"


@dataclass(frozen=True)
class StandingRow:
    """One agent in one table. The field names are public JSON keys; None means undefined."""

    mode: Mode
    market: str
    rank: int
    agent: str
    score: float | None
    survival: float | None
    regret: float | None
    failed: int
    episodes: int
    benchmark: str | None
    survival_threshold: float | None
    rank_low: int
    rank_high: int
    p_first: float | None
    score_low: float | None
    score_high: float | None
    survival_low: float | None
    survival_high: float | None
    regret_low: float | None
    regret_high: float | None
    close_to_next: bool
    sat_out: int
    partial_regret: bool
    """Whether `regret` omits a market in which another agent finished an episode."""
    origin: Origin
    oracle: bool
    resembles: tuple[str, ...]
    finished: bool
    regret_score: float | None
    regret_score_low: float | None
    regret_score_high: float | None
    practice: bool
    """Whether the table is based on public price history, and so is not official."""
    similarities: tuple[Similarity, ...]
    annual_return: float | None = None
    volatility: float | None = None
    sharpe: float | None = None
    max_drawdown: float | None = None
    turnover: float | None = None
    costs: float | None = None
    sharpe_low: float | None = None
    sharpe_high: float | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return the row as JSON-compatible values."""
        similarities = [
            item._asdict() | {"markets": list(item.markets)} for item in self.similarities
        ]
        return vars(self) | {"resembles": list(self.resembles), "similarities": similarities}


@dataclass(frozen=True)
class StandingsTable:
    """The rows of one mode and market, ordered by rank and then by name."""

    mode: Mode
    market: str
    rows: list[StandingRow]
    episodes_needed: int | None
    """The approximate episodes per market that would separate the top two, if more can."""
    rank_by: str
    """That of the standings, except "score" for "sharpe" in a table without finance metrics."""

    @property
    def is_practice(self) -> bool:
        return self.rows[0].practice

    @cached_property
    def by_agent(self) -> dict[str, StandingRow]:
        return {row.agent: row for row in self.rows}


@dataclass(frozen=True)
class Standings:
    """Every table of a run, by mode and market. Each mode's OVERALL table comes first."""

    tables: dict[tuple[Mode, str], StandingsTable]
    rank_by: str
    thresholds: dict[str, float]
    """The survival threshold that each market was scored with."""
    scoring: Scoring
    practice_markets: tuple[str, ...]
    """The markets that OVERALL omits, unless `is_practice`."""
    notes: tuple[str, ...]
    """Warnings to display with the tables."""

    @property
    def is_practice(self) -> bool:
        """Whether no market counts. OVERALL is then the mean over all markets."""
        return len(self.practice_markets) == len(self.thresholds)

    @property
    def rows(self) -> list[StandingRow]:
        return [row for table in self.tables.values() for row in table.rows]

    def select(self, mode: str | None = None, market: str | None = None) -> list[StandingsTable]:
        """Return the tables of a mode and a market, where None matches all.

        Raises:
            InputError: The run has no such mode or market.
        """
        modes, markets = (set[str](names) for names in zip(*self.tables, strict=True))
        for kind, name, known in (("mode", mode, modes), ("market", market, markets)):
            if name is not None and name not in known:
                raise InputError(f"this run has no {kind} '{name}'; {suggest_choice(name, known)}")
        tables = self.tables.values()
        return [t for t in tables if mode in (None, t.mode) and market in (None, t.market)]
