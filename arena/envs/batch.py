"""Hold the episodes and the accounts of a batch of environments, without Gymnasium."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arena.agent import Array
from arena.api.research.episode_samples import (
    SAMPLE_CELLS,
    MarketSource,
    draw_episode,
    load_market,
    validate_count,
)
from arena.compiled.accounting import create_accounts, create_conditions
from arena.core.errors import InputError
from arena.core.seeds import Seed
from arena.envs import kernels
from arena.envs.policy import Observation, get_observation_shape
from arena.markets.historical import Historical

type Indices = NDArray[np.intp]


class EnvironmentBatch:
    """`count` environments, whose episodes are rows of shared tables.

    The tables hold each environment's current episode, or once the whole of a `historical` market,
    whose episodes are then only an offset and an order of the assets.

    Attributes:
        market: The rules, as an agent receives them.
        step_indices: A view of the index of each environment's next step.
        statuses: A view of each environment's status in `kernels`.
        ended_count: The number of episodes that ended in the last step.
    """

    def __init__(self, source: MarketSource, count: int, window: int, ruin_reward: float) -> None:
        validate_count("num_envs", count)
        validate_count("window", window)
        self._kind = kind = load_market(source)
        if kind.reinvestment_rate:
            raise InputError(
                f"an environment needs reinvestment_rate = 0, got {kind.reinvestment_rate:g}: "
                "resale prices depend on the other agents, and an environment has none"
            )
        self._history = kind if type(kind) is Historical else None
        if self._history is None:
            episode = draw_episode(kind, Seed(0), 0)
        else:
            episode = kind.create_episode(self._history.cut_history())
        stream, self.count = episode.stream, count
        market = episode.create_market(np.random.default_rng(0))
        self.market = replace(market, steps=kind.steps + stream.warmup)
        self.observation_shape = get_observation_shape(market, window)
        asset_count, feature_count = market.n_assets, len(market.feature_names)
        row_count = 0 if self._history else stream.steps + 1
        SAMPLE_CELLS.check_size(
            count
            * asset_count
            * (row_count * (1 + feature_count) + self.observation_shape[0] + market.delay + 3)
        )

        if self._history:
            self._payoffs = stream.values
            self._conditions = create_conditions(
                stream.steps, asset_count, stream.tradable, stream.impacts, stream.features
            )
        else:
            self._payoffs = np.empty((count * row_count, asset_count))
            features = np.empty((*self._payoffs.shape, feature_count))
            self._conditions = create_conditions(*self._payoffs.shape, features=features)
        self._accounts = create_accounts(self.market, count)
        self._cursors = np.zeros((count, 3), np.intp)
        self._cursors[:, kernels.OFFSET] = np.arange(count) * row_count
        self._orders = np.tile(np.arange(asset_count, dtype=np.uint16), (count, 1))
        self._settings = self.market.steps, int(window), float(ruin_reward)
        self._shapes = (count, *self.observation_shape), (count, asset_count)
        self._seed, self._episode_count = Seed.generate(), 0
        _, self.step_indices, self.statuses = self._cursors.T
        self.ended_count = 0
        self._arguments: tuple[Any, ...] = ()

    def reset(self, seed: int | None) -> Observation:
        """Start an episode in every environment. A `seed` restarts the sequence of episodes."""
        if seed is not None:
            self._seed, self._episode_count = Seed(seed), 0
        self._start_episodes(np.arange(self.count))
        return self.step(np.zeros(self._shapes[1]))[0]

    def step(self, actions: Array) -> tuple[Observation, Array, Array]:
        """Return new arrays of observations, rewards and payoffs. Ended episodes are replaced.

        Args:
            actions: A C-contiguous array of shape (count, n_assets).

        Raises:
            InputError: `actions` are not finite, or `reset` was never called.
        """
        if self.ended_count:
            self._start_episodes(np.flatnonzero(self.statuses != kernels.RUNNING))
        elif not self._arguments:
            raise InputError("call reset() before step()")
        observation_shape, payoff_shape = self._shapes
        observations, payoffs = np.empty(observation_shape, np.float32), np.empty(payoff_shape)
        rewards = np.empty(self.count)
        arguments: Any = *self._arguments, actions, observations, payoffs, rewards
        ended_count = kernels.step_environments(*arguments)
        if ended_count == kernels.INVALID_ACTIONS:
            raise InputError(f"an action must be finite, got {actions}")
        self.ended_count = ended_count
        return observations, rewards, payoffs

    def _start_episodes(self, indices: Indices) -> None:
        if self._history:
            holdings = self._sample_windows(self._history, indices)
        else:
            numbered = enumerate(indices.tolist(), self._episode_count)
            holdings = np.array([self._load_episode(index, number) for number, index in numbered])
        self._episode_count += len(indices)
        kernels.start_episodes(*self._accounts, indices, holdings)
        self.step_indices[indices], self.statuses[indices] = 0, kernels.STARTING
        self.ended_count, (tradable, impacts, _) = 0, self._conditions
        scratch = np.empty(self._shapes[1]), impacts[0].copy(), tradable[0].copy()
        state = *self._accounts, self._cursors, self._orders
        self._arguments = *state, self._payoffs, *self._conditions, *scratch, *self._settings

    def _sample_windows(self, history: Historical, indices: Indices) -> Array:
        """Select a window for each of `indices`, and return their initial holdings."""
        market, tradable = self.market, self._conditions.tradable
        rng = self._seed.create_episode_generator(history.name, self._episode_count)
        offsets, orders = history.sample_windows(rng, len(indices), market.steps)
        self._cursors[indices, kernels.OFFSET], self._orders[indices] = offsets, orders
        if market.cash is not None:
            self._accounts.records["cash"][indices] = (orders == market.cash).argmax(axis=1)
        elif tradable.size:
            masks = np.take_along_axis(tradable[offsets], orders, 1)
            unset: Any = None
            return np.array([replace(market, tradable=m, weights=unset).weights for m in masks])
        holdings: Array = market.weights[orders]
        return holdings

    def _load_episode(self, index: int, episode_index: int) -> Array:
        """Draw an episode into the rows of environment `index`, and return its initial holdings."""
        episode = draw_episode(self._kind, self._seed, episode_index)
        stream, market = episode.stream, episode.create_market(self.market.rng)
        if (market.steps, market.feature_names, market.cash is None) != (
            self.market.steps,
            self.market.feature_names,
            self.market.cash is None,
        ):
            raise InputError("an environment's episodes must agree in warm-up, features and cash")
        start = self._cursors[index, kernels.OFFSET]
        rows, (tradable, impacts, features) = slice(start, start + stream.steps), self._conditions
        # A table is created by the first episode that has its input, which slows the ledger.
        if stream.tradable is not None and not tradable.size:
            tradable = np.ones(self._payoffs.shape, bool)
        if stream.impacts is not None and not impacts.size:
            impacts = np.full(self._payoffs.shape, market.impact)
        self._conditions = self._conditions._replace(tradable=tradable, impacts=impacts)
        self._payoffs[rows] = stream.get_payoffs(0, stream.steps)
        tradable[start : rows.stop + 1] = True if stream.tradable is None else stream.tradable
        impacts[rows] = market.impact if stream.impacts is None else stream.impacts
        if stream.features is not None:
            features[rows] = stream.get_features(0, stream.steps)
        if market.cash is not None:
            self._accounts.records["cash"][index] = market.cash
        return market.weights
