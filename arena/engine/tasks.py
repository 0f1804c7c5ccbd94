"""Define the task that runs a range of one market's episodes."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import chain

import numpy as np

from arena.core.errors import Failure
from arena.core.records import EpisodeResult, ResultKey
from arena.engine.context import Task, WorkerContext
from arena.engine.groups import ClearedEpisodeRun, EpisodeRun
from arena.engine.simulation import SampleSteps
from arena.sandbox.runner import AgentCapabilities

TIME_SLICE_SECONDS = 0.5
"""The least time that a task runs before it returns its results so far, and its remainder."""

_MAX_RECORDING_BYTES = 1 << 24

type RecordingLoader = Callable[[Iterable[str], int], dict[str, bytes | Failure]]
"""Returns the stored weights or failure of each of some series, in one episode."""


@lru_cache(maxsize=64)
def compute_sample_steps(step_count: int, linear_count: int = 37) -> SampleSteps:
    """Return the step counts at which wealth is stored: a geometric and a linear grid, merged."""
    points = np.append(np.geomspace(1, step_count, 30), np.linspace(0, step_count, linear_count))
    return np.unique(points.round().astype(np.int64).clip(1, step_count))


@dataclass(frozen=True)
class EpisodeTask:
    """Computes either solo results, including the references, or results in groups.

    Attributes:
        episodes: The episode indices.
        series_keys: The results to compute, each with its cache key.
        capabilities: By entrant index, for every agent that runs. Portfolios are summed in this
            order.
        episode_cost: The estimated seconds per episode.
        is_sequential: Whether an episode depends on earlier timeouts, as a submission's does.
        timeout_counts: By series key, the timeouts before `episodes`.
        stop_steps: By entrant and episode index, the step at which its solo run exceeded a limit.
        slice_size: The episode count of the last time slice if the remainder may run in parallel,
            because there has been no timeout. Otherwise 0.
        recorded_series: By entrant index, the solo series under which its weights are stored.
        recordings: By episode and entrant index, those weights or the failure, once loaded.
    """

    market_index: int
    episodes: range
    series_keys: dict[ResultKey, str]
    capabilities: dict[int, AgentCapabilities]
    episode_cost: float
    is_sequential: bool = False
    timeout_counts: Counter[str] = field(default_factory=Counter)
    stop_steps: dict[tuple[int, int], int] = field(default_factory=dict)
    slice_size: int = 0
    recorded_series: dict[int, str] = field(default_factory=dict)
    recordings: dict[int, dict[int, bytes | Failure]] = field(default_factory=dict)

    @property
    def dependencies(self) -> tuple[set[int], set[int]]:
        return {self.market_index}, set(self.capabilities)

    @property
    def cost(self) -> float:
        return self.episode_cost * len(self.episodes)

    @property
    def is_solo(self) -> bool:
        return all(key.mode is None for key in self.series_keys)

    def load_recordings(self, load: RecordingLoader) -> EpisodeTask:
        """Return this task with the `recordings` of about one time slice."""
        if not self.recorded_series:
            return self
        recordings, byte_count = {}, 0
        for episode in self.episodes[: math.ceil(2 * TIME_SLICE_SECONDS / self.episode_cost)]:
            stored = load(self.recorded_series.values(), episode)
            series = self.recorded_series.items()
            recordings[episode] = {index: stored[key] for index, key in series if key in stored}
            byte_count += sum(len(value) for value in stored.values() if isinstance(value, bytes))
            if byte_count > _MAX_RECORDING_BYTES:
                break
        return replace(self, recordings=recordings)

    def split(self) -> list[Task]:
        """Split by episodes where that is allowed, and otherwise by groups."""
        episodes = self.episodes
        if self.is_sequential and 0 < self.slice_size < len(episodes):
            # Split off the first episodes, because a result is stored only after the earlier ones.
            head, tail = episodes[: self.slice_size], episodes[self.slice_size :]
            return [replace(self, episodes=head, slice_size=0), replace(self, episodes=tail)]
        if not self.is_sequential and (half := len(episodes) // 2):
            return [replace(self, episodes=part) for part in (episodes[:half], episodes[half:])]
        groups: dict[object, list[ResultKey]] = defaultdict(list)
        is_solo = self.is_solo
        for key in self.series_keys:
            pair = frozenset([key.agent, key.opponent])
            groups[pair if is_solo or key.mode == "round-robin" else "free-for-all"].append(key)
        halves = (list(groups.values())[start::2] for start in (0, 1))
        return [self._select_results([*chain(*half)]) for half in halves if half]

    def _select_results(self, keys: list[ResultKey]) -> EpisodeTask:
        cost = self.episode_cost * len(keys) / len(self.series_keys)
        series_keys = {key: self.series_keys[key] for key in keys}
        capabilities = self.capabilities
        if all(key.mode == "round-robin" for key in keys):
            members = {index for key in keys for index in (key.agent, key.opponent)}
            capabilities = {i: value for i, value in capabilities.items() if i in members}
        return replace(self, series_keys=series_keys, capabilities=capabilities, episode_cost=cost)

    def run(self, worker: WorkerContext) -> tuple[list[EpisodeResult], Task | None]:
        """Run episodes for one time slice, and return their results and the remaining task."""
        deadline = time.monotonic() + max(TIME_SLICE_SECONDS, worker.report_seconds)
        entrants = {
            index: replace(worker.run_context.entrants[index], capabilities=capabilities)
            for index, capabilities in self.capabilities.items()
        }
        timeout_counts, results = self.timeout_counts.copy(), []
        market = worker.run_context.markets[self.market_index]
        run_class = ClearedEpisodeRun if market.reinvestment_rate else EpisodeRun
        step_counts = compute_sample_steps(market.steps, market.sample_step_count)
        for completed_count, episode_index in enumerate(self.episodes, 1):
            run = run_class(self, worker, entrants, episode_index, timeout_counts, step_counts)
            # A task of one episode stops between agents, so that other workers can take the rest.
            solo_deadline = deadline if len(self.episodes) == 1 else math.inf
            by_key = dict(run.run_solo(solo_deadline) if self.is_solo else run.run_groups())
            # Two entries of the same agent share a series, which is stored once.
            for series_key, result in {r.series: r for r in by_key.values()}.items():
                results.append(result)
                if result.failure and result.failure.status == "timeout":
                    timeout_counts[series_key] += 1
            if remaining_keys := [key for key in self.series_keys if key not in by_key]:
                return results, self._select_results(remaining_keys)
            is_unloaded = self.recordings and episode_index + 1 not in self.recordings
            should_stop = is_unloaded or time.monotonic() > deadline
            if should_stop and (remaining := self.episodes[completed_count:]):
                # In a group, a forfeit would also change the results of the other agents.
                can_split = self.is_solo and not timeout_counts.total()
                return results, replace(
                    self,
                    episodes=remaining,
                    timeout_counts=timeout_counts,
                    slice_size=completed_count if can_split else 0,
                    recordings={},
                )
        return results, None
