"""Run the server's process tree: uvicorn, and the workers that score submissions."""

import logging
import os
import pickle
import secrets
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
lazy import fcntl

import uvicorn

from arena.api.serving.requests import ContestService
from arena.api.serving.served_files import ServiceConfig
from arena.core.errors import ArenaError, InputError
from arena.server.app import create_app
from arena.server.cache import ResponseCache

REFRESH_INTERVAL_SECONDS = 0.1
RESTART_DELAY_SECONDS = 2
MAX_DEFAULT_WORKERS = 4

_SHUTDOWN_TIMEOUT_SECONDS = 5

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ContestServer:
    """A server whose socket is listening and whose workers are starting."""

    service: ContestService
    cache: ResponseCache
    listener: socket.socket

    @property
    def url(self) -> str:
        host, port = self.listener.getsockname()[:2]
        return f"http://{f'[{host}]' if ':' in host else host}:{port}"

    def serve_requests(self) -> None:
        """Serve until SIGINT or SIGTERM."""
        sys.stdout.flush()
        config = uvicorn.Config(
            create_app(self.service, self.cache),
            log_level="warning",
            access_log=False,  # A participant could paste a token into a URL.
            server_header=False,
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
        )
        uvicorn.Server(config).run([self.listener])


@contextmanager
def open_server(
    config: ServiceConfig, host: str, port: int, worker_count: int | None
) -> Iterator[ContestServer]:
    """Load the contest, listen on `host` and `port`, and keep the workers running.

    Raises:
        InputError: If the contest cannot be served, the address is unavailable, or another server
            is using the database.
    """
    if sys.platform == "win32":
        raise InputError("`arena serve` needs Linux, or macOS with --trust")
    service = ContestService(config)
    default_count = min(MAX_DEFAULT_WORKERS, max(1, (os.process_cpu_count() or 1) - 1))
    with ExitStack() as resources:
        resources.enter_context(_lock_database(config.database_path))
        listener = resources.enter_context(_create_listener(host, port))
        service.release_leases()
        cache = ResponseCache(service)
        workers = [_Worker(service, index == 0) for index in range(worker_count or default_count)]
        for worker in workers:
            resources.callback(worker.stop_process)
        is_stopping = threading.Event()
        thread = threading.Thread(target=_supervise_server, args=(cache, workers, is_stopping))
        thread.start()
        resources.callback(thread.join)
        resources.callback(is_stopping.set)
        yield ContestServer(service, cache, listener)


class _Worker:
    """A worker process, which exits when its stdin closes, and so whenever the server ends."""

    def __init__(self, service: ContestService, is_primary: bool) -> None:
        self._service, self._is_primary = service, is_primary
        self._process: subprocess.Popen[bytes] | None = None
        self._lease, self._start_time = "", 0.0

    def ensure_process(self) -> None:
        """Start the process if it is not running, and requeue the job of one that has died."""
        if self._process is not None:
            if self._process.poll() is None:
                return
            self._service.release_failed_lease(self._lease)
            _logger.warning("A worker ended with status %d; restarting", self._process.returncode)
            self.stop_process()
        if time.monotonic() < self._start_time:
            return
        self._lease = secrets.token_hex(8)
        self._start_time = time.monotonic() + RESTART_DELAY_SECONDS
        # In its own session, the worker's sandboxes do not receive the terminal's Ctrl-C.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "arena.server.worker"],
            stdin=subprocess.PIPE,
            stdout=sys.__stderr__,
            bufsize=0,
            start_new_session=True,
        )
        assert self._process.stdin is not None
        log_level = logging.getLogger("arena").getEffectiveLevel()
        arguments = self._service.config, self._lease, self._is_primary, log_level
        with suppress(BrokenPipeError):
            self._process.stdin.write(pickle.dumps(arguments))

    def stop_process(self) -> None:
        """Kill the process. Its sandboxes end with it, and its job is resumed later."""
        if self._process is not None:
            with self._process:
                self._process.kill()
            self._process = None


def _supervise_server(
    cache: ResponseCache, workers: list[_Worker], is_stopping: threading.Event
) -> None:
    delay = 0.0
    while not is_stopping.wait(delay):
        delay = REFRESH_INTERVAL_SECONDS
        try:
            for worker in workers:
                worker.ensure_process()
            cache.refresh_responses()
        except Exception as error:  # This thread must outlast a full disk.
            is_expected = isinstance(error, ArenaError | OSError)
            _logger.error("The server has a fault: %s", error, exc_info=not is_expected)
            delay = RESTART_DELAY_SECONDS


@contextmanager
def _lock_database(database_path: Path) -> Iterator[None]:
    """Exclude a second server. Whoever holds this lock knows that every earlier lease has ended."""
    with Path(f"{database_path.resolve()}-server.lock").open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"another `arena serve` is using {database_path}") from None
        yield


def _create_listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2_048)
    except OSError as error:
        raise InputError(
            f"cannot listen on --host {host} --port {port}: {error.strerror}"
        ) from None
    # Connections inherit this. Without it, a response's body waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
