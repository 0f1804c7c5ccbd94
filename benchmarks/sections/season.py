"""Time the weekly update of a season whose participants have sent many versions."""

import json
from datetime import UTC
from pathlib import Path

import numpy as np
import pandas as pd
from harness.command import get_database_bytes, run_arena, write_tournament
from harness.tables import Measurements, Table, Target, format_duration, format_megabytes
from harness.timing import limit_cores

from arena.api.contests.contest import open_contest
from arena.core.submission import read_upload

_WEEK = 5
_SOURCE = """
import numpy as np

def allocate(history):
    momentum = np.log(history[-{window}:]).sum(axis=0)
    weights = np.exp({strength} * momentum)
    return weights / weights.sum()
"""


def measure_section(directory: Path, quick: bool) -> Measurements:
    sizes = (4, 2, 10, 100) if quick else (60, 10, 100, 1_260)
    participant_count, version_count, asset_count, warmup = sizes
    dates = pd.bdate_range("2015-01-05", periods=warmup + _WEEK * (version_count + 1), name="Date")
    returns = np.random.default_rng(0).normal(0, 0.015, (len(dates), asset_count))
    prices = pd.DataFrame(100 * np.exp(returns.cumsum(axis=0)), dates).add_prefix("S")
    prices[:-_WEEK].to_csv(directory / "prices.csv")
    market = {"kind": "historical", "file": "prices.csv", "live": True, "fee": 0.001}
    market["scored_from"] = str(dates[warmup].date())
    write_tournament(directory, {"roster": "roster.csv", "markets": [market]})
    ids = [f"p{index}" for index in range(participant_count)]
    (directory / "roster.csv").write_text("id,name\n" + "".join(f"{id},{id}\n" for id in ids))
    with open_contest(directory) as contest:
        for number in range(version_count):
            received_at = dates[warmup + _WEEK * number - 2].to_pydatetime().replace(tzinfo=UTC)
            for index, participant_id in enumerate(ids):
                source = _SOURCE.format(window=20 + index, strength=1 + number)
                submission = read_upload({"agent.py": source.encode()})
                version = contest.repository.add_version(participant_id, submission, received_at)
                contest.repository.set_version_status(version.id, "valid")
    rows = []
    for label in (f"The first {version_count} weeks at once", "One more week"):
        with limit_cores(2):
            usage = run_arena(directory, "season", "--jobs", 2, "--format", "json")
        trading_count = sum(
            row["status"] == "trading" and len(row["versions"]) == version_count
            for row in json.loads(usage.output)
        )
        if trading_count != participant_count:
            raise RuntimeError(f"{trading_count} of {participant_count} participants are trading")
        size = format_megabytes(get_database_bytes(directory))
        rows.append([label, format_duration(usage.seconds), size])
        prices.to_csv(directory / "prices.csv")
    note = (
        f"`arena season` on two cores: {participant_count} participants with {version_count} "
        f"sandboxed numpy versions each, {asset_count} assets and {warmup:,} days of warm-up."
    )
    yield Table("A season", note, ["Work", "Time", "Database"], rows)
    yield Target("A season's weekly update", usage.seconds, "at most", 60, " s")
