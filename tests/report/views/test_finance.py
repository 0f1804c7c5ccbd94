from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from arena.core.records import BuyAndHoldPath

from support.browser import PHONE, chromium, open_page  # noqa: F401
from support.commands import run_arena
from support.contests import FAILED, create_market, create_run, store_run

DATES = ("2020-01-01", "2020-01-02", "2020-02-01", "2020-07-01", "2021-01-01")


def store_price_run(*other_markets):
    log_wealth = np.random.default_rng(0).normal(0.1, 0.2, (12, 30))
    log_wealth[3, 0] = FAILED
    markets = [create_market(log_wealth, name, 0.5, volatility=0.25) for name in ("us", "eu")]
    record = replace(
        markets[0].market,
        rules={"allow_short": True, "max_leverage": 2, "delay": 1},
        buy_and_hold=BuyAndHoldPath((0, 0.01, 0.02, -0.1, 0.2), DATES),
    )
    markets[0] = replace(markets[0], market=record)
    names = [f"moving-average-{index:02}" for index in range(12)]
    store_run(Path("arena.db"), create_run(*markets, *other_markets, names=names))


@pytest.mark.parametrize("rank_by", ["score", "regret-score", "sharpe"])
@pytest.mark.parametrize("options", [[], ["--market=us"]])
def test_leaderboard_of_price_markets_shows_risk_on_one_screen(monkeypatch, rank_by, options):
    monkeypatch.setenv("COLUMNS", "100")
    store_price_run()
    lines = run_arena("leaderboard", "--rank-by", rank_by, *options).out.splitlines()
    assert len(lines) < 40
    (header,) = (line for line in lines if "Agent" in line)
    metrics = ["Sharpe"] if rank_by == "sharpe" else ["Survival", "Regret score"]
    assert all(label in header for label in ["Score", *metrics, "Round-robin"])
    assert any({"return", "Sharpe", "Drawdown"} <= set(line.split()) for line in lines)
    assert sum("12.5%" in line for line in lines) == 12


def test_leaderboard_of_mixed_markets_shows_risk_on_request():
    store_price_run(create_market(np.zeros((12, 30))))
    assert "Sharpe" not in run_arena("leaderboard").out
    for options in (["--details"], ["--market=us"], ["--rank-by=sharpe"], ["--format=markdown"]):
        assert "Drawdown" in run_arena("leaderboard", *options).out


def test_show_has_metrics_and_equity_curve():
    store_price_run()
    output = run_arena("show", "moving-average-00", "--market", "us").out
    assert "Return and risk" in output
    assert "What $1 became in us, episode 0 of 30" in output


def test_page_has_rules_and_dated_equity_curve(open_page):  # noqa: F811
    store_price_run()
    assert run_arena("report", "-o", "report.html").status == 0
    page = open_page(Path("report.html"), PHONE)
    assert "gross exposure of up to 2× wealth. A decision is executed 1 step" in page.content()
    chart = page.locator(".plot script").first.evaluate("node => JSON.parse(node.textContent)")
    assert chart["x"] == np.array(DATES, "datetime64[ms]").astype(int).tolist()
    assert chart["lines"][-1]["y"][-1] == pytest.approx(np.exp(0.2), 1e-3)
