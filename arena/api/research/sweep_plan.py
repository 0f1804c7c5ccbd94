"""Split a history or a tournament into training and held-out parts, and collect their results."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, cast

import numpy as np

from arena.agent import Array
from arena.api.research.episode_samples import validate_count
from arena.config.spec import TournamentSpec
from arena.core import sizes
from arena.core.errors import InputError
from arena.core.text import format_count, format_name_list
from arena.engine.entrants import Entrant, get_skip_reason
from arena.engine.sweep import SweepBatch, SweepTask
from arena.markets.historical import Historical
from arena.markets.kind import MarketKind
from arena.scoring.sweep import (
    SweepFailure,
    SweepResult,
    score_episodes,
    score_periods,
    select_folds,
)

type Combinations = Sequence[dict[str, Any]]

_MAX_DEFAULT_EPISODES = 20


class _Part(NamedTuple):
    """Episodes of one market, and the numbers of scored steps after which wealth is recorded."""

    market: MarketKind
    episodes: Sequence[int | None]
    scored_step_counts: Sequence[int]


@dataclass(frozen=True)
class SweepPlan(ABC):
    """What a sweep runs for each combination. `source` names the prices or the tournament."""

    entrant: Entrant
    source: str
    parts: Sequence[_Part]
    notes: Sequence[str]

    @property
    def markets(self) -> list[MarketKind]:
        return [part.market for part in self.parts]

    def create_tasks(self, combinations: Combinations) -> list[SweepTask]:
        """Return a task for each episode, or raise `InputError` if there is too much work."""
        count, factory = len(combinations), self.entrant.factory
        sizes.RESULTS.check_size(
            count * sum(len(part.episodes) * len(part.scored_step_counts) for part in self.parts)
        )
        tasks, cell_count, combinations = [], 0, tuple(combinations)
        for index, (market, episodes, step_counts) in enumerate(self.parts):
            step_count = market.steps + market.warmup
            cell_count += len(episodes) * step_count * market.total_asset_count
            seconds = factory.startup_seconds + step_count * factory.step_seconds
            tasks += [
                SweepTask(index, episode, 0, combinations, np.array(step_counts), seconds)
                for episode in episodes
            ]
        sizes.WORK.check_size(count * cell_count)
        return tasks

    def collect_result(
        self, combinations: Combinations, batches: Iterable[SweepBatch]
    ) -> SweepResult:
        """Combine the batches of the tasks, which may arrive in any order."""
        log_wealths = [
            np.empty((len(combinations) + 1, len(part.episodes), len(part.scored_step_counts)))
            for part in self.parts
        ]
        benchmarks = [np.empty(len(part.episodes)) for part in self.parts]
        failures: dict[int, SweepFailure] = {}
        first_keys: dict[int, tuple[int, int]] = {}
        for task, log_wealth, batch_failures, benchmark, uniform in batches:
            part_index, start = task.market_index, task.first_index
            column = self.parts[part_index].episodes.index(task.episode_index)
            log_wealths[part_index][start : start + len(log_wealth), column] = log_wealth
            if uniform is not None:
                log_wealths[part_index][-1, column] = uniform
                benchmarks[part_index][column] = benchmark
            for index, failure in batch_failures.items():
                key, previous = (part_index, column), failures.get(index)
                first_keys[index] = min(key, first_keys.get(index, key))
                if previous is None or first_keys[index] == key:
                    first = SweepFailure(failure, self._format_location(task), 0)
                else:
                    first = previous
                count = 1 + (previous.episode_count if previous else 0)
                failures[index] = first._replace(episode_count=count)
        return SweepResult(
            self.entrant.name,
            self.source,
            combinations,
            failures=dict(sorted(failures.items())),
            notes=self.notes,
            **self.score_parts(log_wealths, benchmarks),
        )

    def _format_location(self, task: SweepTask) -> str:
        name = self.parts[task.market_index].market.name
        return "" if task.episode_index is None else f"{name}, episode {task.episode_index}"

    @abstractmethod
    def score_parts(self, log_wealths: list[Array], benchmarks: list[Array]) -> dict[str, Any]:
        """Return the other fields of `SweepResult`, from an array of each kind for each part."""


@dataclass(frozen=True)
class _HistoryPlan(SweepPlan):
    """One run through the history, with wealth recorded at the end of training and of each fold."""

    is_walk_forward: bool

    def score_parts(self, log_wealths: list[Array], benchmarks: list[Array]) -> dict[str, Any]:
        ((market, _, stops),), log_wealth = self.parts, log_wealths[0][:, 0]
        dates = cast(Historical, market).cut_history().dates

        def format_interval(start: int, stop: int) -> tuple[str, str]:
            if dates is None:
                return f"period {market.warmup + start + 1}", f"period {market.warmup + stop}"
            first, last = np.datetime_as_string(dates[market.warmup :][[start, stop - 1]], "auto")
            return str(first), str(last)

        split, end, year = stops[0], stops[-1], market.observed_periods_per_year
        labels = [format_interval(*interval) for interval in pairwise(stops)]
        return {
            "metric": "log_wealth",
            "train": score_periods(log_wealth[:, 0], split / year),
            "test": score_periods(log_wealth[:, -1] - log_wealth[:, 0], (end - split) / year),
            "train_label": " to ".join(format_interval(0, split)),
            "test_label": " to ".join(format_interval(split, end)),
            "folds": select_folds(log_wealth, labels) if self.is_walk_forward else (),
        }


class _TournamentPlan(SweepPlan):
    """Its parts alternate: the training episodes of a market, and then the held-out ones."""

    def score_parts(self, log_wealths: list[Array], benchmarks: list[Array]) -> dict[str, Any]:
        fields: dict[str, Any] = {"metric": "regret_score"}
        for offset, name in enumerate(("train", "test")):
            final_log_wealths = [values[:, :, 0] for values in log_wealths[offset::2]]
            fields[name] = score_episodes(final_log_wealths, benchmarks[offset::2])
            count = sum(len(part.episodes) for part in self.parts[offset::2])
            markets = format_count(len(final_log_wealths), "market")
            fields[f"{name}_label"] = f"{format_count(count, 'episode')} of {markets}"
        return fields


def validate_holdout(holdout: float) -> None:
    """Raise `InputError` unless `holdout` leaves something on both sides."""
    if not (isinstance(holdout, float) and 0 < holdout < 1):
        raise InputError(f"holdout must be a fraction above 0 and below 1, got {holdout!r}")


def plan_history(
    entrant: Entrant, market: Historical, source: str, holdout: float, fold_count: int | None
) -> SweepPlan:
    """Hold out the last periods of a `historical` market, in `fold_count` folds if given."""
    if reason := get_skip_reason(entrant, market.family):
        raise InputError(f"{entrant.name} cannot run on prices: {reason.reason}")
    split = _count_training_items(market.steps, holdout, "periods")
    if fold_count is not None:
        validate_count("folds", fold_count)
        if fold_count > market.steps - split:
            raise InputError(
                f"folds must be at most the {market.steps - split:,} held-out periods, "
                f"got {fold_count:,}"
            )
    stops = np.linspace(split, market.steps, (fold_count or 1) + 1).round().astype(int).tolist()
    parts = [_Part(market, [None], stops)]
    return _HistoryPlan(entrant, source, parts, market.notes, fold_count is not None)


def plan_tournament(
    entrant: Entrant, spec: TournamentSpec, holdout: float, episode_count: int | None
) -> SweepPlan:
    """Hold out the last episodes of each market that `entrant` supports and can run alone."""
    skipped = [market.name for market in spec.markets if get_skip_reason(entrant, market.family)]
    parts, notes = [], [f"The agent skips {format_name_list(skipped)}."] if skipped else []
    for market in (market for market in spec.markets if market.name not in skipped):
        if market.reinvestment_rate:
            notes.append(
                f"The sweep omits '{market.name}': with a reinvestment_rate, resale prices depend "
                "on the other agents."
            )
            continue
        count = episode_count or max(2, min(market.episodes or 1, _MAX_DEFAULT_EPISODES))
        split = _count_training_items(count, holdout, "episodes")
        train, test = market, market
        if isinstance(market, Historical):
            # Windows of one history overlap, so other episodes alone would hold nothing out.
            period_count = market.scored_period_count
            boundary = _count_training_items(period_count, holdout, "periods")
            train = market.slice_periods(0, boundary)
            test = market.slice_periods(boundary, period_count)
            notes.append(
                f"In '{market.name}', training windows of {train.steps:,} steps precede the last "
                f"{period_count - boundary:,} periods, and held-out windows of {test.steps:,} "
                "steps lie within them."
            )
        parts.append(_Part(train, range(split), [train.steps]))
        parts.append(_Part(test, range(split, count), [test.steps]))
    if not parts:
        raise InputError(
            f"{spec.label} has no market to sweep {entrant.name} on. {' '.join(notes)}"
        )
    return _TournamentPlan(entrant, spec.label, parts, notes)


def _count_training_items(count: int, holdout: float, noun: str) -> int:
    if count < 2:
        raise InputError(f"a sweep needs at least 2 {noun} to hold one out, got {count}")
    return min(max(count - round(count * holdout), 1), count - 1)
