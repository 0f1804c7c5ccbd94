"""The ledger: execute decisions under the trading rules."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from arena.agent import Array, Market, Mask
from arena.compiled import rules, vectors
from arena.compiled.kernel import kernel
from arena.compiled.simd import vectorize_formula
from arena.core.finance import ReturnTotals
from arena.core.weights import WEIGHT_TOLERANCE

_MIN_LONG_LIVED_GROWTH = 1e-100  # Assets that can be resold ruin nobody.
_ROUNDING_TOLERANCE = 1e-15  # Weights whose sum is this close to 1 count as normalized.
_HOLDINGS, _EXECUTED, _INITIAL_HOLDINGS, _PENDING = range(4)

RECORD_TYPE = np.dtype(
    [
        *((name, np.float64) for name in ReturnTotals._fields),
        ("peak", np.float64),  # The highest scored log wealth so far.
        ("step_cost", np.float64),  # The fraction of wealth that the last step's costs took.
        ("t", np.int64),
        ("cash", np.int64),
        ("warmup", np.int64),
        ("delay", np.int64),
        ("fee", np.float64),
        ("impact", np.float64),
        ("short_cost", np.float64),  # Per step.
        ("max_leverage", np.float64),
        ("min_growth", np.float64),
        ("low", np.float64),
        ("high", np.float64),
        ("allow_short", np.bool_),
        ("is_long_only", np.bool_),
        ("has_prices", np.bool_),
        ("has_initial_holdings", np.bool_),
        ("has_negative", np.bool_),  # Whether any decision had a negative weight.
    ],
    align=True,
)
_INITIAL_STATE = (0,) * RECORD_TYPE.names.index("cash")  # type: ignore[union-attr]


class Accounts(NamedTuple):
    """The state of the ledger for one or more agents. Kernels modify it in place.

    Attributes:
        records: Each account's rules, step index and running totals, of shape (count,).
        portfolios: Of shape (count, 3 + delay, asset_count): the holdings after drift, the weights
            executed last, the holdings that start the scored steps, and the pending decisions.
    """

    records: NDArray[Any]
    portfolios: Array


class Conditions(NamedTuple):
    """The inputs of consecutive steps besides the payoffs. An absent input has a last axis of 0.

    Attributes:
        tradable: Of shape (step_count + 1, asset_count). Row t applies to the trade before step t.
        impacts: Of shape (step_count, asset_count). It replaces `Market.impact`.
        features: Of shape (step_count, asset_count, feature_count). Row t is known after step t.
    """

    tradable: Mask
    impacts: Array
    features: Array

    def slice_steps(self, start: int, stop: int) -> Conditions:
        """Return views of the steps from `start` to `stop`."""
        return Conditions(
            self.tradable[start : stop + 1], self.impacts[start:stop], self.features[start:stop]
        )


def create_conditions(
    step_count: int,
    asset_count: int,
    tradable: Mask | None = None,
    impacts: Array | None = None,
    features: Array | None = None,
) -> Conditions:
    """Return `Conditions` with an empty array for each input that is None."""
    return Conditions(
        np.empty((step_count + 1, 0), bool) if tradable is None else tradable,
        np.empty((step_count, 0)) if impacts is None else impacts,
        np.empty((step_count, asset_count, 0)) if features is None else features,
    )


def create_accounts(
    market: Market, count: int = 1, initial_holdings: Array | None = None
) -> Accounts:
    """Create `count` accounts at step 0, under the rules of `market`.

    Args:
        market: The rules, and the holdings before step 0.
        count: The number of accounts.
        initial_holdings: Replace the holdings when the scored steps start. The first scored trade
            is then charged, and under a delay they are kept until a scored decision is due.
    """
    record = (
        *_INITIAL_STATE,
        rules.NO_CASH if market.cash is None else market.cash,
        market.warmup,
        market.delay,
        market.fee,
        market.impact,
        market.borrow_rate / market.periods_per_year,
        market.max_leverage,
        _MIN_LONG_LIVED_GROWTH if market.reinvestment_rate else 0.0,
        *market.reward_range,
        market.allow_short,
        market.cash is None or not (market.allow_short or market.max_leverage > 1),
        market.family == "prices",
        initial_holdings is not None,
        False,
    )
    records = np.array([record] * count, RECORD_TYPE)
    portfolios = np.empty((count, _PENDING + market.delay, market.n_assets))
    portfolios[:] = market.weights
    if initial_holdings is not None:
        portfolios[:, _INITIAL_HOLDINGS] = initial_holdings
        if not market.warmup:
            portfolios[:, _HOLDINGS], portfolios[:, _PENDING:] = initial_holdings, np.nan
    return Accounts(records, portfolios)


def get_return_totals(accounts: Accounts, index: int = 0) -> ReturnTotals | None:
    """Return the sums over an account's scored steps; None on arrow or before the first of them."""
    record = accounts.records[index]
    if not record["has_prices"] or record["t"] <= record["warmup"]:
        return None
    return ReturnTotals(*record.item()[: len(ReturnTotals._fields)])


@kernel(inline="always")
def get_holdings(accounts: Accounts, index: int) -> Array:
    """Return a view of an account's weights after drift. They are not updated on arrow."""
    holdings: Array = accounts.portfolios[index, _HOLDINGS]
    return holdings


@kernel(inline="always")
def get_executed_weights(accounts: Accounts, index: int) -> Array:
    """Return a view of the weights held in an account's last step, with a sum close to 1."""
    weights: Array = accounts.portfolios[index, _EXECUTED]
    return weights


@kernel
def reset_account(accounts: Accounts, index: int, holdings: Array) -> None:
    """Return an account to step 0 of a new episode, whose `Market.weights` are `holdings`."""
    account, portfolios = accounts.records[index], accounts.portfolios[index]
    account.t, account.has_initial_holdings = 0, False
    _clear_totals(account)
    for row in range(len(portfolios)):
        vectors.set_scaled(portfolios[row], 1.0, holdings)


@kernel
def _clear_totals(account: Any) -> None:
    account.step_count = account.log_growth = account.log_growth_squares = account.peak = 0.0
    account.excess = account.excess_squares = account.max_decline = 0.0
    account.turnover = account.costs = 0.0


@kernel(inline="always")
def compute_reward(log_growth: float, low: float, high: float) -> float:
    """Map log growth from [low, high] to [0, 1], and clip it."""
    return min(1.0, max(0.0, (log_growth - low) / (high - low))) if high > low else 0.5


@kernel(forceinline=True)
def execute_decision(
    accounts: Accounts, index: int, decision: Array, payoffs: Array, tradable: Mask, impacts: Array
) -> tuple[float, float, float]:
    """Run the next step of an account, and return its growth, log growth and reward.

    All three are NaN if `decision` is invalid. The growth is 0 at ruin. The trade before step 0 is
    free.

    Args:
        accounts: Modified in place.
        index: The account.
        decision: The agent's weights, of shape (asset_count,).
        payoffs: The step's payoffs, in the same shape.
        tradable: The step's row of `Conditions.tradable`.
        impacts: The step's row of `Conditions.impacts`.
    """
    account, portfolios = accounts.records[np.uintp(index)], accounts.portfolios[np.uintp(index)]
    holdings, weights = portfolios[_HOLDINGS], portfolios[_EXECUTED]
    # This is the compiled form of the test in `core.weights.find_weights_failure`.
    total, payoff, largest_short, turnover = _copy_decision(weights, decision, payoffs, holdings)
    if not abs(total - 1) <= WEIGHT_TOLERANCE:
        return math.nan, math.nan, math.nan
    has_rules = largest_short > 0 or account.delay != 0 or len(tradable) > 0
    if has_rules:
        total = _apply_rules(account, portfolios, total, largest_short > 0, tradable)
        if math.isnan(total):
            return math.nan, math.nan, math.nan
        payoff = vectors.compute_dot(weights, payoffs)
    growth = gross_growth = payoff / total
    if not account.has_prices:
        growth = max(growth, account.min_growth)
        log_growth = math.log(growth)
        return growth, log_growth, compute_reward(log_growth, account.low, account.high)

    trading_cost = short_cost = 0.0
    has_cash = account.cash != rules.NO_CASH
    # Weights that sum to 1 are not rescaled, so that both sums of the turnover round identically.
    scale = 1 / total if abs(total - 1) > _ROUNDING_TOLERANCE else 1.0
    if has_cash:
        holdings[account.cash] = weights[account.cash] * scale  # Trading cash is free.
    # Otherwise the first pass has the turnover, and the log need not wait for a second sum.
    if has_rules or has_cash or scale != 1:
        turnover = _compute_turnover(weights, scale, holdings)
    if account.impact or len(impacts):
        trading_cost = rules.compute_impact(weights, scale, holdings, account.impact, impacts)
    if account.short_cost:
        short_cost = account.short_cost * rules.sum_short_weights(weights, account.cash) / total
    _drift_holdings(holdings, weights, payoffs, 1 / payoff if payoff > 0 else 0.0)
    if not (account.t or (account.has_initial_holdings and not account.warmup)):
        turnover = trading_cost = 0.0
    trading_cost += account.fee * turnover
    if trading_cost or short_cost:
        growth = max(growth - short_cost, 0.0) * (1 - trading_cost)
    if not growth > 0:
        growth = 0.0
    log_growth = math.log(growth)

    excess = growth - (payoffs[account.cash] if has_cash else 1.0)
    account.step_cost = 1 - growth / gross_growth if trading_cost or short_cost else 0.0
    _add_totals(account, log_growth, excess, turnover)
    account.t += 1
    if account.t == account.warmup:
        _start_scoring(account, portfolios)
    return growth, log_growth, compute_reward(log_growth, account.low, account.high)


@vectorize_formula("store", "sum", "sum", "max", "sum")
def _copy_decision(weight: float, payoff: float, holding: float) -> tuple[float, ...]:
    """Copy the weights, and return their sum, payoff, largest short and unscaled turnover."""
    return weight, weight, weight * payoff, 0 - weight, abs(weight - holding)


@vectorize_formula("sum")
def _compute_turnover(weight: float, scale: float, holding: float) -> float:
    return abs(weight * scale - holding)


@vectorize_formula("store")
def _drift_holdings(weight: float, payoff: float, inverse_payoff: float) -> float:
    return weight * payoff * inverse_payoff


@kernel(shared=True)
def _apply_rules(
    account: Any, portfolios: Array, total: float, has_negative: bool, tradable: Mask
) -> float:
    """Turn the copied decision into the executed weights, and return their sum or NaN."""
    holdings, weights = portfolios[_HOLDINGS], portfolios[_EXECUTED]
    if has_negative:
        account.has_negative = True
        total = rules.enforce_bounds(account, weights)
        if math.isnan(total):
            return total
    if account.delay:
        pending = portfolios[_PENDING + account.t % account.delay]
        total = rules.exchange_pending(pending, weights, holdings)
    if len(tradable):
        total = rules.freeze_assets(account, weights, total, holdings, tradable)
    return total


@kernel(forceinline=True)
def _add_totals(account: Any, log_growth: float, excess: float, turnover: float) -> None:
    account.step_count += 1
    account.log_growth += log_growth
    account.log_growth_squares += log_growth * log_growth
    account.excess += excess
    account.excess_squares += excess * excess
    account.peak = max(account.peak, account.log_growth)
    account.max_decline = max(account.max_decline, account.peak - account.log_growth)
    account.turnover += turnover
    account.costs += account.step_cost


@kernel
def _start_scoring(account: Any, portfolios: Array) -> None:
    _clear_totals(account)
    if account.has_initial_holdings:
        vectors.set_scaled(portfolios[_HOLDINGS], 1.0, portfolios[_INITIAL_HOLDINGS])
        for row in range(_PENDING, len(portfolios)):
            vectors.fill_vector(portfolios[row], math.nan)
