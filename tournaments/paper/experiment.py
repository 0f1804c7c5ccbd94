"""Run a preset on the ordinary engine, and pass its results to the function that evaluates them."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from arena.agent import Array
from arena.api.tournaments.launch import run_in_memory
from arena.api.tournaments.preparation import Tournament
from arena.core.errors import InputError
from arena.core.records import (
    BENCHMARK,
    STATUSES,
    FailureRecord,
    MarketResults,
    ResultKey,
    RunResults,
)
from arena.core.seeds import Seed
from arena.engine.context import WorkerContext
from arena.markets.arrow import Arrow, ArrowShifting
from arena.scoring.scores import get_agent_series
from arena_tournaments.paper.market_data import MarketData
from arena_tournaments.paper.results import ClaimResults, UserAgentResults

MIN_STEPS = 100
"""Growth is measured over the last two factors of ten."""


@dataclass(frozen=True)
class ExperimentData:
    """The results of one run, with its markets and failures by name."""

    results: RunResults
    markets: dict[str, MarketData]
    failures: Mapping[str, Sequence[FailureRecord]]

    def compute_pair_lead(self, market: str, agent: str, opponent: str) -> Array:
        """Return each episode's final log wealth of `agent` minus that of `opponent`, as a pair."""
        results = self.results.markets[self.markets[market].market_index]
        indices = {record.name: index for index, record in enumerate(self.results.agents)}
        i, j = indices[agent], indices[opponent]
        first, second = (
            get_agent_series(results, a, "round-robin", b) for a, b in ((i, j), (j, i))
        )
        return first.log_wealth - second.log_wealth

    def describe_failures(self, agents: Sequence[str], include_ruin: bool = True) -> list[str]:
        """Describe the first failure of each of `agents` that has one."""
        first_failures = {
            agent: record.failure
            for agent in agents
            for record in reversed(self.failures.get(agent, []))
            if include_ruin or record.failure.status != "ruined"
        }
        return [f"{agent} did not finish: {failure}" for agent, failure in first_failures.items()]


@dataclass(frozen=True)
class Study:
    """A tournament, and the function that evaluates its results."""

    tournament: Tournament
    evaluate_results: Callable[[ExperimentData], ClaimResults | UserAgentResults]

    def run(self, seed: Seed) -> ClaimResults | UserAgentResults:
        """Run the tournament on one core, and evaluate it."""
        tournament = self.tournament
        results, paths, failures = run_in_memory(tournament, seed)
        worker = WorkerContext(tournament.create_context(seed))
        names = [agent.name for agent in results.agents]
        market_data = {
            item.market.name: MarketData(
                worker,
                index,
                np.array(item.market.sample_steps, float),
                {name: _compute_regrets(item, paths[index], i) for i, name in enumerate(names)},
            )
            for index, item in enumerate(results.markets)
        }
        # A measurement that is undefined, as after a failure, is NaN and therefore "unclear".
        with closing(worker.runner), np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)
            return self.evaluate_results(ExperimentData(results, market_data, failures))


@dataclass(frozen=True)
class Experiment:
    """The claims that a preset tests.

    Attributes:
        agents: The agent names that `measure_claims` needs.
        markets: The market names that it needs.
        is_shifting: Whether its markets are of the kind "arrow-shifting", instead of "arrow".
        validate_extra: Raises InputError if an edited copy breaks any further requirement.
    """

    measure_claims: Callable[[ExperimentData], ClaimResults]
    agents: tuple[str, ...]
    markets: tuple[str, ...] = ()
    is_shifting: bool = False
    validate_extra: Callable[[Tournament], None] | None = None

    def evaluate_results(self, data: ExperimentData) -> ClaimResults:
        """Measure the claims, and add a note for each agent that failed other than by ruin."""
        claim_results = self.measure_claims(data)
        names = [agent.name for agent in data.results.agents]
        failure_notes = data.describe_failures(names, include_ruin=False)
        return replace(claim_results, notes=[*claim_results.notes, *failure_notes])

    def validate_tournament(self, tournament: Tournament) -> None:
        """Raise InputError if the claims cannot be measured on `tournament`."""
        for noun, required_names, names in (
            ("an agent", self.agents, [entrant.name for entrant in tournament.entrants]),
            ("a market", self.markets, [market.name for market in tournament.spec.markets]),
        ):
            for name in required_names:
                if name not in names:
                    raise InputError(f'its claims are about {noun} with name = "{name}"; add one')
        kind = ArrowShifting if self.is_shifting else Arrow
        for index, market in enumerate(tournament.spec.markets):
            label = f"markets[{index}]"
            if type(market) is not kind:
                raise InputError(f'{label} must keep kind = "{kind().kind}" for these claims')
            if not self.is_shifting and isinstance(market.probabilities, str):
                raise InputError(f"{label} needs fixed probabilities, for the predictions")
            if market.steps < MIN_STEPS:
                raise InputError(f"{label} needs at least {MIN_STEPS} steps, got {market.steps}")
        if self.validate_extra is not None:
            self.validate_extra(tournament)


def _compute_regrets(results: MarketResults, paths: Mapping[ResultKey, Array], agent: int) -> Array:
    key = ResultKey(agent, "free-for-all")
    if key not in paths:
        key = next(key for key in paths if key.agent == agent)
    status, log_wealth = results.get_series(key)
    regrets: Array = paths[BENCHMARK] - paths[key]
    regrets[:, -1] = results.benchmark - log_wealth  # Paths are stored in single precision.
    regrets[np.isnan(regrets) & (status == STATUSES.index("ruined"))[:, None]] = np.inf
    return regrets
