"""Run tournaments on a real Dask scheduler and workers, all on loopback."""

import json
import socket
import subprocess
import sys
import time
import tomllib
from contextlib import nullcontext

import pandas as pd
import pytest

import arena
from arena.api.tournaments import screening
from arena.api.tournaments.launch import run_tournament
from arena.api.tournaments.preparation import prepare_tournament
from arena.core.errors import HostError
from arena.core.hooks import ProgressReporter
from arena.engine.context import count_installed_contexts

from support.commands import COIN, COUNTER, write_file

distributed = pytest.importorskip("distributed", reason="the extra 'cluster' is not installed")

from arena.engine import cluster  # noqa: E402

DOCUMENT = tomllib.loads(COIN)
LONG_MARKETS = [DOCUMENT["markets"][0] | {"steps": 100_000}]
PRICE_CELLS = [(day, name, k) for day in range(1, 29) for name, k in (("A", 2), ("B", 3))]
NO_OUTPUT = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
WORKER_SCRIPT = """
import asyncio, sys, distributed
{patch}
async def main():
    async with distributed.Worker(
        sys.argv[1], host="127.0.0.1", nthreads=1, dashboard_address="127.0.0.1:0"
    ) as worker:
        await worker.finished()
asyncio.run(main())
"""


class LoopbackCluster:
    def __init__(self, directory):
        self.directory, self.workers = directory, []
        address_file = directory / "scheduler.json"
        command = [sys.executable, "-m", "distributed.cli.dask_scheduler", "--host", "127.0.0.1"]
        command += ["--port", "0", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
        command += ["--scheduler-file", address_file]
        self.scheduler = subprocess.Popen(command, cwd=directory, **NO_OUTPUT)
        wait_until(lambda: address_file.exists() and address_file.read_text().endswith("}"))
        self.address = json.loads(address_file.read_text())["address"]
        self.client = distributed.Client(self.address, set_as_default=False)

    def add_worker(self, patch=""):
        command = [sys.executable, "-c", WORKER_SCRIPT.format(patch=patch), self.address]
        self.workers.append(subprocess.Popen(command, cwd=self.directory, **NO_OUTPUT))
        wait_until(lambda: len(self.client.nthreads()) == len(self.workers))

    def kill_worker(self):
        worker = self.workers.pop()
        worker.kill()
        worker.wait()
        wait_until(lambda: len(self.client.nthreads()) == len(self.workers))

    def count_contexts(self):
        return sum(self.client.run(count_installed_contexts).values())

    def close(self):
        self.client.close()
        for process in (*self.workers, self.scheduler):
            process.kill()
            process.wait()


class FaultReporter(ProgressReporter):
    """Calls `function` once, when the first episodes have finished and others are running."""

    def __init__(self, function):
        self.has_fired, self.function = False, function

    def call_function(self, amount):
        if not self.has_fired:
            self.has_fired = True
            self.function()

    def track_phase(self, title, total):
        return nullcontext(self.call_function if title == "Playing" else lambda amount: None)


def wait_until(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def run_on_cluster(tournament, address, reporter=None):
    reporter = reporter or ProgressReporter()
    with run_tournament(tournament, None, 1, None, address, reporter) as (repository, run_id):
        return arena.Results(repository, run_id)


@pytest.fixture(autouse=True)
def limit_copy_screening(monkeypatch):
    """Screen against one absent built-in, because compiling all of them takes a minute."""
    create_all = screening.create_absent_builtins
    monkeypatch.setattr(screening, "create_absent_builtins", lambda items: create_all(items)[:1])


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    dask = LoopbackCluster(tmp_path_factory.mktemp("cluster"))
    dask.add_worker()
    yield dask
    dask.close()


@pytest.fixture
def dask(shared_cluster):
    yield shared_cluster
    while len(shared_cluster.workers) > 1:
        shared_cluster.kill_worker()


def test_results_equal_local_results_without_a_shared_disk(dask, working_directory):
    private_path = write_file(dask.directory / "private.txt", "on the worker")
    write_file("entries/counter.py", COUNTER)
    write_file("entries/reader.py", f"open({str(private_path)!r}).read()\n" + COUNTER)
    write_file("p.csv", "date,A,B\n2020-01-01,10,20\n2020-01-02,15,19\n2020-01-03,12,25\n")
    options = {"markets": [{"kind": "historical", "file": "p.csv"}], "submissions": "entries"}
    local = arena.run(DOCUMENT, agents=["imitator"], seed=1, jobs=1, **options)

    tournament = prepare_tournament(DOCUMENT, agents=["imitator"], remote=True, **options)
    for path in ("p.csv", "entries/counter.py", "entries/reader.py"):
        (working_directory / path).unlink()
    remote = run_on_cluster(tournament, dask.address)
    pd.testing.assert_frame_equal(remote.episodes, local.episodes, check_exact=True)
    assert set(remote.failures.agent) == {"reader"}
    assert "PermissionError" in remote.failures.reason[0]
    assert dask.count_contexts() == 0


def test_every_market_kind_gives_the_local_results(dask):
    rules = {"fee": 0.001, "impact": 0.002, "delay": 1, "allow_short": True, "max_leverage": 2}
    rows = (f"2020-01-{day:02},{name},{50 + day * k % 7},{day * k}" for day, name, k in PRICE_CELLS)
    write_file("p.csv", "\n".join(["date,ticker,close,volume", *rows]))
    markets = {
        "resampled": {"kind": "resampled", "dataset": "ecb"},
        "signals": {"kind": "prices", "n_assets": 3, "signals": 2, "warmup": 5, **rules},
        "features": {"kind": "historical", "file": "p.csv", "features": ["volume"]},
        "long-lived": DOCUMENT["markets"][0] | {"reinvestment_rate": 0.5},
    }
    document = {
        "episodes": 3,
        "markets": [market | {"name": name, "steps": 20} for name, market in markets.items()],
        "agents": ["constant", "feature-regression", "imitator"],
    }
    local, remote = (
        arena.run(document, seed=1, **options).episodes
        for options in ({"jobs": 1}, {"scheduler": dask.address})
    )
    pd.testing.assert_frame_equal(remote, local, check_exact=True)
    assert set(remote.market[remote.status == "ok"]) == set(markets)
    assert set(remote.status) <= {"ok", "sat-out"}


def test_killed_worker_loses_no_result(dask):
    dask.add_worker()
    document = DOCUMENT | {"episodes": 24, "markets": LONG_MARKETS}
    reporter = FaultReporter(dask.kill_worker)
    remote = run_on_cluster(prepare_tournament(document), dask.address, reporter)
    assert reporter.has_fired
    local = arena.run(document, seed=1, jobs=1)
    assert remote.episodes.log_wealth.tolist() == local.episodes.log_wealth.tolist()


@pytest.mark.parametrize(
    ("patch", "message"),
    [
        (
            "import arena.engine.hashing as h; h.get_engine_versions()['arena'] = '0.0.1'",
            "arena 0.0.1 instead of",
        ),
        (
            "import arena.sandbox.selftest as s; s.get_sandbox_error = lambda: 'old kernel'",
            r"cannot sandbox submissions \(old kernel\)",
        ),
    ],
)
def test_error_names_an_incompatible_worker(dask, working_directory, patch, message):
    dask.add_worker(patch)
    with pytest.raises(arena.InputError, match=f"the worker tcp://127.0.0.1.*{message}"):
        arena.run(DOCUMENT, agents=[write_file("entry.py", COUNTER)], scheduler=dask.address)
    wait_until(lambda: dask.count_contexts() == 0)


def test_unreachable_scheduler_raises_before_writing(working_directory, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_TIMEOUT_SECONDS", 0.5)
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{not_listening.getsockname()[1]}"
        with pytest.raises(arena.InputError, match=f"cannot reach a Dask scheduler at {address}"):
            arena.run(DOCUMENT, scheduler=address, db="a.db")
    assert not list(working_directory.iterdir())


def test_lost_scheduler_raises_host_error(tmp_path, caplog):
    dask = LoopbackCluster(tmp_path)
    tournament = prepare_tournament(DOCUMENT | {"episodes": 9000, "markets": LONG_MARKETS})
    try:
        dask.add_worker()
        with pytest.raises(HostError, match=r"the scheduler at .* was lost"):
            run_on_cluster(tournament, dask.address, FaultReporter(dask.scheduler.kill))
    finally:
        dask.close()
    assert "Traceback" not in caplog.text
