"""Run one group through one episode, and keep its shares and prices at every step."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from arena.agent import Array
from arena.compiled.aggregation import AggregatePortfolio, create_empty_aggregate, merge_aggregates
from arena.core import sizes
from arena.core.errors import Failure
from arena.core.records import Benchmark
from arena.engine.aggregation import aggregate_trajectory
from arena.engine.clearing import EpisodeClearing
from arena.engine.context import RunContext, WorkerContext
from arena.engine.entrants import Entrant
from arena.engine.scheduler import use_worker_settings
from arena.engine.screening import screen_entrants
from arena.engine.session import Trajectory
from arena.markets.episode import Episode
from arena.markets.stream import Stream

type MemberSimulator = Callable[..., list[Trajectory]]
"""Takes a list of entrant indices and options of `Simulation`, and simulates them together."""


class GroupHistory(NamedTuple):
    """One episode of a group. Its arrays cover the scored steps, and leave out failed agents.

    Attributes:
        trajectories: One per entrant. With long-lived assets, the log wealth of an agent that
            finished is ln(share / initial share).
        shares: Before each step and after the last, in shape (steps + 1, agents).
        prices: In shape (steps, assets). On arrow, the clearing prices, or NaN if all agents
            failed. On prices, the market's own before each step, starting from 1.
        references: With long-lived assets, the final log wealth of uniform weights and of the
            benchmark, as investors too small to move prices.
    """

    trajectories: list[Trajectory]
    shares: Array
    prices: Array
    references: tuple[float, float] | None


def simulate_group(
    entrants: Sequence[Entrant], episode: Episode, benchmark: Benchmark, simulate: MemberSimulator
) -> GroupHistory:
    """Run each non-interactive entrant alone, last first, and then the interactive ones together.

    Args:
        entrants: The screened members.
        episode: The episode.
        benchmark: The market's benchmark.
        simulate: Must record the weights and the log wealth at every step.
    """
    stream, references = episode.stream, None
    wealths = np.array([entrant.initial_wealth for entrant in entrants])
    live = [index for index, entrant in enumerate(entrants) if entrant.is_interactive]
    by_index = {i: simulate([i])[0] for i in reversed(range(len(entrants))) if i not in live}

    def simulate_live(indices: list[int], **options: Any) -> list[Trajectory]:
        results = simulate(indices, **options)
        by_index.update(zip(indices, results, strict=True))
        return results

    def list_finished() -> list[int]:
        return sorted(i for i, trajectory in by_index.items() if not trajectory.failure)

    prices = np.full((stream.steps - stream.warmup, stream.n_assets), np.nan)
    if episode.reinvestment_rate:
        clearing = EpisodeClearing(episode, benchmark, wealths.tolist())
        for index in list_finished():
            clearing.set_weights(index, cast(Array, by_index[index].weights))
        clearing.run_interactive_agents(sorted([*list_finished(), *live]), live, simulate_live)
        if group := list_finished():
            gains, prices = clearing.compute_history(group)
            references = gains[-2, -1], gains[-1, -1]
            for index, path in zip(group, gains, strict=False):
                log_wealth = np.append(by_index[index].log_wealth[: stream.warmup], path)
                by_index[index] = replace(by_index[index], log_wealth=log_wealth)
    else:
        if live:  # They observe a failed agent until it fails.
            simulate_live(live, opponents=_aggregate_members(stream, by_index, wealths))
        if stream.family == "prices":
            prices[0], prices[1:] = 1, stream.values[stream.warmup : -1].cumprod(axis=0)
        elif finished := {index: by_index[index] for index in list_finished()}:
            prices = _aggregate_members(stream, finished, wealths).weights[stream.warmup :]
    shares = np.zeros((len(prices) + 1, len(entrants)))
    if group := list_finished():
        paths = np.array([np.append(0, by_index[i].log_wealth[stream.warmup :]) for i in group])
        # scipy's softmax would add 0.2 s of imports to `arena check`.
        log_wealths = paths.T + np.log(wealths[group])
        relative_wealths = np.exp(log_wealths - log_wealths.max(axis=1, keepdims=True))
        shares[:, group] = relative_wealths / relative_wealths.sum(axis=1, keepdims=True)
    return GroupHistory([by_index[i] for i in range(len(entrants))], shares, prices, references)


def _aggregate_members(
    stream: Stream, trajectories: Mapping[int, Trajectory], wealths: Array
) -> AggregatePortfolio:
    total = create_empty_aggregate(stream.steps, stream.n_assets)
    for index, trajectory in sorted(trajectories.items()):
        merge_aggregates(total, aggregate_trajectory(trajectory, stream.warmup, wealths[index]))
    return total


def rerun_free_for_all(
    context: RunContext,
    market_index: int,
    episode_index: int,
    failures: Mapping[int, Failure],
    episode: Episode | None = None,
    **extra_options: Any,
) -> GroupHistory:
    """Run one episode of a tournament's free-for-all again, in this process.

    Args:
        context: The run. Its entrants are numbered from 0, as the result's agents are.
        market_index: The market.
        episode_index: The episode.
        failures: The episode's stored failures, by entrant index. They are kept, because a time
            limit need not be reached a second time.
        episode: Replaces the episode that the seed gives.
        extra_options: Further options of each `simulate_episode`.

    Raises:
        InputError: The weights of all agents would not fit in memory.
    """
    market, worker = context.markets[market_index], WorkerContext(context)
    step_count = episode.stream.steps if episode else market.steps + market.warmup
    sizes.GROUP_CELLS.check_size(len(context.entrants) * step_count * market.total_asset_count)
    episode = episode or context.draw_episode(market_index, episode_index)
    # The tournament sums portfolios in this order, and interactive agents can amplify rounding.
    order = sorted(context.entrants, key=lambda index: context.entrants[index].seed_key)
    stored = {row: failures[index] for row, index in enumerate(order) if index in failures}

    def simulate(rows: list[int], **options: Any) -> list[Trajectory]:
        members = [entrants[row] for row in rows]
        seeds = [context.derive_agent_seed(market_index, episode_index, e) for e in members]
        failure = stored.get(rows[0])
        if failure and failure.status in ("timeout", "memory") and not members[0].is_interactive:
            options["stop_step"] = failure.step
        options |= extra_options
        results = worker.simulate_episode(members, episode, seeds, record_weights=True, **options)
        return [
            replace(trajectory, failure=stored.get(row, trajectory.failure))
            for row, trajectory in zip(rows, results, strict=True)
        ]

    with use_worker_settings(), worker.runner:
        entrants = screen_entrants((context.entrants[index] for index in order), worker.runner)
        for row, failure in stored.items():
            if failure.step is None or episode.reinvestment_rate:  # It moved no price.
                entrants[row] = replace(entrants[row], failure=failure)
        history = simulate_group(entrants, episode, market.benchmark, simulate)
    rows = np.argsort(order)
    trajectories = [history.trajectories[row] for row in rows]
    return history._replace(trajectories=trajectories, shares=history.shares[:, rows])
