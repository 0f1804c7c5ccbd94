"""Measure and kill a template or episode process, and find out how it ended."""

import ctypes
import fcntl
import os
import select
import signal
import struct
import threading
import time
from collections.abc import Iterator
from contextlib import suppress

import psutil

from arena.core.errors import Failure, HostError
from arena.sandbox import procfs

# The fatal signals that a sandboxed process, which has no kill(2), cannot cause by itself.
_EXTERNAL_SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)
_UNEXPLAINED_EXIT = "its process ended without an error message"

# From linux/pidfd.h: PIDFD_GET_INFO takes 64 bytes, with a mask first and the wait status last.
_PIDFD_GET_INFO, _PIDFD_INFO_EXIT, _PIDFD_INFO = 0xC040FF0B, 1 << 3, struct.Struct("Q52xi")
_SYS_PIDFD_SEND_SIGNAL, _SYS_PIDFD_OPEN = 424, 434  # Not every build of Python wraps these.
_LIBC = ctypes.CDLL(None)


class ChildProcess:
    """A descendant that another process reaps, so that `os.wait` cannot give its status."""

    def __init__(self, pid: int) -> None:
        self.pid, self.info = pid, psutil.Process(pid)
        self._pidfd: int = _LIBC.syscall(_SYS_PIDFD_OPEN, pid, 0) if procfs.IS_AVAILABLE else -1
        self._lock = threading.Lock()
        self._is_status_final = False
        self._wait_status: int | None = None
        self._cpu_seconds = 0.0

    def get_cpu_seconds(self) -> float:
        """Return the CPU time of all threads, or the last value read if the process is gone."""
        with suppress(OSError, psutil.Error):
            if procfs.IS_AVAILABLE:  # The clock of clock_getcpuclockid(3) is finer than /proc.
                self._cpu_seconds = time.clock_gettime(~self.pid << 3 | 2)
            else:
                self._cpu_seconds = sum(self.info.cpu_times()[:2])
        return self._cpu_seconds

    def is_live_child(self, parent_pid: int) -> bool:
        """Return whether it is a child of `parent_pid` and, on Linux, has no pending SIGKILL."""
        if procfs.IS_AVAILABLE:
            return procfs.is_live_child(self.pid, parent_pid)
        return self.info.ppid() == parent_pid

    def is_dead(self) -> bool:
        """Return whether the main thread has exited."""
        try:
            return self.info.status() == psutil.STATUS_ZOMBIE
        except psutil.Error:
            return True

    def finalize_status(self) -> int | None:
        """Return the wait status: 0 if the process still runs, or None if it is unknown.

        Later calls return the same value. Call this before killing the process, so that Arena's
        own signal is never taken for an external one.
        """
        with self._lock:
            if not self._is_status_final:
                self._is_status_final = True
                self._wait_status = self._read_wait_status()
            return self._wait_status

    def diagnose_exit(self, fatal_error: str | None, is_sandboxed: bool) -> Failure:
        """Return the failure of a process that closed its pipes without reporting an error.

        Args:
            fatal_error: The cause that Python printed as it crashed, if any.
            is_sandboxed: Whether the process was unable to send signals to itself.

        Raises:
            HostError: It was killed from outside.
        """
        status = self.finalize_status()
        if status and os.WIFSIGNALED(status) and os.WTERMSIG(status) in _EXTERNAL_SIGNALS:
            if not is_sandboxed:
                return create_lost_process_failure()
            raise HostError(
                f"a submission's process was killed by {signal.Signals(os.WTERMSIG(status)).name} "
                "from outside; if the machine ran out of memory, lower --jobs or memory_mb"
            )
        if status is None and fatal_error is None:
            return create_lost_process_failure()
        return Failure("crashed", fatal_error or _UNEXPLAINED_EXIT, code="process-ended")

    def kill(self) -> None:
        """Send SIGKILL."""
        self.finalize_status()
        with self._lock, suppress(psutil.Error):
            if self._pidfd >= 0:
                _LIBC.syscall(_SYS_PIDFD_SEND_SIGNAL, self._pidfd, signal.SIGKILL, None, 0)
            else:
                self.info.kill()

    def wait_for_exit(self, timeout_seconds: float = 30.0) -> None:
        """Block until the process has exited. Without a pidfd, return at once."""
        if self._pidfd >= 0:
            poller = select.poll()
            poller.register(self._pidfd, select.POLLIN)
            poller.poll(1000 * timeout_seconds)

    def close(self) -> None:
        """Close the pidfd. A status that has not been read becomes unknown."""
        with self._lock:
            self._is_status_final = True
            if self._pidfd >= 0:
                os.close(self._pidfd)
                self._pidfd = -1

    def _read_wait_status(self) -> int | None:
        with suppress(OSError):
            if (status := procfs.get_wait_status(self.pid)) is not None:
                return status
        if self._pidfd >= 0:
            with suppress(OSError):  # Linux 6.15 and later keep the status of a reaped process.
                request = _PIDFD_INFO.pack(_PIDFD_INFO_EXIT, 0)
                response = fcntl.ioctl(self._pidfd, _PIDFD_GET_INFO, request)
                mask, status = _PIDFD_INFO.unpack(response)
                return status if mask & _PIDFD_INFO_EXIT else None
        return None


def create_lost_process_failure() -> Failure:
    """Return the failure of a process that either the submission or the host may have ended."""
    return Failure("crashed", _UNEXPLAINED_EXIT, code="process-lost")


def poll_with_backoff(timeout_seconds: float = 30.0) -> Iterator[None]:
    """Yield after each sleep, doubling from 20 µs to 5 ms, until `timeout_seconds` elapse."""
    deadline, delay = time.monotonic() + timeout_seconds, 2e-5
    while time.monotonic() < deadline:
        time.sleep(delay)
        yield
        delay = min(2 * delay, 0.005)
