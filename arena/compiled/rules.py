"""The ledger's kernels for bounds, delay, stale prices, price impact and short positions.

`account` is an item of `Accounts.records`. Vectors have the shape (asset_count,). `weights` need
not sum to 1: `scale` is the inverse of their sum, and `total` is that sum.
"""

import math
from typing import Any

from arena.agent import Array, Mask
from arena.compiled import vectors
from arena.compiled.kernel import kernel
from arena.core.weights import WEIGHT_TOLERANCE

NO_CASH = -1


@kernel
def enforce_bounds(account: Any, weights: Array) -> float:
    """Set rounding errors below a bound of 0 to 0, and return the sum, or NaN past a bound."""
    leverage = 0.0
    for i in range(len(weights)):
        is_cash = i == account.cash
        # The sign is tested last, because in a long-short portfolio it is unpredictable.
        if (account.is_long_only or not (is_cash or account.allow_short)) and weights[i] < 0:
            if weights[i] < -WEIGHT_TOLERANCE:
                return math.nan
            weights[i] = 0.0
        leverage += 0.0 if is_cash else abs(weights[i])
    if not account.is_long_only and leverage > account.max_leverage * (1 + WEIGHT_TOLERANCE):
        return math.nan
    return vectors.compute_sum(weights)


@kernel
def exchange_pending(pending: Array, weights: Array, holdings: Array) -> float:
    """Swap `weights` with the decision that is due, and return its sum. NaN means no trade."""
    for i in range(len(weights)):
        pending[i], weights[i] = weights[i], holdings[i] if math.isnan(pending[i]) else pending[i]
    return vectors.compute_sum(weights)


@kernel
def freeze_assets(
    account: Any, weights: Array, total: float, holdings: Array, tradable: Mask
) -> float:
    """Keep the holdings that cannot be traded, scale the other weights, and return their sum."""
    cash, frozen_count = account.cash, 0
    remaining_wealth, remaining_leverage = 1.0, account.max_leverage
    net = gross = leverage = 0.0
    for i in range(len(weights)):
        if tradable[i] or i == cash:
            net, gross = net + weights[i], gross + abs(weights[i])
            leverage += 0.0 if i == cash else abs(weights[i])
        else:
            frozen_count += 1
            remaining_wealth -= holdings[i]
            remaining_leverage -= abs(holdings[i])
    if not frozen_count:
        return total
    is_scalable = net > WEIGHT_TOLERANCE * gross and remaining_wealth > 0
    scale = remaining_wealth / net if is_scalable else 1 / total
    if leverage * scale > remaining_leverage and cash != NO_CASH:
        scale = remaining_leverage / leverage if remaining_leverage > 0 else 0.0
    can_trade = math.isfinite(scale) and (is_scalable or cash != NO_CASH)
    for i in range(len(weights)):
        weights[i] = weights[i] * scale if can_trade and tradable[i] else holdings[i]
    if cash != NO_CASH:
        weights[cash] = 0.0
        balance = 1 - vectors.compute_sum(weights)
        weights[cash] = max(balance, 0.0) if account.is_long_only else balance
    return vectors.compute_sum(weights)


@kernel
def compute_impact(
    weights: Array, scale: float, holdings: Array, impact: float, impacts: Array
) -> float:
    """Return Σ impact · |z|^1.5 over the trades z. A non-empty `impacts` replaces `impact`."""
    cost = 0.0
    for i in range(len(weights)):
        size = abs(weights[i] * scale - holdings[i])
        cost += (impacts[i] if len(impacts) else impact) * size * math.sqrt(size)
    return cost


@kernel
def sum_short_weights(weights: Array, cash: int) -> float:
    """Return the total size of the short positions outside cash."""
    total = 0.0
    for i in range(len(weights)):
        total -= 0.0 if i == cash else min(weights[i], 0.0)
    return total
