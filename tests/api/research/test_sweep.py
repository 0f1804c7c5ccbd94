from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import arena

from support.agents import WeightsAgent
from support.commands import run_arena

MARKETS = [{"kind": "prices", "steps": 50, "fee": 0.001}, {"kind": "arrow", "steps": 50}]


def create_prices(payoffs):
    prices = np.vstack([np.ones(payoffs.shape[1]), payoffs]).cumprod(axis=0)
    dates = pd.bdate_range("2020-01-01", periods=len(prices), name="date")
    return pd.DataFrame(100 * prices, dates).add_prefix("asset")


PRICES = create_prices(np.random.default_rng(0).lognormal(0, 0.02, (100, 4)))
# Asset 0 leads for 70 periods, and then asset 1 by more.
REVERSAL = create_prices(np.repeat([[1.01, 1.0], [0.95, 1.02]], [70, 30], axis=0))


class Holder(WeightsAgent):
    def __init__(self, market, asset=0, crash_at=None):
        self.weights, self.crash_at = np.eye(market.n_assets)[asset], crash_at

    def observe(self, step):
        assert step.t != self.crash_at


@pytest.mark.parametrize("rules", [{}, {"fee": 0.01, "delay": 1, "warmup": 10, "cash_rate": 0.05}])
def test_results_match_replay_with_any_jobs(rules):
    etas = [0.05, 2.0, 30.0]
    sweeps = [
        arena.run_sweep("eg", {"eta": etas}, prices=PRICES, jobs=jobs, **rules) for jobs in (1, 2)
    ]
    pd.testing.assert_frame_equal(sweeps[0].results, sweeps[1].results, check_exact=True)
    log_wealth = arena.replay(PRICES, agents=[f"eg:eta={eta}" for eta in etas], **rules).log_wealth
    results, split = sweeps[0].results, round(0.7 * len(log_wealth))
    np.testing.assert_allclose(results.train_log_wealth, log_wealth.iloc[split - 1])
    total = results.train_log_wealth + results.test_log_wealth
    np.testing.assert_allclose(total, log_wealth.iloc[-1])


def test_selection_ignores_held_out_periods():
    sweep = arena.run_sweep(Holder, {"asset": [1, 0]}, prices=REVERSAL, folds=3)
    assert sweep.selected == {"asset": 0}
    assert sweep.results.test_log_wealth.tolist() == pytest.approx(30 * np.log([1.02, 0.95]))
    assert "ranks 2 of 2" in repr(sweep)
    assert sweep.folds.asset.tolist() == [0, 1, 1]
    assert sweep.folds["first"][0] == str(REVERSAL.index[71].date())
    assert sweep.walk_forward_log_wealth == pytest.approx(10 * np.log(0.95) + 20 * np.log(1.02))


def test_held_out_failure_does_not_change_the_selection():
    sweep = arena.run_sweep(Holder, {"crash_at": [69, 99, None]}, prices=REVERSAL)
    assert sweep.selected == {"crash_at": 99}
    assert sweep.results.status.tolist() == ["crashed", "crashed", "ok"]
    assert sweep.results.train_log_wealth.isna().tolist() == [True, False, False]
    assert sweep.results.test_log_wealth.isna().tolist() == [True, True, False]


def test_invalid_value_is_a_row():
    results = arena.run_sweep("eg", {"eta": [-1, 0.1]}, prices=PRICES).results
    assert results.status.tolist() == ["invalid", "ok"]
    assert "eta" in results.failure[0]


def test_tournament_sweep_matches_the_standings():
    tournament = {"markets": MARKETS}
    sweep = arena.run_sweep(
        "exp3", {"gamma": [0.1, 0.5]}, tournament=tournament, episodes=5, seed=3
    )
    for row in sweep.results.itertuples():
        agent = {"use": "exp3", "gamma": row.gamma}
        train = arena.run(tournament, agents=[agent], episodes=3, seed=3)
        assert row.train_regret_score == pytest.approx(
            train.standings.query("market == 'all'").regret_score.iloc[0]
        )
        episodes = arena.run(tournament, agents=[agent], episodes=5, seed=3).episodes
        assert row.test_log_wealth == pytest.approx(
            episodes[episodes.episode >= 3].log_wealth.mean()
        )


def test_historical_market_of_a_tournament_is_split_by_date():
    prices = create_prices(np.repeat([[1.01, 1.01], [0.98, 0.98]], [70, 30], axis=0))
    tournament = {"markets": [{"kind": "historical", "file": prices, "steps": 20, "warmup": 0}]}
    results = arena.run_sweep(Holder, {"asset": [0]}, tournament=tournament).results
    assert results.train_log_wealth[0] == pytest.approx(20 * np.log(1.01))
    assert results.test_log_wealth[0] == pytest.approx(20 * np.log(0.98))


@pytest.mark.parametrize(
    ("agent", "options", "message"),
    [
        ("eg", {"seed": "final"}, "secret seeds"),
        ("eg", {"holdout": 1.0}, "holdout must be"),
        ("eg", {"fee": 0.01}, "fee needs prices"),
        ("eg", {"walk_forward": True}, "walk_forward needs prices"),
        ("eg", {"prices": PRICES, "folds": 31}, "at most the 30"),
        ("eg", {"prices": PRICES, "episodes": 3}, "omit tournament and episodes"),
        ("eg", {"prices": PRICES, "fees": 0.01}, "unknown option 'fees'"),
        ("ucb1", {}, "no parameter 'eta'"),
    ],
)
def test_invalid_arguments_are_rejected(agent, options, message):
    with pytest.raises(arena.InputError, match=message):
        arena.run_sweep(agent, {"eta": [0.1]}, **options)


def test_command_sweeps_a_confined_submission():
    REVERSAL.to_csv("prices.csv")
    Path("entry.py").write_text(
        "def allocate(history, weight, label):\n    return [weight, 1 - weight]\n"
    )
    arguments = "sweep", "entry.py", "--prices", "prices.csv", "--param", "weight=0:1.5:4"
    arguments += "--param", 'label=a,"<b>"', "--walk-forward"
    result = run_arena(*arguments, "--html", "sweep.html")
    assert "Selected weight=1, label=a" in result.out
    assert "2 combinations failed" in result.out
    assert "&lt;b&gt;" in Path("sweep.html").read_text()
    payload = run_arena(*arguments, "--format", "json").json
    assert payload["selected"]["train_log_wealth"] == pytest.approx(70 * np.log(1.01))
    assert [row["status"] for row in payload["results"]] == ["ok"] * 6 + ["invalid"] * 2
    assert len(payload["folds"]) == 5


def test_sweep_on_prices_uses_its_jobs(caplog):
    with caplog.at_level("INFO", "arena.engine.scheduler"):
        arena.run_sweep("eg", {"eta": [0.1, 0.2]}, prices=PRICES, jobs=2)
    assert "Starting 2 workers" in caplog.messages
