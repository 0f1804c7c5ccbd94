"""The ledger, against a slow version that keeps positions in money, and on its corner cases."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest

from arena import Agent
from arena.compiled import Learner, kernel
from arena.compiled.accounting import (
    create_accounts,
    execute_decision,
    get_return_totals,
    reset_account,
)
from arena.core.weights import WEIGHT_TOLERANCE, find_weights_failure
from arena.engine.aggregation import aggregate_trajectory
from arena.engine.simulation import Simulation
from tests.support.simulation import create_episode, create_session

T, F = True, False


class Scripted(Agent):
    def __init__(self, market, decisions):
        self.decisions, self.steps = decisions, []

    def allocate(self):
        return self.decisions[len(self.steps)]

    def observe(self, step):
        self.steps.append(step)


class ScriptState(NamedTuple):
    weights: np.ndarray
    decisions: np.ndarray


@kernel
def read_next_decision(state, step):
    for i in range(len(state.weights)):
        state.weights[i] = state.decisions[(step.t + 1) % len(state.decisions), i]


class CompiledScripted(Learner):
    update = read_next_decision

    def __init__(self, market, decisions):
        super().__init__(market, ScriptState(decisions[0].copy(), decisions))


def simulate_decisions(episode, decisions, agent_class=Scripted):
    session = create_session(agent_class, episode, decisions=np.array(decisions, float))
    options = {"record_ledger": True, "initial_holdings": episode.initial_holdings}
    return Simulation(episode.stream, [session], **options).run()[0]


def apply_mask(weights, holdings, is_frozen, cash, max_leverage):
    is_risky = np.arange(len(weights)) != cash
    remaining, requested = 1 - holdings[is_frozen].sum(), weights[~is_frozen].sum()
    if remaining > 0 and requested > 1e-4 * np.abs(weights[~is_frozen]).sum():
        weights = weights * remaining / requested
    elif cash is None:
        return holdings
    weights = np.where(is_frozen, holdings, weights)
    if cash is not None:
        limit = max(0, max_leverage - np.abs(holdings[is_frozen]).sum())
        if (leverage := np.abs(weights[is_risky & ~is_frozen]).sum()) > limit:
            weights[is_risky & ~is_frozen] *= limit / leverage
        weights[cash] = 1 - weights[is_risky].sum()
    return weights


def compute_reference(episode, decisions):
    """Return each step's weights, trades, growth and cost, up to any ruin."""
    stream, rules, cash = episode.stream, episode.rules, episode.stream.cash
    is_risky = np.arange(stream.n_assets) != cash
    tradable = stream.tradable | ~is_risky
    initial = 1.0 * ~is_risky if cash is not None else tradable[0] + 1.0 * (not tradable[0].any())
    positions, rows = 100 * initial / initial.sum(), []
    for t, payoffs in enumerate(stream.values):
        wealth = positions.sum()
        weights = decisions[t - rules.delay] if t >= rules.delay else initial / initial.sum()
        if not tradable[t].all():
            weights = apply_mask(
                weights, positions / wealth, ~tradable[t], cash, rules.max_leverage
            )
        trades = weights - positions / wealth
        sizes = np.abs(trades) * is_risky * (t > 0)
        impacts = rules.impact if stream.impacts is None else stream.impacts[t]
        trading_cost = (rules.fee * sizes + impacts * sizes**1.5).sum()
        short_value = -wealth * weights[is_risky & (weights < 0)].sum()
        positions = wealth * weights * payoffs
        gross_wealth = positions.sum()
        net_wealth = max(gross_wealth - short_value * rules.borrow_rate / 252, 0)
        net_wealth *= max(1 - trading_cost, 0)
        rows.append((weights, trades, net_wealth / wealth, 1 - net_wealth / gross_wealth))
        if not net_wealth:
            break
        positions *= net_wealth / gross_wealth
    return map(np.array, zip(*rows, strict=True))


def draw_case(rng, step_count=25):
    asset_count, has_cash = int(rng.integers(2, 8)), rng.random() < 0.7
    cash = int(rng.integers(asset_count)) if has_cash else None
    options = {"fee": 0.01, "impact": 0.05, "delay": 3, "warmup": int(rng.integers(1, 6))}
    options["impacts"] = rng.uniform(0, 0.1, (step_count, asset_count))
    if has_cash:
        options |= {"allow_short": True, "max_leverage": 3, "borrow_rate": 0.5, "cash_rate": 0.2}
    options = {key: value for key, value in options.items() if rng.random() < 0.6}
    payoffs = rng.lognormal(0, rng.choice([0.02, 0.25]), (step_count, asset_count))
    decisions = rng.dirichlet(np.ones(asset_count), step_count)
    if has_cash:
        payoffs[:, cash] = 1
        decisions *= options.get("max_leverage", 1)
        decisions *= rng.choice([-1, 1] if "allow_short" in options else [1], decisions.shape)
        decisions[:, cash] += 1 - decisions.sum(axis=1)
    tradable = rng.random((step_count + 1, asset_count)) >= rng.choice([0, 0.2, 0.7])
    return create_episode(payoffs, cash=cash, tradable=tradable, **options), decisions


@pytest.mark.parametrize("agent_class", [Scripted, CompiledScripted])
def test_ledger_matches_reference(agent_class):
    ruin_count = 0
    for seed in range(200):
        episode, decisions = draw_case(np.random.default_rng(seed))
        weights, trades, growth, costs = compute_reference(episode, decisions)
        trajectory, count = simulate_decisions(episode, decisions, agent_class), len(growth)
        for actual, expected in zip(
            trajectory.ledger, (weights, trades, None, growth), strict=True
        ):
            if expected is not None:
                np.testing.assert_allclose(actual[:count], expected, atol=1e-9, err_msg=str(seed))
        if growth[-1] == 0:
            ruin_count += 1
            assert (trajectory.failure.status, trajectory.failure.step) == ("ruined", count - 1)
            assert trajectory.totals is None
            continue
        stream = episode.stream
        scored, is_risky = slice(stream.warmup, None), np.arange(stream.n_assets) != stream.cash
        log_wealth = np.log(growth[scored]).cumsum()
        excess = (growth - (1 if stream.cash is None else stream.values[:, stream.cash]))[scored]
        np.testing.assert_allclose(trajectory.log_wealth[scored], log_wealth, atol=1e-9)
        np.testing.assert_allclose(trajectory.ledger.costs, costs, atol=1e-9)
        expected_totals = (
            len(log_wealth),
            log_wealth[-1],
            (np.log(growth[scored]) ** 2).sum(),
            excess.sum(),
            (excess**2).sum(),
            (np.maximum.accumulate(np.maximum(log_wealth, 0)) - log_wealth).max(),
            np.abs(trades[max(stream.warmup, 1) :, is_risky]).sum(),
            costs[scored].sum(),
        )
        np.testing.assert_allclose(trajectory.totals, expected_totals, atol=1e-9)
    assert 0 < ruin_count < 50


@pytest.mark.parametrize("error", [0, 2e-16, 1e-13, WEIGHT_TOLERANCE / 2])
def test_turnover_is_that_of_the_normalized_weights(error):
    rng = np.random.default_rng(0)
    payoffs, weights = rng.lognormal(0, 0.1, (2, 9)), rng.dirichlet(np.ones(9), 2)
    accounts = create_accounts(create_episode(payoffs, fee=0.01).create_market(rng))
    for decision, row in zip(weights * (1 + error), payoffs, strict=True):
        execute_decision(accounts, 0, decision, row, np.empty(0, bool), np.empty(0))
    expected = abs(weights[1] - weights[0] * payoffs[0] / (weights[0] @ payoffs[0])).sum()
    assert get_return_totals(accounts).turnover == pytest.approx(expected, abs=2e-15)


def test_ledger_and_error_message_agree_on_validity():
    rng, codes = np.random.default_rng(0), set()
    for _ in range(400):
        episode, decisions = draw_case(rng, 6)
        market, decision = episode.create_market(rng), decisions[0]
        source, target = rng.integers(len(decision), size=2)
        amount = rng.choice([decision[source] + 5e-5, decision[source] + 2e-4, 0.5, 3])
        decision[source] -= amount
        decision[target] += amount + rng.choice([0, 0, 0, 5e-5, 2e-4, np.nan])
        inputs = episode.stream.values[0], np.empty(0, bool), np.empty(0)
        growth = execute_decision(create_accounts(market), 0, decision, *inputs)[0]
        failure = find_weights_failure(decision, market=market)
        assert math.isnan(growth) == (failure is not None)
        codes.add(failure and failure.code.removeprefix("weights-"))
    assert codes == {None, "negative", "sum", "leverage", "not-finite"}


def test_step_matches_hand_calculation():
    rules = {"allow_short": True, "max_leverage": 2, "fee": 0.01, "impact": 0.1}
    episode = create_episode([[1, 1, 1], [1.1, 0.9, 1]], cash=2, borrow_rate=0.252, **rules)
    ledger = simulate_decisions(episode, [[0, 0, 1], [1, -0.25, 0.25]]).ledger
    assert ledger.growth[1] == pytest.approx((1.125 - 0.00025) * (1 - 0.0125 - 0.1125))


@pytest.mark.parametrize("agent_class", [Scripted, CompiledScripted])
@pytest.mark.parametrize(
    ("rules", "decision", "text"),
    [
        ({}, [1.5, -0.5, 0], "1 is negative, -0.5, but its lower bound is 0, as allow_short is"),
        ({}, [1, 0.5, -0.5], "2 is negative, -0.5, but its lower bound is 0, as max_leverage is 1"),
        ({"max_leverage": 2}, [1, -0.5, 0.5], "allow_short is false"),
        ({"max_leverage": 2}, [1, 1.5, -1.5], "sum to 2.5, above max_leverage = 2"),
        ({"allow_short": True}, [0.6, -0.6, 1], "sum to 1.2, above max_leverage = 1"),
        (
            {"allow_short": True},
            [0.5, -0.5, 0],
            "sum to 0, not 1; put the balance in cash, asset 2",
        ),
    ],
)
def test_invalid_decision_is_reported_when_it_is_made(agent_class, rules, decision, text):
    episode = create_episode(np.ones((3, 3)), cash=2, delay=5, **rules)
    failure = simulate_decisions(episode, [[0, 0, 1], decision, [0, 0, 1]], agent_class).failure
    assert text in str(failure)
    assert str(failure).endswith("invalid at step 1")


@pytest.mark.parametrize(
    ("payoff", "decision", "options", "text"),
    [
        (2, [-1, 2], {}, "positions lost 100% of its wealth"),
        (0.5, [4, -3], {"impact": 1}, "positions lost 200% of its wealth"),
        (1, [4, -3], {"impact": 1}, "costs of trading and borrowing took all"),
        (0, [1, 0], {}, "no weight on anything that paid"),
    ],
)
def test_growth_of_zero_or_less_is_ruin(payoff, decision, options, text):
    rules = {"allow_short": True, "max_leverage": 4, "cash": 1}
    episode = create_episode([[1.0, 1], [payoff, 1]], **rules, **options)
    failure = simulate_decisions(episode, [[0, 1], decision]).failure
    assert (failure.status, failure.step) == ("ruined", 1)
    assert text in failure.reason


def test_short_position_gains_from_bankruptcy():
    tradable = [[T, T], [F, T], [F, T]]
    episode = create_episode([[0.0, 1], [1, 1]], cash=1, allow_short=True, tradable=tradable)
    ledger = simulate_decisions(episode, [[-1, 2]] * 2).ledger
    assert (ledger.growth.tolist(), ledger.weights[1].tolist()) == ([2, 1], [0, 1])


@pytest.mark.parametrize(
    ("cash", "mask", "decision", "expected"),
    [
        (None, [F, T, T], [0, 0.25, 0.75], [0.5, 0.125, 0.375]),
        (None, [F, T, T], [1, 0, 0], [0.5, 0.25, 0.25]),
        (None, [F, F, F], [0, 1, 0], [0.5, 0.25, 0.25]),
        (2, [F, T, T], [1, 0, 0], [0.5, 0, 0.5]),
        (2, [F, F, F], [0, 1, 0], [0.5, 0.25, 0.25]),
    ],
)
def test_frozen_asset_keeps_its_drifted_weight(cash, mask, decision, expected):
    episode = create_episode([[2.0, 1, 1], [1, 1, 1]], cash=cash, tradable=[[T] * 3, mask, mask])
    ledger = simulate_decisions(episode, [[1 / 3] * 3, decision]).ledger
    assert ledger.weights[1] == pytest.approx(expected)


def test_frozen_position_above_the_leverage_bound_is_kept_and_leaves_none_for_others():
    tradable = [[T] * 3, [F, T, T], [T] * 3]
    episode = create_episode([[0.8, 1, 1], [1, 1, 1]], cash=2, max_leverage=2, tradable=tradable)
    trajectory = simulate_decisions(episode, [[2, 0, -1], [0, 1, 0]])
    assert trajectory.failure is None
    assert trajectory.ledger.weights[1] == pytest.approx([8 / 3, 0, -5 / 3])


def test_delay_holds_no_unlisted_asset_and_crosses_the_warmup():
    tradable = [[T, T, F]] * 2 + [[T] * 3] * 3
    episode = create_episode(np.ones((4, 3)), delay=2, warmup=3, tradable=tradable)
    ledger = simulate_decisions(episode, np.eye(3)[[2, 1, 0, 0]]).ledger
    assert ledger.weights.tolist() == [[0.5, 0.5, 0], [0.5, 0.5, 0], [0, 0, 1], [0, 1, 0]]


@pytest.mark.parametrize("agent_class", [Scripted, CompiledScripted])
@pytest.mark.parametrize("warmup", [0, 2])
@pytest.mark.parametrize("delay", [0, 1])
def test_switch_from_initial_holdings_pays_the_fee(agent_class, warmup, delay):
    episode = create_episode(np.ones((warmup + 2, 3)), cash=2, fee=0.01, warmup=warmup, delay=delay)
    episode = replace(episode, initial_holdings=np.array([0, 0.5, 0.5]))
    trajectory = simulate_decisions(episode, [[1, 0, 0]] * 4, agent_class)
    assert np.exp(trajectory.log_wealth[warmup:]) == pytest.approx([1 if delay else 0.985, 0.985])
    assert trajectory.ledger.trades[warmup + delay].tolist() == [1, -0.5, -0.5]


@pytest.mark.parametrize("warmup", [0, 1])
def test_agent_sees_its_initial_holdings(warmup):
    episode = create_episode(np.ones((2, 2)), cash=1, warmup=warmup)
    episode = replace(episode, initial_holdings=np.array([0.25, 0.75]))
    session = create_session(Scripted, episode, decisions=np.eye(2))
    Simulation(episode.stream, [session], initial_holdings=episode.initial_holdings).run()
    holdings = session.agent.steps[0].weights if warmup else session.market.weights
    assert holdings.tolist() == [0.25, 0.75]


def test_reset_account_repeats_the_episode():
    payoffs = np.random.default_rng(0).lognormal(0, 0.1, (5, 2))
    market = create_episode(payoffs, fee=0.01, delay=2, warmup=1).create_market(None)
    accounts, results = create_accounts(market, 2), []
    for _ in range(2):
        for row in payoffs:
            execute_decision(accounts, 1, row / row.sum(), row, np.empty(0, bool), np.empty(0))
        results.append(get_return_totals(accounts, 1))
        reset_account(accounts, 1, market.weights.copy())
    assert results[0] == results[1]
    assert results[0].step_count == 4
    assert get_return_totals(accounts, 0) is None


def test_group_sees_executed_short_weights():
    class Interactive(Scripted):
        feedback = "market"

    episode = create_episode(np.ones((2, 2)), cash=1, allow_short=True, delay=1)
    opponents = aggregate_trajectory(simulate_decisions(episode, [[-1, 2], [1, 0]]), 0)
    session = create_session(Interactive, episode, decisions=np.array([[-0.5, 1.5], [1, 0]]))
    Simulation(episode.stream, [session], opponents=opponents).run()
    market_weights = [step.market_weights for step in session.agent.steps]
    np.testing.assert_allclose(market_weights, [[0, 1], [-0.75, 1.75]])
