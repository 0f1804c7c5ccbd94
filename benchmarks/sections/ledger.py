"""Check and time the ledger against vectorbt, on given weights that a Python class returns."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness.peer_environment import call_peer, describe_peer
from harness.tables import Check, Measurements, Table, Target, format_duration, format_ratio
from harness.timing import limit_cores, time_after_warmup

import arena

_CASES = [
    (20, False, 0.0, False),
    (20, True, 0.0, False),
    (20, False, 0.001, False),
    (20, True, 0.001, False),
    (20, False, 0.001, True),
    (500, True, 0.0, False),
]
"""The asset count, `allow_short`, the fee, and whether the class defines `observe`."""
_GROSS_EXPOSURE = 0.9  # vectorbt lends no cash, so it would cut an order short at 1.


def measure_section(directory: Path, quick: bool) -> Measurements:
    day_count, budget_seconds = (200, 0.05) if quick else (5_000, 1.0)
    rows, path = [], directory / "orders.npz"
    for asset_count, allow_short, fee, has_observe in _CASES:
        rng = np.random.default_rng(0)
        prices = rng.lognormal(0, 0.01, (day_count + 1, asset_count)).cumprod(axis=0)
        weights = _GROSS_EXPOSURE * rng.dirichlet(np.ones(asset_count), day_count)
        weights *= rng.choice([-1, 1] if allow_short else [1], weights.shape)
        weights[0] = 0  # vectorbt has no free first purchase.
        np.savez(path, prices=prices, weights=weights)
        run_replay = partial(
            arena.replay,
            pd.DataFrame(prices, pd.bdate_range("2000", periods=day_count + 1)).add_prefix("A"),
            agents=[
                _create_agent(np.column_stack([weights, 1 - weights.sum(axis=1)]), has_observe)
            ],
            fee=fee,
            cash=True,
            allow_short=allow_short,
            episodes=1,
        )
        with limit_cores(1):
            peer_seconds, peer_log_wealth = call_peer(
                "backtests:time_orders",
                "vectorbt",
                path=path,
                fee=fee,
                budget_seconds=budget_seconds,
            )
            seconds, replay = time_after_warmup(run_replay, budget_seconds)
        check = _compare_log_wealth(replay.log_wealth.to_numpy()[:, 0], peer_log_wealth, fee)
        label = f"{asset_count} assets, {'long-short' if allow_short else 'long'}, fee {fee:g}"
        label += ", with `observe`" if has_observe else ""
        speedup = peer_seconds / seconds
        durations = map(format_duration, (seconds, peer_seconds))
        rows.append([label, *durations, format_ratio(speedup), check])
        if fee and not (allow_short or has_observe):
            yield Target(
                "Given weights through a class, against vectorbt", speedup, "at least", 5, "×"
            )
    note = (
        f"{day_count:,} days on one core, through `arena.replay`. vectorbt sizes its orders before "
        "it takes fees from cash, and Arena takes them from every position, so with a fee the two "
        "differ in the second order. Arena creates a `Step` only for a class with `observe`."
    )
    header = ["Weights", "Arena", f"{describe_peer('vectorbt')}, Rust", "Speedup", "Check"]
    yield Table("The ledger", note, header, rows)


def _create_agent(weights: np.ndarray, has_observe: bool) -> type[arena.Agent]:
    class GivenWeights(arena.Agent):
        def __init__(self, market):
            self.rows = iter(weights)

        def allocate(self):
            return next(self.rows, weights[-1])

    class ObservingWeights(GivenWeights):
        def observe(self, step):
            pass

    return ObservingWeights if has_observe else GivenWeights


def _compare_log_wealth(log_wealth: np.ndarray, peer_log_wealth: list[float], fee: float) -> Check:
    """Compare the final log wealth. A fee may cause an error of the order of fee² a step."""
    error = abs(log_wealth[-1] - peer_log_wealth[-1])
    tolerance = 1e-9 + 2 * fee * fee * len(log_wealth)
    return Check(error <= tolerance, f"log wealth {log_wealth[-1]:.4f} differs by {error:.1e}")
