"""Test any agent for valid weights, determinism, look-ahead and consistent batches."""

import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import cycle
from typing import Any, cast

import numpy as np

from arena.agent import Array
from arena.checks.diagnostics import Diagnostic, diagnose_failure
from arena.checks.episodes import create_edge_case_episodes, perturb_future
from arena.checks.timing import iter_batch_sizes
from arena.compiled.aggregation import AggregatePortfolio
from arena.compiled.learner import Learner
from arena.engine.entrants import Entrant
from arena.engine.session import Trajectory
from arena.engine.simulation import open_simulation
from arena.markets.episode import Episode
from arena.sandbox.runner import SubmissionRunner

_DETERMINISM_STEPS = 2_000
_LOOK_AHEAD_STEPS = 200
_IRREGULAR_BATCH_SIZES = (1, 2, 7, 31, 3)
_BATCH_TOLERANCE = 1e-9
"""Batches change the summation order of log wealth, which an interactive agent observes."""
_MIN_EPISODE_SECONDS = 0.05


@dataclass
class AgentUnderTest:
    """A screened entrant, and the conditions under which the checklist runs it.

    Attributes:
        seed: The seed of the agent's random generators.
        horizon: The `Market.steps` that the agent is told, if the episodes are shorter.
        deadline: The `time.monotonic()` after which episodes are cut short.
        is_truncated: Whether an episode has been cut short.
    """

    entrant: Entrant
    runner: SubmissionRunner
    seed: int = 0
    horizon: int | None = None
    deadline: float = math.inf
    is_truncated: bool = False

    def simulate_episode(
        self, episode: Episode, *, use_kernel: bool = True, **run_options: Any
    ) -> Trajectory:
        """Return the trajectory, with weights. `run_options` are those of `Simulation.run`."""
        with open_simulation(
            [self.entrant],
            episode,
            [self.seed],
            self.runner,
            record_weights=True,
            opponents=_create_opponents(episode) if self.entrant.is_interactive else None,
            horizon=self.horizon,
            use_kernel=use_kernel,
        ) as simulation:
            if self.deadline < math.inf:
                stop_time = max(self.deadline, time.monotonic() + _MIN_EPISODE_SECONDS)
                run_options.setdefault("batch_sizes", self._iter_batch_sizes(stop_time))
            return simulation.run(**run_options)[0]

    def _iter_batch_sizes(self, stop_time: float) -> Iterator[int]:
        for size in iter_batch_sizes():
            yield size
            if time.monotonic() > stop_time:
                self.is_truncated = True
                return


def run_checklist(
    agent: AgentUnderTest, episode: Episode, location: str, reference: Trajectory | None = None
) -> Iterator[Diagnostic]:
    """Yield a diagnostic for each check that `agent` fails on `episode` and on its edge cases.

    Args:
        agent: The agent.
        episode: An ordinary episode.
        location: The name of the episode's market.
        reference: The result of `agent.simulate_episode(episode)`, if the caller has it.
    """
    reference = reference or agent.simulate_episode(episode)
    yield from _diagnose_trajectory(reference, location)
    if diagnostic := _check_determinism(agent, episode, reference, location):
        yield diagnostic  # The other comparisons would fail for the same reason.
    else:
        yield from _check_look_ahead(agent, episode, reference, location)
        yield from _check_batches(agent, episode, reference, location)
    yield from check_validity(agent, create_edge_case_episodes(episode))


def check_validity(agent: AgentUnderTest, episodes: Mapping[str, Episode]) -> Iterator[Diagnostic]:
    """Yield a diagnostic for each of the named `episodes` in which `agent` fails."""
    for location, episode in episodes.items():
        yield from _diagnose_trajectory(agent.simulate_episode(episode), location)


def _diagnose_trajectory(trajectory: Trajectory, location: str) -> Iterator[Diagnostic]:
    if trajectory.failure is not None and trajectory.failure.status != "sat-out":
        yield diagnose_failure(trajectory.failure, location)


def _check_determinism(
    agent: AgentUnderTest, episode: Episode, reference: Trajectory, location: str
) -> Diagnostic | None:
    if submission := agent.entrant.factory.submission:
        # Each worker of a tournament imports the submission, so its module-level values count too.
        agent.runner.unload_submission(submission)
    trajectory = agent.simulate_episode(episode, stop_step=_DETERMINISM_STEPS)
    if trajectory.failure and trajectory.failure.status in ("timeout", "memory"):
        return diagnose_failure(trajectory.failure, location)
    if (step := _find_first_difference(reference, trajectory)) is None:
        return None
    return Diagnostic(
        "unrepeatable",
        "the same episode and seed gave different weights",
        "Draw random numbers from `market.rng`, and not from the clock or the operating system, "
        "also at module level. Keep no state from one episode to the next.",
        (location,),
        step,
    )


def _check_look_ahead(
    agent: AgentUnderTest, episode: Episode, reference: Trajectory, location: str
) -> Iterator[Diagnostic]:
    step_count = min(episode.stream.steps, _LOOK_AHEAD_STEPS)
    for first_step in sorted({0, step_count // 3, step_count - 1}):
        perturbed = agent.simulate_episode(
            perturb_future(episode, first_step), stop_step=step_count
        )
        step = _find_first_difference(reference, perturbed)
        if step is not None and step <= first_step:
            yield Diagnostic(
                "look-ahead",
                f"its weights changed when only the data from step {first_step} on did",
                "The weights for a step may depend only on the steps before it.",
                (location,),
                step,
            )
            return


def _check_batches(
    agent: AgentUnderTest, episode: Episode, reference: Trajectory, location: str
) -> Iterator[Diagnostic]:
    agent_class = agent.entrant.factory.agent_class
    if agent_class is None or not issubclass(agent_class, Learner):
        return  # Only a Learner in this process receives batches.
    trajectories = {
        "many batches": agent.simulate_episode(episode, batch_sizes=cycle(_IRREGULAR_BATCH_SIZES)),
        "single steps": agent.simulate_episode(episode, use_kernel=False),
    }
    for name, trajectory in trajectories.items():
        if (step := _find_first_difference(reference, trajectory, _BATCH_TOLERANCE)) is not None:
            yield Diagnostic(
                "blocks",
                f"one batch and {name} gave different weights",
                "Keep all the learner's mutable values in the arrays of its state.",
                (location,),
                step,
            )


def _find_first_difference(
    first: Trajectory, second: Trajectory, tolerance: float = 0.0
) -> int | None:
    """Return the first step whose weights differ. A failure is a difference; a stop is not."""
    stop = min((t.step_count for t in (first, second) if t.failure is None), default=None)
    weights = cast(Array, first.weights)[:stop], cast(Array, second.weights)[:stop]
    is_equal = np.isclose(*weights, rtol=0, atol=tolerance, equal_nan=True).all(axis=1)
    return None if is_equal.all() else int(is_equal.argmin())


def _create_opponents(episode: Episode) -> AggregatePortfolio:
    """Return opponents with random weights, so that an interactive agent's input varies."""
    stream = episode.stream
    weights = np.random.default_rng(0).dirichlet(np.full(stream.n_assets, 20.0), stream.steps)
    log_wealth = np.log((weights * stream.get_payoffs(0, stream.steps)).sum(axis=1)).cumsum()
    return AggregatePortfolio(np.append(0.0, log_wealth[:-1]), weights, log_wealth)
