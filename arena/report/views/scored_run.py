"""The input of the views of a tournament run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from arena.core.errors import InputError, suggest_choice
from arena.core.records import AgentRecord, FailureRecord, MarketRecord, Mode, RunResults
from arena.core.text import normalize_name
from arena.scoring.tables import OVERALL, StandingRow, Standings
lazy from arena.core.recordings import PriceRecording
lazy from arena.scoring.timeline import Timeline

_MAX_SUGGESTION_LENGTH = 200


@dataclass(frozen=True)
class ScoredRun:
    """A run with its standings, and whatever else one command loaded.

    Attributes:
        failures: The failure records by agent name, for the agents that a view explains.
        timelines: The timeline of each market by name, or empty.
        prices: For each market with long-lived assets, the prices of its first free-for-all.
        shows_private_prices: Whether views may draw the equity curve of a private history.
    """

    results: RunResults
    standings: Standings
    failures: Mapping[str, Sequence[FailureRecord]] = field(default_factory=dict)
    timelines: Mapping[str, Timeline] = field(default_factory=dict)
    prices: Mapping[str, PriceRecording] = field(default_factory=dict)
    shows_private_prices: bool = False

    @property
    def official_mode(self) -> Mode:
        return self.results.run.modes[0]

    @cached_property
    def agent_indices(self) -> dict[str, int]:
        """The index in `results.agents` of each agent name."""
        return {agent.name: index for index, agent in enumerate(self.results.agents)}

    def get_agent(self, name: str) -> AgentRecord:
        """Return the record of the agent called `name`."""
        return self.results.agents[self.agent_indices[name]]

    def get_row(self, agent: str, mode: Mode, market: str = OVERALL) -> StandingRow:
        """Return the row of `agent` in the table of `mode` and `market`."""
        return self.standings.tables[mode, market].by_agent[agent]

    def list_markets(self, name: str = OVERALL) -> list[MarketRecord]:
        """Return the market called `name` as a list, or every market for OVERALL."""
        return [item.market for item in self.results.markets if name in (OVERALL, item.market.name)]


def resolve_agent_name(results: RunResults, query: str) -> str:
    """Return the agent name that equals `query`, ignoring case, accents and ".py" if unambiguous.

    Raises:
        InputError: If no single agent matches.
    """
    names = [agent.name for agent in results.agents]
    if query in names:
        return query
    key = _create_lookup_key(query)
    if len(matches := [name for name in names if _create_lookup_key(name) == key]) == 1:
        return matches[0]
    candidates = " or ".join(f"'{name}'" for name in names if key in _create_lookup_key(name))
    hint = f"did you mean {candidates}?" if candidates else suggest_choice(query, names)
    if len(hint) >= _MAX_SUGGESTION_LENGTH:
        hint = "`arena leaderboard` lists them"
    raise InputError(f"run {results.run.id} has no agent '{query}'; {hint}")


def _create_lookup_key(name: str) -> str:
    return normalize_name(name).rstrip("/").removesuffix(".py")
