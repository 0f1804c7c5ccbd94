"""Represent an episode process as a `Learner` whose update exchanges one step over pipes."""

import errno
import math
import os
import signal
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from arena.agent import Array, Step
from arena.compiled import Learner, kernel
from arena.core.errors import Failure
from arena.sandbox import protocol
from arena.sandbox.host import translate_os_errors
from arena.sandbox.loader import EpisodeSetup, SubmissionAgent
from arena.sandbox.protocol import WEIGHTS_MARKER, StepMessage
from arena.sandbox.supervisor import TemplateSupervisor
from arena.sandbox.watchdog import (
    NOT_WAITING,
    STEP_COUNT,
    WAIT_STATE,
    WAITING_TO_READ,
    WAITING_TO_WRITE,
    TimeLimit,
    Watchdog,
)

RUNNING, FINISHED, PIPE_CLOSED, PROTOCOL_ERROR = range(4)

_IO_SIGNATURE = types.intp(types.int32, types.intp, types.intp)
_read, _write = (types.ExternalFunction(name, _IO_SIGNATURE) for name in ("read", "write"))
_get_errno_address = types.ExternalFunction(
    "__error" if sys.platform == "darwin" else "__errno_location", types.CPointer(types.int32)()
)


class ProxyState(NamedTuple):
    weights: Array
    weights_message: Array
    step_message: StepMessage
    progress: NDArray[np.int64]
    status: NDArray[np.int64]
    step_pipe: int
    weights_pipe: int
    last_step: int
    needs_final_weights: bool


@kernel
def _transfer_message(state: ProxyState, wait_state: int, message: NDArray[Any]) -> bool:
    address, remaining = np.intp(message.ctypes.data), message.nbytes
    state.progress[WAIT_STATE] = wait_state
    while remaining:
        if wait_state == WAITING_TO_WRITE:
            count = _write(state.step_pipe, address, remaining)
        else:
            count = _read(state.weights_pipe, address, remaining)
        if count > 0:
            address, remaining = address + count, remaining - count
        elif count == 0 or _get_errno_address()[0] != errno.EINTR:
            break
    state.progress[WAIT_STATE] = NOT_WAITING
    return not remaining


@kernel
def _end_episode(state: ProxyState, status: int) -> None:
    if state.status[0] == RUNNING:
        state.status[0] = status
    for i in range(len(state.weights)):
        state.weights[i] = math.nan


@kernel
def _receive_weights(state: ProxyState) -> None:
    if not _transfer_message(state, WAITING_TO_READ, state.weights_message):
        _end_episode(state, PIPE_CLOSED)
    elif state.weights_message[0] != WEIGHTS_MARKER:
        _end_episode(state, PROTOCOL_ERROR)
    else:
        for i in range(len(state.weights)):
            state.weights[i] = state.weights_message[1 + i]


@kernel
def _encode_step(message: StepMessage, step: Step) -> None:
    untradable_count = 0
    for i in range(len(message.tradable)):
        message.tradable[i] = step.tradable[i]
        untradable_count += not step.tradable[i]
    header = message.header
    header[0], header[1], header[2] = step.growth, step.reward, step.share
    header[3] = untradable_count
    # The sizes of the message's fields limit it to what the feedback level allows.
    for i in range(len(message.payoffs)):
        message.payoffs[i], message.weights[i] = step.payoffs[i], step.weights[i]
        for j in range(min(message.features.shape[1], step.features.shape[1])):
            message.features[i, j] = step.features[i, j]
    for i in range(len(message.market_weights)):
        message.market_weights[i] = step.market_weights[i]


@kernel
def _exchange_step(state: ProxyState, step: Step) -> None:
    if state.status[0] != RUNNING:
        return
    _encode_step(state.step_message, step)
    state.progress[STEP_COUNT] += 1
    if _transfer_message(state, WAITING_TO_WRITE, state.step_message.data):
        _receive_weights(state)
    else:
        _end_episode(state, PIPE_CLOSED)
    if step.t == state.last_step:
        _end_episode(state, FINISHED)
        if state.needs_final_weights and state.status[0] == FINISHED:
            _receive_weights(state)


class ProxyAgent(Learner, SubmissionAgent):
    """An agent in an episode process. Its weights become NaN when that process fails."""

    update = _exchange_step

    def __init__(
        self,
        setup: EpisodeSetup,
        supervisor: TemplateSupervisor,
        watchdog: Watchdog,
        response_pipe: int,
        executor: ThreadPoolExecutor,
    ) -> None:
        """Wait for the first weights of an agent that has been constructed."""
        asset_count = setup.market.n_assets
        state = ProxyState(
            np.empty(asset_count),
            np.empty(1 + asset_count),
            protocol.create_step_message(setup.market, setup.capabilities.feedback),
            watchdog.progress,
            np.zeros(1, np.int64),
            *watchdog.pipes,
            int(setup.market.steps) - 1,
            bool(setup.needs_final_weights),
        )
        super().__init__(setup.market, state)
        vars(self).update(setup.capabilities._asdict())
        self._supervisor, self._watchdog, self._executor = supervisor, watchdog, executor
        self._response_pipe = response_pipe
        self._failure: Failure | None = None
        _receive_weights(state)

    def run_batch(self, *args: Any, **kwargs: Any) -> int:
        """Run `Learner.run_batch` off a thread that handles SIGINT, which a kernel would defer."""
        run_batch = super().run_batch
        is_main_thread = threading.current_thread() is threading.main_thread()
        if not (is_main_thread and callable(signal.getsignal(signal.SIGINT))):
            return run_batch(*args, **kwargs)

        def run_pinned() -> int:
            with self._supervisor.affinity.pin_task(threading.get_native_id()):
                return run_batch(*args, **kwargs)

        future = self._executor.submit(run_pinned)
        try:
            return future.result()
        finally:
            if not future.done():
                self._supervisor.kill()
                wait([future])  # The kernel must stop using the pipes before they are closed.

    def get_failure(self) -> Failure | None:
        """Return why the process stopped responding, if it did, or raise `HostError`."""
        status = self.state.status[0]
        if status == FINISHED:
            if self.state.needs_final_weights:  # Failing after the last step fails no episode.
                return None
            with translate_os_errors("monitor a submission"):
                self._watchdog.check_limits(check_disk_usage=True)
        if self._failure is None and (self._watchdog.violation or status >= PIPE_CLOSED):
            self._failure = self._diagnose_failure(status)
        return self._failure

    def get_output(self) -> str:
        return self._supervisor.output.read_output().text

    def get_cpu_seconds(self) -> float:
        return self._watchdog.process.get_cpu_seconds()

    def wait_for_exit(self) -> None:
        """Signal the end of the steps, and let the process exit by itself."""
        with open(os.devnull) as null_device:  # noqa: PTH123
            os.dup2(null_device.fileno(), self.state.step_pipe, inheritable=False)
        with self._watchdog.track_wait(WAITING_TO_READ):
            while os.read(self.state.weights_pipe, 1 << 16):
                pass

    def _diagnose_failure(self, status: int) -> Failure:
        failure, is_in_observe = self._watchdog.violation, False
        if failure is None and status == PROTOCOL_ERROR:
            failure = protocol.create_protocol_failure()
        elif failure is None:
            os.set_blocking(self._response_pipe, False)  # A response precedes the pipes' closing.
            try:
                response = protocol.receive_response(self._response_pipe)
                failure = protocol.decode_failure(response)
                is_in_observe = response.get("is_in_observe") is True
            except Failure as protocol_failure:
                failure = protocol_failure
            except EOFError, BlockingIOError:
                pass
        frames = self._supervisor.output.read_output().frames
        is_in_observe |= bool(frames) and frames[0].function == "observe"
        failure = self._supervisor.diagnose_failure(failure or self._watchdog.process)
        step = int(self._watchdog.progress[STEP_COUNT]) - is_in_observe
        failure.step = max(0, min(step, self.state.last_step))
        return failure


@contextmanager
def open_proxy_agent(
    supervisor: TemplateSupervisor,
    setup: EpisodeSetup,
    executor: ThreadPoolExecutor,
    is_warmup: bool = False,
) -> Iterator[ProxyAgent]:
    """Fork an episode process and construct the agent in it.

    Args:
        supervisor: The template to fork.
        setup: The episode.
        executor: The thread that runs batches for the main thread.
        is_warmup: Whether the process records its numba signatures, under `import_seconds`.

    Raises:
        Failure: The constructor failed.
        HostError: The host could not run it.
    """
    limits = supervisor.limits
    with ExitStack() as stack:
        with translate_os_errors("start an episode process"):
            (step_pipe, weights_pipe, response_pipe), child_pipes = _create_pipes(stack)
            stack.enter_context(supervisor.affinity.pin_task(threading.get_native_id()))
            command = protocol.RUN_WARMUP if is_warmup else protocol.RUN_EPISODE
            watchdog = stack.enter_context(
                supervisor.fork_episode(command, child_pipes, (step_pipe, response_pipe))
            )
        episode_seconds = limits.import_seconds if is_warmup else limits.episode_seconds
        step_seconds = limits.import_seconds if is_warmup else limits.step_seconds
        watchdog.total_limit = TimeLimit("the episode", episode_seconds, "episode-timeout")
        _construct_agent(supervisor, watchdog, setup)
        watchdog.pipes = step_pipe, weights_pipe
        watchdog.set_step_limit(TimeLimit("a step", step_seconds, "step-timeout"))
        yield ProxyAgent(setup, supervisor, watchdog, response_pipe, executor)


def _create_pipes(stack: ExitStack) -> tuple[list[int], list[int]]:
    """Return the parent's ends, which `stack` closes, and the child's, as in `EpisodePipes`."""
    parent_ends, child_ends = [], []
    with ExitStack() as on_error:
        for is_read_by_child in (True, False, False):
            child_end, parent_end = os.pipe() if is_read_by_child else reversed(os.pipe())
            stack.callback(os.close, parent_end)
            on_error.callback(os.close, child_end)
            parent_ends.append(parent_end)
            child_ends.append(child_end)
        on_error.pop_all()
    return parent_ends, child_ends


def _construct_agent(
    supervisor: TemplateSupervisor, watchdog: Watchdog, setup: EpisodeSetup
) -> None:
    seconds, failure = supervisor.limits.import_seconds, None
    watchdog.set_step_limit(TimeLimit("the constructor", seconds, "constructor-timeout"))
    try:
        with watchdog.track_wait(WAITING_TO_WRITE):
            protocol.send_request(watchdog.pipes[0], setup)
        with watchdog.track_wait(WAITING_TO_READ):
            if not (response := protocol.receive_response(watchdog.pipes[1])):
                return
        failure = protocol.decode_failure(response)
    except Failure as protocol_failure:
        failure = protocol_failure
    except EOFError, BrokenPipeError:
        pass
    raise supervisor.diagnose_failure(watchdog.violation or failure or watchdog.process)
