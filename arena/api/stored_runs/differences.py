"""Compare a stored run with its recomputation, and find the cause of each difference."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from arena.agent import Array
from arena.core.records import (
    OK,
    PENDING,
    STATUSES,
    MarketResults,
    ResultArrays,
    ResultKey,
    RunResults,
)
from arena.core.verification import Difference, DifferenceCause, SeriesName

LOG_WEALTH_TOLERANCE = 1e-9
"""Relative and absolute. Processors differ in the last digits of a logarithm."""
PATH_TOLERANCE = 1e-4
"""Relative and absolute. Paths are stored in float32."""
DETAIL_TOLERANCE = 1e-6
"""Relative and absolute, for the values that are stored beside a result."""
SPEED_FACTOR = 3
"""How much faster or slower than this machine the original one is assumed to be, at most."""

_TIMEOUT = STATUSES.index("timeout")


class Recompute(Protocol):
    def __call__(self, agents: Collection[str] | None, time_factor: float) -> RunResults | None:
        """Run the named agents, or all, again with the time limits multiplied by `time_factor`.

        Returns:
            The results, or None if `time_factor` is not 1 and limits cannot be enforced here.
        """


def find_market_faults(stored: RunResults, recomputed: RunResults) -> Iterator[str]:
    """Yield a sentence for each market whose data, settings, series or wealth paths differ."""
    is_format_1 = "scoring" not in stored.run.definition
    for old, new in zip(stored.markets, recomputed.markets, strict=True):
        name = old.market.name
        if old.market.data_hash != new.market.data_hash:
            yield f"The prices of '{name}' are not those that the run used."
        expected = replace(new.market, notes=old.market.notes, data_hash=old.market.data_hash)
        if is_format_1:
            expected = replace(expected, is_public=False, sample_steps=old.market.sample_steps)
        if old.market != expected:
            yield f"The market '{name}' is not stored as the run defines it."
        elif old.group_results.keys() != new.group_results.keys():
            yield f"The market '{name}' has other groups when it is recomputed."
        elif old.uniform is None and not is_format_1:
            yield f"The market '{name}' lacks the results of uniform weights."
        elif not is_format_1 and not _has_same_details(old, new, old.finance, new.finance):
            yield f"The finance metrics of '{name}' are not those of its results."
        elif not _has_same_details(old, new, old.group_uniform, new.group_uniform):
            yield f"The results of uniform weights in the groups of '{name}' differ."
        elif stored.finished and not _has_same_paths(old, new):
            yield f"The wealth paths of '{name}' are not those of its results."


def compare_results(stored: RunResults, recomputed: RunResults) -> tuple[int, list[Difference]]:
    """Return the number of agents' results that were compared, and the results that differ."""
    compared_count, differences = 0, []
    new_series = _index_series(recomputed)
    for name, old in _index_series(stored).items():
        new = new_series.get(name)
        if new is None or new.status.shape != old.status.shape:
            continue  # find_market_faults reports it.
        is_compared = (new.status != PENDING) & ((old.status != PENDING) | stored.finished)
        compared_count += 0 if name.is_reference else int(is_compared.sum())
        differences += [
            Difference(name, episode, _get_result(old, episode), _get_result(new, episode))
            for episode in np.flatnonzero(is_compared & ~_match_results(old, new)).tolist()
        ]
    return compared_count, differences


def explain_differences(
    differences: list[Difference], stored: RunResults, recomputed: RunResults, recompute: Recompute
) -> list[Difference]:
    """Return `differences` with their causes, which further runs of the affected agents show.

    A stored timeout is due to the machine's speed if it recurs under shorter limits. A new timeout
    is, if longer limits restore the stored result. An agent is nondeterministic if two
    recomputations disagree.
    """
    installed_agents = {agent.name for agent in stored.agents if agent.is_installed}
    had_limits = stored.run.definition["isolation"] != "in-process"
    limited_agents = {agent.name for agent in stored.agents if had_limits and agent.is_submission}
    stored_series, new_series = _index_series(stored), _index_series(recomputed)
    disturbed_episodes = {
        (name.market, episode)
        for series in (stored_series, new_series)
        for name, arrays in series.items()
        if name.agent in limited_agents
        for episode in np.flatnonzero(arrays.status == _TIMEOUT).tolist()
    }
    causes: dict[Difference, DifferenceCause] = {}

    def recompute_series(
        selected: Iterable[Difference], time_factor: float
    ) -> dict[SeriesName, ResultArrays] | None:
        names = {difference.series for difference in selected}
        if not names:
            return {}
        needs_all = any(name.mode for name in names)
        results = recompute(None if needs_all else {name.agent for name in names}, time_factor)
        return None if results is None else _index_series(results)

    stored_timeouts = [d for d in differences if d.stored == "timeout"]
    plausible_timeouts = [d for d in stored_timeouts if d.series.agent in limited_agents]
    causes |= dict.fromkeys(stored_timeouts, "false-timeout")
    strict = recompute_series(plausible_timeouts, 1 / SPEED_FACTOR)
    for difference in plausible_timeouts:
        if strict is None or _look_up_result(strict, difference) == "timeout":
            causes[difference] = "machine-speed"

    new_timeouts = [d for d in differences if d.recomputed == "timeout"]
    lenient = recompute_series(new_timeouts, SPEED_FACTOR) or {}
    for difference in new_timeouts:
        result = _look_up_result(lenient, difference)
        if _is_same_result(result, difference.stored):
            causes[difference] = "machine-speed"
        elif result == "timeout":
            causes[difference] = "persistent-timeout"

    # The timeout of any agent in a group changes the results that depend on the group.
    for difference in differences:
        name = difference.series
        if name.mode and (name.market, difference.episode) in disturbed_episodes:
            causes.setdefault(difference, "machine-speed")

    remaining = [d for d in differences if d not in causes and not d.series.is_reference]
    repeated = recompute_series(remaining, 1) or {}
    unstable_series = {
        name
        for name in {difference.series for difference in remaining} & repeated.keys()
        if not _match_results(new_series[name], repeated[name], ignore_timeouts=True).all()
    }
    culprits = {name.agent for name in unstable_series if name.mode is None}
    culprits = culprits or {name.agent for name in unstable_series} - installed_agents
    culprits = culprits or {name.agent for name in unstable_series}
    for difference in remaining:
        if difference.series.agent in culprits:
            causes[difference] = "nondeterministic"
        elif culprits and difference.series.mode:
            causes[difference] = "nondeterministic-opponent"

    is_same_engine = stored.run.versions == recomputed.run.versions
    default: DifferenceCause = "unexplained" if is_same_engine else "engine-version"
    return [d._replace(cause=causes.get(d, default)) for d in differences]


def _index_series(results: RunResults) -> dict[SeriesName, ResultArrays]:
    agent_names = [agent.name for agent in results.agents]
    series = {}
    for market_results in results.markets:
        market = market_results.market
        references = {market.benchmark: market_results.benchmark, "uniform": market_results.uniform}
        for name, log_wealth in references.items():
            if log_wealth is not None:
                status = np.where(np.isnan(log_wealth), PENDING, OK).astype(np.int8)
                reference = SeriesName(market.name, name, is_reference=True)
                series[reference] = ResultArrays(status, log_wealth)
        for name, status, log_wealth in zip(agent_names, *market_results.solo, strict=True):
            series[SeriesName(market.name, name)] = ResultArrays(status, log_wealth)
        for key, arrays in market_results.group_results.items():
            opponent = None if key.opponent is None else agent_names[key.opponent]
            agent = agent_names[key.agent or 0]
            series[SeriesName(market.name, agent, key.mode, opponent)] = arrays
    return series


def _match_results(
    first: ResultArrays, second: ResultArrays, *, ignore_timeouts: bool = False
) -> NDArray[np.bool_]:
    tolerances = (LOG_WEALTH_TOLERANCE, LOG_WEALTH_TOLERANCE)
    is_close = np.isclose(first.log_wealth, second.log_wealth, *tolerances, equal_nan=True)
    matches: NDArray[np.bool_] = is_close & (first.status == second.status)
    if ignore_timeouts:
        matches |= (first.status == _TIMEOUT) | (second.status == _TIMEOUT)
    return matches


def _match_finished(
    stored: MarketResults, recomputed: MarketResults, key: ResultKey
) -> NDArray[np.bool_]:
    """Return the episodes that an agent finished with the same result; the rest differ anyway."""
    old, new = stored.get_series(key), recomputed.get_series(key)
    matches: NDArray[np.bool_] = _match_results(old, new) & (old.status == OK)
    return matches


def _has_same_details(
    stored: MarketResults,
    recomputed: MarketResults,
    old: Mapping[ResultKey, Array],
    new: Mapping[ResultKey, Array],
) -> bool:
    for key in old.keys() & new.keys():
        mask = _match_finished(stored, recomputed, key)
        if not np.allclose(
            old[key][mask], new[key][mask], DETAIL_TOLERANCE, DETAIL_TOLERANCE, True
        ):
            return False
    return True


def _has_same_paths(stored: MarketResults, recomputed: MarketResults) -> bool:
    """Compare the paths of the episodes that end at the same log wealth; the rest differ anyway."""
    if stored.market.sample_steps != recomputed.market.sample_steps:
        return True
    for key in stored.paths.keys() & recomputed.paths.keys():
        old, new = stored.paths[key], recomputed.paths[key]
        is_close = np.isclose(old, new, PATH_TOLERANCE, PATH_TOLERANCE)
        if key.agent is None:
            is_comparable = is_close[:, -1]
        else:
            is_comparable = _match_finished(stored, recomputed, key)[: len(old)]
        if not is_close[is_comparable].all():
            return False
    return True


def _get_result(arrays: ResultArrays, episode: int) -> float | str:
    status = int(arrays.status[episode])
    if status == OK:
        return float(arrays.log_wealth[episode])
    return "missing" if status == PENDING else STATUSES[status]


def _look_up_result(series: dict[SeriesName, ResultArrays], difference: Difference) -> float | str:
    arrays = series.get(difference.series)
    return "missing" if arrays is None else _get_result(arrays, difference.episode)


def _is_same_result(first: float | str, second: float | str) -> bool:
    if isinstance(first, str) or isinstance(second, str):
        return first == second
    return bool(np.isclose(first, second, LOG_WEALTH_TOLERANCE, LOG_WEALTH_TOLERANCE))
