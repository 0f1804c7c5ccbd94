"""Define the exceptions that users see, and the `Failure` of an agent in an episode."""

from collections.abc import Collection, Iterable
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Literal
lazy import traceback as traceback_module
lazy from difflib import get_close_matches

Status = Literal["ok", "ruined", "invalid", "crashed", "timeout", "memory", "sat-out"]

FailureCode = Literal[
    "unknown",
    # The value that allocate() returned
    "weights-none",
    "weights-type",
    "weights-shape",
    "weights-not-finite",
    "weights-negative",
    "weights-zero-sum",
    "weights-sum",
    "weights-leverage",
    "weights-labels",
    "ruined",
    # The submission and its declarations
    "invalid-submission",
    "agent-not-found",
    "invalid-declaration",
    "feedback-not-allowed",
    "package-not-allowed",
    "skipped",
    # The agent's code or process
    "exception",
    "breakpoint",
    "read-only-array",
    "market-attribute",
    "process-ended",
    "process-lost",  # The cause is unknown and may be the host: run the episode once more.
    "policy-violation",
    "protocol-error",
    # Resource limits
    "import-timeout",
    "constructor-timeout",
    "step-timeout",
    "episode-timeout",
    "forfeit",
    "memory-limit",
]

MAX_REASON_LENGTH = 500
MAX_TRACEBACK_LENGTH = 4_000

_PACKAGE_DIRECTORY = Path(__file__).parents[1]


class ArenaError(Exception):
    """Base class of the errors that are shown as a message, without a traceback."""

    def _render_traceback_(self) -> list[str]:
        """Return the lines that IPython displays instead of the traceback."""
        return [f"{type(self).__name__}: {self}"]


class InputError(ArenaError, ValueError):
    """An argument or a file is invalid. The message gives the location, the value and the fix."""


class HostError(ArenaError, RuntimeError):
    """The machine failed, as when a disk is full or a worker is killed. No agent is at fault."""


class PackageNotAllowedError(ModuleNotFoundError):
    """A submission imported an installed package that `packages` does not list."""


class BreakpointError(RuntimeError):
    """A submission called `breakpoint()` in a process that has no terminal."""


@dataclass
class Failure(Exception):
    """The reason why an agent did not finish an episode.

    Attributes:
        status: The status that is stored for the episode.
        reason: One line of text for the agent's author, without the step. Never parse it.
        step: The index of the failed step, or None if the episode did not start.
        traceback: The formatted traceback, without Arena's frames.
        output: The last text that the agent printed.
        code: The machine-readable cause.
        exception_type: The class name of the exception that the agent raised, if any.
        file: The name of the innermost file of the agent's own code in the traceback.
        line: The line number in `file`.
    """

    status: Status
    reason: str
    step: int | None = None
    traceback: str = ""
    output: str = ""
    code: FailureCode = "unknown"
    exception_type: str | None = None
    file: str | None = None
    line: int | None = None

    @property
    def message(self) -> str:
        """The reason without its location."""
        return self.reason.removesuffix(f" ({self.file}, line {self.line})")

    @property
    def is_skip(self) -> bool:
        """Whether the agent skipped the market, which reports do not show as a failure."""
        return self.status == "sat-out"

    @property
    def log(self) -> str:
        """The traceback, followed by the output."""
        return "\n".join(filter(None, [self.traceback, self.output]))

    def set_location(self, file: str, line: int | None) -> None:
        """Set `file` and `line`, and append them to `reason`."""
        self.file, self.line = file, line
        self.reason += f" ({file}, line {line})"

    def __str__(self) -> str:
        if self.step is None:
            return self.reason
        return f"{self.reason}: {self.status} at step {self.step}"

    def __reduce__(self) -> tuple[type[Failure], tuple[object, ...]]:
        return Failure, astuple(self)


def suggest_choice(value: str, choices: Iterable[str]) -> str:
    """Return the end of a message about an unknown `value`: its closest match, or all `choices`."""
    sorted_choices = sorted(choices)
    if matches := get_close_matches(value.lower(), sorted_choices, n=1):
        return f"did you mean '{matches[0]}'?"
    if not sorted_choices:
        return "there are none to choose from"
    return f"choose from {', '.join(sorted_choices)}"


def require_choice(noun: str, value: str, choices: Collection[str]) -> None:
    """Raise `InputError` unless `value` is one of `choices`. `noun` says what it names."""
    if value not in choices:
        raise InputError(f"there is no {noun} '{value}'; {suggest_choice(value, choices)}")


def create_missing_extra_error(extra: str, feature: str) -> InputError:
    """Return the error for a `feature` whose optional dependencies are not installed."""
    return InputError(
        f"{feature} needs the extra '{extra}': in Arena's directory, run pip install \".[{extra}]\""
    )


def create_exception_failure(error: BaseException, source_path: Path | None = None) -> Failure:
    """Convert an exception that an agent raised to a `Failure`.

    Args:
        error: The exception. A `Failure` is returned unchanged.
        source_path: The agent's file or directory. Only frames under it are kept, in chained
            exceptions too. None keeps every frame outside Arena and the import system.
    """
    if isinstance(error, Failure):
        return error

    def is_agent_file(filename: str) -> bool:
        if source_path is None:
            return not is_internal_file(filename)
        return Path(filename).is_relative_to(source_path)

    summary = traceback_module.TracebackException.from_exception(error)
    pending = [summary]
    while pending:
        current = pending.pop()
        current.stack[:] = [frame for frame in current.stack if is_agent_file(frame.filename)]
        pending += filter(None, [current.__cause__, current.__context__])
        pending += current.exceptions or ()
    locations = [(frame.filename, frame.lineno) for frame in summary.stack]
    message = _get_message(error)
    if isinstance(error, SyntaxError) and error.filename:
        message = str(error.msg)
        if is_agent_file(error.filename):
            locations.append((error.filename, error.lineno))
    exception_type = type(error).__name__
    failure = Failure(
        "memory" if isinstance(error, MemoryError) else "crashed",
        f"{exception_type}: {' '.join(message.split())}".removesuffix(": ")[:MAX_REASON_LENGTH],
        traceback="".join(summary.format())[-MAX_TRACEBACK_LENGTH:],
        code=_classify_exception(error, message),
        exception_type=exception_type,
    )
    if locations:
        filename, line = locations[-1]
        failure.set_location(Path(filename).name, line)
    return failure


def is_internal_file(filename: str) -> bool:
    """Return whether a traceback frame belongs to Arena or to the import system."""
    return filename.startswith("<frozen ") or Path(filename).is_relative_to(_PACKAGE_DIRECTORY)


def _classify_exception(error: BaseException, message: str) -> FailureCode:
    match error:
        case MemoryError():
            return "memory-limit"
        case PackageNotAllowedError():
            return "package-not-allowed"
        case BreakpointError():
            return "breakpoint"
        case AttributeError(name="market"):
            return "market-attribute"
        case ValueError() if "read-only" in message:  # numpy has no exception class for this.
            return "read-only-array"
    return "exception"


def _get_message(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:  # __str__ is the agent's code too, and can raise.
        return ""
