"""Compile a submission's numba functions once, instead of in every episode."""

import gc
import pickle
import pkgutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

lazy from numba.core.types import Type

from arena.sandbox.importer import SubmissionImporter
lazy from arena.compiled.kernel import list_frozen_globals
lazy from arena.compiled.numba_internals import copy_overloads, is_dispatcher


class OverloadCache:
    """Passes compiled code from one in-process import of a submission to the next."""

    def __init__(self) -> None:
        self._dispatchers: dict[tuple[str, str], Any] = {}

    @contextmanager
    def share_overloads(self, importer: SubmissionImporter) -> Iterator[None]:
        """Restore the saved code after an import, and save it again after the episode."""
        dispatchers = {
            (path, name): value
            for path, module in importer.modules.items()
            for name, value in vars(module).items()
            if "numba" in sys.modules and is_dispatcher(value)
        }
        for key, dispatcher in dispatchers.items():
            if (previous := self._dispatchers.get(key)) not in (None, dispatcher):
                copy_overloads(previous, dispatcher)
        constants = _list_constants(dispatchers.values())
        yield
        is_reusable = _list_constants(dispatchers.values()) == constants
        self._dispatchers = dispatchers if is_reusable else {}


class SignatureRecorder:
    """Records the signatures that a warm-up process compiled, so that its template compiles them.

    Running the warm-up in the template itself would modify the submission's globals.
    """

    def __init__(self, importer: SubmissionImporter, scratch_directory: Path) -> None:
        self._path = scratch_directory / "signatures.pickle"
        # `issubclass` is too slow: numba's types are ABCs, which query each of their subclasses.
        base_classes = {type, Type}
        # A fork has these objects at the same addresses, which identify what pickle cannot.
        self._objects = {
            id(value): value
            for value in gc.get_objects()
            if is_dispatcher(value) or not base_classes.isdisjoint(type(value).__mro__)
        }
        self._dispatchers = [
            dispatcher
            for dispatcher in filter(is_dispatcher, self._objects.values())
            if str(dispatcher.py_func.__module__).startswith(importer.package)
        ]
        self._constants = _list_constants(self._dispatchers)

    def record_signatures(self) -> None:
        """Write every compiled signature to the scratch directory. Call in the warm-up process."""
        if _list_constants(self._dispatchers) != self._constants:
            return
        objects = self._objects

        class SignaturePickler(pickle.Pickler):
            def persistent_id(self, value: object) -> int | None:
                return id(value) if id(value) in objects else None

            def reducer_override(self, value: object) -> Any:
                return _reduce_kernel(value) if is_dispatcher(value) else NotImplemented

        with self._path.open("wb") as file:
            for dispatcher in filter(is_dispatcher, gc.get_objects()):
                for signature in dispatcher.signatures:
                    offset = file.tell()
                    try:
                        SignaturePickler(file).dump((dispatcher, signature))
                    except Exception:  # The function or a type exists only in this process.
                        file.truncate(file.seek(offset))

    def compile_signatures(self) -> None:
        """Compile the recorded signatures in the template. Errors recur in the episodes."""
        objects = self._objects

        class SignatureUnpickler(pickle.Unpickler):
            def persistent_load(self, address: int) -> object:
                return objects[address]

        with suppress(Exception), self._path.open("rb") as file:
            while file.peek(1):
                dispatcher, signature = SignatureUnpickler(file).load()
                with suppress(Exception):
                    dispatcher.compile(signature)


def _list_constants(dispatchers: Iterable[Any]) -> list[object]:
    """Code compiled in one episode is valid in another only if these values are unchanged."""
    return [list_frozen_globals(dispatcher) for dispatcher in dispatchers]


def _reduce_kernel(dispatcher: Any) -> tuple[Any, tuple[Any, ...]]:
    """Return the call that recreates one of Arena's kernels that the warm-up created."""
    if hasattr(dispatcher, "recreate"):
        return dispatcher.recreate, ()
    function = dispatcher.py_func
    if function.__module__.partition(".")[0] not in ("arena", "arena_agents"):
        raise pickle.PicklingError(function)
    return pkgutil.resolve_name, (f"{function.__module__}:{function.__name__}",)
