"""Keep the template processes of one runner, and reuse them between episodes."""

import logging
import os
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from arena.core.errors import HostError
from arena.core.submission import Submission
from arena.sandbox.affinity import CpuAffinity
from arena.sandbox.config import SandboxConfig
from arena.sandbox.filesystem import compute_filesystem_policy, remove_directory
from arena.sandbox.forkserver import SERVER_ENDED_MESSAGE, ForkServer, find_preloadable_imports
from arena.sandbox.host import translate_os_errors
from arena.sandbox.importer import get_import_names
from arena.sandbox.loader import AgentCapabilities, EpisodeSetup, SubmissionAgent
from arena.sandbox.protocol import TemplateConfig
from arena.sandbox.supervisor import TemplateSupervisor

# These import numba, which inspecting a submission does not need.
lazy from arena.sandbox.proxy import open_proxy_agent
lazy from arena.sandbox.warmup import get_builtin_cache_access, run_jit_warmup

_logger = logging.getLogger(__name__)

_MIN_IDLE_CAPACITY = 4
_FUTURE_TIMESTAMP = 2**32


class TemplatePool:
    """Runs submissions in child processes. A template serves one episode at a time."""

    def __init__(self, config: SandboxConfig) -> None:
        self._config = config
        is_sandboxed = config.isolation == "confined"
        self._policy = compute_filesystem_policy(config.hidden) if is_sandboxed else None
        self._affinity = CpuAffinity()
        self._executor = ThreadPoolExecutor(1, "steps")
        try:
            self._executor.submit(int)  # Starts the thread before it could inherit a pinned CPU.
        except RuntimeError as error:
            raise HostError(f"cannot start a thread: {error}") from error
        # One server per set of libraries, because a fork's cost grows with what is loaded.
        self._servers: dict[frozenset[str], ForkServer] = {}
        self._idle: dict[TemplateSupervisor, tuple[str, str]] = {}
        self._busy: set[TemplateSupervisor] = set()
        self._idle_capacity = _MIN_IDLE_CAPACITY

    def start_fork_server(self, submission: Submission) -> None:
        """Start the server that `submission` needs, without waiting for it."""
        with translate_os_errors("start a process for a submission"):
            self._get_fork_server(find_preloadable_imports(submission.files))

    def inspect_submission(self, submission: Submission) -> AgentCapabilities:
        """Import a submission in a template, and return what it declares."""
        with self._acquire_template(submission) as supervisor:
            return supervisor.capabilities

    @contextmanager
    def open_agent(self, submission: Submission, setup: EpisodeSetup) -> Iterator[SubmissionAgent]:
        """Run one episode of a submission in a new process."""
        warmup_key = _get_warmup_key(setup)
        with ExitStack() as stack:
            supervisor = stack.enter_context(self._acquire_template(submission))
            if supervisor.needs_warmup and warmup_key not in supervisor.warmup_keys:
                with translate_os_errors("compile a submission"):
                    run_jit_warmup(supervisor, setup, self._executor)
                supervisor.warmup_keys.add(warmup_key)
                stack.close()  # The warm-up may have ended the template.
                supervisor = stack.enter_context(self._acquire_template(submission))
            yield stack.enter_context(open_proxy_agent(supervisor, setup, self._executor))

    def unload_submission(self, submission: Submission) -> None:
        """End the idle templates of a submission."""
        for supervisor in self._list_idle_templates(submission):
            self._close_template(supervisor)

    def close(self) -> None:
        """End all processes and remove their files."""
        for supervisor in [*self._idle, *self._busy]:
            supervisor.close()
        for server in self._servers.values():
            server.close()
        self._executor.shutdown()

    def _list_idle_templates(self, submission: Submission) -> list[TemplateSupervisor]:
        return [supervisor for supervisor, key in self._idle.items() if key == submission.key]

    def _close_template(self, supervisor: TemplateSupervisor) -> None:
        del self._idle[supervisor]
        supervisor.close()

    @contextmanager
    def _acquire_template(self, submission: Submission) -> Iterator[TemplateSupervisor]:
        for supervisor in reversed(self._list_idle_templates(submission)):
            if supervisor.is_alive():
                del self._idle[supervisor]
                break
            self._close_template(supervisor)
        else:
            supervisor = self._start_template(submission)
        self._busy.add(supervisor)
        self._idle_capacity = max(self._idle_capacity, len(self._busy))  # Keeps a whole group.
        try:
            yield supervisor
        finally:
            self._busy.remove(supervisor)
            if supervisor.is_reusable:
                self._idle[supervisor] = submission.key
            else:
                supervisor.close()
            for oldest in list(self._idle)[: -self._idle_capacity]:
                self._close_template(oldest)

    def _start_template(self, submission: Submission) -> TemplateSupervisor:
        libraries = find_preloadable_imports(submission.files)
        _logger.debug("starting a template for %r with %s", submission.name, libraries)
        with translate_os_errors("start a process for a submission"), ExitStack() as on_error:
            server = self._get_fork_server(libraries)
            directory = Path(tempfile.mkdtemp(dir=server.directory))
            on_error.callback(remove_directory, directory)
            config = self._prepare_directory(directory, submission, "numba" in libraries)
            try:
                supervisor = TemplateSupervisor(
                    server, libraries, config, self._config, self._affinity
                )
            except psutil.Error as error:
                raise HostError(SERVER_ENDED_MESSAGE) from error
            on_error.callback(supervisor.close)
            supervisor.import_submission()
            on_error.pop_all()
        return supervisor

    def _prepare_directory(
        self, directory: Path, submission: Submission, uses_numba: bool
    ) -> TemplateConfig:
        source_directory, scratch_directory = directory / "files", directory / "scratch"
        scratch_directory.mkdir()
        submission.write_files(source_directory)
        # The kernel does not update an access time in the future, so it cannot carry information.
        for path in [source_directory, *source_directory.rglob("*")]:
            os.utime(path, (_FUTURE_TIMESTAMP, 0))
        cache_directories, environment = get_builtin_cache_access() if uses_numba else ([], {})
        if policy := self._policy:
            readable = (*policy.readable, *cache_directories, str(source_directory))
            policy = policy._replace(readable=readable)
        imports = get_import_names(self._config.packages)
        return TemplateConfig(
            source_directory, submission.entry, scratch_directory, imports, policy, environment
        )

    def _get_fork_server(self, libraries: list[str]) -> ForkServer:
        key = frozenset(name for name in libraries if "." not in name)
        if server := self._servers.get(key):
            if server.is_alive() and server.directory.is_dir():
                return server
            self._servers.pop(key).close()
        self._servers[key] = server = ForkServer(is_sandboxed=self._policy is not None)
        self._affinity.unpin_task(server.process.pid)
        return server


def _get_warmup_key(setup: EpisodeSetup) -> object:
    """Return the properties of an episode that may select which functions an agent calls."""
    market = setup.market
    switches = market.cash is None, market.fee > 0, market.allow_short, bool(market.feature_names)
    return market.family, switches, str(setup.parameters)
