"""Bind the ledger to the arrays of a batch, so that a step is one call of a closure.

A compiled loop and a Python loop call the same closure, so the ledger is compiled once for both.
A closure holds no references: the caller must keep every array that it binds.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from arena.agent import Array, Mask
from arena.compiled.accounting import Accounts, Conditions, execute_decision
from arena.compiled.closures import Closure, allocate_closure, bind_closure, call_closure
from arena.compiled.kernel import kernel, specialize_kernel
from arena.compiled.numba_internals import has_machine_code
from arena.compiled.vectors import set_scaled

type StepResult = tuple[float, float, float]

_NO_CLOSURE = allocate_closure()[:0]
_NO_WEIGHTS = np.empty((0, 0))


def create_closure(function: Callable[..., StepResult], *arguments: Any) -> Closure:
    """Return a closure that calls the kernel `function(row, *arguments)`."""
    closure = allocate_closure()
    specialize_kernel(_bind_template, function=function)(closure, *arguments)
    return closure


def is_ledger_compiled() -> bool:
    """Return False until the first simulation after an installation."""
    return has_machine_code(specialize_kernel(_bind_template, function=_settle_step))


def bind_settlement(
    weights: Array,
    accounts: Accounts,
    payoffs: Array,
    conditions: Conditions,
    log_wealth: Array,
    recorded_weights: Array | None,
    after_step: Closure | None,
    initial_log_wealth: float = 0.0,
) -> Closure:
    """Return a closure that executes `weights` at a row, and returns growth, reward and share.

    Args:
        weights: Holds the decision at each call, of shape (asset_count,).
        accounts: The first of them is modified in place.
        payoffs: Of shape (step_count, asset_count).
        conditions: The masks and impacts of these steps.
        log_wealth: Receives the log wealth after each completed step.
        recorded_weights: Receives each decision, in the shape of `payoffs`.
        after_step: Called after each completed step. Its last result is the share.
        initial_log_wealth: The log wealth before the first row.
    """
    return create_closure(
        _settle_step,
        weights,
        *accounts,
        payoffs,
        conditions.tradable,
        conditions.impacts,
        log_wealth,
        _NO_WEIGHTS if recorded_weights is None else recorded_weights,
        _NO_CLOSURE if after_step is None else after_step,
        initial_log_wealth,
    )


function: Callable[..., StepResult]  # `specialize_kernel` binds it.


def _bind_template(closure: Closure, *arguments: Any) -> None:
    bind_closure(closure, function, arguments)  # noqa: F821


@kernel
def _settle_step(
    i: int,
    weights: Array,
    account_records: Any,
    account_portfolios: Array,
    payoffs: Array,
    tradable: Mask,
    impacts: Array,
    log_wealth: Array,
    recorded_weights: Array,
    after_step: Closure,
    initial_log_wealth: float,
) -> StepResult:
    """See `bind_settlement`. An empty array stands for an omitted argument.

    Named tuples arrive as their fields, because numba is slow to dispatch on them.
    """
    accounts, row = Accounts(account_records, account_portfolios), np.uintp(i)
    if len(recorded_weights):
        set_scaled(recorded_weights[row], 1.0, weights)
    growth, log_growth, reward = execute_decision(
        accounts, 0, weights, payoffs[row], tradable[row], impacts[row]
    )
    if not growth > 0:
        return growth, reward, math.nan
    log_wealth[row] = (log_wealth[np.uintp(i - 1)] if i else initial_log_wealth) + log_growth
    return growth, reward, call_closure(after_step, i)[2] if len(after_step) else math.nan
