"""Write notes and log records to stderr. Only results go to stdout."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

from arena.core.text import escape_control_characters
lazy from arena.core.hooks import ProgressReporter
lazy from arena.report.renderers.progress import ConsoleProgress

_LOGGER_NAMES = ("arena", "arena_agents", "arena_tournaments")


def print_note(text: str) -> None:
    """Print `text` to stderr, with control characters escaped."""
    print(escape_control_characters(text, keep="\n"), file=sys.stderr)


@contextmanager
def open_progress(in_process: bool) -> Iterator[ProgressReporter]:
    """Yield the reporter of a job that runs agents, and send what those print to stderr."""
    with redirect_stdout(sys.stderr):
        yield ConsoleProgress(live=not in_process)


class _NoteHandler(logging.Handler):
    """Looks up `sys.stderr` for each record, because a progress bar replaces it."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            print_note(self.format(record))
        except Exception:
            self.handleError(record)


_handler = _NoteHandler()
_handler.setFormatter(logging.Formatter("%(relativeCreated)6.0f ms %(name)s: %(message)s"))


def enable_verbose_logging() -> None:
    """Print Arena's log records of every level, and none of its libraries'."""
    for logger in map(logging.getLogger, _LOGGER_NAMES):
        logger.addHandler(_handler)
        logger.setLevel(logging.DEBUG)


def disable_verbose_logging() -> None:
    """Undo `enable_verbose_logging`, if it was called."""
    for logger in map(logging.getLogger, _LOGGER_NAMES):
        if _handler in logger.handlers:
            logger.removeHandler(_handler)
            logger.setLevel(logging.NOTSET)
