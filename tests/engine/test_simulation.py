import errno
import math
import sys
from dataclasses import replace
from itertools import cycle
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from arena import Agent
from arena.compiled import Learner, kernel
from arena.compiled.learner import GroupClearing
from arena.config.registry import get_agent_registry
from arena.core.errors import HostError
from arena.engine.aggregation import aggregate_trajectory
from arena.engine.entrants import create_entrant
from arena.engine.simulation import Simulation, simulate_episode
from arena.sandbox.config import SandboxConfig
from arena.sandbox.runner import SubmissionRunner

from support.simulation import create_episode, create_session, simulate_agent

AGENTS = get_agent_registry()
PRICES = [[1.1, 0.9, 1.0], [0.8, 1.2, 1.0], [1.0, 1.5, 1.0]]
RANDOM_PRICES = np.random.default_rng(1).lognormal(0, 0.1, (100, 3))


def create_scripted_agent(*values, feedback="full"):
    """Return a class whose allocate() returns or calls each value in turn."""

    class Scripted(Agent):
        steps = []  # noqa: RUF012

        def __init__(self, market):
            self.values = iter(values)

        def allocate(self):
            value = next(self.values)
            return value() if callable(value) else value

        def observe(self, step):
            self.steps.append(step)

    Scripted.feedback = feedback
    return Scripted


def simulate_entrant(reference, episode, **options):
    with SubmissionRunner(SandboxConfig("in-process")) as runner:
        return simulate_episode([create_entrant(reference)], episode, [0], runner, **options)[0]


def test_fees_match_hand_calculation():
    agent = create_scripted_agent([0.5, 0.5, 0], [0.5, 0.25, 0.25], [0, 0, 1])
    trajectory = simulate_agent(agent, create_episode(PRICES, fee=0.01, cash=2))
    # Step 0 is free. Then from (0.55, 0.45) to (0.5, 0.25), and from (0.4, 0.3) / 0.95 to cash.
    second = 0.95 * (1 - 0.01 * 0.25)
    expected = [1, second, second * (1 - 0.01 * 0.7 / 0.95)]
    assert np.exp(trajectory.log_wealth) == pytest.approx(expected)
    turnover = trajectory.totals.turnover / 2
    assert turnover == pytest.approx((0.25 + 0.7 / 0.95) / 2)


@given(st.integers(0, 10**6), st.floats(0, 0.1), st.sampled_from([None, 0, 2]))
def test_fees_match_reference(seed, fee, cash):
    rng = np.random.default_rng(seed)
    payoffs, weights = rng.lognormal(0, 0.3, (8, 3)), rng.dirichlet([1, 1, 1], 8)
    holdings = weights[0]
    for step_weights, step_payoffs in zip(weights, payoffs, strict=True):
        target = holdings.sum() * step_weights
        traded = sum(abs(target[i] - holdings[i]) for i in range(3) if i != cash)
        holdings = (holdings.sum() - fee * traded) * step_weights * step_payoffs
    episode = create_episode(payoffs, fee=fee, cash=cash)
    trajectory = simulate_agent(create_scripted_agent(*weights), episode)
    assert math.exp(trajectory.log_wealth[-1]) == pytest.approx(holdings.sum())


def test_step_contains_only_what_feedback_allows():
    full, bandit = (create_scripted_agent(*[[1, 0, 0]] * 3, feedback=f) for f in ("full", "bandit"))
    simulate_agent(full, create_episode(PRICES))
    simulate_agent(bandit, create_episode(PRICES))
    assert [step.t for step in bandit.steps] == [0, 1, 2]
    assert [step.growth for step in bandit.steps] == [1.1, 0.8, 1.0]
    assert [step.reward for step in bandit.steps] == [1, 0, 0.5]
    assert {step[3:6] + step[7:] for step in bandit.steps} == {(None,) * 5}
    assert all(step.tradable.tolist() == [True] * 3 for step in bandit.steps + full.steps)
    assert [step.payoffs.tolist() for step in full.steps] == PRICES
    assert all(step[4:6] == (None, None) and step.features is None for step in full.steps)


@pytest.mark.parametrize(
    ("value", "status", "code", "reason"),
    [
        ([0.3, 0.3], "invalid", "weights-sum", "weights sum to 0.6"),
        ([0.5, 0.5002], "invalid", "weights-sum", "weights sum to 1.0002"),
        ([0, 0], "invalid", "weights-zero-sum", "weights sum to 0"),
        ([1.5, -0.5], "invalid", "weights-negative", "weight 1 is negative"),
        ([-0.0002, 1.0002], "invalid", "weights-negative", "weight 0 is negative"),
        ([math.nan, 1], "invalid", "weights-not-finite", "weight 0 is nan"),
        ([0, math.inf], "invalid", "weights-not-finite", "weight 1 is inf"),
        ([1], "invalid", "weights-shape", "1 weights for 2 assets"),
        (0.5, "invalid", "weights-shape", "a single number"),
        ([[0.5, 0.5]], "invalid", "weights-shape", "shape (1, 2)"),
        (None, "invalid", "weights-none", "returned None"),
        (["0.5", "0.5"], "invalid", "weights-type", "not real numbers"),
        ({"a": 1}, "invalid", "weights-type", "not real numbers"),
        (pd.Series({"a": 0.5, "b": 0.5}), "invalid", "weights-labels", "labels ['a', 'b']"),
        (pd.Series(0.5, [1, 2]), "invalid", "weights-labels", "asset indices 0 to 1"),
        (pd.Series(0.5, [0, 0]), "invalid", "weights-labels", "labels [0, 0]"),
        ([1, 0], "ruined", "ruined", "no weight on state 1"),
        ([1, -1e-9], "ruined", "ruined", "no weight on state 1"),
        (lambda: 1 / 0, "crashed", "exception", "division by zero (test_simulation.py, line"),
        (sys.exit, "crashed", "exception", "SystemExit"),
        (lambda: np.empty(2**55), "memory", "memory-limit", "MemoryError"),
    ],
)
def test_failure_has_status_code_reason_and_step(value, status, code, reason):
    agent = create_scripted_agent([0.5, 0.5], value)
    trajectory = simulate_agent(agent, create_episode([0, 1, 0]))
    failure = trajectory.failure
    assert (failure.status, failure.code, failure.step) == (status, code, 1)
    assert reason in failure.reason
    assert "arena/engine" not in failure.traceback
    np.testing.assert_allclose(trajectory.log_wealth, [math.log(0.5), np.nan, np.nan])


@pytest.mark.parametrize("error", [HostError("killed"), OSError(errno.ENOSPC, "No space left")])
def test_host_error_is_not_an_agent_failure(error):
    def raise_error():
        raise error

    with pytest.raises(HostError):
        simulate_agent(create_scripted_agent(raise_error), create_episode([0]))


def test_series_is_aligned_by_label():
    weights = pd.Series([0.2, 0.1, 0.7]).sort_values(ascending=False)
    trajectory = simulate_agent(create_scripted_agent(weights), create_episode(PRICES[:1]))
    assert trajectory.weights[0].tolist() == [0.2, 0.1, 0.7]


def test_sum_within_tolerance_is_normalized():
    trajectory = simulate_agent(create_scripted_agent([0.50004, 0.50004]), create_episode([0]))
    assert trajectory.log_wealth[0] == pytest.approx(math.log(0.5), abs=1e-15)


@pytest.mark.parametrize("use_kernel", [True, False])
@pytest.mark.parametrize("negative", [1 - 0.8 - 0.2, -9e-5])
def test_negative_weight_within_tolerance_counts_as_zero(negative, use_kernel):
    episode = create_episode(RANDOM_PRICES, fee=0.01)
    log_wealths = []
    for last_weight in (negative, 0):
        session = create_session(AGENTS["constant"], episode)
        session.agent.state.weights[:] = 0.8, 0.2, last_weight
        (trajectory,) = Simulation(episode.stream, [session], use_kernel=use_kernel).run()
        log_wealths.append(trajectory.log_wealth.tolist())
    assert log_wealths[0] == log_wealths[1]


def test_final_weights_are_requested_only_if_needed():
    agent = create_scripted_agent([0.5, 0.5], [0.5, 0.5], [1, -1e-9])
    episode = create_episode([0, 1])
    assert simulate_entrant(agent, episode).final_weights is None
    trajectory = simulate_entrant(agent, episode, needs_final_weights=True)
    assert trajectory.final_weights.tolist() == [1, 0]


@pytest.mark.parametrize("method", ["allocate", "observe"])
def test_overridden_learner_method_is_called(method):
    overrides = {"allocate": lambda self: np.full(2, 0.5), "observe": lambda self, step: None}
    subclass = type("Overriding", (AGENTS["dirichlet"],), {method: overrides[method]})
    trajectory = simulate_agent(subclass, create_episode([0] * 10))
    assert trajectory.log_wealth[-1] == pytest.approx(10 * math.log(0.5))


def test_learner_with_bandit_feedback_receives_no_payoffs():
    bandit = type("Bandit", (AGENTS["dirichlet"],), {"feedback": "bandit"})
    first, second = (simulate_agent(bandit, create_episode([state] * 10)) for state in (0, 1))
    np.testing.assert_array_equal(first.weights, second.weights)


@pytest.mark.parametrize("use_kernel", [True, False])
@pytest.mark.parametrize("asset_count", [3, 2000])  # 2,000 assets need several chunks.
def test_log_wealth_restarts_after_warmup_for_any_batch_sizes(use_kernel, asset_count):
    payoffs = np.random.default_rng(1).lognormal(0, 0.1, (150, asset_count))
    whole = simulate_entrant("eg", create_episode(payoffs, fee=0.01)).log_wealth
    episode = create_episode(payoffs, fee=0.01, warmup=37)
    batched = simulate_entrant("eg", episode, use_kernel=use_kernel, batch_sizes=cycle([1, 30]))
    expected = np.append(whole[:37], whole[37:] - whole[36])
    np.testing.assert_allclose(batched.log_wealth, expected, atol=1e-12)


@pytest.mark.parametrize("use_kernel", [True, False])
def test_reset_and_single_steps_reproduce_a_run(use_kernel):
    episode = create_episode(RANDOM_PRICES, fee=0.01)
    first, second = (create_session(AGENTS["eg"], episode) for _ in range(2))
    simulation = Simulation(episode.stream, [first], use_kernel=use_kernel)
    (expected,) = simulation.run()
    simulation.reset([second])
    for index in range(100):
        assert (simulation.step_index, simulation.is_finished) == (index, False)
        simulation.step()
    assert simulation.is_finished
    np.testing.assert_allclose(simulation.finish()[0].log_wealth, expected.log_wealth, atol=1e-12)


@pytest.mark.parametrize("use_kernel", [True, False])
@pytest.mark.parametrize(
    "options",
    [
        {"stop_step": 12},
        {"batch_sizes": [5, 7]},
        {"batch_sizes": [4] * 25, "on_batch": lambda simulation: simulation.step_index > 10},
    ],
)
def test_stopping_early_is_not_a_failure(options, use_kernel):
    episode = create_episode(RANDOM_PRICES)
    result = simulate_entrant("eg", episode, record_weights=True, use_kernel=use_kernel, **options)
    assert (result.failure, result.step_count) == (None, 12)
    is_completed = [True] * 12 + [False] * 88
    assert np.isfinite(result.log_wealth).tolist() == is_completed
    assert np.isfinite(result.weights[:, 0]).tolist() == is_completed


def test_horizon_replaces_the_step_count_that_agents_are_told():
    class StepCounter(Agent):
        def allocate(self):
            return [self.market.steps / 1000, 1 - self.market.steps / 1000]

    trajectory = simulate_entrant(StepCounter, create_episode([0]), horizon=250)
    assert trajectory.log_wealth[0] == pytest.approx(math.log(0.25))


def test_use_of_the_random_generator_is_reported():
    episode = create_episode([0, 1, 0])
    assert simulate_entrant("thompson", episode).has_used_rng
    assert not simulate_entrant("dirichlet", episode).has_used_rng


def test_long_sum_of_logs_is_accurate():
    step_count = 3_000_000
    episode = create_episode(np.zeros(step_count, np.uint8))
    trajectory = simulate_agent(AGENTS["constant"], episode, record_weights=False)
    assert trajectory.log_wealth[-1] == pytest.approx(step_count * math.log(0.5), abs=1e-5)


@given(st.integers(0, 10**6), st.integers(0, 45), st.integers(0, 70), st.booleans())
def test_market_weights_match_reference(seed, warmup, ruin_step, use_kernel):
    """Covers batches, a warm-up, and an opponent whose weights at its ruin still move prices."""
    rng, step_count = np.random.default_rng(seed), 50
    payoffs, weights = rng.lognormal(0, 0.3, (step_count, 2)), rng.dirichlet([2, 2], step_count)
    payoffs[ruin_step : ruin_step + 1, 0], weights[ruin_step : ruin_step + 1] = 0, [1, 0]
    episode = create_episode(payoffs, warmup=warmup)
    opponent = simulate_agent(create_scripted_agent(*weights), episode)
    trajectory = simulate_entrant(
        "price-follower:floor=0",
        episode,
        record_weights=True,
        opponents=aggregate_trajectory(opponent, warmup),
        use_kernel=use_kernel,
        batch_sizes=cycle([16]),
    )

    wealth, expected = np.ones(2), np.full(2, 0.5)
    for t in range(step_count):
        assert trajectory.weights[t] == pytest.approx(expected)
        wealth = np.sign(wealth) if t == warmup else wealth
        group = np.array([expected, weights[t]])
        expected, wealth = wealth @ group / wealth.sum(), wealth * (group @ payoffs[t])


class _GroupRecorderState(NamedTuple):
    weights: np.ndarray
    observations: np.ndarray


@kernel
def _record_group(state, step):
    state.observations[step.t, 0] = step.share
    state.observations[step.t, 1] = step.market_weights[0]


class _GroupRecorder(Learner):
    feedback = "market"
    update = _record_group

    def __init__(self, market):
        super().__init__(market, _GroupRecorderState(np.array([1.0, 0]), np.zeros((2, 2))))


@pytest.mark.parametrize("use_kernel", [True, False])
def test_initial_wealth_weights_the_group_again_after_the_warmup(use_kernel):
    episode = create_episode([[2.0, 1], [2, 1]], warmup=1)
    opponent = simulate_agent(create_scripted_agent([0, 1], [0, 1]), episode)
    session = create_session(_GroupRecorder, episode)
    options = {"opponents": aggregate_trajectory(opponent, 1, 6), "initial_wealths": [2]}
    (trajectory,) = Simulation(episode.stream, [session], use_kernel=use_kernel, **options).run()
    np.testing.assert_allclose(session.agent.state.observations, [[0.4, 0.25]] * 2)
    assert trajectory.log_wealth == pytest.approx([math.log(2)] * 2)


class _ClearingState(NamedTuple):
    live_weights: np.ndarray
    live_shares: np.ndarray
    prices: np.ndarray


@kernel
def _clear_step(state, t):
    state.live_shares[0], state.prices[0] = t / 10, state.live_weights[0, 0] / 2


@pytest.mark.parametrize("use_kernel", [True, False])
def test_clearing_sets_the_observations_and_a_zero_weight_does_not_ruin(use_kernel):
    episode = replace(create_episode([0, 1]), reinvestment_rate=0.5)
    session = create_session(_GroupRecorder, episode)
    clearing = GroupClearing(
        _clear_step, _ClearingState(np.zeros((1, 2)), np.zeros(1), np.zeros(2))
    )
    simulation = Simulation(episode.stream, [session], clearing=clearing, use_kernel=use_kernel)
    assert simulation.run()[0].failure is None
    assert session.agent.state.observations.tolist() == [[0, 0.5], [0.1, 0.5]]
