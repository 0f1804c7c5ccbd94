"""Step a group of agents through one episode. A solo episode is a group of one."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arena.agent import Array
from arena.compiled.accounting import (
    Conditions,
    create_accounts,
    create_conditions,
    get_return_totals,
)
from arena.compiled.aggregation import AggregatePortfolio, create_empty_aggregate
from arena.compiled.learner import GroupClearing, supports_batches
from arena.compiled.ledger_record import compute_ledger_record
from arena.core.errors import Failure
from arena.engine.entrants import Entrant, get_skip_reason
from arena.engine.factories import AgentRequest
from arena.engine.group_step import WealthTracker, run_group_steps
from arena.engine.session import AgentSession, Trajectory
from arena.markets.episode import Episode
from arena.markets.stream import Stream
from arena.sandbox.runner import SubmissionRunner

type SampleSteps = NDArray[np.int64]
type BatchCallback = Callable[[Simulation], bool | None]

_CHUNK_CELLS = 1 << 17  # 1 MB of payoffs, which stays in the CPU cache


class Simulation:
    """One episode of one agent, or of a group of interactive agents.

    Args:
        stream: The payoffs.
        sessions: For each agent, its session or the `Failure` that prevented its construction.
        sample_steps: The increasing step indices after which log wealth is recorded; default all.
        record_weights: Whether the trajectories include the weights.
        record_ledger: Whether they also include the trades and costs of each step.
        initial_holdings: See `Episode.initial_holdings`.
        opponents: The group's non-interactive agents, recorded over the whole stream.
        clearing: Replaces `opponents` where the group's trades move the prices.
        initial_wealths: One for each of `sessions`; default 1. Only the group's sums depend on it.
        needs_final_weights: Whether `finish` requests weights for the step after the last.
        use_kernel: Whether a solo `Learner` runs compiled. If False, it runs like any `Agent`.
    """

    def __init__(
        self,
        stream: Stream,
        sessions: Sequence[AgentSession | Failure],
        *,
        sample_steps: SampleSteps | None = None,
        record_weights: bool = False,
        record_ledger: bool = False,
        initial_holdings: Array | None = None,
        opponents: AggregatePortfolio | None = None,
        clearing: GroupClearing | None = None,
        initial_wealths: Sequence[float] | None = None,
        needs_final_weights: bool = False,
        use_kernel: bool = True,
    ) -> None:
        self.stream = stream
        self._sample_steps = np.arange(stream.steps) if sample_steps is None else sample_steps
        self._record_weights, self._record_ledger = record_weights or record_ledger, record_ledger
        self._initial_holdings, self._needs_final_weights = initial_holdings, needs_final_weights
        self._opponents, self._use_kernel = opponents, use_kernel
        self._clearing, self._initial_wealths = clearing, initial_wealths
        self.reset(sessions)

    def reset(self, sessions: Sequence[AgentSession | Failure]) -> None:
        """Return to step 0 with new `sessions`."""
        self.step_index = 0
        """The index of the next step."""
        self.sessions = [session for session in sessions if isinstance(session, AgentSession)]
        """The sessions of the agents that were constructed."""
        self._trajectories = [self._create_trajectory(session) for session in sessions]
        wealths = self._initial_wealths or [1.0] * len(sessions)
        self._trackers = self._active_trackers = [
            WealthTracker(session, self._trajectories[index], index, math.log(wealths[index]))
            for index, session in enumerate(sessions)
            if isinstance(session, AgentSession)
        ]
        for session in self.sessions:
            session.open_account(self._initial_holdings)
        agents = [session.agent for session in self.sessions]
        self._is_interactive = len(agents) > 1 or any(a.feedback == "market" for a in agents)
        self._is_compiled = self._use_kernel and len(agents) == 1 and supports_batches(agents[0])
        self._chunk_start = self._chunk_stop = 0

    @property
    def is_finished(self) -> bool:
        """Whether the stream has ended or every agent has failed."""
        return self.step_index == self.stream.steps or not self._active_trackers

    def step(self) -> None:
        """Run the next step: each agent allocates, the ledger settles, and each agent observes."""
        self.run_batch(1)

    def run_batch(self, step_count: int) -> None:
        """Run up to `step_count` steps. A solo `Learner` runs them in one compiled call."""
        stop = min(self.step_index + step_count, self.stream.steps)
        while (start := self.step_index) < stop and self._active_trackers:
            if start == self._chunk_stop:
                self._load_chunk()
            self.step_index = min(stop, self._chunk_stop)
            payoffs, conditions = self._payoffs, self._conditions
            if self.step_index - start < len(payoffs):
                low, high = start - self._chunk_start, self.step_index - self._chunk_start
                payoffs, conditions = payoffs[low:high], conditions.slice_steps(low, high)
            if self._is_compiled:
                self._run_kernel(start, payoffs, conditions)
            else:
                self._run_steps(start, payoffs, conditions)

    def run(
        self,
        *,
        stop_step: int | None = None,
        batch_sizes: Iterable[int] | None = None,
        on_batch: BatchCallback | None = None,
    ) -> list[Trajectory]:
        """Run the remaining steps, and return the result of `finish`.

        Args:
            stop_step: The index of the first step that is not run.
            batch_sizes: The size of each batch, read lazily. The run ends when it is exhausted.
            on_batch: Called after each batch, as for timing. The run ends if it returns True.
        """
        stop = self.stream.steps if stop_step is None else stop_step
        for size in [stop] if batch_sizes is None else batch_sizes:
            self.run_batch(min(size, stop - self.step_index))
            if (on_batch and on_batch(self)) or self.is_finished or self.step_index >= stop:
                break
        return self.finish()

    def finish(self) -> list[Trajectory]:
        """End the episode at the current step, and return a trajectory for each agent, in order."""
        for tracker in self._trackers:
            session, trajectory = tracker.session, tracker.trajectory
            if session.failure is None:
                session.record_failure(self.step_index - 1, None)
            trajectory.failure = session.failure
            if trajectory.weights is not None:
                trajectory.weights[trajectory.settled_step_count :] = np.nan
                trajectory.has_negative = bool(session.accounts.records["has_negative"][0])
                self._add_ledger_record(session, trajectory, trajectory.weights)
            if session.failure is None:
                trajectory.totals = get_return_totals(session.accounts)
            if self._needs_final_weights and session.failure is None:
                trajectory.final_weights = session.request_final_weights()
            trajectory.has_used_rng = session.has_used_rng
        return self._trajectories

    def _add_ledger_record(
        self, session: AgentSession, trajectory: Trajectory, decisions: Array
    ) -> None:
        """Add the record if it is requested, or if `Trajectory.executed_weights` needs it."""
        stream, market = self.stream, session.market
        has_rules = market.delay or market.allow_short or market.max_leverage > 1
        if self._record_ledger or has_rules or stream.tradable is not None:
            trajectory.ledger = compute_ledger_record(
                create_accounts(market, 1, self._initial_holdings),
                decisions,
                stream.get_payoffs(0, stream.steps),
                create_conditions(stream.steps, stream.n_assets, stream.tradable, stream.impacts),
            )

    def _create_trajectory(self, session: AgentSession | Failure) -> Trajectory:
        trajectory = Trajectory(np.full(len(self._sample_steps), np.nan))
        if self._record_weights:
            trajectory.weights = np.empty((self.stream.steps, self.stream.n_assets))
        if isinstance(session, Failure):
            trajectory.failure = session
            if trajectory.weights is not None:
                trajectory.weights.fill(np.nan)
        return trajectory

    def _load_chunk(self) -> None:
        """Load the next payoffs. A chunk does not cross the end of the warm-up."""
        stream, start = self.stream, self.step_index
        for tracker in self._active_trackers:
            if start == stream.warmup:
                tracker.offset = tracker.log_growth = 0.0
            elif not self._is_interactive:
                # Summing each chunk from 0 limits the rounding error over 1e8 steps.
                tracker.offset, tracker.log_growth = tracker.offset + tracker.log_growth, 0.0
        limit = stream.warmup if start < stream.warmup else stream.steps
        step_cells = stream.n_assets * (1 + len(stream.feature_names))
        stop = min(start + max(16, _CHUNK_CELLS // step_cells), limit)
        self._chunk_start, self._chunk_stop = start, stop
        self._payoffs = stream.get_payoffs(start, stop)
        self._conditions = create_conditions(
            stop - start,
            stream.n_assets,
            None if stream.tradable is None else stream.tradable[start : stop + 1],
            None if stream.impacts is None else stream.impacts[start:stop],
            stream.get_features(start, stop),
        )
        if self._is_interactive:
            self._chunk_opponents = (
                self._opponents.slice_steps(start, stop)
                if self._opponents
                else create_empty_aggregate(stop - start, stream.n_assets)
            )

    def _run_kernel(self, start: int, payoffs: Array, conditions: Conditions) -> None:
        (tracker,) = self._active_trackers
        weights = tracker.trajectory.weights
        opponents: AggregatePortfolio | GroupClearing | None = self._clearing
        if self._is_interactive and opponents is None:
            row, log_unit = start - self._chunk_start, tracker.offset + tracker.log_initial_wealth
            opponents = self._chunk_opponents.slice_steps(row, row + len(payoffs), log_unit)
        recorded_weights = None if weights is None else weights[start : start + len(payoffs)]
        log_wealth = tracker.session.run_batch(
            start, payoffs, conditions, recorded_weights, opponents
        )
        log_wealth += tracker.offset
        self._sample_log_wealth(tracker.trajectory, log_wealth)
        if tracker.session.failure:
            self._active_trackers = []
        else:
            tracker.offset = log_wealth[-1]

    def _run_steps(self, start: int, payoffs: Array, conditions: Conditions) -> None:
        members, stop = [], start + len(payoffs)
        log_growths = np.empty((len(self._active_trackers), len(payoffs)))
        for tracker, log_growth in zip(self._active_trackers, log_growths, strict=True):
            weights = tracker.trajectory.weights
            generator = tracker.session.iter_steps(
                start,
                payoffs,
                conditions,
                log_growth,
                tracker.log_growth,
                None if weights is None else weights[start:stop],
                self._is_interactive,
            )
            members.append((tracker, tracker.session, generator))
        if self._is_interactive:
            row = start - self._chunk_start
            opponents = self._clearing or self._chunk_opponents.slice_steps(row, row + len(payoffs))
            run_group_steps(range(start, stop), members, opponents)
        else:
            next(generator)
        for tracker, log_growth in zip(self._active_trackers, log_growths, strict=True):
            if count := tracker.session.completed_count:
                tracker.log_growth = float(log_growth[count - 1])
                self._sample_log_wealth(tracker.trajectory, log_growth[:count] + tracker.offset)
        self._active_trackers = [t for t in self._active_trackers if not t.session.failure]

    def _sample_log_wealth(self, trajectory: Trajectory, log_wealth: Array) -> None:
        """Extend `trajectory` by the steps whose log wealth is given."""
        start = trajectory.step_count
        trajectory.step_count += len(log_wealth)
        low, high = self._sample_steps.searchsorted((start, trajectory.step_count))
        trajectory.log_wealth[low:high] = log_wealth[self._sample_steps[low:high] - start]


@contextmanager
def open_simulation(
    entrants: Sequence[Entrant],
    episode: Episode,
    agent_seeds: Sequence[int],
    runner: SubmissionRunner,
    *,
    horizon: int | None = None,
    needs_final_weights: bool = False,
    **options: Any,
) -> Iterator[Simulation]:
    """Construct the agents of `entrants`, yield their `Simulation`, and then release them.

    Args:
        entrants: One entrant, or a group of interactive entrants.
        episode: The payoffs and the rules.
        agent_seeds: The seed of each entrant's random generators.
        runner: Runs the submissions.
        horizon: The `Market.steps` that the agents are told, if the stream is shorter.
        needs_final_weights: See `Simulation`.
        options: The other keyword arguments of `Simulation`.

    Raises:
        HostError: The machine failed. A failure of an agent is reported in its trajectory.
    """
    stream = episode.stream
    sessions: list[AgentSession | Failure] = []
    with ExitStack() as stack:
        for entrant, seed in zip(entrants, agent_seeds, strict=True):
            if skip_reason := get_skip_reason(entrant, stream.family):
                sessions.append(skip_reason)
                continue
            market = episode.create_market(np.random.default_rng(seed))
            market = market if horizon is None else replace(market, steps=horizon)
            request = AgentRequest(
                market, stream, entrant.parameters, seed, entrant.capabilities, needs_final_weights
            )
            try:
                sessions.append(stack.enter_context(entrant.factory.open_session(request, runner)))
            except Failure as failure:
                sessions.append(failure)
        yield Simulation(
            stream,
            sessions,
            initial_holdings=episode.initial_holdings,
            initial_wealths=[entrant.initial_wealth for entrant in entrants],
            needs_final_weights=needs_final_weights,
            **options,
        )


def simulate_episode(
    entrants: Sequence[Entrant],
    episode: Episode,
    agent_seeds: Sequence[int],
    runner: SubmissionRunner,
    *,
    stop_step: int | None = None,
    batch_sizes: Iterable[int] | None = None,
    on_batch: BatchCallback | None = None,
    **options: Any,
) -> list[Trajectory]:
    """Return the trajectory of each entrant. See `open_simulation` and `Simulation.run`."""
    with open_simulation(entrants, episode, agent_seeds, runner, **options) as simulation:
        return simulation.run(stop_step=stop_step, batch_sizes=batch_sizes, on_batch=on_batch)
