"""Test that numba has the private API that Arena uses, and that only one module uses it."""

import ast
from importlib import import_module
from operator import attrgetter
from pathlib import Path

import numba
import pytest
from numba.core.bytecode import FunctionIdentity
from numba.core.caching import FunctionCache
from numba.core.compiler import Compiler, Flags

from arena.compiled import numba_internals

ADAPTER_PATH = Path(numba_internals.__file__)
LIBRARIES = "numba", "llvmlite", "loky", "threadpoolctl"
DOCUMENTED_MODULES = {
    *LIBRARIES,
    "llvmlite.ir",
    "numba.core.cgutils",
    "numba.core.errors",
    "numba.core.types",
    "numba.extending",
    "numba.types",
}
UNDOCUMENTED_ATTRIBUTES = {"add_overload", "call_conv", "overloads", "targetctx", "targetoptions"}
NAMED_TUPLE_ATTRIBUTES = {"_asdict", "_fields", "_make", "_replace"}


def return_zero():
    return 0


def test_numba_has_the_private_attributes_that_arena_uses():
    dispatcher = numba.njit("()")(return_zero)
    (result,) = dispatcher.overloads.values()
    required = [
        (numba, "config.reload_config core.runtime.rtsys.initialize cpython.hashing"),
        (numba._helperlib, "rnd_seed rnd_get_np_state_ptr rnd_get_py_state_ptr"),
        (dispatcher, "_cache _numba_type_ add_overload get_call_template locals targetoptions"),
        (result, "fndesc.mangled_name reload_init signature.args"),
        (result.library, "_final_module _finalized _reload_init add_linking_library"),
        (result.library, "_optimize_functions _optimize_final_module _finalize_final_module"),
        (result.library._codegen, "_add_module _data_layout _function_pass_manager"),
        (dispatcher.targetctx.call_conv, "call_function get_arguments get_function_type"),
        (dispatcher.targetctx.call_conv, "return_status_propagate return_value"),
        (Compiler, "compile_extra define_pipelines"),
        (Flags(), "no_cfunc_wrapper no_cpython_wrapper nrt"),
        (FunctionIdentity.from_function(return_zero), "unique_id"),
        (FunctionCache(return_zero), "_impl.filename_base _impl.locator cache_path"),
        (FunctionCache(return_zero), "_cache_file._load_index"),
        (FunctionCache, "_guard_against_spurious_io_errors _load_overload"),
        (FunctionCache, "load_overload save_overload"),
    ]
    for owner, names in required:
        for name in names.split():
            try:
                attrgetter(name)(owner)
            except AttributeError:
                pytest.fail(f"numba {numba.__version__} lacks {name}: update {ADAPTER_PATH.name}")


def list_private_uses(source):
    """Return the private names of `LIBRARIES` that `source` imports or may access."""
    nodes, imports = list(ast.walk(ast.parse(source))), []
    for node in nodes:
        if isinstance(node, ast.Import):
            imports += [(alias.name, "") for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            imports += [(node.module or "", alias.name) for alias in node.names]
    imports = [(module, name) for module, name in imports if module.split(".")[0] in LIBRARIES]
    uses = [
        f"{module}.{name}"
        for module, name in imports
        if name.startswith("_") or DOCUMENTED_MODULES.isdisjoint([module, f"{module}.{name}"])
    ]
    for node in nodes:
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) not in (
            "os",
            "self",
            "super()",
        ):
            name = node.attr
            is_private = name[0] == "_" and name[-2:] != "__" and name not in NAMED_TUPLE_ATTRIBUTES
            if name in UNDOCUMENTED_ATTRIBUTES or (imports and is_private):
                uses.append(name)
    return uses


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("from numba import _helperlib, types", ["numba._helperlib"]),
        ("lazy from numba.core.caching import Cache", ["numba.core.caching.Cache"]),
        ("import loky; executor._processes", ["_processes"]),
        ("dispatcher.overloads", ["overloads"]),
        ("from numba.core import cgutils; self._cache; row._asdict()", []),
    ],
)
def test_private_uses_are_detected(source, expected):
    assert list_private_uses(source) == expected


def test_no_other_module_uses_the_private_api_of_a_library():
    uses = {
        path: names
        for package in map(import_module, ("arena", "arena_agents", "arena_tournaments"))
        for path in Path(package.__file__).parent.rglob("*.py")
        if (names := list_private_uses(path.read_text(encoding="utf-8")))
    }
    assert uses.pop(ADAPTER_PATH)
    assert not uses
