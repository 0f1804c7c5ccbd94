"""Run the main loops of the template process and of the episode processes that it forks.

The submission can modify anything here once it is imported. No code after the import is a
security measure: `supervisor` enforces the policy from outside.
"""

import faulthandler
import gc
import mmap
import os
import resource
import signal
import socket
import struct
import sys
import tempfile
from contextlib import suppress
from typing import Any, NamedTuple, NoReturn

import numpy as np

from arena.agent import Step
from arena.core.errors import BreakpointError
from arena.core.weights import convert_weights
from arena.sandbox import protocol
from arena.sandbox.config import MAX_OPEN_FILES, MAX_SCRATCH_BYTES
from arena.sandbox.importer import SubmissionImporter
from arena.sandbox.loader import (
    EpisodeSetup,
    construct_agent,
    create_submission_failure,
    load_agent_class,
)
from arena.sandbox.precompile import SignatureRecorder
from arena.sandbox.seeding import restore_system_entropy
from arena.sandbox.tracer import STEP_SEPARATOR

# Linux only. The fork server of a sandboxed template has imported these.
lazy from arena.sandbox import compatibility, security

STACK_DUMP_SIGNAL = signal.SIGUSR1

_FLOAT = np.dtype(np.float64)
# Libraries reserve address space freely, but its page tables use memory too.
_MAX_RESERVED_BYTES = 64 << 30


class EpisodePipes(NamedTuple):
    """An episode process reads `steps`, and writes `weights` and `responses`."""

    steps: int
    weights: int
    responses: int


class FailureReporter:
    """Sends exceptions to the parent, even when memory is exhausted."""

    def __init__(self, importer: SubmissionImporter) -> None:
        self._importer = importer
        self._reserved_memory = mmap.mmap(-1, 16 << 20, flags=mmap.MAP_PRIVATE)

    def report_error(self, pipe: int, error: BaseException, is_in_observe: bool = False) -> None:
        """Send `error` as a failure. The process must exit afterwards."""
        self._reserved_memory.close()
        protocol.send_failure(pipe, create_submission_failure(error, self._importer), is_in_observe)


def run_template(control: socket.socket) -> None:
    """Import a submission, then fork for each command on `control`. Also returns in each fork."""
    control_pipe = control.fileno()
    config: protocol.TemplateConfig = protocol.receive_request(control_pipe)
    _configure_process(config)
    audit_hook = None
    if config.filesystem_policy is not None:
        security.set_parent_death_signal()
        security.apply_sandbox(config.filesystem_policy, config.scratch_directory)
        audit_hook = compatibility.AuditHook(config.scratch_directory)
        audit_hook.install()
    protocol.send_response(control_pipe)
    protocol.receive_request(control_pipe)

    importer = SubmissionImporter(config.source_directory, config.entry, config.allowed_imports)
    reporter = FailureReporter(importer)
    try:
        agent_class, capabilities = load_agent_class(importer)
    except BaseException as error:
        reporter.report_error(control_pipe, error)
        return
    restore_system_entropy()  # Otherwise each fork derives seeds that its episode overwrites.
    if not audit_hook:
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    uses_numba = "numba" in sys.modules
    protocol.send_response(control_pipe, **capabilities._asdict(), uses_numba=uses_numba)

    recorder = None
    while True:
        gc.freeze()  # Otherwise a collection in the fork would copy every page.
        command, pipes, _, _ = socket.recv_fds(control, 1, len(EpisodePipes._fields))
        if not command:
            return
        if command == protocol.COMPILE and recorder:
            recorder.compile_signatures()
            protocol.send_response(control_pipe)
            continue
        if command == protocol.RUN_WARMUP:
            gc.unfreeze()
            recorder = SignatureRecorder(importer, config.scratch_directory)
        if (pid := _fork_episode(audit_hook)) == 0:
            control.close()
            _run_episode(agent_class, EpisodePipes(*pipes), reporter)
            if command == protocol.RUN_WARMUP and recorder:
                recorder.record_signatures()
            return
        for pipe in pipes:
            os.close(pipe)
        protocol.send_integer(control_pipe, pid)


def _configure_process(config: protocol.TemplateConfig) -> None:
    scratch = str(config.scratch_directory)
    os.chdir(scratch)
    os.environ.update(
        config.environment, HOME=scratch, TMPDIR=scratch, NUMBA_CACHE_DIR=f"{scratch}/.numba"
    )
    if numba := sys.modules.get("numba"):
        numba.config.reload_config()
    tempfile.tempdir = None
    sys.argv[:] = [config.entry]
    sys.dont_write_bytecode = True
    sys.breakpointhook = _reject_breakpoint
    faulthandler.enable(all_threads=False)
    faulthandler.register(STACK_DUMP_SIGNAL, all_threads=False)
    limits = {
        resource.RLIMIT_FSIZE: MAX_SCRATCH_BYTES,
        resource.RLIMIT_NOFILE: MAX_OPEN_FILES,
        resource.RLIMIT_CORE: 1,  # Unlike 0, this also stops a dump that is piped to a program.
    }
    if sys.platform == "linux":
        limits[resource.RLIMIT_DATA] = config.max_data_bytes
        limits[resource.RLIMIT_AS] = config.max_data_bytes + _MAX_RESERVED_BYTES
    for kind, limit in limits.items():
        with suppress(ValueError):  # The hard limit is already lower.
            resource.setrlimit(kind, (limit, limit))


def _reject_breakpoint(*args: object, **kwargs: object) -> NoReturn:
    raise BreakpointError("breakpoint() needs --in-process")


def _fork_episode(audit_hook: compatibility.AuditHook | None) -> int:
    if audit_hook is None:
        if (pid := os.fork()) == 0:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        return pid
    audit_hook.is_fork_allowed = True
    pid = os.fork()
    audit_hook.is_fork_allowed = False
    if pid == 0:
        security.set_parent_death_signal()
        security.forbid_forks()
    return pid


def _run_episode(agent_class: Any, pipes: EpisodePipes, reporter: FailureReporter) -> None:
    """Reply to each step with the next weights, until the pipe closes or the agent fails."""
    setup: EpisodeSetup = protocol.receive_request(pipes.steps)
    asset_count, last_step = setup.market.n_assets, setup.market.steps - 1
    message = protocol.create_step_message(setup.market, setup.capabilities.feedback)
    _, _, payoffs, holdings, market_weights, features, mask = message
    has_payoffs, has_market, has_features = payoffs.size, market_weights.size, features.size
    all_tradable = np.frombuffer(b"\1" * asset_count, np.bool_)
    weights_message = np.full(1 + asset_count, protocol.WEIGHTS_MARKER)
    weights, shape = weights_message[1:], (asset_count,)
    step_bytes, weights_bytes = message.data.data, weights_message.data.cast("B")
    # Each lookup that is moved out of the loop saves about 1% of a trivial agent's step.
    readinto, write, new_tuple, ndarray = os.readinto, os.write, tuple.__new__, np.ndarray
    unpack_header = struct.Struct(f"{len(message.header)}d").unpack_from
    step_pipe, weights_pipe = pipes.steps, pipes.weights
    step_size, weights_size = len(step_bytes), len(weights_bytes)
    t, is_in_observe, is_traced = -1, False, setup.is_traced
    try:
        agent = construct_agent(agent_class, setup)
        protocol.send_response(pipes.responses)
        while True:
            if t == last_step:
                protocol.write_all(weights_pipe, weights_bytes)  # Acknowledges the last observe().
                if not setup.needs_final_weights:
                    break
            result = agent.allocate()
            if not (type(result) is ndarray and result.dtype is _FLOAT and result.shape == shape):
                result = convert_weights(result, asset_count)
            weights[...] = result
            if (sent := write(weights_pipe, weights_bytes)) != weights_size:
                protocol.write_all(weights_pipe, weights_bytes[sent:])
            if (received := readinto(step_pipe, step_bytes)) != step_size:
                if not received:
                    return
                protocol.read_into(step_pipe, step_bytes[received:])
            growth, reward, share, untradable_count = unpack_header(step_bytes)
            t += 1
            fields = (
                t,
                growth,
                reward,
                payoffs.copy() if has_payoffs else None,
                share if has_market else None,
                market_weights.copy() if has_market else None,
                np.frombuffer(mask.tobytes(), np.bool_) if untradable_count else all_tradable,
                features.copy() if has_features else None,
                holdings.copy() if has_payoffs else None,
            )
            is_in_observe = True
            agent.observe(new_tuple(Step, fields))
            is_in_observe = False
            if is_traced:
                with suppress(OSError):
                    write(1, STEP_SEPARATOR)
        os.read(step_pipe, 1)
    except BaseException as error:
        reporter.report_error(pipes.responses, error, is_in_observe)
