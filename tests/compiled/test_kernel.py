"""Test kernel caching, linking and seeding."""

import os
import random
import subprocess
import sys
from importlib import import_module, invalidate_caches
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.core.caching import FunctionCache

from arena.compiled import kernel
from arena.compiled.kernel import specialize_kernel
from arena.compiled.numba_internals import (
    FALLBACK_CACHE_VARIABLE,
    get_cache_directory,
    has_machine_code,
    seed_numba_generators,
)

from support.commands import write_file

SCALE_SOURCE = "from arena.compiled import kernel\nimport numba\nRATE = {0}\n" + "".join(
    f"@{decorator}\ndef {name}(x): return {{0}} * x\n"
    for name, decorator in [("by_kernel", "kernel"), ("by_njit", "numba.njit")]
)
DOUBLE_SOURCE = "from arena.compiled import kernel\n@kernel\ndef rule(x): return x + x"


@pytest.fixture
def import_rule(working_directory, monkeypatch):
    """Return a function that imports `rule.rule` afresh from the working directory."""
    monkeypatch.syspath_prepend(working_directory)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def unload_modules():
        for name in ("rule", "scale"):
            sys.modules.pop(name, None)
        invalidate_caches()

    yield lambda: unload_modules() or import_module("rule").rule
    unload_modules()


def call_inner():
    return inner()  # noqa: F821


@kernel
def return_seven():
    return 7


def test_only_an_allocating_kernel_can_create_arrays():
    with pytest.raises(numba.NumbaError, match="NRT"):
        kernel(lambda: np.zeros(2).sum())()
    assert kernel(allocates=True)(lambda: np.ones(2).sum())() == 2


def test_seeded_generators_match_numpy():
    draw = numba.njit(lambda: (np.random.random(), random.random()))  # noqa: NPY002
    seed_numba_generators(2**32 + 5)
    assert draw() == (np.random.RandomState(5).random_sample(),) * 2


@pytest.mark.parametrize(
    ("import_line", "expression"),
    [
        ("from scale import RATE as rate", "rate * x"),
        ("from scale import by_kernel", "by_kernel(x)"),
        ("lazy from scale import by_kernel", "by_kernel(x)"),
        ("from scale import by_njit", "by_njit(x)"),
        ("import scale", "scale.RATE * x"),
        ("import scale", "scale.by_kernel(x)"),
    ],
)
def test_cache_is_invalidated_when_an_import_changes(import_rule, import_line, expression):
    write_file("rule.py", f"{import_line}\n{DOUBLE_SOURCE.replace('x + x', expression)}")
    for rate in (2, 30):
        write_file("scale.py", SCALE_SOURCE.format(rate))
        assert import_rule()(1) == rate
    rule = import_rule()
    assert (rule(1), len(rule.stats.cache_hits)) == (30, 1)


def test_kernel_without_a_source_file_is_not_cached():
    for expected in (1, 2):
        namespace = {"__name__": "__main__"}
        exec(f"def rule(): return {expected}", namespace)
        assert specialize_kernel(call_inner, inner=kernel(namespace["rule"]))() == expected


def test_closures_with_different_values_are_cached_separately():
    def create_kernel(value):
        return kernel(lambda: value)

    assert [specialize_kernel(call_inner, inner=create_kernel(n))() for n in (1, 2)] == [1, 2]


def test_specialized_kernel_can_be_recreated():
    specialized = specialize_kernel(call_inner, inner=return_seven)
    assert specialized.recreate() is specialized and specialized() == 7


def test_cache_file_with_another_signature_is_ignored(import_rule, working_directory):
    write_file("rule.py", DOUBLE_SOURCE)
    rule = import_rule()
    assert (rule(1), rule(0.25)) == (2, 0.5)
    integer_file, float_file = sorted(
        get_cache_directory(working_directory / "rule.py").glob("*.nbc")
    )
    float_file.write_bytes(integer_file.read_bytes())
    assert import_rule()(0.25) == 0.5


def test_fallback_cache_directory_is_read(import_rule, working_directory, monkeypatch):
    write_file("rule.py", DOUBLE_SOURCE)
    import_rule()(1)
    get_cache_directory(working_directory / "rule.py").move(working_directory / "fallback")
    monkeypatch.setenv(FALLBACK_CACHE_VARIABLE, str(working_directory / "fallback"))
    rule = import_rule()
    assert (rule(1), len(rule.stats.cache_hits)) == (2, 1)


def test_failed_cache_write_is_ignored(import_rule, monkeypatch):
    def fail(*arguments):
        raise OSError("No space left on device")

    write_file("rule.py", DOUBLE_SOURCE)
    monkeypatch.setattr(FunctionCache, "save_overload", fail)
    assert import_rule()(1) == 2


def test_builtin_source_hashes_are_equal_in_every_process():
    script = """
import gc, importlib, pkgutil, arena_agents
from arena.compiled.numba_internals import is_dispatcher
for module in pkgutil.walk_packages(arena_agents.__path__, "arena_agents."):
    importlib.import_module(module.name)
print(sorted(str(value.source_hash) for value in gc.get_objects()
             if is_dispatcher(value) and hasattr(value, "source_hash")))
"""
    (hashes,) = {
        subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed}, text=True
        )
        for seed in "123"
    }
    assert "None" not in hashes and hashes.count(",") > 20


def test_called_kernel_gets_no_machine_code_of_its_own():
    inner = kernel(lambda x: x + 1)
    assert kernel(lambda x: 2 * inner(x))(1) == 4
    assert not inner.signatures
    assert inner(1) == 2


@kernel
def compute_factorial(n):
    return n * compute_factorial(n - 1) if n else 1


def test_called_kernel_can_recurse_print_and_raise(capfd):
    @kernel(allocates=True)
    def inner(n):
        if n < 0:
            raise ValueError("n is negative:", n)
        print(compute_factorial(n))

    for outer in (kernel(allocates=True), numba.njit):
        function = outer(lambda n: inner(n))
        function(5)
        assert capfd.readouterr().out == "120\n"
        with pytest.raises(ValueError, match="-3"):
            function(-3)


SHARED_SOURCE = """
import numba, offset
from arena.compiled import kernel
@kernel
def triple(x): return scale(x, 3)
@kernel(shared=True)
def scale(x, factor):
    if x < 0: raise ValueError("x is negative")
    return factor * x + offset.VALUE
@kernel(shared=True)
def scale_twice(x): return scale(scale(x, 2), 5)
@kernel
def call_shared(x): return scale_twice(x)
@numba.njit(cache=True)
def call_from_njit(x): return scale_twice(x)
"""


def evaluate_shared(expression, offset=0):
    """Evaluate `expression` in a new process, which has only the disk cache."""
    if not Path("sharing.py").exists():
        write_file("sharing.py", SHARED_SOURCE)
    write_file("offset.py", f"VALUE = {offset}")
    command = [sys.executable, "-B", "-c", f"from sharing import *; print({expression})"]
    return subprocess.check_output(command, text=True).split()


def test_shared_kernel_is_compiled_once_and_loaded_with_its_callers(working_directory):
    calls = "call_shared(1), call_from_njit(1), triple(1), len(scale.signatures)"
    assert evaluate_shared(calls) == ["10", "10", "3", "1"]
    hit_counts = "*(len(k.stats.cache_hits) for k in (call_shared, scale_twice, scale))"
    assert evaluate_shared(f"call_shared(1), {hit_counts}") == ["10", "1", "1", "1"]
    assert evaluate_shared("call_from_njit(1), len(call_from_njit.stats.cache_hits)") == ["10", "1"]


def test_cached_caller_compiles_a_shared_kernel_that_is_not_cached(working_directory):
    evaluate_shared("call_shared(1)")
    for path in get_cache_directory(working_directory / "sharing.py").glob("sharing.scale*"):
        path.unlink()
    counts = "len(call_shared.stats.cache_hits), len(scale.stats.cache_misses)"
    assert evaluate_shared(f"call_shared(1), {counts}") == ["10", "1", "1"]


def test_caller_is_compiled_again_when_its_shared_kernel_changes(working_directory):
    assert [evaluate_shared("triple(1)", offset) for offset in (0, 4)] == [["3"], ["7"]]


def test_shared_kernel_can_raise(import_rule):
    write_file("scale.py", "VALUE = 0")
    source = SHARED_SOURCE.replace("numba, offset", "numba, scale as offset")
    write_file("rule.py", f"{source}\nrule = call_shared")
    with pytest.raises(ValueError, match="x is negative"):
        import_rule()(-1)


def test_cached_kernel_can_print_from_a_called_kernel(working_directory):
    source = "@kernel(allocates=True)\ndef inner(x): print('x:', x)\n"
    write_file("sharing.py", f"{SHARED_SOURCE}{source}@kernel\ndef outer(x): inner(x)")
    for hit_count in "01":
        assert evaluate_shared("outer(2) or len(outer.stats.cache_hits)") == ["x:", "2", hit_count]


def test_machine_code_is_found_in_memory_and_in_the_cache(import_rule):
    write_file("rule.py", DOUBLE_SOURCE)
    rule = import_rule()
    assert not has_machine_code(rule)
    rule(1)
    assert has_machine_code(rule) and has_machine_code(import_rule())
