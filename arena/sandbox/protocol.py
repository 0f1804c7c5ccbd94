"""Encode the messages between the parent and a submission's processes.

The parent sends pickled requests and raw floats. It accepts only raw numbers and short JSON
responses, because a child runs untrusted code.
"""

import copyreg
import io
import json
import math
import os
import pickle
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from arena.agent import Array, Feedback, Market
from arena.core.errors import MAX_REASON_LENGTH, MAX_TRACEBACK_LENGTH, Failure, FailureCode
from arena.core.text import escape_control_characters
from arena.sandbox.filesystem import FilesystemPolicy

MAX_RESPONSE_BYTES = 60_000
WEIGHTS_MARKER = 1.6180339887e100
"""Precedes each weight vector, so that other writes to the pipe are detected."""
RUN_EPISODE, RUN_WARMUP, COMPILE = b"e", b"w", b"c"
"""The commands that a template accepts."""

_INHERITED_GENERATOR = np.random.default_rng(0)
_MAX_TEXT_LENGTH = 2 * MAX_REASON_LENGTH  # A reason includes its location.
# The other statuses and codes are the parent's to assign.
_CHILD_STATUSES = ("crashed", "invalid", "memory")
_CHILD_CODES = (
    *(code for code in get_args(FailureCode) if code.startswith("weights-")),
    *("unknown", "agent-not-found", "invalid-declaration", "package-not-allowed"),
    *("exception", "breakpoint", "read-only-array", "market-attribute", "memory-limit"),
)


class TemplateConfig(NamedTuple):
    """The first request that a template receives. `filesystem_policy` is None if it is trusted."""

    source_directory: Path
    entry: str
    scratch_directory: Path
    allowed_imports: frozenset[str] | None
    filesystem_policy: FilesystemPolicy | None
    environment: dict[str, str]
    max_data_bytes: int = 0


class StepMessage(NamedTuple):
    """The buffer of one step, and a view of each field. A withheld field has no elements.

    `header` holds the growth, the reward, the share and the number of untradable assets.
    """

    data: NDArray[np.uint8]
    header: Array
    payoffs: Array
    weights: Array
    market_weights: Array
    features: Array
    tradable: NDArray[np.bool_]


def create_step_message(market: Market, feedback: Feedback) -> StepMessage:
    """Allocate a message with the fields that `feedback` allows. Both ends of the pipe call it."""
    asset_count = market.n_assets
    visible_count = 0 if feedback == "bandit" else asset_count
    market_count = asset_count if feedback == "market" else 0
    feature_shape = visible_count, len(market.feature_names)
    sizes = 4, visible_count, visible_count, market_count, math.prod(feature_shape)
    data = np.zeros(8 * sum(sizes) + asset_count, np.uint8)
    floats, offsets = data[:-asset_count].view(np.float64), accumulate(sizes, initial=0)
    header, payoffs, weights, market_weights, features = (
        floats[start:stop] for start, stop in pairwise(offsets)
    )
    features, tradable = features.reshape(feature_shape), data[-asset_count:].view(np.bool_)
    return StepMessage(data, header, payoffs, weights, market_weights, features, tradable)


def write_all(pipe: int, data: bytes | memoryview) -> None:
    """Write all of `data`."""
    remaining = memoryview(data)
    while remaining:
        remaining = remaining[os.write(pipe, remaining) :]


def read_into(pipe: int, buffer: memoryview) -> None:
    """Fill `buffer`, or raise `EOFError`."""
    while buffer:
        if not (count := os.readinto(pipe, buffer)):
            raise EOFError
        buffer = buffer[count:]


def send_integer(pipe: int, value: int) -> None:
    """Send an unsigned 64-bit integer. After a fork, JSON would cost 40 more page faults."""
    os.write(pipe, value.to_bytes(8, "little"))


def receive_integer(pipe: int) -> int:
    """Receive an unsigned 64-bit integer, or raise `EOFError`."""
    return int.from_bytes(_read_exactly(pipe, 8), "little")


def send_request(pipe: int, request: object) -> None:
    """Send a value from the parent to a child."""
    pickler = pickle.Pickler(buffer := io.BytesIO())
    pickler.dispatch_table = copyreg.dispatch_table | {np.random.Generator: _reduce_generator}
    pickler.dump(request)
    _send_message(pipe, buffer.getvalue())


def receive_request(pipe: int) -> Any:
    """Receive a value from the parent. It unpickles, so the parent must never call it."""
    return pickle.loads(_read_exactly(pipe, receive_integer(pipe)))


def send_response(pipe: int, **response: object) -> None:
    """Send a JSON object from a child to the parent."""
    text = json.dumps(response, ensure_ascii=False) if response else "{}"  # Saves 15 page faults.
    _send_message(pipe, text.encode(errors="replace"))


def send_failure(pipe: int, failure: Failure, is_in_observe: bool = False) -> None:
    """Send a response that `decode_failure` converts back to `failure`."""
    send_response(
        pipe,
        status=str(failure.status),
        reason=str(failure.reason)[:_MAX_TEXT_LENGTH],
        traceback=str(failure.traceback)[-MAX_TRACEBACK_LENGTH:],
        code=failure.code,
        exception_type=failure.exception_type,
        file=failure.file,
        line=failure.line,
        is_in_observe=is_in_observe,
    )


def receive_response(pipe: int) -> dict[str, Any]:
    """Receive a child's next response.

    Raises:
        Failure: The response is malformed.
        EOFError: The pipe closed before the response was complete.
    """
    if (size := receive_integer(pipe)) <= MAX_RESPONSE_BYTES:
        try:
            if isinstance(response := json.loads(_read_exactly(pipe, size)), dict):
                return response
        except ValueError, RecursionError:
            pass
    raise create_protocol_failure()


def decode_failure(response: dict[str, Any]) -> Failure:
    """Return the failure in an untrusted response, with bounded and printable text."""
    match response:
        case {
            "status": status,
            "reason": str(reason),
            "traceback": str(traceback),
            "code": code,
            "exception_type": str() | None as exception_type,
            "file": str() | None as file,
            "line": int() | None as line,
        } if status in _CHILD_STATUSES and code in _CHILD_CODES and abs(line or 0) < 2**31:
            return Failure(
                status,
                _sanitize_text(reason),
                traceback=escape_control_characters(traceback, keep="\n\t")[-MAX_TRACEBACK_LENGTH:],
                code=code,
                exception_type=exception_type and _sanitize_text(exception_type),
                file=file and _sanitize_text(file),
                line=line,
            )
    return create_protocol_failure()


def create_protocol_failure() -> Failure:
    """Return the failure of a child that sent a malformed message."""
    return Failure("crashed", "it wrote to a pipe that Arena uses", code="protocol-error")


def _reduce_generator(generator: np.random.Generator) -> Any:
    if type(generator.bit_generator) is np.random.PCG64:
        return _restore_generator, (generator.bit_generator.__getstate__(),)
    return generator.__reduce__()


def _restore_generator(state: Any) -> np.random.Generator:
    """Reuse an inherited generator, which a fork does once. A new one costs 80 page faults."""
    _INHERITED_GENERATOR.bit_generator.__setstate__(state)  # type: ignore[attr-defined]
    return _INHERITED_GENERATOR


def _read_exactly(pipe: int, size: int) -> bytearray:
    read_into(pipe, memoryview(data := bytearray(size)))
    return data


def _sanitize_text(text: str) -> str:
    return escape_control_characters(text)[:_MAX_TEXT_LENGTH]


def _send_message(pipe: int, data: bytes) -> None:
    write_all(pipe, len(data).to_bytes(8, "little") + data)
