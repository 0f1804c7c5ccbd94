"""Track which assets have enough prices to trade, and fit positions to the market's bounds."""

import math
from typing import Annotated, NamedTuple

import numpy as np
from annotated_types import Interval
from numpy.typing import NDArray

from arena.agent import Array, Market, Step
from arena.compiled import kernel
from arena_agents.common.parameters import check_state_size
from arena_agents.common.simplex import clip_ratio

Days = Annotated[float, Interval(ge=0, le=100_000)]
"""A duration in trading days, of which a month has 21 and a year 252, at any length of step."""

_DAYS_PER_YEAR = 252
_MAX_GAP_DAYS = 7  # A longer gap is a halt or a delisting, not a holiday.


class Universe(NamedTuple):
    """The recent returns of the risky assets, and the bounds on positions in them."""

    returns: Array
    """A ring buffer of gross returns, of shape (window, asset_count). Step t is row t % window."""
    gaps: Array
    """The steps since each asset's last fresh price. Infinite for cash and after a bankruptcy."""
    ages: Array
    """The number of returns since each asset was listed, or resumed trading after a halt."""
    is_listed: NDArray[np.bool_]
    is_eligible: NDArray[np.bool_]
    """Whether the asset was listed throughout the window."""
    max_gap: int
    cash: int
    """The index of cash, or −1."""
    allow_short: bool
    max_leverage: float


def convert_days(market: Market, days: float, min_steps: int = 1) -> int:
    """Return the number of the market's steps in `days` trading days, and at least `min_steps`."""
    return max(min_steps, round(days * market.periods_per_year / _DAYS_PER_YEAR))


def create_universe(market: Market, agent_name: str, window: int) -> tuple[Array, Universe]:
    """Return the initial weights, which hold no position, and a universe of `window` steps.

    Raises:
        InputError: The window is too large to store.
    """
    window = min(window, market.steps + 1)
    check_state_size(agent_name, window * market.n_assets, "choose a shorter window")
    max_gap = convert_days(market, _MAX_GAP_DAYS)
    gaps = np.where(market.tradable, 0.0, max_gap + 1.0)
    if market.cash is not None:
        gaps[market.cash] = math.inf
    universe = Universe(
        np.ones((window, market.n_assets)),
        gaps,
        np.zeros(market.n_assets),
        gaps == 0,
        np.zeros(market.n_assets, np.bool_),
        max_gap,
        -1 if market.cash is None else int(market.cash),
        bool(market.allow_short),
        float(market.max_leverage),
    )
    weights = np.zeros(market.n_assets)
    bound_weights(universe, weights)
    return weights, universe


@kernel
def record_step(universe: Universe, step: Step) -> None:
    """Store the step's returns, and update which assets are listed and eligible."""
    gaps, ages, window = universe.gaps, universe.ages, len(universe.returns)
    for i in range(len(gaps)):
        universe.returns[step.t % window, i] = clip_ratio(step.payoffs[i])
        ages[i] = ages[i] + 1 if universe.is_listed[i] else 0.0
        if step.payoffs[i] == 0:
            gaps[i] = math.inf
        gaps[i] = 0.0 if step.tradable[i] and gaps[i] < math.inf else gaps[i] + 1
        universe.is_listed[i] = gaps[i] <= universe.max_gap
        universe.is_eligible[i] = universe.is_listed[i] and ages[i] >= window


@kernel(forceinline=True)
def is_rebalancing_step(universe: Universe, t: int, interval: int) -> bool:
    """Return whether step `t` ends a multiple of `interval` steps after the first full window."""
    return (t + 1 - len(universe.returns)) % interval == 0


@kernel(shared=True)
def bound_weights(universe: Universe, weights: Array) -> None:
    """Turn positions in the risky assets into valid weights, in place.

    Positions in unlisted assets and forbidden short ones are dropped. The rest is scaled down to
    `max_leverage`, and cash is the balance. Without cash it is scaled to sum to 1, and no position
    at all becomes uniform weights on the listed assets.
    """
    gross = net = listed_count = 0.0
    for i in range(len(weights)):
        is_allowed = universe.is_listed[i] and (weights[i] > 0 or universe.allow_short)
        if not (is_allowed and abs(weights[i]) < math.inf):
            weights[i] = 0.0
        gross += abs(weights[i])
        listed_count += universe.is_listed[i]
    divisor = gross if universe.cash < 0 else max(1.0, gross / universe.max_leverage)
    for i in range(len(weights)):
        if divisor > 0:
            weights[i] /= divisor
        else:
            weights[i] = universe.is_listed[i] / listed_count if listed_count else 1 / len(weights)
        net += weights[i]
    if universe.cash >= 0:
        weights[universe.cash] = 1 - min(net, universe.max_leverage)
