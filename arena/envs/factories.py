"""Create the Gymnasium environments, which need the extra `gym`."""

from importlib.util import find_spec

from arena.api.research.episode_samples import MarketSource
from arena.core.errors import InputError
from arena.envs.batch import EnvironmentBatch
lazy from arena.envs.adapters import MarketEnv, MarketVectorEnv

DEFAULT_RUIN_REWARD = -20.0


def make_env(
    market: MarketSource, *, window: int = 1, ruin_reward: float = DEFAULT_RUIN_REWARD
) -> MarketEnv:
    """Create an environment whose episodes after `reset(seed=s)` are a tournament's with seed s.

    Observations and actions are those of `PolicyAgent`. The reward is the step's log growth, and 0
    in the warm-up. `info["payoffs"]` has the step's payoffs. The last step truncates an episode,
    and ruin terminates it.

    Args:
        market: The name of a kind, or a dict like a `[[markets]]` table.
        window: The number of past steps whose returns an observation holds.
        ruin_reward: Replaces the log growth at ruin, which is -inf.

    Raises:
        InputError: An argument is invalid, `market` has a `reinvestment_rate`, or gymnasium is not
            installed.
    """
    _require_gymnasium()
    return MarketEnv(EnvironmentBatch(market, 1, window, ruin_reward))


def make_vector_env(
    market: MarketSource,
    num_envs: int,
    *,
    window: int = 1,
    ruin_reward: float = DEFAULT_RUIN_REWARD,
) -> MarketVectorEnv:
    """Create `num_envs` environments like those of `make_env`, which step in one compiled call.

    An environment whose episode has ended resets in the next step, and ignores that action.

    Raises:
        InputError: An argument is invalid, the episodes exceed the size limit, or gymnasium is not
            installed.
    """
    _require_gymnasium()
    return MarketVectorEnv(EnvironmentBatch(market, num_envs, window, ruin_reward))


def _require_gymnasium() -> None:
    if find_spec("gymnasium") is None:
        raise InputError("the environments need gymnasium; install Arena with its extra 'gym'")
