"""Run the baselines' work in a thread, while the main thread waits for a sandboxed submission."""

import sys
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager

_SWITCH_INTERVAL_SECONDS = 1e-4
"""With Python's default of 5 ms, waiting for the GIL would distort the submission's timing."""


class JobQueue:
    """Runs functions in order: on `executor`, which has one thread, or else at once."""

    def __init__(self, executor: Executor | None = None) -> None:
        self._executor, self._pending = executor, deque[Future[object]]()

    def submit_job(self, function: Callable[[], object]) -> None:
        """Queue `function`. Its exception is raised here or by `wait_for_jobs`."""
        if self._executor is None:
            function()
        else:
            self._pending.append(self._executor.submit(function))

    def wait_for_jobs(self, max_pending: int = 0) -> None:
        """Wait until all but the last `max_pending` jobs have finished."""
        while len(self._pending) > max_pending:
            self._pending.popleft().result()


@contextmanager
def open_job_queue(use_thread: bool) -> Iterator[JobQueue]:
    """Yield a queue. On exit, its jobs that have not started are cancelled."""
    if not use_thread:
        yield JobQueue()
        return
    executor, previous_interval = ThreadPoolExecutor(1, "baselines"), sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_INTERVAL_SECONDS)
    try:
        yield JobQueue(executor)
    finally:
        sys.setswitchinterval(previous_interval)
        executor.shutdown(cancel_futures=True)
