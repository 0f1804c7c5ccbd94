import math
import statistics
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import arena
from arena import InputError

from support.agents import WeightsAgent


def create_prices(periods=60, assets="ABC", seed=0):
    returns = np.random.default_rng(seed).lognormal(0, 0.03, (periods + 1, len(assets)))
    days = pd.bdate_range("2020-01-06", periods=periods + 1)
    return pd.DataFrame(50 * returns.cumprod(axis=0), days, list(assets))


def get_row(replay, index=0):
    return replay.agents.iloc[index]


class Uniform(WeightsAgent):
    pass


@pytest.mark.parametrize(
    ("name", "best", "buy_and_hold", "wealths"),
    [
        ("nyse-o", 54.1404, 14.4973, [27.0752, 27.0949, 109.189, 5.13843e15, 7.21492e16]),
        ("msci", 1.50402, 0.906352, [0.926836, 0.926016, 0.856043, 15.2320, 14.9353]),
        ("djia", 1.18836, 0.764361, [0.812726, 0.810030, 1.53299, 0.680050, 2.53723]),
    ],
)
def test_wealth_matches_published_values(shared, name, best, buy_and_hold, wealths):
    frame = arena.read_prices(shared / f"data/benchmarks/{name}.csv", values="gross")
    agent_names = ["constant", "eg:eta=0.05", "ons", "pamr", "olmar", "buy-and-hold"]
    replay = arena.replay(frame, agents=agent_names)
    assert replay.agents["wealth"].tolist() == pytest.approx([*wealths, buy_and_hold], rel=1e-5)
    assert replay.comparisons["wealth"].tolist() == pytest.approx([best, buy_and_hold], rel=1e-5)
    assert get_row(replay)["regret"] == pytest.approx(math.log(best / wealths[0]), abs=1e-5)
    assert (replay.first, replay.last) == (None, None)
    assert replay.agents["cagr"].isna().all()


def test_universal_portfolio_matches_cover_1991(shared):
    frame = arena.read_prices(shared / "data/benchmarks/nyse-o.csv", values="gross")
    replay = arena.replay(frame[["iroqu", "kinar"]], agents="universal:grid=20")
    assert get_row(replay)["wealth"] == pytest.approx(38.6727, rel=1e-5)
    assert get_row(replay)["episodes"] == 1


def test_fee_matches_hand_calculation():
    """Halves drift to 2/3 and 1/3, so rebalancing trades 1/6 of each. Cash has no fee."""
    frame = pd.DataFrame({"A": [10.0, 20, 10], "B": [10.0, 10, 10]})
    replay = arena.replay(frame, agents="constant", jumps="keep", fee=0.03)
    assert get_row(replay)["wealth"] == pytest.approx(1.5 * 0.75 * (1 - 0.03 / 3))
    assert get_row(replay)["turnover"] == pytest.approx(1 / 3)
    assert replay.comparisons["wealth"].tolist() == pytest.approx([1, 1])

    with_cash = arena.replay(frame[["A"]], agents="constant", jumps="keep", fee=0.03, cash=True)
    assert get_row(with_cash)["wealth"] == pytest.approx(1.5 * 0.75 * (1 - 0.03 / 6))
    assert get_row(with_cash)["turnover"] == pytest.approx(1 / 6)
    assert get_row(with_cash)["holding"] == {"A": 0.5, "cash": 0.5}


@given(
    st.integers(2, 40),
    st.sampled_from(["A", "AB", "ABCDE"]),
    st.integers(0, 99),
    st.sampled_from(["eg", "ucb1", "exp3", "pamr"]),
    st.sampled_from([0, 0.01]),
)
def test_metrics_match_reference(periods, assets, seed, agent, fee):
    frame = create_prices(periods, assets, seed)
    replay = arena.replay(frame, agents=agent, fee=fee, episodes=4, values="prices")
    weights, payoffs = replay.holdings(agent).to_numpy(), (frame / frame.shift()).to_numpy()[1:]
    path, trades = [1.0], [0.0]
    for t in range(periods):
        if t:
            drifted = weights[t - 1] * payoffs[t - 1] / (weights[t - 1] @ payoffs[t - 1])
            trades.append(sum(abs(weights[t] - drifted)))
        path.append(path[-1] * (weights[t] @ payoffs[t]) * (1 - fee * trades[t]))
    years = (frame.index[-1] - frame.index[0]).days / 365.25
    grown = (frame / frame.iloc[0]).iloc[1:]
    deviation = statistics.stdev(math.log(b / a) for a, b in pairwise(path))
    expected = {
        "wealth": path[-1],
        "cagr": path[-1] ** (1 / years) - 1,
        "regret": math.log(grown.iloc[-1].max() / path[-1]),
        "volatility": deviation * math.sqrt(periods / years),
        "drawdown": max(1 - wealth / max(path[: t + 1]) for t, wealth in enumerate(path)),
        "turnover": statistics.mean(trades[1:]),
    }
    assert get_row(replay)[list(expected)].to_dict() == pytest.approx(expected, abs=1e-9, rel=1e-9)
    assert replay.wealth[agent].tolist() == pytest.approx(path[1:])
    regret = np.log(grown.max(axis=1) / path[1:])
    assert replay.regret[agent].tolist() == pytest.approx(regret.tolist(), abs=1e-9)
    assert replay.regret.index.tolist() == grown.index.tolist()
    assert replay.assets.to_dict() == pytest.approx(grown.iloc[-1].to_dict())


def test_comparisons_equal_agents_that_never_trade():
    frame = create_prices(300, [f"a{i}" for i in range(500)])  # Several batches of leaders.
    best = (frame.iloc[-1] / frame.iloc[0]).argmax()
    best_asset_agent = {"use": "constant", "weights": np.eye(500)[best].tolist()}
    replay = arena.replay(frame, agents=[best_asset_agent, "buy-and-hold"])
    for metric in ("wealth", "cagr", "regret", "volatility", "drawdown", "turnover", "holding"):
        for actual, expected in zip(replay.comparisons[metric], replay.agents[metric], strict=True):
            assert actual == pytest.approx(expected, abs=1e-9)


def test_leaders_and_asset_order():
    frame = pd.DataFrame({"Z": [10.0, 20, 30, 10, 10], "A": [10.0, 10, 10, 20, 30]})
    replay = arena.replay(frame, agents="constant:weights=[1,0]", jumps="keep")
    assert replay.leaders.to_dict() == {1: "Z", 3: "A"}
    assert list(get_row(replay)["holding"].items()) == [("Z", 1), ("A", 0)]
    assert replay.regret.iloc[:, 0].tolist() == pytest.approx([0, 0, math.log(2), math.log(3)])


def test_holding_is_for_period_after_last():
    frame = create_prices()
    next_weights = arena.replay(frame, agents="eg:eta=5").holdings("eg:eta=5").iloc[-1]
    holding = get_row(arena.replay(frame.iloc[:-1], agents="eg:eta=5"))["holding"]
    assert holding == pytest.approx(next_weights.to_dict())


@pytest.mark.parametrize(
    ("every", "periods", "half_range"), [(None, 60, 0.05), ("week", 13, 0.1), ("month", 3, 0.2)]
)
def test_reward_range_depends_on_spacing(every, periods, half_range):
    rewards = []

    class RewardRecorder(Uniform):
        def observe(self, step):
            rewards.append((step.reward, 0.5 + math.log(step.growth) / (2 * half_range)))

    replay = arena.replay(create_prices(), agents=RewardRecorder, every=every)
    assert replay.periods == periods
    assert all(reward == pytest.approx(min(1, max(0, expected))) for reward, expected in rewards)
    assert (replay.first, replay.last) == ("2020-01-06", "2020-03-30")


def test_default_agents():
    agents = arena.replay(create_prices()).agents
    assert agents["agent"].tolist() == ["ucb1", "kl-ucb", "exp3", "exp3++", "hedge", "eg"]
    assert agents["feedback"].tolist() == ["bandit"] * 4 + ["full"] * 2
    assert agents["episodes"].tolist() == [1, 1, 51, 51, 1, 1]


def test_failed_agents_have_rows_and_do_not_affect_others(capsys):
    class CrashesLate(Uniform):
        def observe(self, step):
            if step.t == 5:
                raise KeyError("lost")

    class Overweight(WeightsAgent):
        weights = (1, 1, 1)

    class ArrowOnly(Uniform):
        families = ("arrow",)

    class Oracle(Uniform):
        oracle = True

    replay = arena.replay(
        create_prices(), agents=[CrashesLate, Overweight, ArrowOnly, Oracle, "imitator", Uniform]
    )
    agents = replay.agents
    assert agents["status"].tolist() == ["crashed", "invalid", *["sat-out"] * 3, "ok"]
    assert agents[["wealth", "regret", "holding", "turnover"]][:5].isna().all(axis=None)
    assert "opponents" in agents["reason"][4]
    assert replay.wealth["CrashesLate"].notna().sum() == 6
    assert agents["wealth"][5] == pytest.approx(
        get_row(arena.replay(create_prices(), agents=Uniform))["wealth"]
    )
    assert "CrashesLate failed: KeyError: 'lost'" in capsys.readouterr().err
    with pytest.raises(InputError, match="did not finish"):
        replay.holdings("CrashesLate")
    with pytest.raises(InputError, match="did you mean 'Uniform'"):
        replay.holdings("uniform")


def test_wealth_beyond_the_range_of_floats():
    gross = pd.DataFrame({"up": [4.0] * 1000, "down": [0.25] * 1000})
    replay = arena.replay(gross, agents="constant", values="gross", jumps="keep")
    assert get_row(replay)["wealth"] == replay.wealth.iloc[-1, 0] == math.inf
    assert get_row(replay)["log_wealth"] == pytest.approx(1000 * math.log(2.125))
    assert get_row(replay)["regret"] == pytest.approx(1000 * math.log(4 / 2.125))
    assert "1.15e602" in repr(replay)


def test_names_stay_text_in_a_notebook():
    replay = arena.replay(create_prices(assets=["<b>x</b>"]), agents={"use": "eg", "name": "<i>"})
    assert "<b>" not in replay._repr_html_()
    assert "&lt;i&gt;" in replay._repr_html_()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fee": 0.2}, "fee should be less than or equal to 0.1"),
        ({"fee": -1}, "fee should be greater"),
        ({"fee": math.nan}, "fee should be"),
        ({"episodes": 0}, "episodes should be"),
        ({"episodes": 10**7}, "over the limit"),
        ({"every": "weak"}, "did you mean 'week'"),
        ({"agents": "egg"}, "did you mean 'eg'"),
        ({"agents": "constant:weights=[1]"}, "must have 3 entries"),
        ({"seed": "final"}, "needs a database"),
        ({"html": "no/such/directory.html"}, "there is no directory"),
        ({"values": "logs"}, "did you mean 'log'"),
        ({"price_colum": 2}, "did you mean 'price_column'"),
    ],
)
def test_invalid_input_is_rejected(options, message):
    with pytest.raises(InputError, match=message):
        arena.replay(create_prices(), **options)


def test_drawdown_includes_fall_inside_week():
    frame = pd.DataFrame({"A": [100.0] * 15, "B": 100.0}, pd.bdate_range("2020-01-06", periods=15))
    frame.iloc[7, 0], frame.iloc[-1, 0] = 60, 101
    replay = arena.replay(frame, agents=["constant:weights=[1,0]", "constant"], every="week")
    assert (replay.wealth >= 1).all(axis=None)
    assert replay.agents["drawdown"].tolist() == pytest.approx([0.4, 0.2])
    assert replay.comparisons["drawdown"].tolist() == pytest.approx([0.4, 0.2])


@pytest.mark.parametrize(("every", "frequency"), [("week", "W"), ("month", "M")])
@pytest.mark.parametrize("agent", ["pamr", "exp3"])
def test_resampled_drawdown_matches_daily_valuation_of_shares(agent, every, frequency):
    frame, fee = create_prices(130), 0.01
    replay = arena.replay(frame, agents=agent, every=every, fee=fee, episodes=3)
    path, shares, previous_prices = [1.0], None, frame.iloc[0].to_numpy()
    periods = frame.iloc[1:].groupby(frame.index[1:].to_period(frequency))
    for weights, (_, days) in zip(replay.holdings(agent).to_numpy(), periods, strict=True):
        traded = 0 if shares is None else abs(weights - shares * previous_prices / path[-1]).sum()
        shares = path[-1] * (1 - fee * traded) * weights / previous_prices
        path += (days @ shares).tolist()
        previous_prices = days.iloc[-1].to_numpy()
    assert get_row(replay)["wealth"] == pytest.approx(path[-1])
    assert get_row(replay)["drawdown"] == pytest.approx(max(1 - path / np.maximum.accumulate(path)))
    daily_comparisons = arena.replay(frame, agents="eg").comparisons
    assert replay.comparisons["drawdown"].tolist() == pytest.approx(daily_comparisons["drawdown"])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("every", [None, "week"])
def test_bankrupt_asset_matches_hand_calculation(every):
    returns = pd.DataFrame({"A": 0.0, "B": 0.0}, pd.bdate_range("2020-01-06", periods=10))
    returns.iloc[[0, 6, 7], 0], returns.iloc[8, 1] = [0.2, -0.3, -1], 0.1
    agents = ["buy-and-hold", "constant:weights=[1,0]"]
    replay = arena.replay(returns, agents=agents, every=every, values="returns", fee=0.01)
    assert replay.agents["status"].tolist() == ["ok", "ruined"]
    assert replay.assets.to_dict() == pytest.approx({"A": 0, "B": 1.1})
    assert replay.leaders.tolist() == ["A", "B"]
    expected = {"wealth": 0.55, "regret": math.log(2), "drawdown": 1 - 0.5 / 1.1, "turnover": 0}
    for row in (get_row(replay), replay.comparisons.iloc[1]):
        assert row[list(expected)].to_dict() == pytest.approx(expected)
        assert row["holding"] == {"A": 0, "B": 1}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("every", [None, "week"])
def test_comparisons_end_at_zero_if_every_asset_is_bankrupt(every, tmp_path):
    returns = pd.DataFrame({"A": 0.0, "B": 0.01}, pd.bdate_range("2020-01-06", periods=15))
    returns.iloc[2, 0] = returns.iloc[12, 1] = -1
    returns.iloc[13:, 1] = 0
    options = {"every": every, "values": "returns", "html": tmp_path / "page.html"}
    replay = arena.replay(returns, agents=["buy-and-hold", "constant"], **options)
    assert replay.agents["status"].tolist() == ["ruined", "ruined"]  # A cannot be bought again.
    assert replay.comparisons[["wealth", "drawdown"]].to_numpy().tolist() == [[0, 1]] * 2
    assert replay.comparisons["regret"].isna().all()
    assert replay.leaders.tolist() == ["B"]
