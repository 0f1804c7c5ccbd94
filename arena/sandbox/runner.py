"""Create the agents of submissions in the isolation mode of a `SandboxConfig`."""

import copy
import os
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any, Self, cast

from arena.agent import Market
from arena.core.errors import Failure, InputError
from arena.core.submission import Submission
from arena.sandbox.config import SandboxConfig
from arena.sandbox.loader import AgentCapabilities, EpisodeSetup, SubmissionAgent
from arena.sandbox.selftest import get_isolation_error
lazy from arena.sandbox.inprocess import InProcessBackend
lazy from arena.sandbox.pool import TemplatePool  # Not importable on Windows.

__all__ = ["AgentCapabilities", "SubmissionAgent", "SubmissionRunner"]


class SubmissionRunner:
    """Runs submissions for one thread. Processes and directories are created on first use.

    A submission's fault raises `Failure`. A fault of the machine raises `HostError`, after which
    the runner can be used again.
    """

    def __init__(self, config: SandboxConfig) -> None:
        """Raise `InputError` if this machine does not support `config.isolation`."""
        if reason := get_isolation_error(config.isolation):
            raise InputError(reason)
        self.sandbox_config = config
        self._inspections: dict[tuple[str, str], AgentCapabilities | Failure] = {}
        self._finalizer: Callable[[], object] | None = None

    def start_fork_server(self, submission: Submission) -> None:
        """Start early what the first use of `submission` would wait for. Its code does not run."""
        if self.sandbox_config.isolation != "in-process":
            cast(TemplatePool, self._backend).start_fork_server(submission)

    def inspect_submission(self, submission: Submission) -> AgentCapabilities:
        """Import a submission and return what it declares. The result or `Failure` is cached."""
        if submission.validation_error:
            raise Failure("invalid", submission.validation_error, code="invalid-submission")
        if submission.key not in self._inspections:
            result = self._try_inspection(submission)
            if isinstance(result, Failure) and result.code == "process-lost":
                result = self._try_inspection(submission)
            self._inspections[submission.key] = result
        if isinstance(result := self._inspections[submission.key], Failure):
            raise copy.copy(result)
        return result

    def open_agent(
        self,
        submission: Submission,
        market: Market,
        parameters: dict[str, Any] | None = None,
        *,
        seed: int = 0,
        needs_final_weights: bool = False,
        capabilities: AgentCapabilities | None = None,
    ) -> AbstractContextManager[SubmissionAgent]:
        """Construct a fresh agent for one episode.

        Args:
            submission: The code to run.
            market: The first argument of its constructor.
            parameters: The keyword arguments of its constructor.
            seed: The seed of its global and unseeded random generators.
            needs_final_weights: Whether it allocates once more after the last step.
            capabilities: The approved capabilities, if another runner inspected the submission.
                A submission can declare different ones at each import.
        """
        declared = self.inspect_submission(submission)
        is_traced = self.sandbox_config.tracer is not None
        setup = EpisodeSetup(
            market, parameters or {}, capabilities or declared, seed, needs_final_weights, is_traced
        )
        return self._backend.open_agent(submission, setup)

    def unload_submission(self, submission: Submission) -> None:
        """Make the next use of a submission import it again."""
        self._inspections.pop(submission.key, None)
        self._backend.unload_submission(submission)

    def close(self) -> None:
        """End the runner's processes and remove its files."""
        if self._finalizer:
            self._finalizer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def _backend(self) -> InProcessBackend | TemplatePool:
        config = self.sandbox_config
        backend = (InProcessBackend if config.isolation == "in-process" else TemplatePool)(config)
        self._finalizer = weakref.finalize(self, _close_backend, backend, os.getpid())
        return backend

    def _try_inspection(self, submission: Submission) -> AgentCapabilities | Failure:
        try:
            return self._backend.inspect_submission(submission)
        except Failure as failure:
            return copy.copy(failure)  # The copy keeps no traceback alive.


def _close_backend(backend: InProcessBackend | TemplatePool, owner_pid: int) -> None:
    if os.getpid() == owner_pid:  # A fork of the owner must leave the processes running.
        backend.close()
