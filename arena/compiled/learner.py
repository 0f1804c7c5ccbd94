"""Define `Learner`: an agent whose rule is one kernel, so that a batch of steps runs compiled."""

import math
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any, ClassVar, NamedTuple

import numpy as np

from arena.agent import Agent, Array, Market, Mask, Step
from arena.compiled.accounting import Accounts, Conditions, create_accounts, create_conditions
from arena.compiled.aggregation import AggregatePortfolio, add_logs, add_portfolio
from arena.compiled.closures import Closure, call_closure
from arena.compiled.kernel import kernel, specialize_kernel
from arena.compiled.settlement import StepResult, bind_settlement, create_closure
from arena.compiled.vectors import set_scaled
from arena.core.errors import Failure


class GroupClearing(NamedTuple):
    """Computes what a group observes where its trades move the prices.

    Attributes:
        clear_step: The kernel `clear_step(state, t)`, called once every member has allocated.
        state: A NamedTuple. The kernel reads `live_weights`, which has a row for each member, and
            writes `live_shares` and `prices`, which become `Step.share` and `Step.market_weights`.
    """

    clear_step: Callable[[Any, int], None]
    state: Any


class Learner(Agent):
    """An agent that consists of named state and an update kernel.

    Attributes:
        state: A NamedTuple of arrays and constants. `state.weights` are the next step's weights.
        update: The kernel `update(state, step)`, which modifies the arrays of `state` in place.
            The fields of `step` that `feedback` does not allow are NaN. Hidden or absent
            `features` have the shape (n_assets, 0).
        oracle: Whether the constructor also receives `truth`. It is ignored on a submission.
        per_asset: The parameters whose last axis is the assets. They are shuffled with the assets.
    """

    update: ClassVar[Callable[[Any, Step], None]]
    oracle: ClassVar[bool] = False
    per_asset: ClassVar[tuple[str, ...]] = ("weights", "models")

    def __init__(self, market: Market, state: Any) -> None:
        super().__init__(market)
        self.state = state
        self._nan_rows = np.full((2, market.n_assets), np.nan)
        self._all_tradable = np.ones(market.n_assets, bool)
        self._tradable = market.tradable
        self._step_index = 0

    @cached_property
    def accounts(self) -> Accounts:
        """The account that `run_batch` trades in. A session replaces it with its own."""
        return create_accounts(self.market)

    def allocate(self) -> Array:
        weights: Array = self.state.weights.copy()
        return weights

    def observe(self, step: Step) -> None:
        asset_count = self.market.n_assets
        payoffs, market_weights, holdings = (
            self._nan_rows[0] if vector is None else _convert_array(vector, asset_count)
            for vector in (step.payoffs, step.market_weights, step.weights)
        )
        share = math.nan if step.share is None else step.share
        tradable, features = self._all_tradable, _get_empty_features(asset_count)
        if step.tradable is not None:
            tradable = _convert_array(step.tradable, asset_count, bool)
        if step.features is not None:
            features = _convert_array(step.features, (asset_count, -1))
        if type(self).prepare_batch is not Learner.prepare_batch:
            masks = np.array([self._tradable, tradable])
            conditions = create_conditions(1, asset_count, masks, features=features[None])
            self.prepare_batch(payoffs[None], conditions)
            self._tradable = tradable
        fields = payoffs, share, market_weights, tradable, features, holdings
        type(self).update(self.state, Step(step.t, step.growth, step.reward, *fields))

    def run_batch(
        self,
        payoffs: Array,
        log_wealth: Array,
        recorded_weights: Array | None = None,
        opponents: AggregatePortfolio | GroupClearing | None = None,
        conditions: Conditions | None = None,
    ) -> int:
        """Run consecutive steps, and return how many were completed before any failed.

        Args:
            payoffs: The payoffs, of shape (step_count, asset_count).
            log_wealth: Receives the log growth since the start of the batch, at each step.
            recorded_weights: Receives the decision of each step, in the shape of `payoffs`.
            opponents: For "market" feedback, the rest of the group over these steps. Its log
                wealth is relative to this agent's at the start of the batch. Or a clearing, whose
                only live member is this agent.
            conditions: The masks, impacts and features of these steps, if there are any.
        """
        conditions = conditions or create_conditions(*payoffs.shape)
        tradable, impacts, features = conditions
        if self.feedback == "bandit":
            features = features[:, :, :0]
        # Agents do not know the impact of each asset, so members do not either.
        self.prepare_batch(payoffs, Conditions(tradable, impacts[:, :0], features))
        # A closure refers to these arrays, so each stays in a variable until the loop returns.
        weights, accounts = self.state.weights, self.accounts
        group_step = None if opponents is None else self._bind_group(opponents, log_wealth)
        settle_step = bind_settlement(
            weights, accounts, payoffs, conditions, log_wealth, recorded_weights, group_step
        )
        holdings = payoffs if self.market.family == "arrow" else accounts.portfolios[0, :1]
        is_hidden = self.feedback == "bandit"
        completed_count: int = specialize_kernel(_run_batch_template, update=type(self).update)(
            self.state,
            settle_step,
            self._step_index,
            self._nan_rows[:1] if is_hidden else payoffs,
            self._nan_rows[:1] if is_hidden else holdings,
            self._nan_rows[1],
            tradable[1:] if tradable.shape[1] else self._all_tradable[None],
            features,
        )
        self._step_index += completed_count
        return completed_count

    def _bind_group(self, group: AggregatePortfolio | GroupClearing, log_wealth: Array) -> Closure:
        """Return a closure that computes a step's market weights and share."""
        vectors = self.accounts.portfolios[0, 1], self._nan_rows[1]
        if isinstance(group, GroupClearing):
            function = specialize_kernel(_clear_group_template, clear_step=group.clear_step)
            return create_closure(function, *vectors, self._step_index, group.state)
        return create_closure(_join_opponents, *vectors, log_wealth, *group)

    def prepare_batch(self, payoffs: Array, conditions: Conditions) -> None:
        """Receive the inputs of the next batch. A composite learner runs its members here."""

    def get_failure(self) -> Failure | None:
        """Return a failure that the weights do not show. Called when an episode fails or ends."""
        return None


def _convert_array(values: Any, shape: int | tuple[int, int], dtype: type = np.float64) -> Any:
    # Kernels check no bounds, and are compiled again for each array type.
    return np.array(values, dtype, order="C").reshape(shape)


@lru_cache(maxsize=4)
def _get_empty_features(asset_count: int) -> Array:
    return np.empty((asset_count, 0))


def supports_batches(agent: Agent) -> bool:
    """Return whether `agent` is a `Learner` that overrides neither `allocate` nor `observe`."""
    return (
        getattr(agent.allocate, "__func__", None) is Learner.allocate
        and getattr(agent.observe, "__func__", None) is Learner.observe
    )


# `specialize_kernel` binds these.
update: Callable[[Any, Step], None]
clear_step: Callable[[Any, int], None]


def _run_batch_template(
    state: Any,
    settle_step: Closure,
    start: int,
    payoffs: Array,
    holdings: Array,
    market_weights: Array,
    tradable: Mask,
    features: Array,
) -> int:
    """Run the loop of `Learner.run_batch`. Only this is compiled for each learner.

    The arrays are the visible fields of `Step`. One with a single row applies to every step.
    """
    for i in range(len(features)):
        growth, reward, share = call_closure(settle_step, i)
        if not growth > 0:
            return i
        step = Step(
            start + i,
            growth,
            reward,
            payoffs[_select_row(len(payoffs), i)],
            share,
            market_weights,
            tradable[_select_row(len(tradable), i)],
            features[i],
            holdings[_select_row(len(holdings), i)],
        )
        update(state, step)  # noqa: F821
    return len(features)


@kernel(forceinline=True)
def _select_row(row_count: int, index: int) -> np.uintp:
    return np.uintp(index if row_count > 1 else 0)  # An unsigned index needs no test of its sign.


@kernel
def _join_opponents(
    i: int,
    weights: Array,
    market_weights: Array,
    log_wealth: Array,
    opponents_before: Array,
    opponent_weights: Array,
    opponents_after: Array,
) -> StepResult:
    """Set `market_weights` for row `i` of a batch, and return the share as the last value."""
    set_scaled(market_weights, 1.0, opponent_weights[i])
    add_portfolio(opponents_before[i], market_weights, log_wealth[i - 1] if i else 0.0, weights)
    share = math.exp(log_wealth[i] - add_logs(log_wealth[i], opponents_after[i]))
    return math.nan, math.nan, share


def _clear_group_template(
    i: int, weights: Array, market_weights: Array, start: int, state: Any
) -> StepResult:
    """Do the same as `_join_opponents` for a `GroupClearing`."""
    set_scaled(state.live_weights[0], 1.0, weights)
    clear_step(state, start + i)  # noqa: F821
    set_scaled(market_weights, 1.0, state.prices)
    return math.nan, math.nan, state.live_shares[0]
