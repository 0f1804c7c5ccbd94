"""Run the thread that drains a template's output and applies its current `Watchdog`."""

import select
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psutil

from arena.sandbox.affinity import CpuAffinity
from arena.sandbox.child import STACK_DUMP_SIGNAL
from arena.sandbox.host import RESOURCE_ERRNOS, start_thread
from arena.sandbox.output import OutputReader
from arena.sandbox.process import poll_with_backoff
from arena.sandbox.watchdog import Watchdog

_CHECK_INTERVAL_SECONDS = 0.025
_STACK_DUMP_TIMEOUT_SECONDS = 0.5


class Monitor:
    """Kills a process that exceeds a limit. `kill_template` kills its whole process group.

    Attributes:
        watchdog: The watchdog of the process that is running, if any.
        error: The shortage of the host that ended the thread, if any.
    """

    def __init__(
        self, output: OutputReader, affinity: CpuAffinity, kill_template: Callable[[], None]
    ) -> None:
        self.watchdog: Watchdog | None = None
        self.error: OSError | None = None
        self._output, self._affinity, self._kill_template = output, affinity, kill_template
        self._lock, self._stopped = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._run_loop, name="watchdog", daemon=True)

    def start(self) -> None:
        """Start the thread, or raise `HostError`."""
        start_thread(self._thread)
        self._affinity.unpin_task(self._thread.native_id or 0)

    def stop(self) -> None:
        """Stop the thread and wait for it."""
        self._stopped.set()
        self._thread.join()

    @contextmanager
    def watch_process(self, watchdog: Watchdog) -> Iterator[None]:
        """Apply `watchdog` during the block."""
        self.watchdog = watchdog
        try:
            yield
        finally:
            with self._lock:
                self.watchdog = None

    def _run_loop(self) -> None:
        poller = select.poll()
        poller.register(self._output.pipe, select.POLLIN)
        next_check_time = 0.0
        try:
            while not self._stopped.is_set():
                # Each member of a large group is checked less often, which bounds the total cost.
                slowdown = min(8.0, max(1.0, self._affinity.task_count / 5))
                interval = _CHECK_INTERVAL_SECONDS * slowdown
                if poller.poll(1000 * interval) and not self._output.drain_pipe():
                    self._stopped.wait(interval)
                with self._lock:
                    if (watchdog := self.watchdog) and time.monotonic() >= next_check_time:
                        next_check_time = time.monotonic() + 0.9 * interval
                        self._enforce_limits(watchdog)
        except OSError as error:
            if error.errno not in RESOURCE_ERRNOS:
                raise
            self.error = error
        finally:
            self._kill_template()  # No submission runs unmonitored.

    def _enforce_limits(self, watchdog: Watchdog) -> None:
        self._affinity.migrate_to_idle_cpu()
        process = watchdog.process
        if watchdog.violation or process.is_dead():
            process.kill()
            if process.is_dead() and watchdog.is_parent_blocked():  # Another process has its pipe.
                self._kill_template()
            return
        watchdog.check_limits()
        if (violation := watchdog.violation) is None:
            return
        if violation.status == "timeout":
            with suppress(psutil.Error):
                process.info.send_signal(STACK_DUMP_SIGNAL)
                for _ in poll_with_backoff(_STACK_DUMP_TIMEOUT_SECONDS):
                    if self._output.has_stack_dump():
                        break
                time.sleep(0.02)  # The frames follow the header.
        process.kill()
        if violation.code == "policy-violation":
            self._kill_template()
