"""A league whose prices are released in parts, and a plain ledger to compare it with."""

from pathlib import Path

import numpy as np
import pandas as pd

import arena
from arena.api.seasons.season import load_season_standings, run_season

TOURNAMENT = """
name = "league"
roster = "roster.csv"
episodes = 1

[[markets]]
kind = "historical"
file = "prices.csv"
live = true
{keys}
"""


def draw_prices(count=70, seed=0):
    """Return prices on the weekdays from Monday, 2024-01-01. Row 30 is Monday, 2024-02-12."""
    returns = np.random.default_rng(seed).normal(0, 0.02, (count, 3))
    dates = pd.bdate_range("2024-01-01", periods=count, name="Date")
    return pd.DataFrame(100 * np.exp(returns.cumsum(axis=0)), dates, ["A", "B", "C"])


def create_constant_source(*weights):
    return f"def allocate(history):\n    return {list(weights)}\n"


def create_hindsight_source(prices):
    """Return an agent that carries `prices`, and buys the next winner wherever they show it."""
    winners = (prices / prices.shift()).to_numpy()[1:].argmax(axis=1).tolist()
    return (
        f"import numpy as np\nWINNERS = {winners}\n"
        "def allocate(history):\n"
        "    t, count = history.shape\n"
        "    return np.eye(count)[WINNERS[t]] if t < len(WINNERS) else np.ones(count) / count\n"
    )


def compute_growth(payoffs, orders, fee):
    """Follow the value of each position. An order of None holds, and the first one is free."""
    values, growth = None, []
    for row, order in zip(payoffs, orders, strict=True):
        before = 1.0 if values is None else values.sum()
        if order is not None:
            traded = 0 if values is None else np.abs(np.array(order) - values / before).sum()
            values = np.array(order) * before * (1 - fee * traded)
        if values is not None:
            values = values * row
        growth.append(1.0 if values is None else values.sum() / before)
    return np.array(growth)


class League:
    """A contest's directory. Participants a, b and c have the aliases ant, bee and cat."""

    def __init__(self, directory, prices, keys="scored_from = 2024-02-12\nfee = 0.01", **options):
        self.directory, self.options = Path(directory), options or {"in_process": True}
        self.directory.mkdir(exist_ok=True)
        self.file, self.db = self.directory / "tournament.toml", self.directory / "arena.db"
        self.file.write_text(TOURNAMENT.format(keys=keys))
        roster = "id,name,alias\na,Ada Byron,ant\nb,Bo Chen,bee\nc,Cy Diaz,cat\n"
        (self.directory / "roster.csv").write_text(roster)
        self.write_prices(prices)

    def write_prices(self, prices):
        prices.to_csv(self.directory / "prices.csv")

    def add_version(self, participant_id, source, received_at="2024-01-15T12:00:00Z"):
        path = self.directory / f"{participant_id}.py"
        path.write_text(source)
        arena.import_submissions(
            path, received_at=received_at, tournament=self.file, **self.options
        )

    def update_season(self, prices=None, **options):
        if prices is not None:
            self.write_prices(prices)
        return run_season(self.file, **{"seed": 1, "jobs": 1} | self.options | options)

    def load_periods(self):
        """Return each alias's growth, turnover and costs."""
        standings = load_season_standings(self.db, "league", "week")
        return {row.member.name: row.account.periods for row in standings.rows}
