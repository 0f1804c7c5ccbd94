from pathlib import Path

import pandas as pd
import pytest

import arena

from support.commands import COIN, run_arena

PLAIN = {"kind": "arrow", "name": "plain", "steps": 20}
EQUITY = PLAIN | {"name": "equity", "reinvestment_rate": 0.5}


def sweep_markets(*markets):
    tournament = {"markets": list(markets), "episodes": 3}
    return arena.run_sweep("eg", {"eta": [0.01, 0.1]}, tournament=tournament, jobs=1).results


def test_market_with_resale_prices_does_not_affect_the_results():
    pd.testing.assert_frame_equal(sweep_markets(EQUITY, PLAIN), sweep_markets(PLAIN))


def test_tournament_with_only_resale_prices_is_refused():
    with pytest.raises(arena.InputError, match=r"no market to sweep eg on.*omits 'equity'"):
        sweep_markets(EQUITY)


def test_output_names_the_omitted_market():
    Path("tournament.toml").write_text(COIN + '[[markets]]\nkind="arrow"\nreinvestment_rate=0.5')
    assert "omits 'arrow'" in run_arena("sweep", "eg", "--param", "eta=0.1", "--jobs", "1").out


def test_randomized_agent_gets_the_same_numbers_in_each_combination():
    tournament = {"markets": [PLAIN], "episodes": 3}
    results = [
        arena.run_sweep("exp3", {"gamma": values}, tournament=tournament, jobs=1).results.iloc[-1]
        for values in ([0.3], [0.1, -1, 0.3])
    ]
    assert results[0].train_regret_score == results[1].train_regret_score
