import random

import numpy as np
import pandas as pd
import pytest

import arena
from arena.api.research import multiseed
from arena.config import registry

from support.agents import WeightsAgent

PRICES = pd.DataFrame(
    50 * np.random.default_rng(0).lognormal(0, 0.03, (81, 2)).cumprod(axis=0), columns=["A", "B"]
)


def replay_agent(agent, **options):
    return arena.replay(PRICES, agents=[agent], **options).agents.iloc[0]


def create_random_agent(draw, final_wealths):
    """Return an agent class with random constant weights, which records its final wealth."""

    class RandomAgent(WeightsAgent):
        def __init__(self, market):
            super().__init__(market)
            weight = draw(market)
            self.weights, self.wealth = [weight, 1 - weight], 1.0

        def observe(self, step):
            self.wealth *= step.growth
            if step.t == self.market.steps - 1:
                final_wealths[self.weights[0]] = self.wealth

    return RandomAgent


@pytest.mark.parametrize(
    "draw",
    [
        lambda market: market.rng.random(),
        lambda _: random.random(),
        lambda _: random.SystemRandom().random(),
    ],
)
def test_median_run_and_percentiles_are_reported(draw):
    final_wealths = {}
    row = replay_agent(create_random_agent(draw, final_wealths), episodes=41)
    ranked = sorted(final_wealths.values())
    assert row["episodes"] == len(ranked) == 41
    assert [row["wealth_low"], row["wealth"], row["wealth_high"]] == pytest.approx(
        [ranked[2], ranked[20], ranked[38]]
    )
    assert final_wealths[row["holding"]["A"]] == pytest.approx(row["wealth"])


@pytest.mark.parametrize("seed", range(6))
def test_single_coin_toss_is_detected(seed):
    agent_class = create_random_agent(lambda market: int(market.rng.integers(2)), {})
    assert replay_agent(agent_class, seed=seed, episodes=11)["episodes"] == 11


def test_late_randomness_is_detected():
    class RandomAfterStep70(WeightsAgent):
        def observe(self, step):
            if step.t == 70:
                self.weights = [weight := self.market.rng.random(), 1 - weight]

    assert replay_agent(RandomAfterStep70, episodes=3)["episodes"] == 3


def test_builtin_is_randomized_iff_seeds_change_its_wealth():
    agents = [*registry.get_agent_registry().list_names(), "hedge:draw=true", "universal:grid=4"]
    single_seed_results = [
        arena.replay(PRICES, agents=agents, episodes=1, seed=s).agents for s in range(3)
    ]
    varies = (
        pd.concat([frame["log_wealth"] for frame in single_seed_results], axis=1).nunique(axis=1)
        > 1
    )
    assert varies.sum() >= 4
    is_randomized = arena.replay(PRICES, agents=agents, episodes=3).agents["episodes"] > 1
    assert dict(zip(agents, is_randomized, strict=True)) == dict(zip(agents, varies, strict=True))


@pytest.mark.parametrize("name", ["eg", "ucb1", "hedge"])
def test_deterministic_builtin_runs_once(monkeypatch, name):
    stop_steps, simulate_episode = [], multiseed.simulate_episode

    def record_stop_step(*arguments, **options):
        stop_steps.append(options.get("stop_step"))
        return simulate_episode(*arguments, **options)

    monkeypatch.setattr(multiseed, "simulate_episode", record_stop_step)
    replay_agent(name)
    assert stop_steps.count(None) == 1


def test_failure_with_any_seed_is_reported():
    row = replay_agent(
        create_random_agent(lambda market: 2 if market.rng.random() < 0.1 else 0.5, {})
    )
    assert row["status"] == "invalid"
    assert "of 51, weight 1 is negative" in row["reason"]
    assert np.isnan(row["wealth"])


def test_result_depends_on_seed_but_not_on_other_agents():
    wealth = replay_agent("exp3")["wealth"]
    assert arena.replay(PRICES, agents=["exp3++", "exp3"]).agents["wealth"][1] == wealth
    assert replay_agent("exp3", seed=1)["wealth"] != wealth


def test_global_random_state_is_preserved():
    before = random.getstate()
    replay_agent(create_random_agent(lambda _: random.random(), {}), episodes=2)
    assert random.getstate() == before


def test_large_holdings_are_subsampled_without_changing_metrics(monkeypatch):
    agents = ["eg", create_random_agent(lambda market: market.rng.random(), {})]
    complete = arena.replay(PRICES, agents=agents, episodes=5)
    monkeypatch.setattr(multiseed, "MAX_RECORDED_WEIGHTS", 110)
    subsampled = arena.replay(PRICES, agents=agents, episodes=5)
    pd.testing.assert_frame_equal(subsampled.holdings("eg"), complete.holdings("eg")[::3])
    pd.testing.assert_frame_equal(subsampled.agents, complete.agents)
