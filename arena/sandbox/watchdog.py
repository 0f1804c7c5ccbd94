"""Enforce the time, memory and policy limits of a child process from outside it."""

import math
import select
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from arena.core.errors import Failure, FailureCode
from arena.sandbox import procfs
from arena.sandbox.config import MAX_SCRATCH_BYTES, MAX_SCRATCH_FILES, MAX_THREADS
from arena.sandbox.filesystem import is_scratch_over_limit
from arena.sandbox.process import ChildProcess

STEP_COUNT, WAIT_STATE = range(2)
"""The indices of `Watchdog.progress`."""
NOT_WAITING, WAITING_TO_WRITE, WAITING_TO_READ = range(3)
"""The values of `progress[WAIT_STATE]`."""

_WALL_TIME_FACTOR = 2.0  # The multiple of a CPU limit that CPU time plus sleep may reach.
_GRACE_SECONDS = 0.25
_MAX_INTERVAL_SECONDS = 0.25  # A longer gap means that the parent was suspended, as by Ctrl-Z.


class TimeLimit(NamedTuple):
    """A limit on CPU time. `activity` is the subject of "... took more than `seconds` s"."""

    activity: str
    seconds: float
    code: FailureCode


_NO_LIMIT = TimeLimit("", math.inf, "unknown")


class Watchdog:
    """Checks one process against its limits.

    Time counts while the process computes, or sleeps while the parent waits for it. Waiting for a
    CPU or for the parent never counts.

    Attributes:
        process: The process.
        pipes: The pipes on which the parent writes to it and reads from it.
        progress: The parent's step count and wait state, which compiled code updates.
        total_limit: The limit on the process's whole lifetime.
        violation: The first limit that was exceeded.
    """

    def __init__(
        self,
        process: ChildProcess,
        pipes: tuple[int, int],
        max_memory_bytes: int,
        find_policy_violation: Callable[[int, bool], Failure | None],
    ) -> None:
        """`find_policy_violation(pid, check_disk_usage)` checks the limits of the sandbox."""
        self.process, self.pipes = process, pipes
        self.progress = np.zeros(2, np.int64)
        self.total_limit = _NO_LIMIT
        self.violation: Failure | None = None
        self._max_memory_bytes = max_memory_bytes
        self._find_policy_violation = find_policy_violation
        self._lock = threading.Lock()
        self._cpu_seconds, self._sleep_seconds = process.get_cpu_seconds(), 0.0
        self._check_time = time.monotonic()
        self.set_step_limit(_NO_LIMIT)

    def set_step_limit(self, limit: TimeLimit) -> None:
        """Limit the time from now, and from each later increment of the step count."""
        with self._lock:
            self._step_limit, self._step_count = limit, -1

    @contextmanager
    def track_wait(self, wait_state: int) -> Iterator[None]:
        """Record that the parent waits on a pipe during the block."""
        self.progress[WAIT_STATE] = wait_state
        try:
            yield
        finally:
            self.progress[WAIT_STATE] = NOT_WAITING

    def is_parent_blocked(self) -> bool:
        """Return whether the parent is blocked on one of the process's pipes."""
        wait_state = self.progress[WAIT_STATE]
        if wait_state == NOT_WAITING:
            return False
        poller = select.poll()
        if wait_state == WAITING_TO_WRITE:
            poller.register(self.pipes[0], select.POLLOUT)
        else:
            poller.register(self.pipes[1], select.POLLIN)
        return not poller.poll(0)

    def check_limits(self, check_disk_usage: bool = False) -> None:
        """Set `violation` if a limit is exceeded. An active process always gets the disk check."""
        with self._lock, suppress(psutil.Error):
            self.violation = self.violation or self._find_violation(check_disk_usage)

    def _find_violation(self, check_disk_usage: bool) -> Failure | None:
        step_count, was_blocked = int(self.progress[STEP_COUNT]), self.is_parent_blocked()
        cpu_seconds, info = self.process.get_cpu_seconds(), self.process.info
        # macOS reports a sleeping process as running, so there all time off the CPU counts.
        is_asleep = was_blocked and (not psutil.LINUX or info.status() != psutil.STATUS_RUNNING)
        resident_bytes = info.memory_info().rss
        now, cpu_increase = time.monotonic(), cpu_seconds - self._cpu_seconds
        if is_asleep and self.is_parent_blocked() and step_count == self.progress[STEP_COUNT]:
            interval = min(now - self._check_time, _MAX_INTERVAL_SECONDS)
            self._sleep_seconds += max(0.0, interval - cpu_increase)
        self._cpu_seconds, self._check_time = cpu_seconds, now
        if self._step_count != (step_count := int(self.progress[STEP_COUNT])):
            self._step_count, self._step_start = step_count, (cpu_seconds, self._sleep_seconds)
        if resident_bytes > self._max_memory_bytes:
            return Failure("memory", "it used too much memory", code="memory-limit")
        check_disk_usage |= cpu_increase > 0 or was_blocked
        return (
            self._find_policy_violation(self.process.pid, check_disk_usage)
            or self._find_timeout(self._step_limit, *self._step_start)
            or self._find_timeout(self.total_limit, 0.0, 0.0)
        )

    def _find_timeout(
        self, limit: TimeLimit, cpu_start: float, sleep_start: float
    ) -> Failure | None:
        cpu_seconds = self._cpu_seconds - cpu_start
        wall_seconds = cpu_seconds + self._sleep_seconds - sleep_start
        reason = f"{limit.activity} took more than {limit.seconds:g} s"
        if cpu_seconds > limit.seconds:
            return Failure("timeout", reason, code=limit.code)
        if wall_seconds > _WALL_TIME_FACTOR * limit.seconds + _GRACE_SECONDS:
            return Failure("timeout", f"{reason}, asleep or blocked", code=limit.code)
        return None


def find_process_violation(pid: int, template_pid: int, max_children: int) -> Failure | None:
    """Count the threads of `pid` and the descendants of its template, which may be `pid` itself."""
    if len(procfs.list_threads(pid)) > MAX_THREADS:
        return _create_policy_failure(f"it started more than {MAX_THREADS} threads")
    children = procfs.list_children(template_pid)
    if (
        len(children) > max_children
        or any(map(procfs.list_children, children))
        or (pid != template_pid and children - {pid})
    ):
        return create_extra_process_failure()
    return None


def find_scratch_violation(pid: int, scratch_directory: Path) -> Failure | None:
    """Measure a scratch directory, including the deleted files that process `pid` holds."""
    deleted_bytes = procfs.measure_deleted_files(pid, scratch_directory, MAX_SCRATCH_BYTES)
    if is_scratch_over_limit(scratch_directory, deleted_bytes):
        limits = f"{MAX_SCRATCH_BYTES >> 20} MB or {MAX_SCRATCH_FILES:,} files"
        return _create_policy_failure(f"its scratch directory held more than {limits}")
    return None


def create_extra_process_failure() -> Failure:
    """Return the failure of a sandboxed submission that forked."""
    return _create_policy_failure("it started a process")


def _create_policy_failure(reason: str) -> Failure:
    return Failure("crashed", reason, code="policy-violation")
