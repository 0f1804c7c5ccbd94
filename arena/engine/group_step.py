"""Step interactive agents together, so that each observes its group after every step."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from arena.agent import Array
from arena.compiled.aggregation import AggregatePortfolio, add_logs, add_portfolio
from arena.compiled.learner import GroupClearing
from arena.engine.session import AgentSession, StepGenerator, Trajectory

type Members = Sequence[tuple[WealthTracker, AgentSession, StepGenerator]]


@dataclass(slots=True)
class WealthTracker:
    """The wealth of one session. Its log wealth is `offset + log_growth`."""

    session: AgentSession
    trajectory: Trajectory
    index: int
    """The index of the session in the arguments of the simulation."""
    log_initial_wealth: float
    """Added to its log wealth in the sums over its group."""
    offset: float = 0.0
    log_growth: float = 0.0


def run_group_steps(
    steps: range, members: Members, opponents: AggregatePortfolio | GroupClearing
) -> None:
    """In each of `steps`, execute every member's decision, and then show each the group's result.

    Args:
        steps: The step indices.
        members: Each agent's tracker, session and `AgentSession.iter_steps` over these steps.
        opponents: The non-interactive agents over these steps, or the clearing of the whole group.
    """
    for row, t in enumerate(steps):
        for _, _, generator in members:
            next(generator)
        if isinstance(opponents, GroupClearing):
            shares, market_weights = _clear_group(members, opponents, t)
        else:
            shares, market_weights = _sum_group(members, opponents, row)
        has_failure = False
        for (_, session, generator), share in zip(members, shares, strict=True):
            if session.failure is None:
                generator.send((share, market_weights.copy()))
            has_failure |= session.failure is not None
        if has_failure and not (members := [m for m in members if not m[1].failure]):
            return


def _sum_group(
    members: Members, opponents: AggregatePortfolio, row: int
) -> tuple[list[float], Array]:
    """Return each member's share after a step, and the group's mean weights in it."""
    before, after = opponents.log_wealth_before[row], opponents.log_wealth_after[row]
    market_weights, log_wealths = opponents.weights[row].copy(), []
    for tracker, session, _ in members:
        log_wealth = tracker.log_growth + tracker.log_initial_wealth
        if not math.isnan(session.log_growth):
            before = add_portfolio(before, market_weights, log_wealth, session.weights)
            after = add_logs(after, log_wealth + session.log_growth)
            tracker.log_growth += session.log_growth
        log_wealths.append(log_wealth + session.log_growth)
    return [math.exp(log_wealth - float(after)) for log_wealth in log_wealths], market_weights


def _clear_group(members: Members, clearing: GroupClearing, t: int) -> tuple[list[float], Array]:
    """Return each member's share after step `t`, and the clearing prices in it."""
    clear_step, state = clearing
    for tracker, session, _ in members:
        if session.failure is None:
            state.live_weights[tracker.index] = session.weights
    clear_step(state, t)
    return [float(state.live_shares[member[0].index]) for member in members], state.prices
