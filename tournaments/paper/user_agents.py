"""Compare the user's agents with the paper's, in markets short enough for interpreted code."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from arena.api.tournaments.preparation import Tournament
from arena.checks.episodes import shorten_market
from arena.core.errors import InputError
from arena.engine.entrants import AgentReference, create_entrant, merge_entrants
from arena.markets.kind import MarketKind
from arena.scoring.standings import compute_standings
from arena.scoring.tables import StandingRow
from arena_tournaments.paper.experiment import MIN_STEPS, ExperimentData
from arena_tournaments.paper.market_data import MarketData
from arena_tournaments.paper.results import ComparisonRow, UserAgentResults
from arena_tournaments.paper.verdicts import estimate_mean

DEFAULT_STEP_BUDGET = 200_000
"""The steps of each market, summed over its episodes."""

_MIN_EPISODES = 4
_MIN_EPISODE_COST_STEPS = 2_000
"""A shorter episode counts as this many steps, because a submission forks for each episode."""


def get_added_names(
    agents: Sequence[AgentReference], base: Tournament, extended: Tournament
) -> frozenset[str]:
    """Return the names of `agents` in `extended`, including those that `base` already has."""
    base_names = {entrant.name for entrant in base.entrants}
    duplicate_names = {
        entrant.name
        for entrant in map(create_entrant, agents)
        if len(merge_entrants(base.entrants, [entrant])) == len(base_names)
    }
    return frozenset({entrant.name for entrant in extended.entrants} - base_names | duplicate_names)


def shorten_tournament(tournament: Tournament, step_budget: int | None) -> Tournament:
    """Limit each market to about `step_budget` steps, by fewer episodes and then shorter ones.

    Raises:
        InputError: If `step_budget` is not an integer or is too small.
    """
    step_budget = DEFAULT_STEP_BUDGET if step_budget is None else step_budget
    min_budget = _MIN_EPISODES * MIN_STEPS
    if not isinstance(step_budget, int) or step_budget < min_budget:
        raise InputError(f"agent_steps must be an integer from {min_budget}, got {step_budget!r}")
    markets = tuple(_limit_market(market, step_budget) for market in tournament.spec.markets)
    settings = tournament.spec.settings.model_copy(update={"modes": ["free-for-all"]})
    return replace(tournament, spec=replace(tournament.spec, settings=settings, markets=markets))


def compare_user_agents(
    added_names: frozenset[str], data: ExperimentData, *, chart_all_markets: bool = False
) -> UserAgentResults:
    """Return the standings of each market, and a regret chart of the longest or of all markets."""
    standings = compute_standings(data.results)
    rows = [
        _create_comparison_row(row, market, row.agent in added_names)
        for name, market in data.markets.items()
        for row in standings.tables["free-for-all", name].rows
    ]
    markets = list(data.markets.values())
    if not chart_all_markets:
        markets = [max(markets, key=lambda market: market.kind.steps)]
    charts = [
        market.build_regret_chart(
            f"{'Your agents in ' if added_names else ''}{data.results.run.name}, "
            f"{market.kind.name}: mean regret",
            sorted(market.regrets, key=lambda agent: agent not in added_names),
            log_y=not chart_all_markets,  # In a user's market, regret can be negative.
        )
        for market in markets
    ]
    return UserAgentResults(rows, charts, data.describe_failures(sorted(added_names)))


def _limit_market(market: MarketKind, step_budget: int) -> MarketKind:
    market = shorten_market(market, step_budget // _MIN_EPISODES)
    max_episodes = max(_MIN_EPISODES, step_budget // max(market.steps, _MIN_EPISODE_COST_STEPS))
    return market.model_copy(update={"episodes": min(market.episodes or 1, max_episodes)})


def _create_comparison_row(row: StandingRow, market: MarketData, is_added: bool) -> ComparisonRow:
    regrets = market.get_final_regrets(row.agent)
    return ComparisonRow(
        market=row.market,
        steps=market.kind.steps,
        episodes=row.episodes,
        rank=row.rank,
        agent=row.agent,
        score=row.score,
        survival=row.survival,
        regret=row.regret,
        regret_error=estimate_mean(regrets[np.isfinite(regrets)]).error,
        failed=row.failed,
        benchmark=row.benchmark,
        survival_threshold=row.survival_threshold,
        oracle=row.oracle,
        added=is_added,
    )
