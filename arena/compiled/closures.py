"""Call a kernel through a pointer, so that it is compiled once instead of into each caller.

A closure is an array that holds the address of a kernel and a copy of its last arguments. The
kernel takes an index first, and returns three floats. The closure holds no references: its arrays
must outlive it.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.extending import intrinsic
from numpy.typing import NDArray

from arena.compiled.numba_internals import emit_function, emit_indirect_call

type Closure = NDArray[np.uint64]

_WORD_COUNT = 512
_RESULT_TYPE = types.UniTuple(types.float64, 3)
_THUNK_SIGNATURE = _RESULT_TYPE(types.voidptr, types.intp)


def allocate_closure() -> Closure:
    """Return the memory for `bind_closure`."""
    return np.empty(_WORD_COUNT, np.uint64)


@intrinsic  # type: ignore[untyped-decorator]
def bind_closure(typing_context: Any, closure: Any, function: Any, arguments: Any) -> Any:
    """In a kernel, store `function` and the tuple `arguments` in `closure`."""
    call = typing_context.resolve_function_type(function, (types.intp, *arguments), {})

    def emit_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        stored_type = values[2].type

        def emit_body(body: Any, parameters: Any) -> Any:
            address, index = parameters
            content_type = ir.LiteralStructType([cgutils.voidptr_t, stored_type])
            pointer = body.bitcast(address, content_type.as_pointer())
            stored = _load_invariant(body, cgutils.gep_inbounds(body, pointer, 0, 1), stored_type)
            implementation = context.get_function(function, call)
            result = implementation(body, [index, *cgutils.unpack_tuple(body, stored)])
            return context.cast(body, result, call.return_type, _RESULT_TYPE)

        thunk = emit_function(context, builder.module, _THUNK_SIGNATURE, emit_body)
        content = cgutils.make_anonymous_struct(builder, [thunk, values[2]])
        if context.get_abi_sizeof(content.type) > 8 * _WORD_COUNT:
            raise TypingError(f"the arguments of a closure exceed {8 * _WORD_COUNT} bytes")
        data = context.make_array(closure)(context, builder, values[0]).data
        builder.store(content, builder.bitcast(data, content.type.as_pointer()))
        return context.get_dummy_value()

    return types.none(closure, function, arguments), emit_code


@intrinsic  # type: ignore[untyped-decorator]
def call_closure(typing_context: Any, closure: Any, index: Any) -> Any:
    """In a kernel, return `function(index, *arguments)` for the values of `bind_closure`."""

    def emit_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(closure)(context, builder, values[0]).data
        arguments = builder.bitcast(data, cgutils.voidptr_t), values[1]
        return emit_indirect_call(context, builder, builder.load(data), _THUNK_SIGNATURE, arguments)

    return _RESULT_TYPE(closure, types.intp), emit_code


def _load_invariant(builder: Any, pointer: Any, value_type: Any) -> Any:
    """Load each field separately as a constant, so that LLVM reads it only where it is used."""
    if not isinstance(value_type, ir.Aggregate):
        value = builder.load(pointer)
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value
    value = value_type(ir.Undefined)
    for i, field_type in enumerate(value_type.elements):
        field = _load_invariant(builder, cgutils.gep_inbounds(builder, pointer, 0, i), field_type)
        value = builder.insert_value(value, field, i)
    return value
