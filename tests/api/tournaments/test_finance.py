"""Tournaments and replays report the same finance metrics as a plain pandas calculation."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import arena
from arena import Agent
from arena.core.finance import FinanceMetrics

from support.agents import WeightsAgent
from support.commands import run_arena

KEYS = list(FinanceMetrics._fields)
DATES = pd.bdate_range("2020-01-06", periods=121, name="date")
PRICES = pd.DataFrame(
    50 * np.random.default_rng(0).lognormal(0, 0.02, (121, 2)).cumprod(axis=0), DATES, ["A", "B"]
)
RULES = {
    "fee": 0.002,
    "allow_short": True,
    "max_leverage": 2,
    "impact": 0.01,
    "cash_rate": 0.05,
    "borrow_rate": 0.03,
    "delay": 1,
}


class Momentum(Agent):
    """Long the last winner and short the last loser, whatever the order of the assets."""

    winner = None

    def allocate(self):
        weights = np.eye(self.market.n_assets)[self.market.cash]
        if self.winner is not None:
            weights[[self.winner, self.loser, self.market.cash]] = 1.2, -0.5, 0.3
        return weights

    def observe(self, step):
        risky = [index for index in np.argsort(step.payoffs) if index != self.market.cash]
        self.loser, self.winner = risky


class Cash(Momentum):
    def observe(self, step):
        pass


def compute_reference(prices, warmup, rate_periods):
    """Return the metrics of `Momentum` under `RULES`, whose rates are for `rate_periods`."""
    payoffs = (prices / prices.shift()).iloc[1:]
    decisions = payoffs.rank(axis=1).replace({1: -0.5, 2: 1.2}).shift().fillna(0)
    weights, cash_payoff = decisions.shift().fillna(0), 1.05 ** (1 / rate_periods)
    gross = (weights * payoffs).sum(axis=1) + (1 - weights.sum(axis=1)) * cash_payoff
    trades = (weights - (weights * payoffs).div(gross, axis=0).shift().fillna(0)).abs()
    borrowing = 0.03 / rate_periods * -weights.clip(upper=0).sum(axis=1)
    trading = (0.002 * trades + 0.01 * trades**1.5).sum(axis=1)
    growth = ((gross - borrowing) * (1 - trading)).iloc[warmup:]
    years = (prices.index[-1] - prices.index[warmup]).days / 365.25
    wealth, excess, scale = growth.cumprod(), growth - cash_payoff, np.sqrt(len(growth) / years)
    return {
        "annual_return": wealth.iloc[-1] ** (1 / years) - 1,
        "volatility": np.log(growth).std() * scale,
        "sharpe": excess.mean() / excess.std() * scale,
        "max_drawdown": (1 - wealth / wealth.cummax().clip(lower=1)).max(),
        "turnover": trades.iloc[warmup:].sum(axis=None) / (len(growth) - 1),
        "costs": (1 - growth / gross).sum() / years,
    }


def run_historical(prices=PRICES, agents=(Momentum, Cash), episodes=1, **keys):
    market = {"name": "stocks", "kind": "historical", "file": prices, **RULES, **keys}
    tournament = {"name": "cup", "episodes": episodes, "markets": [market], "rank_by": "sharpe"}
    return arena.run(tournament, agents=agents, seed=1, jobs=1, db="arena.db")


@pytest.mark.parametrize(("step", "warmup"), [(1, 0), (1, 10), (5, 0)])
def test_replay_and_tournament_match_pandas(step, warmup):
    prices = PRICES.iloc[::step]
    rate_periods = 52 if step == 5 else 120 / ((DATES[-1] - DATES[0]).days / 365.25)
    expected = compute_reference(prices, warmup, rate_periods)
    replay = arena.replay(prices, agents=Momentum, warmup=warmup, **RULES)
    results = run_historical(prices, warmup=warmup)
    with closing(sqlite3.connect("arena.db")) as connection:
        view = pd.read_sql("select * from episodes", connection)
    export = pd.DataFrame(run_arena("export", "--format", "json").json)
    for frame in (replay.agents, results.standings, results.episodes, view, export):
        row = frame[frame["agent"] == "Momentum"].iloc[0]
        assert row[KEYS].to_dict() == pytest.approx(expected, rel=1e-9)
    assert replay.periods == len(prices) - 1 - warmup == len(replay.holdings("Momentum"))


def test_cash_earns_its_rate_with_a_sharpe_of_zero():
    row = run_historical().standings.set_index("agent").loc["Cash"].iloc[0]
    assert row[KEYS].tolist() == pytest.approx([0.05, 0, 0, 0, 0, 0], abs=1e-12)


def test_arrow_rows_have_no_metrics():
    coin = {"name": "coin", "kind": "arrow", "steps": 20, "probabilities": [0.7, 0.3]}
    walk = {"name": "walk", "kind": "prices", "steps": 20}
    cup = {"name": "cup", "episodes": 2, "markets": [coin, walk]}
    results = arena.run(cup, agents=["constant", "imitator"], seed=1, jobs=1)
    for frame in (results.episodes, results.standings):
        assert frame[KEYS].isna().all(axis=1).tolist() == (frame["market"] == "coin").tolist()


def test_stored_buy_and_hold_has_the_dates_of_the_first_episode():
    (results,) = run_historical(episodes=3, steps=40, warmup=5).stored.markets
    log_wealth, dates = results.market.buy_and_hold
    window = PRICES.loc[pd.to_datetime(dates)]
    assert len(PRICES.loc[dates[0] : dates[-1]]) == 41
    expected = np.log((window / window.iloc[0]).mean(axis=1))
    assert log_wealth == pytest.approx(expected.tolist(), abs=1e-6)


def test_replay_cannot_trade_an_asset_before_it_is_listed():
    prices = PRICES.copy()
    prices.iloc[:30, 1] = np.nan
    replay = arena.replay(prices, agents="constant")
    assert replay.holdings("constant")["B"].tolist() == [0] * 30 + [0.5] * 90
    buy_and_hold = replay.comparisons.iloc[1]
    assert buy_and_hold["holding"] == {"A": 1, "B": 0}
    assert buy_and_hold["wealth"] == pytest.approx(prices["A"].iloc[-1] / prices["A"].iloc[0])


@pytest.mark.parametrize("every", [None, "week"])
def test_scored_dates_limit_the_comparisons(every):
    prices = PRICES.copy()
    prices.loc["2020-02-07", "B"] = np.nan  # A holiday at the start does not exclude B.
    dates = {"scored_from": "2020-02-10", "scored_to": "2020-04-03"}
    replay = arena.replay(prices, agents="eg", every=every, cash_rate=0.1, html="p.html", **dates)
    window = prices.ffill().loc["2020-02-07":"2020-04-03"]
    wealth, row = (window / window.iloc[0]).mean(axis=1), replay.comparisons.iloc[1]
    assert (replay.first, replay.last) == ("2020-02-07", "2020-04-03")
    assert row["wealth"] == pytest.approx(wealth.iloc[-1])
    assert row["max_drawdown"] == pytest.approx((1 - wealth / wealth.cummax()).max())


def test_leveraged_fall_below_zero_inside_a_week_is_a_full_drawdown():
    prices = pd.DataFrame({"A": 100.0}, DATES[:15])
    prices.iloc[7] = 70

    class Leveraged(WeightsAgent):
        weights = (4, -3)

    replay = arena.replay(prices, agents=Leveraged, every="week", max_leverage=4, jumps="keep")
    assert replay.agents.loc[0, ["wealth", "max_drawdown"]].tolist() == pytest.approx([1, 1])


def test_replay_command_passes_rules_and_features():
    table = PRICES.stack().rename("close").rename_axis(["date", "ticker"]).reset_index()
    table.assign(volume=1000, high=2 * table["close"]).to_csv("prices.csv", index=False)
    table[["date", "ticker"]].assign(mood=0.5).to_csv("mood.csv", index=False)
    options = {"capital": 1e4, "features_file": "mood.csv", "scored_to": "2020-05-01", "warmup": 3}
    options |= {key: value for key, value in RULES.items() if key != "allow_short"}
    markets = []

    class Recorder(Momentum):
        def observe(self, step):
            markets.append((self.market.feature_names, step.features[0, [0, 2]].tolist()))

    expected = arena.replay(
        "prices.csv",
        agents=["eg", Recorder],
        allow_short=True,
        features=["volume", "high"],
        **options,
    )
    assert markets[0] == (("volume", "high", "mood"), [1000, 0.5])
    arguments = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
    arguments += ["--allow-short", "--features=volume,high", "--agent=eg", "--format=json"]
    payload = run_arena("replay", "prices.csv", *arguments).json
    assert payload["rules"] == RULES | {"capital": 1e4, "warmup": 3}
    assert [payload["agents"][0][key] for key in KEYS] == expected.agents.loc[0, KEYS].tolist()
