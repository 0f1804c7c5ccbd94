"""Compute the portfolios that agents are scored against: the benchmark and uniform weights."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from arena.agent import Array, Market, Step
from arena.compiled import Learner, kernel
from arena.core.records import BENCHMARK, Benchmark, ResultKey
from arena.engine.session import AgentSession, Trajectory
from arena.engine.simulation import SampleSteps, Simulation
from arena.markets.benchmarks import compute_benchmark_log_wealth
from arena.markets.episode import Episode
from arena.markets.stream import Stream

_UNUSED_RNG = np.random.default_rng(0)


class _UniformState(NamedTuple):
    weights: Array


@kernel
def _keep_weights(state: _UniformState, step: Step) -> None:
    pass


class _UniformLearner(Learner):
    update = _keep_weights

    def __init__(self, market: Market) -> None:
        super().__init__(market, _UniformState(np.full(market.n_assets, 1 / market.n_assets)))


def simulate_reference(
    key: ResultKey, episode: Episode, benchmark: Benchmark, scored_step_counts: SampleSteps
) -> Trajectory:
    """Return the log wealth of `BENCHMARK` or `UNIFORM` after each of `scored_step_counts`.

    Uniform weights run in a `Simulation`, so they obey the same rules as an agent.
    """
    stream = episode.stream
    if key == BENCHMARK:
        rules = episode.rules
        return Trajectory(
            compute_benchmark_log_wealth(stream, benchmark, scored_step_counts, rules)
        )
    sample_steps = scored_step_counts - 1 + stream.warmup
    if stream.family == "prices" or stream.tradable is not None or stream.features is not None:
        return _simulate_uniform(episode, sample_steps)
    shape = stream.steps, stream.n_assets, stream.warmup
    trajectory = _simulate_uniform_on_arrow(*shape, tuple(sample_steps.tolist()))
    return replace(trajectory, log_wealth=trajectory.log_wealth.copy())


def _simulate_uniform(episode: Episode, sample_steps: SampleSteps) -> Trajectory:
    market = episode.create_market(_UNUSED_RNG)
    sessions = [AgentSession(_UniformLearner(market), market, is_builtin=True)]
    holdings = episode.initial_holdings
    return Simulation(
        episode.stream, sessions, sample_steps=sample_steps, initial_holdings=holdings
    ).run()[0]


@lru_cache(maxsize=16)
def _simulate_uniform_on_arrow(
    step_count: int, state_count: int, warmup: int, sample_steps: tuple[int, ...]
) -> Trajectory:
    """Uniform weights grow equally in every state, so a market's episodes share one result."""
    stream = Stream(np.zeros(step_count, np.uint8), state_count, warmup=warmup)
    return _simulate_uniform(Episode.from_stream(stream), np.array(sample_steps))
