"""Run tasks on workers or in this process, and yield their results as they finish."""

import logging
import random
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import ExitStack, contextmanager
from typing import Any, Self

import numpy as np

from arena.core.errors import HostError
from arena.core.hooks import ProgressReporter
from arena.core.threads import limit_threads
from arena.engine.context import RunContext, Task, WorkerContext, run_installed_task
from arena.engine.executors import WorkerPool
from arena.engine.interrupts import propagate_interrupt

MIN_PARALLEL_SECONDS = 1.0
"""Less work than this runs in this process, because starting local workers would take longer."""

MAX_REPORTS_PER_SECOND = 25
"""With many workers, time slices grow so that all workers together report at most this often."""

type InputLoader = Callable[[Any], Task]

_logger = logging.getLogger(__name__)


class Scheduler:
    """Runs the tasks of one `RunContext`. Use it as a context manager, which stops the workers."""

    def __init__(
        self, run_context: RunContext, pool: WorkerPool, reporter: ProgressReporter
    ) -> None:
        self._run_context, self._pool, self._reporter = run_context, pool, reporter
        self._remote_context = run_context.select_picklable()
        self._executor: Executor | None = None
        self._local_workers: dict[bool, WorkerContext] = {}
        self._local_seconds = 0.0
        self._local_resources = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        with self._local_resources:
            self._pool.stop_workers(graceful=error_type is None)

    def prepare_workers(self, estimated_seconds: float) -> None:
        """Start the workers, unless they are running or `estimated_seconds` is too little work."""
        if self._executor is not None:
            return
        is_small = max(estimated_seconds, self._local_seconds) < MIN_PARALLEL_SECONDS
        if self._pool.is_local and (is_small or self._pool.count_workers() == 1):
            return
        self._local_resources.close()  # Without the runners' threads, workers can be forked.
        self._local_workers.clear()
        _logger.info("Starting %d workers", self._pool.count_workers())
        self._executor = self._pool.start_workers(self._remote_context)

    def run_tasks(
        self, title: str, tasks: Iterable[Task], load_inputs: InputLoader = lambda task: task
    ) -> Iterator[Any]:
        """Run `tasks` as a progress phase called `title`, and yield their results in any order.

        `load_inputs` is applied to a task just before it runs, so that queued tasks stay small.

        Raises:
            HostError: A worker died, or a task failed repeatedly because of the machine.
        """
        local_queue, shared_queue = deque[Task](), deque[Task]()
        for task in tasks:
            (shared_queue if self._can_run_on_worker(task) else local_queue).append(task)
        if not (local_queue or shared_queue):
            return
        _logger.info("%s: %d tasks", title, len(local_queue) + len(shared_queue))
        running: dict[Future[Any], Task] = {}
        shared_cost = sum(task.cost for task in shared_queue)
        total_cost = shared_cost + sum(task.cost for task in local_queue)
        if shared_queue:
            self.prepare_workers(shared_cost)  # Fork before the progress bar starts its thread.
        with self._reporter.track_phase(title, total_cost) as advance, _translate_worker_errors():
            while local_queue or shared_queue or running:
                if shared_queue:
                    self.prepare_workers(shared_cost)
                if self._executor:
                    self._submit_tasks(self._executor, shared_queue, running, load_inputs)
                finished = []
                if queue := local_queue or (None if self._executor else shared_queue):
                    task = queue.popleft()
                    finished.append((task, queue, self._run_locally(load_inputs(task))))
                for future in wait(running, 0 if finished else 1, FIRST_COMPLETED).done:
                    finished.append((running.pop(future), shared_queue, future.result()))
                for task, source_queue, (result, remainder) in finished:
                    if remainder is not None:
                        source_queue.appendleft(remainder)
                    yield result
                    advance(task.cost - (remainder.cost if remainder else 0))

    def _can_run_on_worker(self, task: Task) -> bool:
        (markets, entrants), remote = task.dependencies, self._remote_context
        return markets <= remote.markets.keys() and entrants <= remote.entrants.keys()

    def _submit_tasks(
        self,
        executor: Executor,
        queue: deque[Task],
        running: dict[Future[Any], Task],
        load_inputs: InputLoader,
    ) -> None:
        """Keep two tasks submitted per worker, and split tasks while there are too few."""
        worker_count = self._pool.count_workers()
        target_count, report_seconds = 2 * worker_count, worker_count / MAX_REPORTS_PER_SECOND
        while queue and len(running) < target_count:
            task = queue.popleft()
            if len(queue) + 1 < target_count and len(parts := task.split()) > 1:
                queue.extend(parts)
            else:
                arguments = self._run_context.token, load_inputs(task), report_seconds
                running[executor.submit(run_installed_task, *arguments)] = task

    def _run_locally(self, task: Task) -> tuple[Any, Task | None]:
        if not self._local_workers:
            self._local_resources.enter_context(use_worker_settings())
        # A cluster's coordinator may have no sandbox, and must still run the user's classes.
        context, (_, entrants) = self._run_context, task.dependencies
        needs_sandbox = any(context.entrants[index].factory.is_untrusted for index in entrants)
        if needs_sandbox not in self._local_workers:
            worker = WorkerContext(context if needs_sandbox else context.select_trusted())
            self._local_resources.callback(worker.runner.close)
            self._local_workers[needs_sandbox] = worker
        start_time = time.monotonic()
        with propagate_interrupt():
            result = self._local_workers[needs_sandbox].run_task(task)
        if self._can_run_on_worker(task):
            self._local_seconds += time.monotonic() - start_time
        return result


@contextmanager
def use_worker_settings() -> Iterator[None]:
    """Limit BLAS to one thread, so that sums match a worker's, and restore the RNGs on exit."""
    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        with limit_threads():
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002


@contextmanager
def _translate_worker_errors() -> Iterator[None]:
    try:
        yield
    except BrokenExecutor as error:
        _logger.debug("The executor is broken: %s", error)
        raise HostError(
            "a worker process died. The stored results are intact, and the same command resumes. "
            "If memory ran out, try fewer --jobs. If an installed plugin's agent terminates its "
            "process, enter it as a file: a submission runs in a separate process"
        ) from None
