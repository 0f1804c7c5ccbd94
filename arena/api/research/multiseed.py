"""Backtest an agent on one history: once if it is deterministic, and otherwise with many seeds."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from arena.agent import Array
from arena.core.seeds import Seed
from arena.engine.entrants import Entrant
from arena.engine.session import Trajectory
from arena.engine.simulation import simulate_episode
from arena.markets.replay import ReplayMarket, select_held_assets
from arena.sandbox.runner import SubmissionRunner
from arena.scoring.metrics import AgentBacktest, ReplayResult, compute_source_decline

MAX_RECORDED_WEIGHTS = 32_000_000
"""The number of weights that a replay keeps in memory, summed over its agents."""

_PROBE_STEP_COUNT = 32
_PROBE_SEED_COUNT = 10


class MultiSeedRunner:
    """Runs backtests on `market`, whose `episodes` is the number of runs of a randomized agent.

    Args:
        report_progress: Receives increments that sum to 1 for each backtest.
    """

    def __init__(
        self,
        market: ReplayMarket,
        entrants: Sequence[Entrant],
        runner: SubmissionRunner,
        seed: Seed,
        report_progress: Callable[[float], None],
    ) -> None:
        self._market, self._entrants, self._runner = market, entrants, runner
        self._seed, self._seed_count = seed, market.episodes or 1
        self._report_progress = report_progress
        self._episode = market.draw_episode(seed.create_generator("replay"))
        payoffs = self._episode.stream.values
        self._history = replace(market.scored_history, payoffs=payoffs[market.warmup :])
        self._source_history = market.slice_source_history()
        self._stride = -(-self._history.payoffs.size * len(entrants) // MAX_RECORDED_WEIGHTS)
        self._can_record_all_seeds = self._seed_count * payoffs.size <= MAX_RECORDED_WEIGHTS

    def run_backtests(self) -> ReplayResult:
        """Backtest every entrant."""
        return ReplayResult(
            self._history,
            self._source_history,
            dict(self._market),
            select_held_assets(self._episode.stream, self._market),
            self._market.observed_periods_per_year,
            self._seed.hash,
            tuple(map(self._run_backtest, self._entrants)),
        )

    def _run_backtest(self, entrant: Entrant) -> AgentBacktest:
        """Return the only run of `entrant`, its median run, or the first run in which it fails."""
        seed_count = self._seed_count
        first_run = self._simulate_seed(entrant, 0, record_weights=True)
        if first_run.failure or seed_count == 1 or not self._is_randomized(entrant, first_run):
            self._report_progress(1)
            return self._create_backtest(entrant, first_run)

        # If no seed fixes the agent's randomness, its median run cannot be repeated afterwards.
        keeps_runs = not entrant.factory.is_reproducible and self._can_record_all_seeds
        runs, log_wealths = {0: first_run}, [float(first_run.log_wealth[-1])]
        for index in range(1, seed_count):
            run = self._simulate_seed(entrant, index, record_weights=keeps_runs)
            if run.failure:
                reason = f"with seed {index + 1} of {seed_count}, {run.failure.reason}"
                run.failure = replace(run.failure, reason=reason)
                self._report_progress(1 - (index - 1) / (seed_count - 1))
                return self._create_backtest(entrant, run)
            if keeps_runs:
                runs[index] = run
            log_wealths.append(float(run.log_wealth[-1]))
            self._report_progress(1 / (seed_count - 1))
        index = sorted(range(seed_count), key=log_wealths.__getitem__)[(seed_count - 1) // 2]
        median_run = runs.get(index) or self._simulate_seed(entrant, index, record_weights=True)
        return self._create_backtest(entrant, median_run, tuple(sorted(log_wealths)))

    def _simulate_seed(self, entrant: Entrant, seed_index: int, **options: Any) -> Trajectory:
        agent_seed = self._seed.derive("replay", seed_index, entrant.seed_key)
        return simulate_episode(
            [entrant],
            self._episode,
            [agent_seed],
            self._runner,
            needs_final_weights=True,
            **options,
        )[0]

    def _is_randomized(self, entrant: Entrant, first_run: Trajectory) -> bool:
        """Two seeds can agree by chance, as on one coin toss, so the first steps get more seeds."""
        is_reproducible = entrant.factory.is_reproducible
        if is_reproducible and not first_run.has_used_rng:
            return False
        steps = np.arange(min(_PROBE_STEP_COUNT, self._episode.stream.steps))
        # A sandboxed agent's draws are not observable, and each of its probes costs a process.
        has_drawn = first_run.has_used_rng and not entrant.factory.is_untrusted
        max_probe_count = self._seed_count if has_drawn else _PROBE_SEED_COUNT
        probes = (
            self._simulate_seed(entrant, index, stop_step=len(steps), sample_steps=steps)
            for index in range(min(self._seed_count, max_probe_count))
        )
        first_probe = next(probes)
        if not all(_is_same_run(first_probe, probe) for probe in probes):
            return True
        return not (is_reproducible or _is_same_run(first_run, self._simulate_seed(entrant, 1)))

    def _create_backtest(
        self, entrant: Entrant, run: Trajectory, seed_log_wealths: tuple[float, ...] = ()
    ) -> AgentBacktest:
        feedback = entrant.capabilities.feedback if entrant.capabilities else None
        agent_class, scored = entrant.factory.agent_class, slice(self._market.warmup, None)
        docstring = (agent_class and agent_class.__doc__) or ""
        log_wealth, totals = run.log_wealth[scored], run.totals
        backtest = AgentBacktest(
            entrant.name, feedback, log_wealth, run.failure, docstring=docstring
        )
        if totals is None:
            return backtest
        weights = run.executed_weights[scored]
        if source_history := self._source_history:
            decline = compute_source_decline(log_wealth, weights, self._history, source_history)
            totals = totals._replace(max_decline=decline)
        return replace(
            backtest,
            final_weights=run.final_weights,
            totals=totals,
            weights=np.ascontiguousarray(weights[:: self._stride]),
            stride=self._stride,
            seed_log_wealths=seed_log_wealths,
        )


def _is_same_run(left: Trajectory, right: Trajectory) -> bool:
    return _is_identical(left.log_wealth, right.log_wealth) and _is_identical(
        left.final_weights, right.final_weights
    )


def _is_identical(left: Array | None, right: Array | None) -> bool:
    return left is right if left is None or right is None else left.tobytes() == right.tobytes()
