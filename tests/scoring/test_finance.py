from dataclasses import replace

import numpy as np
import pytest

from arena import InputError
from arena.core.records import BENCHMARK, STATUSES, UNIFORM, ResultKey
from arena.scoring.finance import compute_pooled_sharpe
from arena.scoring.standings import compute_standings
from arena.scoring.tables import OVERALL

from support.contests import FAILED, create_market, create_run


def compute_table(*markets, market=OVERALL):
    results = create_run(*markets, modes=("free-for-all",), rank_by="sharpe")
    return compute_standings(results).tables["free-for-all", market]


def list_rows(*markets, **options):
    return sorted(compute_table(*markets, **options).rows, key=lambda row: row.agent)


def test_sharpe_is_pooled_and_other_metrics_are_means():
    (row,) = list_rows(create_market([[0.1, 0.3]], volatility=np.array([0.1, 0.7])))
    assert row.sharpe == pytest.approx(0.2 / 0.5)
    assert row.annual_return == pytest.approx(np.expm1([0.1, 0.3]).mean())
    assert (row.volatility, row.max_drawdown) == pytest.approx((0.4, 0.2))


def test_raising_a_tiny_stake_until_it_wins_earns_no_sharpe():
    """On fair coin tosses, the stake grows tenfold after each loss, and is 0 after a win."""
    is_win = np.random.default_rng(0).random((400, 12)) < 0.5
    is_active = np.cumsum(is_win, axis=1) - is_win == 0
    returns = np.where(is_win, 1, -1) * is_active * 1e-12 * 10.0 ** np.arange(12)
    volatility = returns.std(axis=1, ddof=1) * np.sqrt(12)
    sharpe = returns.sum(axis=1) / volatility
    assert sharpe.mean() > 0.9
    assert abs(compute_pooled_sharpe(sharpe[None], volatility[None])[0].mean()) < 0.1


def test_cash_ranks_between_gain_and_loss():
    market = create_market([[0.1] * 8, [0.0] * 8, [-0.1] * 8], volatility=0.2)
    market.finance[ResultKey(1)][:] = 0
    rows = list_rows(market)
    assert [(row.rank, row.sharpe) for row in rows] == [(1, 0.5), (2, 0), (3, -0.5)]
    assert (rows[1].sharpe_low, rows[1].sharpe_high) == (0, 0)


def test_skipping_a_price_market_ranks_last_but_skipping_an_arrow_market_is_free():
    easy = create_market([[1, 1], [2, 2], [3, 3]], "easy", volatility=1)
    hard = create_market([[-9, -9], [-9, -9], [FAILED] * 2], "hard", volatility=1)
    arrow = create_market([[0, 0], [FAILED] * 2, [-20, -20]], "arrow")
    hard.solo.status[2] = arrow.solo.status[1] = STATUSES.index("sat-out")
    rows = list_rows(easy, hard, arrow)
    assert [(row.rank, row.sharpe) for row in rows] == [(2, -4), (1, -3.5), (3, 3)]
    arrow_table = compute_table(easy, hard, arrow, market="arrow")
    assert (arrow_table.rank_by, arrow_table.rows[0].sharpe) == ("score", None)


def test_ruin_counts_as_a_total_loss():
    market = create_market([[np.log(1.5), FAILED]], volatility=0.2)
    market.solo.status[0, 1] = STATUSES.index("ruined")
    (row,) = list_rows(market)
    assert (row.annual_return, row.max_drawdown) == pytest.approx((-0.25, 0.55))


@pytest.mark.parametrize("options", [{}, {"volatility": 0.2, "uniform": None}])
def test_arrow_and_format_1_runs_cannot_rank_by_sharpe(options):
    with pytest.raises(InputError, match="no finance metrics"):
        compute_table(create_market([[0, 0]], **options))


def test_interval_over_episodes_covers_the_true_sharpe():
    rng = np.random.default_rng(0)
    volatility = rng.choice([0.1, 0.3], (300, 40))
    rows = list_rows(create_market(rng.normal(0.2, volatility), volatility=volatility))
    expected = 0.2 / np.sqrt(0.05)
    assert 0.92 < np.mean([row.sharpe_low < expected < row.sharpe_high for row in rows]) < 0.98


def test_interval_of_one_history_covers_the_true_sharpe():
    """The history lasts 4 years, so the standard error of a Sharpe ratio is 1/2."""
    walks = np.random.default_rng(0).normal(0.8 / 100, 0.4 / 10, (200, 100)).cumsum(axis=1)
    results = create_market(walks[:, -1:] / 4, window_count=1, volatility=0.2)
    market = replace(results.market, sample_steps=tuple(range(1, 101)), periods_per_year=25)
    paths = {ResultKey(agent): walk[None] for agent, walk in enumerate(walks)}
    paths |= dict.fromkeys((BENCHMARK, UNIFORM), np.zeros((1, 100)))
    rows = list_rows(replace(results, market=market, paths=paths))
    assert np.mean([row.sharpe_low < 1 < row.sharpe_high for row in rows]) > 0.92
    assert np.mean([row.sharpe_high - row.sharpe_low for row in rows]) == pytest.approx(2.1, 0.1)
