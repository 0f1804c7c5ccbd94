"""Run a submission and its baselines on a tournament's own episodes, within a time limit."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from arena.agent import Array
from arena.checks.attribution import EpisodeAttribution, attribute_episode
from arena.checks.background import JobQueue
from arena.checks.checklist import AgentUnderTest, run_checklist
from arena.checks.diagnostics import Diagnostic, EpisodeReference, diagnose_failure
from arena.checks.episodes import limit_market_size
from arena.checks.timing import (
    TimingProjection,
    TimingSample,
    diagnose_timing,
    has_enough_samples,
    iter_batch_sizes,
    project_timing,
)
from arena.core.records import BENCHMARK, UNIFORM, Scoring
from arena.core.seeds import Seed
from arena.engine.context import RunContext
from arena.engine.entrants import Entrant
from arena.engine.history import simulate_group
from arena.engine.references import simulate_reference
from arena.engine.session import Trajectory
from arena.engine.simulation import Simulation, simulate_episode
from arena.markets.episode import Episode
from arena.markets.kind import MarketKind
from arena.sandbox.runner import SubmissionRunner
from arena.scoring.scores import MeanScores, score_free_for_all

_MIN_TIMING_SECONDS = 0.3
_MAX_PENDING_EPISODES = 4
_CHECKLIST_FRACTION = 1 / 3
"""The fraction of the time limit that the first episodes leave for the checklist."""
_EARLY_STOP_MARGIN = 2.0
"""An episode stops early if its projected time is this multiple of a limit."""


@dataclass(frozen=True)
class MarketScores:
    """The free-for-all results of one market. Arrays have an entry for each entrant."""

    market: MarketKind
    means: MeanScores
    failure_counts: Array
    episode_count: int


class _EpisodeStoppedError(Exception):
    """The submission failed or was stopped, so the baselines need not run."""


class MarketProfiler:
    """Accumulates the results of one market, episode by episode.

    Args:
        market: The market. A very long one is shortened, and agents are told its real length.
        entrants: The baselines, followed by the screened submission.
        runner: Runs the submission.
        seed: The tournament seed, from which episodes and agent seeds derive.
        timing_seconds: How long to time the submission before stopping it as too slow.
        jobs: Runs the baselines. Wait for it before reading `attributions` or the scores.
    """

    def __init__(
        self,
        market: MarketKind,
        entrants: Sequence[Entrant],
        runner: SubmissionRunner,
        seed: Seed,
        timing_seconds: float,
        jobs: JobQueue,
    ) -> None:
        self.market = limit_market_size(market)
        self.is_shortened = self.market.steps < market.steps
        self.diagnostics: list[Diagnostic] = []
        self.timing: TimingProjection | None = None
        self.attributions: list[EpisodeAttribution] = []
        """One for each finished episode."""
        self.has_cash = False
        self.submission_seconds = 0.0
        """The wall time of the submission's episodes. The baselines' time is not charged to it."""
        self._entrants, self._entrant, self._runner = entrants, entrants[-1], runner
        self._jobs, self._episode_count = jobs, 0
        self._context = RunContext({0: self.market}, {}, seed, runner.sandbox_config)
        self._horizon = market.steps + market.warmup
        self._timing_seconds = max(_MIN_TIMING_SECONDS, timing_seconds)
        self._final_log_wealths: list[list[float]] = []
        self._first_trajectory: Trajectory | None = None

    def run_episode(self, seconds: float) -> bool:
        """Run the next episode, and return whether the submission finished it within `seconds`."""
        index = self._episode_count
        episode = self._context.draw_episode(0, index)
        self.has_cash = episode.stream.cash is not None

        def profile(group: list[Entrant], **options: Any) -> list[Trajectory]:
            results = self._profile_group(group, episode, seconds, **options)
            is_stopped = not results[-1].failure and results[-1].step_count < episode.stream.steps
            if self.diagnostics or is_stopped:
                raise _EpisodeStoppedError
            return results

        try:
            if self._entrant.is_interactive:
                self._score_episode(index, episode, profile)
            else:
                results = profile([self._entrant])
                self._jobs.wait_for_jobs(_MAX_PENDING_EPISODES)
                self._jobs.submit_job(
                    partial(self._score_episode, index, episode, lambda _: results)
                )
        except _EpisodeStoppedError:
            return False
        self._episode_count += 1
        return True

    def run_checklist(self, seconds: float) -> bool:
        """Run the checklist on the first episode, and return whether it finished in `seconds`."""
        start_time = time.monotonic()
        seed = self._context.derive_agent_seed(0, 0, self._entrant)
        agent = AgentUnderTest(
            self._entrant, self._runner, seed, self._horizon, start_time + seconds
        )
        episode = self._context.draw_episode(0, 0)
        # The checklist gives an interactive agent different opponents.
        reference = None if self._entrant.is_interactive else self._first_trajectory
        for diagnostic in run_checklist(agent, episode, self.market.name, reference):
            edge_case = next(
                (name for name in diagnostic.locations if name != self.market.name), None
            )
            location = EpisodeReference(self.market.name, 0, edge_case)
            self.diagnostics.append(replace(diagnostic, episode=location))
            if self.has_exceeded_limit:
                break
        self.submission_seconds += time.monotonic() - start_time
        return not agent.is_truncated

    @property
    def has_exceeded_limit(self) -> bool:
        """Whether the submission is too slow or too large, so that further episodes are costly."""
        return any(diagnostic.kind in ("timeout", "memory") for diagnostic in self.diagnostics)

    def compute_scores(self, scoring: Scoring) -> MarketScores:
        """Score the finished episodes, of which there must be at least one."""
        columns = np.array(self._final_log_wealths).T
        log_wealth, uniform, benchmark = columns[:-2], columns[-2], columns[-1]
        threshold = self.market.survival_threshold
        wealths = np.array([entrant.initial_wealth for entrant in self._entrants])
        means = score_free_for_all(log_wealth, benchmark, uniform, threshold, scoring, wealths)
        return MarketScores(self.market, means, np.isnan(log_wealth).sum(axis=1), len(benchmark))

    def _simulate_group(
        self, group: Sequence[Entrant], index: int, episode: Episode, **options: Any
    ) -> list[Trajectory]:
        seeds = [self._context.derive_agent_seed(0, index, entrant) for entrant in group]
        return simulate_episode(
            group,
            episode,
            seeds,
            self._runner,
            record_weights=True,
            horizon=self._horizon,
            **options,
        )

    def _profile_group(
        self, group: Sequence[Entrant], episode: Episode, seconds: float, **options: Any
    ) -> list[Trajectory]:
        """Simulate a group that ends with the submission, and record its timing and failure."""
        samples: list[TimingSample] = []
        limits, start_time = self._runner.sandbox_config.limits, time.monotonic()

        def record_timing(simulation: Simulation) -> bool:
            if not simulation.sessions or simulation.sessions[-1].failure:
                return True
            get_cpu_seconds = getattr(simulation.sessions[-1].agent, "get_cpu_seconds", None)
            if get_cpu_seconds is None:  # The constructor failed, so the last agent is a baseline.
                return True
            now = time.monotonic()
            samples.append(TimingSample(simulation.step_index, get_cpu_seconds(), now - start_time))
            if now - start_time > seconds:
                return self.timing is not None or has_enough_samples(samples, _MIN_TIMING_SECONDS)
            if self.timing is not None or not has_enough_samples(samples, self._timing_seconds):
                return False
            timing = project_timing(self.market.name, self._horizon, samples)
            return diagnose_timing(timing, limits, _EARLY_STOP_MARGIN) is not None

        trajectories = self._simulate_group(
            group,
            self._episode_count,
            episode,
            batch_sizes=iter_batch_sizes(),
            on_batch=record_timing,
            **options,
        )
        self.submission_seconds += time.monotonic() - start_time
        self._first_trajectory = self._first_trajectory or trajectories[-1]
        if (failure := trajectories[-1].failure) is None:
            if self.timing is None and len(samples) > 1:
                self.timing = project_timing(self.market.name, self._horizon, samples)
                self.diagnostics += filter(None, [diagnose_timing(self.timing, limits)])
        elif failure.status != "sat-out":
            diagnostic = diagnose_failure(failure, self.market.name)
            location = EpisodeReference(self.market.name, self._episode_count)
            self.diagnostics.append(replace(diagnostic, episode=location))
        return trajectories

    def _score_episode(
        self, index: int, episode: Episode, run_submission: Callable[..., list[Trajectory]]
    ) -> None:
        """Run the baselines. `run_submission` is called for the group that has the submission."""

        def simulate(indices: list[int], **options: Any) -> list[Trajectory]:
            group = [self._entrants[i] for i in indices]
            if group[-1] is self._entrant:
                return run_submission(group, **options)
            return self._simulate_group(group, index, episode, **options)

        history = simulate_group(self._entrants, episode, self.market.benchmark, simulate)
        step_counts = np.array([self.market.steps])
        references = history.references or (
            simulate_reference(key, episode, self.market.benchmark, step_counts).log_wealth[-1]
            for key in (UNIFORM, BENCHMARK)
        )
        log_wealths = (np.nan if t.failure else t.log_wealth[-1] for t in history.trajectories)
        self._final_log_wealths.append([*log_wealths, *references])
        self.attributions.append(attribute_episode(episode, history.trajectories))


def run_profilers(
    profilers: Sequence[MarketProfiler], seconds: float, advance_progress: Callable[[float], None]
) -> bool:
    """Run each market's first episode, then the checklist, then the remaining episodes.

    Returns:
        Whether the submission finished all of them within a total of `seconds`.
    """

    def get_remaining_seconds() -> float:
        return seconds - sum(profiler.submission_seconds for profiler in profilers)

    is_complete = True
    for profiler in profilers:
        is_complete &= profiler.run_episode(get_remaining_seconds() - _CHECKLIST_FRACTION * seconds)
        advance_progress(1)
        if profiler.has_exceeded_limit:
            return False
    # The edge cases of two markets in one family differ mainly in length and in having cash.
    by_length = sorted(profilers, key=lambda p: p.market.steps + p.market.warmup)
    for profiler in {(p.market.family, p.has_cash): p for p in by_length}.values():
        is_complete &= profiler.run_checklist(get_remaining_seconds())
        if profiler.has_exceeded_limit:
            return False
    if not is_complete or any(profiler.diagnostics for profiler in profilers):
        return False
    for profiler in profilers:
        for _ in range(1, profiler.market.episodes or 1):
            if not profiler.run_episode(get_remaining_seconds()):
                return False
            advance_progress(1)
    return True
