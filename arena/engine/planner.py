"""Create the tasks that compute the results which a tournament needs and does not have."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from arena.core import sizes
from arena.core.records import EpisodeResult, Mode, ResultKey, StoredStatuses
from arena.core.seeds import Seed
from arena.engine.compilation import CompileTask, create_compile_tasks
from arena.engine.entrants import Entrant, get_skip_reason
from arena.engine.keys import compute_entrant_key, compute_market_key, compute_series_keys
from arena.engine.tasks import EpisodeTask
from arena.markets.kind import MarketKind
from arena.sandbox.config import SandboxConfig

type StatusLoader = Callable[[str, int], StoredStatuses]
"""Returns the stored statuses for a series key, of the episodes below a count."""

_REFERENCE_SECONDS = 1e-4
_ASSET_STEP_SECONDS = 1e-8
_CLEARING_STEP_SECONDS = 2e-8
_RESULT_SECONDS = 5e-6


def validate_tournament_size(
    markets: Sequence[MarketKind], entrants: Sequence[Entrant], modes: Sequence[Mode]
) -> None:
    """Raise `InputError` if the tournament exceeds one of the limits in `core.sizes`."""
    entrant_count = len(entrants)
    interactive_count = sum(entrant.is_interactive for entrant in entrants)
    submission_count = sum(entrant.factory.is_untrusted for entrant in entrants)
    opponent_count = entrant_count - 1 if "round-robin" in modes else 0
    totals = Counter[sizes.SizeLimit]()
    for market in markets:
        episode_count = market.episodes or 0
        cell_count = (market.steps + market.warmup) * market.total_asset_count
        series_count = entrant_count + interactive_count * opponent_count
        if market.reinvestment_rate:
            series_count = entrant_count * (2 + opponent_count)
            sizes.GROUP_CELLS.check_size(entrant_count * cell_count)
        totals[sizes.RESULTS] += episode_count * series_count
        totals[sizes.SERIES] += series_count
        totals[sizes.WORK] += episode_count * series_count * cell_count
        totals[sizes.PAIRINGS] += episode_count * entrant_count * opponent_count // 2
        if market.reinvestment_rate:
            totals[sizes.RECORDED_CELLS] += submission_count * episode_count * cell_count
        if interactive_count:
            totals[sizes.INTERACTIVE_CELLS] = max(totals[sizes.INTERACTIVE_CELLS], cell_count)
    for limit, total in totals.items():
        limit.check_size(total)


def plan_tasks(
    markets: Sequence[MarketKind],
    entrants: Sequence[Entrant],
    modes: Sequence[Mode],
    seed: Seed,
    sandbox_config: SandboxConfig,
    load_statuses: StatusLoader,
) -> TaskPlan:
    """Hash the inputs of every result of the screened `entrants`, and omit those that are stored.

    Raises:
        InputError: The tournament is too large.
    """
    validate_tournament_size(markets, entrants, modes)
    entrant_keys = [compute_entrant_key(entrant, sandbox_config) for entrant in entrants]
    plans = []
    for index, market in enumerate(markets):
        market_key, is_cleared = compute_market_key(market, seed), market.reinvestment_rate > 0
        keys = compute_series_keys(market_key, entrants, entrant_keys, modes, is_cleared)
        plans.append(_MarketPlan(index, market, entrants, entrant_keys, keys, load_statuses))
    return TaskPlan(plans, entrants)


@dataclass(frozen=True)
class TaskPlan:
    """The missing results of a tournament. Its methods are the phases of a run, in order."""

    _markets: list[_MarketPlan]
    _entrants: Sequence[Entrant]

    @property
    def series_keys(self) -> list[dict[ResultKey, str]]:
        """For each market, the cache key of each result series."""
        return [market.series_keys for market in self._markets]

    @property
    def total_count(self) -> int:
        """The number of agents' results in the finished run."""
        return sum(market.total_count for market in self._markets)

    @property
    def reused_count(self) -> int:
        """The number of agents' results that were stored before the run."""
        return sum(market.reused_count for market in self._markets)

    def iter_skipped_results(self) -> Iterator[list[EpisodeResult]]:
        """Yield the results of each agent that runs no episode of a market."""
        for market in self._markets:
            yield from market.iter_skipped_results()

    def create_compile_tasks(self) -> list[CompileTask]:
        """Create the tasks that compile what the missing results need."""
        markets = {plan.index: plan.market for plan in self._markets}
        runs = ((plan.index, key.agent) for plan in self._markets for key, _ in plan.iter_gaps())
        return create_compile_tasks(markets, dict(enumerate(self._entrants)), runs)

    def create_solo_tasks(self) -> list[EpisodeTask]:
        """Create the tasks for the references and the non-interactive agents."""
        tasks = (task for market in self._markets for task in market.iter_solo_tasks())
        # A submission's tasks are adjacent, so that a worker imports it once for all markets.
        return sorted(tasks, key=lambda t: (0, min(t.capabilities)) if t.is_sequential else (1, 0))

    def create_group_tasks(self) -> list[EpisodeTask]:
        """Create the tasks for the groups. The solo results must be stored first."""
        return [task for market in self._markets for task in market.iter_group_tasks()]


@dataclass
class _MarketPlan:
    index: int
    market: MarketKind
    entrants: Sequence[Entrant]
    entrant_keys: Sequence[str]
    series_keys: dict[ResultKey, str]
    load_statuses: StatusLoader

    def __post_init__(self) -> None:
        episode_count = self.market.episodes or 0
        self.total_count = self.reused_count = 0
        self._timeout_counts = Counter[str]()
        # Of the result keys that share a series, this has only the first.
        self._missing: dict[ResultKey, tuple[range, ...]] = {}
        gaps_by_series: dict[str, tuple[range, ...]] = {}
        for key, series_key in self.series_keys.items():
            if series_key not in gaps_by_series:
                statuses = self.load_statuses(series_key, episode_count)
                missing_episodes = (i for i in range(episode_count) if i not in statuses)
                if gaps := gaps_by_series.setdefault(series_key, _find_ranges(missing_episodes)):
                    self._missing[key] = gaps
                    earlier = [statuses[i][0] for i in range(gaps[0].start)]
                    self._timeout_counts[series_key] = earlier.count("timeout")
            if key.agent is not None:
                self.total_count += episode_count
                self.reused_count += episode_count - sum(map(len, gaps_by_series[series_key]))

    def iter_skipped_results(self) -> Iterator[list[EpisodeResult]]:
        for key, gaps in self._missing.items():
            if key.agent is not None and self._is_skipped(key.agent):
                failure = get_skip_reason(self.entrants[key.agent], self.market.family)
                series_key = self.series_keys[key]
                yield [EpisodeResult(series_key, i, None, b"", failure) for g in gaps for i in g]

    def iter_solo_tasks(self) -> Iterator[EpisodeTask]:
        """Installed agents share a task, which draws each episode once. Others get their own."""
        keys_by_task: dict[tuple[int | None, range], list[ResultKey]] = defaultdict(list)
        for key, gap in self.iter_gaps():
            if not self._is_in_group_task(key):
                is_shared = key.agent is None or self.entrants[key.agent].factory.is_installed
                keys_by_task[None if is_shared else key.agent, gap].append(key)
        for (_, gap), keys in keys_by_task.items():
            yield self._create_task(gap, keys, [k.agent for k in keys if k.agent is not None], {})

    def iter_group_tasks(self) -> Iterator[EpisodeTask]:
        keys_by_gap: dict[range, list[ResultKey]] = defaultdict(list)
        for key, gap in self.iter_gaps():
            if self._is_in_group_task(key):
                keys_by_gap[gap].append(key)
        for gap, keys in keys_by_gap.items():
            participants = {i for key in keys for i in (key.agent, key.opponent) if i is not None}
            if any(key.mode == "free-for-all" for key in keys):
                participants = set(range(len(self.entrants)))
            # The name comes first, because the key of a user's class differs in every run.
            indices = sorted(
                (index for index in participants if not self._is_skipped(index)),
                key=lambda i: (
                    self.entrants[i].seed_key,
                    self.entrant_keys[i],
                    self.entrants[i].initial_wealth,
                ),
            )
            yield self._create_task(gap, keys, indices, self._load_stop_steps(indices, gap.stop))

    def _is_in_group_task(self, key: ResultKey) -> bool:
        """Only a submission's weights are stored, so other agents run where groups are cleared."""
        if key.agent is None or not self.market.reinvestment_rate:
            return key.mode is not None
        return key.mode is not None or not self.entrants[key.agent].factory.is_untrusted

    def _load_stop_steps(
        self, indices: list[int], episode_count: int
    ) -> dict[tuple[int, int], int]:
        """Find where solo runs exceeded a limit, which a second run might do at another step."""
        return {
            (index, episode): step or 0
            for index in indices
            if self.entrants[index].factory.is_untrusted
            and (series_key := self.series_keys.get(ResultKey(index)))
            for episode, (status, step) in self.load_statuses(series_key, episode_count).items()
            if status in ("timeout", "memory")
        }

    def iter_gaps(self) -> Iterator[tuple[ResultKey, range]]:
        for key, gaps in self._missing.items():
            if key.agent is None or not self._is_skipped(key.agent):
                yield from ((key, gap) for gap in gaps)

    def _is_skipped(self, index: int) -> bool:
        return get_skip_reason(self.entrants[index], self.market.family) is not None

    def _create_task(
        self,
        episodes: range,
        keys: list[ResultKey],
        indices: list[int],
        stop_steps: dict[tuple[int, int], int],
    ) -> EpisodeTask:
        series_keys = {key: self.series_keys[key] for key in keys}
        is_solo = all(key.mode is None for key in keys)
        is_cleared = self.market.reinvestment_rate > 0 and not is_solo
        scored = [self.entrants[key.agent] for key in keys if key.agent is not None]
        recorded_series, seconds = {}, 0.0
        if is_cleared:
            seconds = len(keys) * (_RESULT_SECONDS + _CLEARING_STEP_SECONDS * self.market.steps)
            scored = [entrant for entrant in scored if entrant.is_interactive]
            recorded_series = {
                index: series_key
                for index in indices
                if self.entrants[index].factory.is_untrusted
                and (series_key := self.series_keys.get(ResultKey(index)))
            }
        rerun = [self.entrants[i] for i in indices if not is_solo and i not in recorded_series]
        seconds += sum(map(self._estimate_seconds, scored + rerun))
        return EpisodeTask(
            self.index,
            episodes,
            series_keys,
            {i: capabilities for i in indices if (capabilities := self.entrants[i].capabilities)},
            episode_cost=seconds or _REFERENCE_SECONDS,
            is_sequential=any(entrant.factory.is_untrusted for entrant in scored),
            timeout_counts=Counter(
                {key: count for key in series_keys.values() if (count := self._timeout_counts[key])}
            ),
            stop_steps=stop_steps,
            recorded_series=recorded_series,
        )

    def _estimate_seconds(self, entrant: Entrant) -> float:
        market, factory = self.market, entrant.factory
        step_seconds = factory.step_seconds + _ASSET_STEP_SECONDS * market.total_asset_count
        return factory.startup_seconds + step_seconds * (market.steps + market.warmup)


def _find_ranges(values: Iterable[int]) -> tuple[range, ...]:
    """Group increasing integers into ranges of consecutive ones."""
    groups = groupby(enumerate(values), lambda item: item[1] - item[0])
    runs = ([value for _, value in group] for _, group in groups)
    return tuple(range(run[0], run[-1] + 1) for run in runs)
