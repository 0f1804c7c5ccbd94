"""Draw a market's episodes outside a tournament, for training."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arena.agent import Array
from arena.config.spec import load_spec
from arena.core.errors import InputError
from arena.core.seeds import Seed, parse_seed
from arena.core.sizes import SizeLimit
from arena.markets.episode import Episode
from arena.markets.kind import MarketKind

SAMPLE_CELLS = SizeLimit(25 * 10**7, "payoffs and features in memory (episodes × steps × assets)")

type MarketSource = str | Mapping[str, Any] | MarketKind
"""The name of a kind, a dict like a `[[markets]]` table, or an instance of a kind."""


@dataclass(frozen=True, eq=False)
class EpisodeSample:
    """Episodes of one market. Each array's first axis is the episode; steps include the warm-up.

    Attributes:
        payoffs: Of shape (count, steps, n_assets).
        features: Of shape (count, steps, n_assets, n_features), or None. Row t is known after
            step t, so it may predict `payoffs[:, t + 1]`.
        tradable: Of shape (count, steps, n_assets). Row t applies to the decision for step t.
        cash: The index of the riskless asset in each episode, or None.
        warmup: The number of unscored steps at the start.
    """

    payoffs: Array
    features: Array | None
    tradable: NDArray[np.bool_]
    cash: NDArray[np.intp] | None
    feature_names: tuple[str, ...]
    warmup: int


def sample_episodes(market: MarketSource, count: int, seed: int = 0) -> EpisodeSample:
    """Return the first `count` episodes that a tournament with `seed` draws from `market`.

    Raises:
        InputError: An argument is invalid, or the arrays would exceed the size limits.
    """
    kind, root_seed = load_market(market), parse_public_seed(seed)
    validate_count("count", count)
    first = draw_episode(kind, root_seed, 0).stream
    shape = count, first.steps, first.n_assets
    cell_count = count * first.steps * first.n_assets
    SAMPLE_CELLS.check_size(cell_count * (1 + len(first.feature_names)))
    payoffs, tradable = np.empty(shape), np.ones(shape, np.bool_)
    features = None if first.features is None else np.empty((*shape, len(first.feature_names)))
    cash = None if first.cash is None else np.full(count, -1)
    for index in range(count):
        stream = draw_episode(kind, root_seed, index).stream if index else first
        payoffs[index] = stream.get_payoffs(0, stream.steps)
        if features is not None:
            features[index] = stream.get_features(0, stream.steps)
        if stream.tradable is not None:
            tradable[index] = stream.tradable[:-1]
        if cash is not None and stream.cash is not None:
            cash[index] = stream.cash
    return EpisodeSample(payoffs, features, tradable, cash, first.feature_names, first.warmup)


def load_market(market: MarketSource) -> MarketKind:
    """Validate `market` as a tournament file's table, or raise `InputError`."""
    table = {"kind": market} if isinstance(market, str) else market
    return load_spec({}, markets=[table]).markets[0]


def draw_episode(market: MarketKind, seed: Seed, index: int) -> Episode:
    """Return the episode `index` of a tournament with `seed`."""
    return market.draw_episode(seed.create_episode_generator(market.name, index))


def parse_public_seed(seed: int) -> Seed:
    """Return the `Seed` of a number, or raise `InputError`. A name would be a secret seed."""
    parsed = parse_seed(seed)
    if isinstance(parsed, str):
        raise InputError(f"seed must be a number, got {seed!r}; secret seeds are for tournaments")
    return parsed


def validate_count(name: str, value: int) -> None:
    """Raise `InputError` unless the argument `name` is a positive integer."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < 1:
        raise InputError(f"{name} must be an integer >= 1, got {value!r}")
