"""Define `AgentSession`, the state of one agent in one episode, and its result, `Trajectory`."""

import errno
import math
from bdb import BdbQuit
from collections.abc import Callable, Generator, Iterator
from copy import deepcopy
from dataclasses import dataclass
from functools import cache
from itertools import repeat
from typing import Any, cast

import numba
import numpy as np
from numpy import ndarray

from arena.agent import Agent, Array, Market, Step
from arena.compiled.accounting import Conditions, create_accounts
from arena.compiled.aggregation import AggregatePortfolio
from arena.compiled.closures import Closure, call_closure
from arena.compiled.kernel import kernel
from arena.compiled.learner import GroupClearing, Learner
from arena.compiled.ledger_record import LedgerRecord
from arena.compiled.settlement import StepResult, bind_settlement, create_closure
from arena.compiled.vectors import set_scaled
from arena.core.errors import Failure, HostError, create_exception_failure
from arena.core.finance import ReturnTotals
from arena.core.weights import (
    clip_weights,
    convert_weights,
    create_weights_failure,
    find_weights_failure,
)

type StepGenerator = Generator[None, Any]

_FLOAT64 = np.dtype(np.float64)
_HOST_ERROR_NUMBERS = (errno.ENOSPC, errno.EDQUOT, errno.ENFILE)


@dataclass
class Trajectory:
    """The record of one agent in one episode. Steps that it did not complete are NaN.

    Attributes:
        log_wealth: The log wealth after each sample step. It restarts from 0 after the warm-up.
        weights: If recorded, the decisions as returned, of shape (stream.steps, asset_count).
        failure: Why the agent stopped. Stopping the simulation early is not a failure.
        final_weights: If requested and valid, the normalized weights for the step after the last.
        step_count: The number of completed steps, including the warm-up.
        has_used_rng: False if the agent is known not to have drawn from `Market.rng`.
        totals: The input of the finance metrics. None on arrow and after a failure.
        ledger: If recorded, the executed weights, trades and costs of each step.
        has_negative: False if it is known that no valid decision had a negative weight.
    """

    log_wealth: Array
    weights: Array | None = None
    failure: Failure | None = None
    final_weights: Array | None = None
    step_count: int = 0
    has_used_rng: bool = False
    totals: ReturnTotals | None = None
    ledger: LedgerRecord | None = None
    has_negative: bool = True

    @property
    def settled_step_count(self) -> int:
        """The number of steps with valid weights. Those that ruin an agent still move prices."""
        return self.step_count + (self.failure is not None and self.failure.status == "ruined")

    @property
    def executed_weights(self) -> Array:
        """The weights held in each step, with a sum close to 1. Requires `weights`."""
        # `ledger` is recorded with `weights` wherever the two differ by more than rounding errors.
        if self.ledger:
            return self.ledger.weights
        weights = cast(Array, self.weights)
        return np.maximum(weights, 0.0) if self.has_negative else weights


class AgentSession:
    """Calls one agent, keeps its account, and converts its exceptions to a `failure`.

    Args:
        agent: A new instance.
        market: The market that the agent was constructed with.
        initial_rng_state: The state of `market.rng` before the constructor ran.
        is_builtin: Whether the agent's kernel is trusted to respect array bounds and ownership.
        get_output: Returns the text that the agent printed last.
    """

    def __init__(
        self,
        agent: Agent,
        market: Market,
        *,
        initial_rng_state: object = None,
        is_builtin: bool = False,
        get_output: Callable[[], str] = str,
    ) -> None:
        self.agent, self.market = agent, market
        self.failure: Failure | None = None
        self.log_growth = 0.0
        """The log growth of the last group step: NaN for invalid weights, and -inf at ruin."""
        self.completed_count = 0
        """The number of steps that the last `iter_steps` completed, once it has ended."""
        self._observes_payoffs = agent.feedback != "bandit"
        self._is_builtin, self._get_output = is_builtin, get_output
        self._initial_rng_state = initial_rng_state

    @property
    def has_used_rng(self) -> bool:
        """Whether the agent drew from `market.rng`. It is True unless the opposite is known."""
        return bool(self.market.rng.bit_generator.state != self._initial_rng_state)

    def open_account(self, initial_holdings: Array | None = None) -> None:
        """Create the agent's account, before step 0. See `create_accounts`."""
        self.accounts = create_accounts(self.market, 1, initial_holdings)
        self.holdings, self.weights = self.accounts.portfolios[0, :2]
        """Views of the weights executed in the last step, after and before their drift."""

    def iter_steps(
        self,
        start: int,
        payoffs: Array,
        conditions: Conditions,
        log_wealth: Array,
        initial_log_wealth: float,
        recorded_weights: Array | None,
        is_in_group: bool,
    ) -> StepGenerator:
        """Call `allocate`, the ledger and `observe` for each step of a batch, until a failure.

        Alone, the generator runs the whole batch without yielding. In a group it yields twice in
        each step: after the ledger, where it is sent `(share, market_weights)`, and after
        `observe`. It yields once more after a failure, so that `send` never raises.

        Args:
            start: The index of the first step.
            payoffs: Of shape (step_count, asset_count), C-contiguous.
            conditions: The other inputs of these steps.
            log_wealth: Receives the log wealth after each completed step.
            initial_log_wealth: The log wealth before the first step.
            recorded_weights: Receives each decision, in the shape of `payoffs`.
            is_in_group: Whether to yield.
        """
        # Every name in the loop is local, because an attribute lookup costs 2% of a step.
        agent, shape, weights = self.agent, payoffs.shape[1:], np.empty(payoffs.shape[1])
        execute, create_tuple = _get_step_function(), tuple.__new__
        needs_step = is_in_group or getattr(agent.observe, "__func__", None) is not Agent.observe
        observed = reveal_step = share = market_weights = None
        if needs_step and self._observes_payoffs:
            # The kernel fills a row when its step ends, so a view's `base` holds only the past.
            observed = np.zeros((2, *payoffs.shape))
            holdings = self.holdings if self.market.family == "prices" else self.holdings[:0]
            reveal_step = create_closure(_reveal_step, observed, payoffs, holdings)
        outputs = log_wealth, recorded_weights, reveal_step, initial_log_wealth
        settle_step = bind_settlement(weights, self.accounts, payoffs, conditions, *outputs)
        self.completed_count = len(payoffs)
        observations = self._iter_observations(start, observed, conditions)
        for row, t, step_payoffs, holdings, mask, features in observations:
            try:
                value = agent.allocate()
                if not (
                    type(value) is ndarray and value.dtype is _FLOAT64 and value.shape == shape
                ):
                    value = convert_weights(value, *shape)
            except BaseException as error:
                self.log_growth, self.completed_count = math.nan, row
                self.record_failure(t, convert_exception_to_failure(error))
                break
            growth, reward, _ = execute(settle_step, weights, value, row)
            if not growth > 0:
                self.log_growth, self.completed_count = -math.inf if growth == 0 else math.nan, row
                self._record_weights_failure(t, value, payoffs[row])
                break
            if not needs_step:
                continue
            if is_in_group:
                self.log_growth = math.log(growth)
                share, market_weights = yield
            fields = (
                t,
                growth,
                reward,
                step_payoffs,
                share,
                market_weights,
                mask,
                features,
                holdings,
            )
            try:
                agent.observe(create_tuple(Step, fields))  # Twice as fast as calling `Step`.
            except BaseException as error:
                self.completed_count = row + 1
                self.record_failure(t, convert_exception_to_failure(error))
                break
            if is_in_group:
                yield
        yield

    def _iter_observations(
        self, start: int, observed: Array | None, conditions: Conditions
    ) -> Iterator[tuple[Any, ...]]:
        """Return each step's row, index, and visible payoffs, holdings, mask and features."""
        hidden, (tradable, _, features) = repeat(None), conditions
        # These are copied, because a view would expose the future through its `base`.
        masks = map(np.frombuffer, map(ndarray.tobytes, tradable[1:]), repeat(bool))  # Read-only.
        return zip(
            range(len(features)),
            range(start, start + len(features)),
            *((hidden, hidden) if observed is None else observed),
            masks if tradable.size else repeat(self.market.tradable),
            map(ndarray.copy, features) if observed is not None and features.size else hidden,
            strict=False,
        )

    def run_batch(
        self,
        start: int,
        payoffs: Array,
        conditions: Conditions,
        recorded_weights: Array | None,
        opponents: AggregatePortfolio | GroupClearing | None,
    ) -> Array:
        """Call `Learner.run_batch`, and return the cumulative log growth of the completed steps."""
        learner = cast(Learner, self.agent)
        log_wealth = np.empty(len(payoffs))
        try:
            if not self._is_builtin:
                # Kernels check no bounds, and other agents share these payoffs.
                convert_weights(learner.state.weights, payoffs.shape[1])
                payoffs, conditions = payoffs.copy(), deepcopy(conditions)
            learner.accounts = self.accounts
            count = learner.run_batch(payoffs, log_wealth, recorded_weights, opponents, conditions)
        except BaseException as error:
            self.record_failure(start, convert_exception_to_failure(error))
            return log_wealth[:0]
        if count < len(payoffs):
            self._record_weights_failure(start + count, learner.state.weights, payoffs[count])
        return log_wealth[:count]

    def _record_weights_failure(self, t: int, decision: Array, payoffs: Array) -> None:
        self.record_failure(t, create_weights_failure(decision, self.weights, payoffs, self.market))

    def record_failure(self, t: int, failure: Failure | None) -> None:
        """Record `failure` at step `t`, or the root cause if the agent's `get_failure` has one."""
        if isinstance(self.agent, Learner):
            failure = self.agent.get_failure() or failure
        if failure is not None:
            failure.step = t if failure.step is None else failure.step
            failure.output = failure.output or self._get_output()
        self.failure = failure

    def request_final_weights(self) -> Array | None:
        """Call `allocate` after the last step, and return its normalized weights if valid."""
        try:
            weights = convert_weights(self.agent.allocate(), self.market.n_assets)
        except BaseException as error:
            convert_exception_to_failure(error)
            return None
        if find_weights_failure(weights, market=self.market):
            return None
        weights = clip_weights(weights, self.market)
        return weights / float(weights.sum())


@kernel
def _reveal_step(row: int, observed: Array, payoffs: Array, holdings: Array) -> StepResult:
    """Fill a row of `observed`. `holdings` are empty on arrow, where they equal the payoffs."""
    set_scaled(observed[0, row], 1.0, payoffs[row])
    set_scaled(observed[1, row], 1.0, holdings if len(holdings) else payoffs[row])
    return math.nan, math.nan, math.nan


@kernel(nogil=False)  # Releasing the GIL would take as long as the ledger.
def _execute_step(settle_step: Closure, weights: Array, decision: Array, row: int) -> StepResult:
    """Copy `decision` to the `weights` that `settle_step` is bound to, and call it."""
    set_scaled(weights, 1.0, decision)
    result: StepResult = call_closure(settle_step, row)
    return result


@cache
def _get_step_function() -> Any:
    """Return the machine code of `_execute_step`. Calling it directly skips the type dispatch."""
    signature = numba.uint64[::1], numba.float64[::1], numba.float64[:], numba.intp
    return cast(Any, _execute_step).compile(signature)


def convert_exception_to_failure(error: BaseException) -> Failure:
    """Return the `Failure` for an exception from an agent's code.

    Raises:
        KeyboardInterrupt: The user pressed Ctrl-C or quit the debugger.
        HostError: The machine is at fault, so no result may be stored.
    """
    if isinstance(error, KeyboardInterrupt | BdbQuit):
        raise KeyboardInterrupt from None
    if isinstance(error, HostError):
        raise error
    if isinstance(error, OSError) and error.errno in _HOST_ERROR_NUMBERS:
        raise HostError(f"the machine is out of disk space or file handles: {error}") from error
    return create_exception_failure(error)
