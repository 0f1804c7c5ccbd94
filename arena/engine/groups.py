"""Compute the results of one `EpisodeTask` in one episode: solo, or in groups."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Protocol, cast

import numpy as np

from arena.agent import Array
from arena.compiled.aggregation import AggregatePortfolio, create_empty_aggregate, merge_aggregates
from arena.core.errors import Failure
from arena.core.finance import compute_finance_metrics
from arena.core.recordings import PriceRecording, pack_array, unpack_array
from arena.core.records import EpisodeResult, ResultKey, pack_path
from arena.engine.aggregation import aggregate_trajectory
from arena.engine.context import WorkerContext
from arena.engine.entrants import Entrant
from arena.engine.references import simulate_reference
from arena.engine.session import Trajectory
from arena.engine.simulation import SampleSteps
from arena.engine.timeouts import FORFEIT, MAX_TIMEOUTS
lazy from arena.engine.clearing import EpisodeClearing
lazy from arena.markets.fundamentals import compute_fundamental_values

type KeyedResults = Iterator[tuple[ResultKey, EpisodeResult]]

_MAX_PRICE_POINTS = 250


class TaskInputs(Protocol):
    """The attributes of an `EpisodeTask` that running one of its episodes needs."""

    @property
    def market_index(self) -> int: ...
    @property
    def series_keys(self) -> dict[ResultKey, str]: ...
    @property
    def stop_steps(self) -> dict[tuple[int, int], int]: ...
    @property
    def recordings(self) -> dict[int, dict[int, bytes | Failure]]: ...


class EpisodeRun:
    """The simulations of one task in one episode, where agents do not move each other's returns."""

    def __init__(
        self,
        task: TaskInputs,
        worker: WorkerContext,
        entrants: dict[int, Entrant],
        episode_index: int,
        timeout_counts: Counter[str],
        scored_step_counts: SampleSteps,
    ) -> None:
        self._task, self._worker, self._entrants = task, worker, entrants
        self._episode_index = episode_index
        self._forfeited_series = {key for key, n in timeout_counts.items() if n >= MAX_TIMEOUTS}
        self._market = worker.run_context.markets[task.market_index]
        self._periods_per_year = self._market.observed_periods_per_year
        self._episode = worker.run_context.draw_episode(task.market_index, episode_index)
        self._scored_step_counts = scored_step_counts
        self._sample_steps = self._scored_step_counts - 1 + self._episode.stream.warmup

    def run_solo(self, deadline: float) -> KeyedResults:
        """Yield solo results and references, until `time.monotonic` passes `deadline`."""
        for key in self._task.series_keys:
            if key.agent is None:
                benchmark, step_counts = self._market.benchmark, self._scored_step_counts
                trajectory = simulate_reference(key, self._episode, benchmark, step_counts)
                yield key, self._create_result(key, trajectory)
            else:
                yield from self._run_group([key])
            if time.monotonic() > deadline:
                return

    def run_groups(self) -> KeyedResults:
        """Record each non-interactive agent once, and run the interactive ones against that."""
        stream, keys = self._episode.stream, self._task.series_keys
        interactive = [index for index, e in self._entrants.items() if e.is_interactive]
        free_for_all = [ResultKey(index, "free-for-all") for index in interactive]
        aggregate = None
        if keys.keys() & free_for_all:
            aggregate = create_empty_aggregate(stream.steps, stream.n_assets)
        opponents = [key.opponent for key in keys if key.mode == "round-robin"]
        for opponent in dict.fromkeys([*self._entrants, *opponents]):
            candidates = (ResultKey(index, "round-robin", opponent) for index in interactive)
            pairings = [key for key in candidates if key in keys]
            if opponent in interactive:
                for key in pairings:
                    mirror = ResultKey(opponent, "round-robin", key.agent)
                    pair = sorted([key, mirror], key=lambda k: interactive.index(k.agent or 0))
                    if pair[0] == key or mirror not in keys:
                        yield from self._run_group(pair)
            elif pairings or aggregate is not None:
                recording = None if opponent is None else self._record_opponent(opponent)
                if recording is not None and aggregate is not None:
                    merge_aggregates(aggregate, recording)
                for key in pairings:
                    yield from self._run_group([key], recording)
        if aggregate is not None:
            yield from self._run_group(free_for_all, aggregate)

    def _record_opponent(self, index: int) -> AggregatePortfolio | None:
        stop_step = self._task.stop_steps.get((index, self._episode_index))
        if index not in self._entrants or stop_step == 0:
            return None
        entrant, warmup = self._entrants[index], self._episode.stream.warmup
        (trajectory,) = self._simulate_entrants([entrant], record_weights=True, stop_step=stop_step)
        return aggregate_trajectory(trajectory, warmup, entrant.initial_wealth)

    def _run_group(
        self, keys: list[ResultKey], opponents: AggregatePortfolio | None = None
    ) -> KeyedResults:
        entrants = [self._get_entrant(key) for key in keys]
        # Clearing reads a submission's weights from the database, so that it runs only once.
        needs_weights = self._market.reinvestment_rate > 0 and entrants[0].factory.is_untrusted
        trajectories = self._simulate_entrants(
            entrants,
            sample_steps=self._sample_steps,
            opponents=opponents,
            record_weights=needs_weights,
        )
        for key, trajectory in zip(keys, trajectories, strict=True):
            if key in self._task.series_keys:
                result = self._create_result(key, trajectory)
                if trajectory.weights is not None and not trajectory.failure:
                    result = result._replace(recording=pack_array(trajectory.weights))
                yield key, result

    def _get_entrant(self, key: ResultKey) -> Entrant:
        entrant = self._entrants[key.agent or 0]
        has_forfeited = self._task.series_keys.get(key) in self._forfeited_series
        return replace(entrant, failure=FORFEIT) if has_forfeited else entrant

    def _simulate_entrants(self, entrants: list[Entrant], **options: Any) -> list[Trajectory]:
        derive_seed, market_index = (
            self._worker.run_context.derive_agent_seed,
            self._task.market_index,
        )
        seeds = [derive_seed(market_index, self._episode_index, entrant) for entrant in entrants]
        return self._worker.simulate_episode(entrants, self._episode, seeds, **options)

    def _create_result(self, key: ResultKey, trajectory: Trajectory) -> EpisodeResult:
        failure, log_wealth = trajectory.failure, trajectory.log_wealth
        path = b"" if failure and failure.step is None else pack_path(log_wealth)
        final_log_wealth = None if failure else float(log_wealth[-1])
        totals, periods_per_year = trajectory.totals, self._periods_per_year
        metrics = None if totals is None else compute_finance_metrics(totals, periods_per_year)
        series_key = self._task.series_keys[key]
        return EpisodeResult(
            series_key, self._episode_index, final_log_wealth, path, failure, metrics
        )


class ClearedEpisodeRun(EpisodeRun):
    """The simulations of one task in one episode of long-lived assets.

    A row is an entrant's position in the task, which does not depend on the order of entry.
    """

    def run_groups(self) -> KeyedResults:
        """Record each non-interactive agent once, and clear every group separately."""
        keys, indices = self._task.series_keys, list(self._entrants)
        rows: dict[int | None, int] = {index: row for row, index in enumerate(indices)}
        pairs: dict[tuple[int, ...], list[ResultKey]] = {}
        for key in keys:
            if key.mode == "round-robin":  # An opponent that skips the market has no row.
                row, opponent_row = rows[key.agent], rows.get(key.opponent)
                pair = (row,) if opponent_row is None else tuple(sorted((row, opponent_row)))
                pairs.setdefault(pair, []).append(key)
        failures: dict[int, Failure] = {}
        for row, index in enumerate(indices):
            if not self._entrants[index].is_interactive:
                yield from self._record_weights(row, index, failures)
        if free_for_all := [key for key in keys if key.mode == "free-for-all"]:
            yield from self._clear_group(range(len(indices)), free_for_all, failures)
        unrecorded = {rows[i] for i, e in self._entrants.items() if e.is_interactive} | {*failures}
        recorded_pairs = [p for p in pairs if len(p) == 2 and unrecorded.isdisjoint(p)]
        if recorded_pairs:  # One compiled call clears them all.
            final_step = self._scored_step_counts[-1:]
            log_wealths = self._clearing.compute_log_wealth(recorded_pairs, final_step)[..., 0]
            for pair, values in zip(recorded_pairs, log_wealths.tolist(), strict=True):
                for key in pairs.pop(pair):
                    log_wealth = values[pair.index(rows[key.agent])]
                    yield key, self._create_group_result(key, log_wealth, values[-1])
        for pair, pair_keys in pairs.items():
            yield from self._clear_group(pair, pair_keys, failures)

    @cached_property
    def _clearing(self) -> EpisodeClearing:
        wealths = [entrant.initial_wealth for entrant in self._entrants.values()]
        return EpisodeClearing(self._episode, self._market.benchmark, wealths)

    def _record_weights(self, row: int, index: int, failures: dict[int, Failure]) -> KeyedResults:
        """Set an agent's weights or failure, and yield its solo result if the task includes it."""
        stored = self._task.recordings.get(self._episode_index, {}).get(index)
        outcome = unpack_array(stored) if isinstance(stored, bytes) else stored
        if outcome is None:
            (trajectory,) = self._simulate_entrants(
                [self._entrants[index]], sample_steps=self._sample_steps, record_weights=True
            )
            outcome = trajectory.failure or cast(Array, trajectory.weights)
            if (key := ResultKey(index)) in self._task.series_keys:
                yield key, self._create_result(key, trajectory)
        if isinstance(outcome, Failure):
            failures[row] = outcome
        else:
            self._clearing.set_weights(row, outcome)

    def _clear_group(
        self, rows: Sequence[int], keys: list[ResultKey], solo_failures: dict[int, Failure]
    ) -> KeyedResults:
        """Run the group's interactive agents, and clear it without the agents that failed."""
        indices, entrants = list(self._entrants), list(self._entrants.values())
        key_rows = {key: indices.index(key.agent or 0) for key in keys}
        failures = solo_failures | {
            row: FORFEIT
            for key, row in key_rows.items()
            if entrants[row].is_interactive and self._get_entrant(key).failure
        }
        group = [row for row in rows if row not in failures]
        failures |= self._clearing.run_interactive_agents(
            group,
            [row for row in group if entrants[row].is_interactive],
            lambda live, **options: self._simulate_entrants(
                [entrants[row] for row in live], sample_steps=self._sample_steps, **options
            ),
        )
        group = [row for row in group if row not in failures]
        has_paths, recording = keys[0].mode == "free-for-all", b""
        if group:
            (paths,) = self._clearing.compute_log_wealth([group], self._scored_step_counts)
            if has_paths and self._episode_index == 0:
                recording = self._record_prices(group).pack()
        for key, row in key_rows.items():
            if row in failures:
                series_key = self._task.series_keys[key]
                yield key, EpisodeResult(series_key, self._episode_index, None, b"", failures[row])
                continue
            path = paths[group.index(row)]
            result = self._create_group_result(key, float(path[-1]), float(paths[-1, -1]))
            if has_paths:  # The prices are stored once, with the first result.
                result, recording = result._replace(path=pack_path(path), recording=recording), b""
            yield key, result

    def _create_group_result(
        self, key: ResultKey, log_wealth: float, uniform_log_wealth: float
    ) -> EpisodeResult:
        return EpisodeResult(
            self._task.series_keys[key],
            self._episode_index,
            log_wealth,
            b"",
            uniform_log_wealth=uniform_log_wealth,
        )

    def _record_prices(self, group: list[int]) -> PriceRecording:
        stream, (_, prices) = self._episode.stream, self._clearing.compute_history(group)
        steps = np.unique(np.linspace(0, len(prices) - 1, _MAX_PRICE_POINTS).round().astype(int))
        values = compute_fundamental_values(stream, self._market.reinvestment_rate)
        return PriceRecording(steps, prices[steps], values[stream.warmup + steps])
