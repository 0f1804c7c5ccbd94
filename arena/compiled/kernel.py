"""Define kernels, and hash the source that their cached machine code depends on."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from types import FunctionType, LazyImportType, ModuleType
from typing import Any, cast, overload

import numpy as np

from arena.compiled import closures, numba_internals
from arena.compiled.numba_internals import create_dispatcher, is_dispatcher


@overload
def kernel[Function: Callable[..., Any]](function: Function, /) -> Function: ...
@overload
def kernel[Function: Callable[..., Any]](**options: Any) -> Callable[[Function], Function]: ...
def kernel(
    function: Any = None, /, *, allocates: bool = False, shared: bool = False, **options: Any
) -> Any:
    """Compile a function like `numba.njit(cache=True)`.

    numba invalidates its cache only when the function's own file changes. This cache also tracks
    the kernels and constants that the function imports.

    Args:
        function: The function to compile.
        allocates: Whether it may create arrays. This enables reference counting, which costs more
            than most update rules.
        shared: Whether other kernels call one copy of its machine code, instead of compiling it
            into theirs. Use it for a large function at the top level of a module.
        **options: Options for `numba.njit`.
    """
    if function is None:
        return partial(kernel, allocates=allocates, shared=shared, **options)
    # If unset, the first two options are inherited from the first caller that is compiled.
    options = {"fastmath": False, "forceinline": False, "nogil": True} | options
    # The iteration order of a set, such as fastmath's flags, differs between processes.
    flags = {name: sorted(v) if isinstance(v, set) else v for name, v in options.items()}
    source_hash = _compute_source_hash(function, repr((allocates, shared, flags)))
    function.__qualname__ += f"_{source_hash}"
    options |= {"nopython": True, "error_model": "numpy"}
    dispatcher = create_dispatcher(function, options, allocates, source_hash is not None, shared)
    dispatcher.source_hash = source_hash
    dispatcher.allocates = allocates
    return dispatcher


@cache
def specialize_kernel[Function: Callable[..., Any]](template: Function, **kernels: Any) -> Function:
    """Compile `template` with the global names in `kernels` bound to the given kernels.

    numba cannot cache a function that takes kernels as arguments or closes over them. Equal
    arguments return the same kernel, and so does calling its `recreate` attribute.
    """
    function = FunctionType(template.__code__, template.__globals__ | kernels, template.__name__)
    function.__qualname__ = "_".join([template.__name__, *(k.__name__ for k in kernels.values())])
    dispatcher: Any = kernel(allocates=any(k.allocates for k in kernels.values()))(function)
    dispatcher.recreate = partial(specialize_kernel, template, **kernels)
    return cast(Function, dispatcher)


def list_frozen_globals(dispatcher: Any) -> list[str | None]:
    """Return a representation of the global constants that numba would compile into a function."""
    names, namespace = dispatcher.py_func.__code__.co_names, dispatcher.py_func.__globals__
    values = tuple(value for value in map(namespace.get, names) if not is_dispatcher(value))
    return list(_iter_frozen_values(values, names, set()))


def _compute_source_hash(function: FunctionType, options: str) -> str | None:
    """Return None if any dependency has no file, as in a notebook, where edits are undetectable."""
    parts = [options, *_hash_compiler_files(), *_iter_dependencies(function, set())]
    return None if None in parts else hashlib.sha256(repr(parts).encode()).hexdigest()[:10]


def _iter_dependencies(function: FunctionType, visited: set[int]) -> Iterator[str | None]:
    code, namespace = function.__code__, function.__globals__
    yield _hash_file(code.co_filename)
    yield f"{function.__module__} {code.co_firstlineno}"
    for name, value in list(namespace.items()):
        if name in code.co_names and isinstance(value, LazyImportType):
            value = namespace[name] = value.resolve()  # numba cannot type the lazy proxy.
        # All of the module's kernels and constants count: it may call a kernel defined below it.
        if name in code.co_names or name.isupper() or is_dispatcher(value):
            yield from _iter_frozen_values(value, code.co_names, visited)
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # The cell is not assigned yet.
            yield from _iter_frozen_values(cell.cell_contents, code.co_names, visited)


def _iter_frozen_values(
    value: Any, names: tuple[str, ...], visited: set[int]
) -> Iterator[str | None]:
    """Yield what numba compiles into a function that uses `value` or its attributes in `names`."""
    if isinstance(value, int | float | complex | str | np.generic):
        yield repr(value)
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype} {value.shape} {hashlib.sha256(value.tobytes()).hexdigest()}"
    elif isinstance(value, tuple):
        for item in value:
            yield from _iter_frozen_values(item, names, visited)
    elif isinstance(value, type):
        yield repr(getattr(value, "_fields", ()))
    elif is_dispatcher(value) and hasattr(value, "source_hash"):
        yield value.source_hash
    elif is_dispatcher(value) and id(value) not in visited:
        visited.add(id(value))
        yield from _iter_dependencies(value.py_func, visited)
    elif isinstance(value, ModuleType) and id(value) not in visited:
        for name in names:
            yield from _iter_frozen_values(vars(value).get(name), names, visited | {id(value)})


@cache
def _hash_compiler_files() -> list[str | None]:
    return [*map(_hash_file, (__file__, numba_internals.__file__, closures.__file__))]


def _hash_file(filename: str) -> str | None:
    try:
        status = Path(filename).stat()
        return _hash_file_version(filename, status.st_mtime_ns, status.st_size)
    except OSError:
        return None


@cache
def _hash_file_version(filename: str, *version: int) -> str:
    """Hash a file. `version` is part of the cache key, so that an edited file is read again."""
    return hashlib.sha256(Path(filename).read_bytes()).hexdigest()
