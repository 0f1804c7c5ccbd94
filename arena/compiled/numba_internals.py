"""Adapt numba's compiler, cache and runtime. No other module uses numba's private API.

numba compiles every function completely, with wrappers for Python and C, and then optimizes its
code again inside each caller. Here a kernel that another kernel calls is only translated to LLVM's
intermediate representation, which is linked into the caller. A shared kernel is compiled once
instead, and its callers refer to that machine code.

tests/compiled/test_numba_internals.py names any private attribute that a numba release lacks.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from functools import cached_property
from importlib import import_module
from pathlib import Path
from types import FunctionType
from typing import Any, NamedTuple

from llvmlite import binding as llvm
from llvmlite import ir
from numba import _helperlib, types
from numba.core import cgutils
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.dispatcher import Dispatcher
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys
from numba.core.sigutils import normalize_signature

FALLBACK_CACHE_VARIABLE = "ARENA_KERNEL_FALLBACK_PATH"
"""The environment variable that lists read-only cache directories, for sandboxed processes."""

_ENVIRONMENT_PREFIX = "_ZN08NumbaEnv"


def create_dispatcher(
    function: FunctionType, options: dict[str, Any], allocates: bool, is_cached: bool, shared: bool
) -> Any:
    """Return the numba function for `kernel`. Only a cached function can be shared."""
    options = options | {"_nrt": allocates, "no_cfunc_wrapper": True}
    dispatcher_class, compiler_class = _KernelDispatcher, _Compiler
    if shared and is_cached:
        dispatcher_class, compiler_class = _SharedDispatcher, _SharedCompiler
    dispatcher = dispatcher_class(function, options.pop("locals", {}), options, compiler_class)
    if is_cached:
        with suppress(RuntimeError):  # No cache directory is writable.
            dispatcher._cache = _KernelCache(function)
    return dispatcher


def is_dispatcher(value: object) -> bool:
    """Return whether `value` is a numba function. Unlike `isinstance`, it runs none of its code."""
    return Dispatcher in type(value).__mro__ and type(value) is not _CalleeDispatcher


def has_machine_code(dispatcher: Any) -> bool:
    """Return whether a kernel has been compiled for any signature, here or into its cache."""
    cache = dispatcher._cache
    is_cached = isinstance(cache, _KernelCache) and cache._cache_file._load_index()
    return bool(dispatcher.overloads or is_cached)


def copy_overloads(source: Any, target: Any) -> None:
    """Add the machine code of the numba function `source` to `target`, which has the same code."""
    for result in source.overloads.values():
        if tuple(result.signature.args) not in target.overloads:
            target.add_overload(result)


def seed_numba_generators(seed: int) -> None:
    """Seed the calling thread's `random` and `np.random` in compiled code. Compiles nothing."""
    _helperlib.rnd_seed(_helperlib.rnd_get_np_state_ptr(), seed % 2**32)
    _helperlib.rnd_seed(_helperlib.rnd_get_py_state_ptr(), seed % 2**32)


def get_cache_directory(source_file: Path) -> Path | None:
    """Return where this process caches the kernels of `source_file`, or None if it cannot."""
    code = (lambda: None).__code__.replace(co_filename=str(source_file))
    try:
        return Path(FunctionCache(FunctionType(code, {})).cache_path).resolve()
    except RuntimeError:
        return None


def emit_function(
    context: Any, module: Any, signature: Any, emit_body: Callable[[Any, Sequence[Any]], Any]
) -> Any:
    """In an intrinsic, define an LLVM function that returns `emit_body(builder, arguments)`."""
    convention = context.call_conv
    function_type = convention.get_function_type(signature.return_type, signature.args)
    function = ir.Function(module, function_type, module.get_unique_name("closure"))
    function.linkage = "internal"
    builder = ir.IRBuilder(function.append_basic_block())
    convention.return_value(builder, emit_body(builder, convention.get_arguments(function)))
    return function


def emit_indirect_call(
    context: Any, builder: Any, address: Any, signature: Any, arguments: Sequence[Any]
) -> Any:
    """In an intrinsic, call the result of `emit_function` at `address`, and propagate errors."""
    convention, declaration = context.call_conv, (signature.return_type, signature.args)
    function = builder.inttoptr(address, convention.get_function_type(*declaration).as_pointer())
    status, result = convention.call_function(builder, function, *declaration, arguments)
    with cgutils.if_unlikely(builder, status.is_error):
        convention.return_status_propagate(builder, status)
    return result


class _KernelDispatcher(CPUDispatcher):  # type: ignore[misc]
    """A numba function whose calls from compiled code go to a link-only copy of it."""

    @cached_property
    def _numba_type_(self) -> Any:
        if self in _find_callees(self):  # numba links recursive calls by machine code addresses.
            return types.Dispatcher(self)
        options = self.targetoptions | {"no_cpython_wrapper": True}
        # numba's type holds only a weak reference.
        self._callee = _CalleeDispatcher(self.py_func, self.locals, options, _Compiler)
        return types.Dispatcher(self._callee)


class _CalleeDispatcher(CPUDispatcher):  # type: ignore[misc]
    """The link-only copy of a kernel. It has no machine code, so Python cannot call it."""


class _SharedDispatcher(CPUDispatcher):  # type: ignore[misc]
    """A numba function whose machine code is loaded before that of any caller."""

    def get_call_template(self, args: Any, kws: Any) -> Any:
        # numba would compile another signature for each constant argument.
        return super().get_call_template(tuple(map(types.unliteral, args)), kws)

    def add_overload(self, cres: Any) -> None:
        super().add_overload(cres)
        function, symbol = self.py_func, cres.fndesc.mangled_name
        loader = _SharedLoader(function.__module__, function.__name__, cres.signature.args, symbol)
        cres.library._reload_init.add(loader)  # Callers inherit these, and cache them.
        cres.library.is_shared = True


class _SharedLoader(NamedTuple):
    """Loads or compiles a shared kernel. LLVM would abort the process on an undefined symbol."""

    module: str
    name: str
    argument_types: tuple[Any, ...]
    symbol: str

    def __call__(self) -> None:
        dispatcher = getattr(import_module(self.module), self.name, None)
        if not isinstance(dispatcher, _SharedDispatcher):
            raise _StaleCacheError(self.name)
        dispatcher.compile(self.argument_types)
        if dispatcher.overloads[self.argument_types].fndesc.mangled_name != self.symbol:
            raise _StaleCacheError(self.name)


class _StaleCacheError(Exception):
    """A cached kernel calls a shared kernel that has changed."""


def _find_callees(dispatcher: Any) -> set[Any]:
    """Return the numba functions that `dispatcher` refers to, directly or through others."""
    callees, pending = set(), [dispatcher]
    while pending:
        function = pending.pop().py_func
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        for value in (*map(function.__globals__.get, function.__code__.co_names), *cells):
            if isinstance(value, CPUDispatcher) and value not in callees:
                callees.add(value)
                pending.append(value)
    return callees


class _Compiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, func: Any) -> Any:
        state = self.state
        library_class = _CalleeLibrary if state.flags.no_cpython_wrapper else _EntryLibrary
        state.library = library_class(state.targetctx.codegen(), func.__qualname__)
        state.library.enable_object_caching()
        return super().compile_extra(func)


class _SharedCompiler(_Compiler):
    def define_pipelines(self) -> Any:
        # This counter is part of the symbol, which must be equal in every process. The source hash
        # in the function's name keeps the symbol unique.
        self.state.func_id.unique_id = 0
        return super().define_pipelines()


class _Library(JITCodeLibrary):  # type: ignore[misc]
    def add_linking_library(self, library: Any) -> None:
        if getattr(library, "is_shared", False):
            self._reload_init.update(library._reload_init)
        else:
            super().add_linking_library(library)

    def _optimize_functions(self, module: Any) -> None:
        """Unlike the base class, build no pass pipeline for a function that is only declared."""
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                manager, builder = self._codegen._function_pass_manager()
                manager.run(function, builder)

    def _list_environments(self) -> list[Any]:
        """Return the variables through which numba passes Python objects, as for `print`."""
        variables = self._final_module.global_variables
        return [item for item in variables if item.name.startswith(_ENVIRONMENT_PREFIX)]


class _EntryLibrary(_Library):
    def _optimize_final_module(self) -> None:
        # With internal linkage, LLVM may remove a callee's unused arguments.
        for function in self._final_module.functions:
            if function.linkage == llvm.Linkage.linkonce_odr:
                function.linkage = llvm.Linkage.internal
                function.name += ".local"  # The loader would bind other modules to this copy.
        # LLVM may remove unused environments too. Loading one imports its function's module.
        self._set_environment_linkage(llvm.Linkage.linkonce_odr)
        super()._optimize_final_module()
        self._set_environment_linkage(llvm.Linkage.common)

    def _set_environment_linkage(self, linkage: Any) -> None:
        for variable in self._list_environments():
            variable.linkage = linkage


class _CalleeLibrary(_Library):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        """Load only the environments."""
        lines = map(str, self._list_environments())
        self._codegen._add_module(llvm.parse_assembly("\n".join(lines)))
        self._finalized = True


class _KernelCache(FunctionCache):  # type: ignore[misc]
    """A cache that verifies signatures, reads fallback directories and ignores failed writes."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # The base class would import all of numba's compiler, which takes 0.3 s. Machine code
        # needs only the symbols of the runtime and of `hash`.
        rtsys.initialize(target_context)
        import_module("numba.cpython.hashing")
        for candidate in self._iter_caches():
            result = None
            with self._guard_against_spurious_io_errors(), suppress(_StaleCacheError):
                result = candidate._load_overload(sig, target_context)
            # Two processes that compile different signatures can choose the same file name.
            if result and result.signature.args == normalize_signature(sig)[0]:
                return result
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # A full disk must not fail the agent that called the kernel.
            super().save_overload(sig, data)

    def _iter_caches(self) -> Iterator[_KernelCache]:
        yield self
        for directory in filter(None, os.getenv(FALLBACK_CACHE_VARIABLE, "").split(os.pathsep)):
            fallback = copy(self)
            fallback._cache_file = IndexDataCacheFile(
                directory, self._impl.filename_base, self._impl.locator.get_source_stamp()
            )
            yield fallback
