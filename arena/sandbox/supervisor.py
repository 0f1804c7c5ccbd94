"""Start, suspend and terminate one template: the process that has imported a submission.

A template runs untrusted code and outlives its episodes, so it must learn nothing about them. It
is suspended before an episode's first byte is sent. It is resumed only if the episode process is
gone and shared no pipe, file or memory with it. Otherwise it is killed, and the next episode
imports the submission again.
"""

import fcntl
import logging
import os
import select
import signal
import socket
import termios
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any

import psutil

from arena.core.errors import Failure, HostError
from arena.sandbox import procfs, protocol
from arena.sandbox.affinity import CpuAffinity
from arena.sandbox.config import SandboxConfig
from arena.sandbox.filesystem import is_scratch_modified, remove_directory, reset_scratch_directory
from arena.sandbox.forkserver import (
    SERVER_ENDED_MESSAGE,
    ForkServer,
    create_socket_pair,
    kill_process_group,
)
from arena.sandbox.host import (
    RESOURCE_ERRNOS,
    check_free_space,
    check_host_resources,
    translate_os_errors,
)
from arena.sandbox.loader import AgentCapabilities
from arena.sandbox.monitor import Monitor
from arena.sandbox.output import OutputReader
from arena.sandbox.process import ChildProcess, create_lost_process_failure, poll_with_backoff
from arena.sandbox.watchdog import (
    WAITING_TO_READ,
    TimeLimit,
    Watchdog,
    create_extra_process_failure,
    find_process_violation,
    find_scratch_violation,
)

_logger = logging.getLogger(__name__)

_RELEASE_TIMEOUT_SECONDS = 0.5


class TemplateSupervisor:
    """Controls one template. Call `import_submission` first, and `close` last.

    Attributes:
        capabilities: What the submission declares.
        is_reusable: Whether the template may be resumed for another episode.
        needs_warmup: Whether its numba functions should be compiled before the episodes.
        warmup_keys: The market shapes and parameters for which that has been done.
    """

    def __init__(
        self,
        server: ForkServer,
        libraries: list[str],
        config: protocol.TemplateConfig,
        sandbox_config: SandboxConfig,
        affinity: CpuAffinity,
    ) -> None:
        self.limits, self.affinity = sandbox_config.limits, affinity
        self._config, self._server, self._scratch = config, server, config.scratch_directory
        self.is_reusable, self.needs_warmup = True, False
        self.warmup_keys: set[object] = set()
        self._is_sandboxed = config.filesystem_policy is not None
        self._max_children = 0
        self._may_hold_files = True  # Whether it may have a writable file open or mapped.
        self._is_closed = False
        with ExitStack() as child_ends, ExitStack() as resources:
            self._control, child_control = create_socket_pair()
            resources.enter_context(self._control)
            child_ends.enter_context(child_control)
            read_end, write_end = os.pipe()
            child_ends.callback(os.close, write_end)
            self.output = OutputReader(read_end, config.source_directory, sandbox_config.tracer)
            resources.callback(self.output.close)
            self._pid = server.fork_template(libraries, child_control.fileno(), write_end)
            resources.callback(server.release_template, self._pid)
            self._process = ChildProcess(self._pid)
            resources.callback(self._process.close)
            self._monitor = Monitor(self.output, affinity, self.kill)
            self._monitor.start()
            self._resources = resources.pop_all()

    def import_submission(self) -> None:
        """Sandbox the template and import the submission, or raise `Failure` or `HostError`."""
        control, limit_bytes = self._control.fileno(), self.limits.memory_mb << 20
        self._reset_scratch_directory()
        try:
            baseline = self._process.info.memory_info()
            self._max_memory_bytes = baseline.rss + limit_bytes
            max_data_bytes = getattr(baseline, "data", 0) + limit_bytes
            protocol.send_request(control, self._config._replace(max_data_bytes=max_data_bytes))
            protocol.receive_response(control)
        except EOFError, OSError, psutil.Error:
            details = self.output.read_output().text or "it ended unexpectedly"
            raise HostError(f"cannot prepare a process for a submission: {details}") from None
        self._initial_files = set(procfs.list_open_files(self._pid).values())
        with self._resume_template("the import", self.limits.import_seconds):
            protocol.send_request(control, None)
            response = self._receive_response()
            self.capabilities = AgentCapabilities.from_declaration(
                response.get("feedback"), response.get("families")
            )
        self._check_children(set())
        self.needs_warmup = response.get("uses_numba") is True and self.is_isolated()

    def compile_signatures(self) -> None:
        """Have the template compile the signatures that a warm-up process recorded."""
        with self._resume_template("compiling", self.limits.import_seconds):
            self._control.send(protocol.COMPILE)
            self._receive_response()
        self._check_children(set())

    @contextmanager
    def fork_episode(
        self, command: bytes, child_pipes: list[int], parent_pipes: tuple[int, int]
    ) -> Iterator[Watchdog]:
        """Fork a monitored episode process that owns `child_pipes`, and kill it on exit."""
        with ExitStack() as stack:
            self._max_children = 1
            stack.callback(setattr, self, "_max_children", 0)
            pid = self._request_fork(command, child_pipes)
            process = stack.enter_context(closing(self._open_episode_process(pid)))
            watchdog = self._create_watchdog(process, parent_pipes)
            stack.enter_context(self._monitor.watch_process(watchdog))
            stack.callback(self._terminate_episode_process, process)
            stack.enter_context(self.affinity.pin_task(process.pid))
            yield watchdog

    def diagnose_failure(self, cause: Failure | ChildProcess) -> Failure:
        """Return the complete failure for a violation, a reported error or an ended process.

        Raises:
            HostError: The host caused it.
        """
        if self._monitor.error:
            raise HostError(f"cannot monitor a submission: {self._monitor.error}")
        output = self.output.read_output()
        if isinstance(cause, ChildProcess):
            if self._is_sandboxed and not self._server.is_alive():
                raise HostError(SERVER_ENDED_MESSAGE)
            cause = cause.diagnose_exit(output.fatal_error, self._is_sandboxed)
        output.annotate_failure(cause)
        if cause.status == "memory":
            cause.reason = f"over the limit of {self.limits.memory_mb} MB: {cause.reason}"
        if cause.code in ("exception", "process-ended", "process-lost"):
            self._check_host_resources()
        return cause

    def is_alive(self) -> bool:
        """Return whether an idle template can run another episode."""
        poller = select.poll()
        poller.register(self._control, select.POLLHUP)
        return self.is_reusable and self._server.is_alive() and not poller.poll(0)

    def is_isolated(self) -> bool:
        """Return whether the template is suspended and holds nothing that a fork could modify."""
        if not procfs.IS_AVAILABLE:
            return True
        # The maps are slow to read, and in the sandbox only a scratch file can be shared memory.
        memory_maps = procfs.read_memory_maps(self._pid) if self._may_hold_files else b""
        files = procfs.list_open_files(self._pid)
        # A message that was only peeked at would still hold the episode's pipes.
        queues = (termios.TIOCOUTQ, termios.FIONREAD)
        queue_sizes = b"".join(fcntl.ioctl(self._control, queue, bytes(4)) for queue in queues)
        is_isolated = (
            procfs.get_thread_states(self._pid) == {procfs.STOPPED}
            and not procfs.list_children(self._pid)
            and set(files.values()) <= self._initial_files
            and all(procfs.is_blocking(self._pid, descriptor) for descriptor in files)
            and b" rw-s " not in memory_maps
            and bytes(self._scratch) not in memory_maps
            and not any(queue_sizes)
        )
        self._may_hold_files = not (is_isolated and self._is_sandboxed)
        return is_isolated

    def kill(self) -> None:
        """Kill the template and its descendants."""
        self.is_reusable = False
        self._process.finalize_status()
        if watchdog := self._monitor.watchdog:
            watchdog.process.finalize_status()
        if not self._is_closed:
            kill_process_group(self._pid)

    def close(self) -> None:
        """Kill the template and remove its files."""
        if self._is_closed:
            return
        self.kill()
        self._monitor.stop()
        self._is_closed = True
        self._resources.close()
        remove_directory(self._scratch.parent)

    def _reset_scratch_directory(self) -> None:
        try:
            with translate_os_errors("reset the scratch directory of a submission"):
                reset_scratch_directory(self._scratch, self._config.source_directory)
        except HostError:
            self.kill()
            raise
        check_free_space(self._server.directory)

    def _request_fork(self, command: bytes, child_pipes: list[int]) -> int:
        seconds = max(1.0, self.limits.step_seconds)
        if command == protocol.RUN_WARMUP:  # The template first scans all of its objects.
            seconds = max(seconds, self.limits.import_seconds)
        try:
            self._reset_scratch_directory()
            self.output.clear()
            with self._resume_template("starting an episode", seconds):
                socket.send_fds(self._control, [command], child_pipes)
                return protocol.receive_integer(self._control.fileno())
        except Failure as failure:
            if failure.code == "process-ended":  # fork() can fail for a shortage that has passed.
                failure.code = "process-lost"
            raise
        finally:
            for pipe in child_pipes:
                os.close(pipe)

    def _open_episode_process(self, pid: int) -> ChildProcess:
        """Verify the PID that the suspended template reported."""
        if 0 < pid < 2**31:
            with suppress(psutil.Error), ExitStack() as on_error:
                process = on_error.enter_context(closing(ChildProcess(pid)))
                # While it ran, the template could trigger the parent-death SIGKILL. A SIGKILL
                # that arrives after this check is external.
                if process.is_live_child(self._pid):
                    self._check_children({pid})
                    on_error.pop_all()
                    return process
        self.kill()
        raise self.diagnose_failure(create_lost_process_failure())

    def _receive_response(self) -> dict[str, Any]:
        if "status" in (response := protocol.receive_response(self._control.fileno())):
            raise protocol.decode_failure(response)
        return response

    @contextmanager
    def _resume_template(self, activity: str, seconds: float) -> Iterator[None]:
        watchdog = self._create_watchdog(self._process, (self._control.fileno(),) * 2)
        try:
            with (
                self.affinity.pin_task(self._pid),
                self._monitor.watch_process(watchdog),
                watchdog.track_wait(WAITING_TO_READ),
            ):
                watchdog.set_step_limit(TimeLimit(activity, seconds, "import-timeout"))
                os.kill(self._pid, signal.SIGCONT)
                yield
                self._suspend_template()
                self._may_hold_files |= is_scratch_modified(self._scratch)
            if watchdog.violation:
                raise watchdog.violation
        except BaseException as error:
            self.kill()
            if isinstance(error, OSError) and error.errno in RESOURCE_ERRNOS:
                raise HostError(f"cannot control a submission's process: {error}") from error
            if not isinstance(error, Failure | EOFError | OSError):
                raise
            cause = error if isinstance(error, Failure) else self._process
            raise self.diagnose_failure(watchdog.violation or cause) from None

    def _suspend_template(self) -> None:
        os.kill(self._pid, signal.SIGSTOP)
        for _ in poll_with_backoff():
            states = procfs.get_thread_states(self._pid)
            if states == {procfs.STOPPED} or not procfs.IS_AVAILABLE:
                return
            if states <= {procfs.STOPPED, procfs.ZOMBIE}:
                break
        raise EOFError

    def _check_children(self, expected: set[int]) -> None:
        if self._is_sandboxed and procfs.list_children(self._pid) - expected:
            self.kill()
            raise self.diagnose_failure(create_extra_process_failure())

    def _terminate_episode_process(self, process: ChildProcess) -> None:
        was_reusable, self.is_reusable = self.is_reusable, False
        process.kill()
        if was_reusable:
            with suppress(OSError):
                # Suspend the process group so that no child can fork while children are counted.
                os.killpg(self._pid, signal.SIGSTOP)
                process.wait_for_exit()
                for _ in poll_with_backoff():
                    if not psutil.pid_exists(process.pid):
                        self.is_reusable = self.is_isolated()
                        break
                    # A trusted submission can stop ignoring SIGCHLD, which leaves a zombie.
                    if self._process.is_dead() or (not self._is_sandboxed and process.is_dead()):
                        break
        if not self.is_reusable:
            _logger.debug("template %d cannot be reused", self._pid)
            self.kill()

    def _check_host_resources(self) -> None:
        with suppress(HostError):
            return check_host_resources(self._server.directory)
        # The submission may have caused the shortage, so release all that it holds and test again.
        self.close()
        for _ in poll_with_backoff(_RELEASE_TIMEOUT_SECONDS):
            with suppress(HostError):
                return check_host_resources(self._server.directory)
        return check_host_resources(self._server.directory)

    def _create_watchdog(self, process: ChildProcess, pipes: tuple[int, int]) -> Watchdog:
        return Watchdog(process, pipes, self._max_memory_bytes, self._find_policy_violation)

    def _find_policy_violation(self, pid: int, check_disk_usage: bool) -> Failure | None:
        if not self._is_sandboxed:
            return None
        violation = find_process_violation(pid, self._pid, self._max_children)
        if check_disk_usage and (self._may_hold_files or is_scratch_modified(self._scratch)):
            return violation or find_scratch_violation(pid, self._scratch)
        return violation
