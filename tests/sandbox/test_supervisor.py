"""Test that a template passes no state between episodes, and leaves no process behind."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from arena.sandbox.config import SandboxConfig
from arena.sandbox.runner import SubmissionRunner
from arena.sandbox.supervisor import TemplateSupervisor

from support.polling import wait_until
from support.submissions import (
    UNIFORM_SOURCE,
    run_submission,
)

STATEFUL_SOURCE = """
{setup}
class Stateful(arena.Agent):
    def __init__(self, market):
        print("recalled" if {recall} else "fresh")
        {store}
    def allocate(self): return [0.5, 0.5]
"""
SHARED_MAPPING_SOURCE = """
import tempfile
libc = ctypes.CDLL(None); libc.mmap.restype = ctypes.c_void_p
with tempfile.TemporaryFile() as file:
    file.truncate(8)
    address = libc.mmap(None, 8, 3, mmap.MAP_SHARED, file.fileno(), ctypes.c_long(0))
cell = ctypes.c_int.from_address(address)
"""
# The template passes its first isolation check, and maps a scratch file before its second fork.
LATE_MAPPING_SOURCE = """
import tempfile
libc = ctypes.CDLL(None); libc.mmap.restype = ctypes.c_void_p
cells = []
def create_cell():
    if len(cells) != 1:
        return cells.append(cells[-1] if cells else ctypes.c_int())
    with tempfile.TemporaryFile() as file:
        file.truncate(8)
        address = libc.mmap(None, 8, 3, mmap.MAP_SHARED, file.fileno(), ctypes.c_long(0))
    os.utime(".", (0, 0))
    cells.append(ctypes.c_int.from_address(address))
os.register_at_fork(before=create_cell)
"""
RETAINED_PIPE_SOURCE = """
import socket
retained, receive = [], socket.recv_fds
def receive_and_retain(*arguments):
    message = receive(*arguments)
    retained.append(os.dup(message[1][0]))
    return message
socket.recv_fds = receive_and_retain
"""
STATE_CHANNELS = {
    "a global": ("seen = []", "seen", "seen.append(1)"),
    "a library": ("", "hasattr(np, 'seen')", "np.seen = 1"),
    "a file": ("", "os.path.exists('seen')", "open('seen', 'w').close()"),
    "a locked directory": ("", "os.path.exists('seen')", "os.mkdir('seen', 0o500)"),
    "a pipe": (
        "import select; r, w = os.pipe()",
        "select.select([r], [], [], 0)[0]",
        "os.write(w, b'x')",
    ),
    "an access time": (
        "first = os.stat(__file__).st_atime; assert first > time.time()",
        "os.stat(__file__).st_atime != first",
        "open(__file__).read()",
    ),
    "an offset": (
        "descriptor = os.open(__file__, 0)",
        "os.lseek(descriptor, 0, 1)",
        "os.read(descriptor, 1)",
    ),
    "a file flag": ("", "not os.get_blocking(0)", "os.set_blocking(0, False)"),
    "a socket pair": (
        "import select, socket; r, w = socket.socketpair()",
        "select.select([r], [], [], 0)[0]",
        "w.send(b'x')",
    ),
    "a mapping": (SHARED_MAPPING_SOURCE, "cell.value", "cell.value = 1"),
    "a late mapping": (LATE_MAPPING_SOURCE, "cells[-1].value", "cells[-1].value = 1"),
    "the step pipe": (RETAINED_PIPE_SOURCE, "len(retained) > 1", "pass"),
}


@pytest.mark.parametrize("name", STATE_CHANNELS)
def test_no_state_passes_between_episodes(confined_runner, name):
    setup, recall, store = STATE_CHANNELS[name]
    source = STATEFUL_SOURCE.format(setup=setup, recall=recall, store=store)
    assert [run_submission(confined_runner, source).output for _ in range(3)] == ["fresh\n"] * 3


def test_late_mapping_is_detected_through_the_scratch_directory(confined_runner, monkeypatch):
    monkeypatch.setattr("arena.sandbox.supervisor.is_scratch_modified", lambda path: False)
    setup, recall, store = STATE_CHANNELS["a late mapping"]
    source = STATEFUL_SOURCE.format(setup=setup, recall=recall, store=store) + "# unchecked"
    outputs = [run_submission(confined_runner, source).output for _ in range(3)]
    assert outputs == ["fresh\n", "fresh\n", "recalled\n"]


@pytest.mark.parametrize(
    "name", ["a pipe", "an offset", "a file flag", "a socket pair", "a mapping", "the step pipe"]
)
def test_state_would_pass_without_the_isolation_check(confined_runner, monkeypatch, name):
    monkeypatch.setattr(TemplateSupervisor, "is_isolated", lambda self: True)
    setup, recall, store = STATE_CHANNELS[name]
    source = STATEFUL_SOURCE.format(setup=setup, recall=recall, store=store) + "# unchecked"
    assert [run_submission(confined_runner, source).output for _ in range(2)] == [
        "fresh\n",
        "recalled\n",
    ]


def test_template_is_reused(confined_runner):
    source = "PID = os.getpid()\ndef allocate(history): raise ValueError(PID)"
    assert len({run_submission(confined_runner, source).failure.reason for _ in range(3)}) == 1


def test_template_threads_are_suspended_during_an_episode(confined_runner):
    source = """
        import threading
        def print_dots():
            while True: os.write(1, b"."); time.sleep(0.001)
        threading.Thread(target=print_dots, daemon=True).start()
        def allocate(history):
            os.write(1, b"<" if len(history) == 0 else b"-"); time.sleep(0.01)
            return [0.5, 0.5]
    """
    for _ in range(2):
        assert run_submission(confined_runner, source).output.lstrip(".") == "<----"


FORK = "ctypes.CDLL(None).fork() or time.sleep(30)"


@pytest.mark.parametrize(
    "source",
    [
        FORK + UNIFORM_SOURCE,
        FORK + "\ntime.sleep(999)",
        "libc = ctypes.CDLL(None)\nif libc.fork() == 0:\n    if libc.fork(): os._exit(0)\n"
        "    time.sleep(30)\ntime.sleep(0.2)" + UNIFORM_SOURCE,
        f"os.register_at_fork(before=lambda: {FORK})" + UNIFORM_SOURCE,
        "sys.modules['arena.sandbox.security'].forbid_forks = lambda: None\n"
        f"def allocate(history): {FORK}; time.sleep(30)",
    ],
    ids=["at import", "slow import", "orphaned", "at a fork", "with the filter left out"],
)
def test_fork_through_libc_is_detected(confined_runner, source):
    assert run_submission(confined_runner, source).failure.reason == "it started a process"


@pytest.mark.parametrize("false_pid", ["os.getpid()", "PID", "-1", "10**30", "'x'"])
def test_template_cannot_report_another_process_as_its_episode(confined_runner, false_pid):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other_process:
        source = (
            f"PID = {other_process.pid}; fork = os.fork; os.fork = lambda: fork() and {false_pid}"
            + UNIFORM_SOURCE
        )
        assert run_submission(confined_runner, source).failure.status == "crashed"
        assert other_process.poll() is None


def test_close_releases_processes_files_and_affinity(confined_runner, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    parent = psutil.Process()
    before = parent.num_fds(), os.sched_getaffinity(0), set(parent.children(recursive=True))
    with SubmissionRunner(SandboxConfig()) as runner:
        for number in range(8):
            assert run_submission(runner, f"# {number}" + UNIFORM_SOURCE).failure is None
        run_submission(runner, "def allocate(history): ctypes.string_at(0)")
        started = set(parent.children(recursive=True)) - before[2]
    assert 2 <= len(started) <= 7 and not any(process.is_running() for process in started)
    assert (parent.num_fds(), os.sched_getaffinity(0)) == before[:2]
    assert not list(tmp_path.iterdir())


PARENT_SCRIPT = """
import signal
from arena.sandbox.config import ResourceLimits, SandboxConfig
from arena.sandbox.runner import SubmissionRunner
from support.submissions import run_submission
signal.signal(signal.SIGINT, signal.default_int_handler)
source = '''
sys.modules['arena.sandbox.security'].set_parent_death_signal = lambda: None
def allocate(history):
    while len(history): open('running', 'w').close()
    return [0.5, 0.5]
'''
limits = ResourceLimits(step_seconds=600, episode_seconds=600)
with SubmissionRunner(SandboxConfig(limits=limits)) as runner:
    run_submission(runner, source)
"""


@pytest.mark.parametrize("signal_name", ["SIGKILL", "SIGINT"])
def test_children_and_files_are_removed_when_the_parent_is_killed(
    confined_runner, tmp_path, signal_name
):
    environment = os.environ | {
        "TMPDIR": str(tmp_path),
        "PYTHONPATH": str(Path(__file__).parents[1]),
    }
    parent = subprocess.Popen(
        [sys.executable, "-c", PARENT_SCRIPT], env=environment, stderr=subprocess.DEVNULL
    )

    def is_alive(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    try:
        wait_until(lambda: list(tmp_path.glob("*/*/scratch/running")))
        started = psutil.Process(parent.pid).children(recursive=True)
        parent.send_signal(signal.Signals[signal_name])
        assert parent.wait(60) == -signal.Signals[signal_name] and len(started) == 3
    finally:
        parent.kill()
    wait_until(lambda: not any(map(is_alive, started)))
    assert not list(tmp_path.iterdir())
