"""Define the tasks that compile each kernel once, on one worker, under a progress bar."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from arena.compiled.learner import Learner
from arena.compiled.settlement import is_ledger_compiled
from arena.core.records import BENCHMARK, UNIFORM
from arena.engine.clearing import EpisodeClearing
from arena.engine.context import Task, WorkerContext
from arena.engine.entrants import Entrant, create_sample_episode
from arena.engine.references import simulate_reference
from arena.engine.tasks import compute_sample_steps
from arena.markets.kind import MarketKind

type Target = int | Literal["ledger", "benchmark", "clearing"]
"""An entrant's index, or a part of the engine."""

_LOAD_SECONDS = 0.01
_COMPILE_SECONDS = 0.5


@dataclass(frozen=True)
class CompileTask:
    """Runs `target` for two steps in each of some markets."""

    market_indices: tuple[int, ...]
    target: Target
    cost: float = _LOAD_SECONDS

    @property
    def dependencies(self) -> tuple[set[int], set[int]]:
        return set(self.market_indices), {self.target} if isinstance(self.target, int) else set()

    def split(self) -> list[Task]:
        return [self]

    def run(self, worker: WorkerContext) -> tuple[None, None]:
        for index in self.market_indices:
            market = worker.run_context.markets[index]
            episode = create_sample_episode(market)
            if isinstance(self.target, int):
                worker.simulate_episode([worker.run_context.entrants[self.target]], episode, [0])
            elif self.target == "clearing":
                clearing = EpisodeClearing(episode, market.benchmark, [1.0])
                clearing.set_weights(0, np.ones((episode.stream.steps, episode.stream.n_assets)))
                clearing.compute_history([0])
            else:
                key = UNIFORM if self.target == "ledger" else BENCHMARK
                simulate_reference(key, episode, market.benchmark, compute_sample_steps(2))
        return None, None


def create_compile_tasks(
    markets: Mapping[int, MarketKind],
    entrants: Mapping[int, Entrant],
    runs: Iterable[tuple[int, int | None]],
) -> list[CompileTask]:
    """Create one task for each part of the engine and each installed class that will run.

    Args:
        markets: By index.
        entrants: By index.
        runs: The index of a market, with that of an entrant or None for the references.
    """
    # For each target, one market of each shape that can select other kernels.
    samples: dict[Target, dict[object, int]] = defaultdict(dict)
    first_indices: dict[object, int] = {}
    for market_index, index in runs:
        market, targets = markets[market_index], list[Target]()
        if index is None:
            targets += "ledger", "benchmark"
            if market.reinvestment_rate:
                targets.append("clearing")
        elif entrants[index].factory.is_installed:
            targets.append(first_indices.setdefault(entrants[index].factory, index))
        for target in targets:
            samples[target].setdefault((market.family, bool(market.feature_names)), market_index)

    def get_priority(target: Target) -> int:
        """Agents call the engine's kernels. Composite learners are next, as the longest tasks."""
        if not isinstance(target, int):
            return 0
        prepare_batch = getattr(entrants[target].factory.agent_class, "prepare_batch", None)
        return 2 if prepare_batch in (None, Learner.prepare_batch) else 1

    cost = _COMPILE_SECONDS if samples and not is_ledger_compiled() else _LOAD_SECONDS
    return [
        CompileTask(tuple(samples[target].values()), target, cost)
        for target in sorted(samples, key=get_priority)
    ]
