"""What agents observe under the trading rules, and that none of it lies in the future."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import arena
from arena import Agent
from arena.checks.episodes import create_edge_case_episodes, perturb_future
from arena.compiled import Learner, kernel
from arena.core.records import BENCHMARK, UNIFORM
from arena.engine.references import simulate_reference
from arena.engine.simulation import Simulation
from arena.markets.episode import Episode
from arena.markets.historical import Historical
from arena.markets.stream import Stream
from arena.markets.synthetic import Prices
from arena.testing import check_agent
from arena_agents import BuyAndHold, Constant, Ensemble
from tests.support.simulation import create_episode, create_session, simulate_agent

from support.agents import WeightsAgent

RULES = {"fee": 0.001, "allow_short": True, "max_leverage": 2, "borrow_rate": 0.02, "delay": 1}


def draw_gapped_episode(step_count=40, **options):
    rng = np.random.default_rng(0)
    payoffs = rng.lognormal(0, 0.02, (step_count, 4))
    payoffs[:, 3] = 1
    features = rng.normal(size=(step_count, 4, 2))
    features[3, 0, 1] = np.nan
    tradable = rng.random((step_count + 1, 4)) < [0.8, 0.8, 0.8, 1]
    return create_episode(payoffs, cash=3, features=features, tradable=tradable, **options)


class RecorderState(NamedTuple):
    weights: np.ndarray
    rows: np.ndarray


@kernel
def record_step(state, step):
    for i in range(len(state.weights)):
        state.rows[step.t, 0, i], state.rows[step.t, 1, i] = step.tradable[i], step.weights[i]
        state.rows[step.t, 2, i] = step.features[i, 1] if step.features.shape[1] else np.nan


class Recorder(Learner):
    update = record_step

    def __init__(self, market, feedback="full"):
        rows = np.zeros((market.steps, 3, market.n_assets))
        super().__init__(market, RecorderState(np.array([0.8, -0.6, 0.3, 0.5]), rows))
        self.feedback = feedback


@pytest.mark.parametrize("use_kernel", [True, False])
@pytest.mark.parametrize("feedback", ["bandit", "full", "market"])
def test_step_has_next_mask_features_and_holdings(use_kernel, feedback):
    episode = draw_gapped_episode(warmup=7, **RULES)
    stream, session = episode.stream, create_session(Recorder, episode, feedback=feedback)
    simulation = Simulation(stream, [session], use_kernel=use_kernel, record_ledger=True)
    (trajectory,) = simulation.run(batch_sizes=[1, 2, 100])
    masks, holdings, features = session.agent.state.rows.transpose(1, 0, 2)
    np.testing.assert_array_equal([session.market.tradable, *masks], stream.tradable)
    if feedback == "bandit":
        assert np.isnan([holdings, features]).all()
    else:
        values = trajectory.ledger.weights * stream.values
        np.testing.assert_allclose(holdings, values / values.sum(axis=1, keepdims=True))
        np.testing.assert_array_equal(features, stream.features[:, :, 1])


def read_reachable_bytes(*arrays):
    """Return the contents of `arrays` and of all the memory that they are views of."""
    content = b""
    for array in arrays:
        while isinstance(array, np.ndarray):
            content, array = content + array.tobytes(), array.base
    return content


class Spy(Agent):
    """Draws its weights from a hash of everything that it can reach."""

    def __init__(self, market):
        self.market, self.arrays = market, [market.tradable, market.weights, market.models]
        self.rules = market.impact, market.cash_rate, market.warmup

    def allocate(self):
        seed = hash((read_reachable_bytes(*self.arrays), self.rules)) % 2**32
        return np.random.default_rng(seed).dirichlet(np.ones(self.market.n_assets))

    def observe(self, step):
        self.arrays = [step.payoffs, step.tradable, step.features, step.weights]
        self.arrays.append(np.array([step.growth, step.reward]))


def test_no_view_exposes_later_steps():
    episode = draw_gapped_episode(**RULES)
    expected = simulate_agent(Spy, episode).weights
    for step in (0, 1, 20):
        actual = simulate_agent(Spy, perturb_future(episode, step)).weights
        assert (actual != expected).any(axis=1).argmax() == step + 1


def draw_table(rng, dates):
    shape = len(dates), 3
    columns = {
        "close": 100 * rng.lognormal(0, 0.01, shape).cumprod(axis=0),
        "volume": rng.integers(1_000, 9_000, shape),
        "high": rng.uniform(100, 120, shape),
        "sentiment": rng.normal(size=shape),
    }
    index = pd.MultiIndex.from_product([dates, list("ABC")], names=["date", "ticker"])
    table = pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index)
    is_kept = rng.random(shape) < 0.9
    is_kept[:, 0] = is_kept[0] = is_kept[-1] = True
    return table[is_kept.ravel()].reset_index()


@pytest.mark.parametrize("every", [None, "week", "month"])
def test_changing_later_dates_changes_no_earlier_decision(tmp_path, every):
    rng, dates = np.random.default_rng(1), pd.bdate_range("2020-01-01", periods=130)

    def simulate_table(table):
        table.drop(columns="sentiment").to_csv(tmp_path / "prices.csv", index=False)
        table[["date", "ticker", "sentiment"]].to_csv(tmp_path / "features.csv", index=False)
        market = Historical(
            file=str(tmp_path / "prices.csv"),
            features=("volume", "high"),
            features_file=str(tmp_path / "features.csv"),
            every=every,
            capital=1e4,
            cash_rate=0.03,
            **RULES,
        )
        episode = market.draw_episode(np.random.default_rng(0))
        return episode.stream.dates, simulate_agent(Spy, episode).weights

    table = draw_table(rng, dates)
    step_ends, expected = simulate_table(table)
    for cutoff in dates[rng.integers(25, 105, 4)]:
        other = draw_table(rng, dates)
        _, actual = simulate_table(
            pd.concat([table[table.date <= cutoff], other[other.date > cutoff]])
        )
        known_count = np.count_nonzero(step_ends <= cutoff.to_datetime64())
        assert (actual != expected).any(axis=1).argmax() == known_count + 1


class StaleBuyer(WeightsAgent):
    """Buys an asset whose price did not move while the others rose, and otherwise holds cash."""

    def __init__(self, market):
        self.cash = self.weights = np.eye(market.n_assets)[market.cash]

    def observe(self, step):
        is_closed = (step.payoffs == 1) & (self.cash == 0)
        has_signal = is_closed.any() and step.payoffs.max() > 1.002
        self.weights = is_closed / is_closed.sum() if has_signal else self.cash


def test_stale_price_gives_no_edge():
    rng = np.random.default_rng(0)
    log_returns = rng.normal(0, 0.01, (1_000, 1)) + rng.normal(0, 0.002, (1_000, 2))
    prices = pd.DataFrame(np.exp(log_returns.cumsum(axis=0)), pd.bdate_range("2020", periods=1_000))
    prices.iloc[5:-5:10, 1] = np.nan
    episode = Historical(file=prices, cash=True).draw_episode(rng)
    unmasked = create_episode(episode.stream.values, cash=episode.stream.cash)
    assert simulate_agent(StaleBuyer, unmasked).log_wealth[-1] > 0.2
    assert simulate_agent(StaleBuyer, episode).log_wealth[-1] == 0


def test_shared_holiday_file_gives_no_edge(shared):
    directory = shared / "data" / "failing"
    agents = [directory / "agents" / "stale_price.py"]
    path = directory / "prices" / "holiday.csv"
    replay = arena.replay(path, agents=agents, cash=True, fee=0.0005, in_process=True)
    assert replay.wealth.iloc[-1, 0] == 1


@pytest.mark.parametrize("options", [{}, {"cash": True}, {"delay": 3}])
def test_nothing_is_held_before_its_listing(shared, options):
    path = shared / "data" / "failing" / "prices" / "ipo.csv"
    listing_index = pd.read_csv(path)["IPO"].first_valid_index()
    episode = Historical(file=str(path), **options).draw_episode(np.random.default_rng(0))
    weights = simulate_agent(Constant, episode).executed_weights
    assert (weights[:, episode.stream.order.tolist().index(2)] > 0).argmax() == listing_index


def test_mixture_of_one_member_equals_that_member():
    episode = draw_gapped_episode(impact=0.01, **RULES)
    mixture = simulate_agent(Ensemble, episode, members=["buy-and-hold"])
    np.testing.assert_allclose(mixture.log_wealth, simulate_agent(BuyAndHold, episode).log_wealth)


def test_references_obey_the_rules():
    episode, counts = draw_gapped_episode(**RULES), np.array([40])
    uniform = simulate_reference(UNIFORM, episode, "best-mix", counts)
    assert uniform.totals == simulate_agent(Constant, episode).totals
    payoffs = [[0.9, 1], [0.8, 1]]
    episode = create_episode(payoffs, cash=1, allow_short=True, max_leverage=2)
    benchmark = simulate_reference(BENCHMARK, episode, "best-mix", np.array([2]))
    assert np.exp(benchmark.log_wealth) == pytest.approx([1.2 * 1.4])


class Leveraged(WeightsAgent):
    weights = np.array([1.5, 1.5, -2])


def test_crash_case_does_not_ruin_an_allowed_portfolio():
    assert check_agent(Leveraged, Prices(steps=50, n_assets=2, max_leverage=3)) == []


def test_gap_cases_extend_only_the_gaps_that_the_market_has():
    cases = create_edge_case_episodes(draw_gapped_episode())
    assert not cases["no tradable asset"].stream.tradable[20, :3].any()
    assert np.isnan(cases["missing features"].stream.features[20, 0]).tolist() == [False, True]
    complete = Prices(steps=50, signals=2).draw_episode(np.random.default_rng(0))
    assert (
        not {"no tradable asset", "missing features"} & create_edge_case_episodes(complete).keys()
    )


@pytest.mark.parametrize(("state_count", "warmup"), [(2, 0), (7, 0), (7, 5)])
def test_uniform_reference_on_arrow_equals_a_uniform_agent(state_count, warmup):
    class Uniform(Agent):
        def allocate(self):
            return np.full(state_count, 1 / state_count)

    counts = np.array([1, 9, 30])
    for seed in range(2):
        states = np.random.default_rng(seed).integers(state_count, size=30 + warmup)
        episode = Episode.from_stream(Stream(states, state_count, warmup=warmup))
        actual = simulate_reference(UNIFORM, episode, "best-mix", counts).log_wealth
        expected = simulate_agent(Uniform, episode).log_wealth[counts - 1 + warmup]
        np.testing.assert_array_equal(actual, expected)
        actual[:] = 0  # A caller's change must not reach the next episode.
