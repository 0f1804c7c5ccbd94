"""Recompute what the ledger did in each step of an episode, from an agent's decisions."""

from typing import NamedTuple

import numpy as np

from arena.agent import Array
from arena.compiled.accounting import (
    Accounts,
    Conditions,
    execute_decision,
    get_executed_weights,
    get_holdings,
)
from arena.compiled.kernel import kernel
from arena.compiled.vectors import add_scaled, compute_sum, set_scaled


class LedgerRecord(NamedTuple):
    """A row for each step, including the warm-up. Steps that were not executed are NaN.

    Attributes:
        weights: The weights held, after the delay and the mask, of shape (step_count, asset_count).
        trades: `weights` minus the holdings before them, in the same shape, including cash.
        costs: The fraction of wealth paid in fees, impact and borrowing, of shape (step_count,).
        growth: The growth after costs, in the same shape. It is 0 at ruin.
    """

    weights: Array
    trades: Array
    costs: Array
    growth: Array


def compute_ledger_record(
    accounts: Accounts, decisions: Array, payoffs: Array, conditions: Conditions
) -> LedgerRecord:
    """Execute `decisions` in the first of the new `accounts`, up to an invalid one or ruin."""
    shapes = [decisions.shape] * 2 + [len(decisions)] * 2
    record = LedgerRecord(*(np.full(shape, np.nan) for shape in shapes))
    _fill_record(record, accounts, decisions, payoffs, conditions)
    return record


@kernel
def _fill_record(
    record: LedgerRecord,
    accounts: Accounts,
    decisions: Array,
    payoffs: Array,
    conditions: Conditions,
) -> None:
    account = accounts.records[0]
    holdings, weights = get_holdings(accounts, 0), get_executed_weights(accounts, 0)
    for t in range(len(decisions)):
        set_scaled(
            record.trades[t], -1.0, holdings if account.has_prices or not t else payoffs[t - 1]
        )
        growth = execute_decision(
            accounts, 0, decisions[t], payoffs[t], conditions.tradable[t], conditions.impacts[t]
        )[0]
        scale = 1 / compute_sum(weights) if growth >= 0 else np.nan
        set_scaled(record.weights[t], scale, weights)
        add_scaled(record.trades[t], 1.0, record.weights[t])
        record.costs[t], record.growth[t] = account.step_cost if growth >= 0 else np.nan, growth
        if not growth > 0:
            return
