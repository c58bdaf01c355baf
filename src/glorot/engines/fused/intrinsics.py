"""numba intrinsics for atomics, thread yield, pointer casts and indirect calls."""

import sys
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

intrinsic: Callable[[Callable[..., Any]], Any] = extending.intrinsic


def emit_call(builder: Any, name: str, return_type: Any, arguments: list[Any]) -> Any:
    """Emit a call to a function that LLVM or the operating system provides."""
    function_type = ir.FunctionType(return_type, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, function_type, name)
    return builder.call(function, arguments)


@intrinsic
def yield_thread(_: Any) -> Any:
    """Let the operating system run another thread on this core."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        name = "SwitchToThread" if sys.platform == "win32" else "sched_yield"
        return emit_call(builder, name, context.get_value_type(types.int32), [])

    return types.int32(), emit


def _get_counter_address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return context.make_array(signature.args[0])(context, builder, arguments[0]).data


@intrinsic
def atomic_load(_: Any, counter: Any) -> Any:
    """Read counter[0] with acquire ordering."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _get_counter_address(context, builder, signature, arguments)
        return builder.load_atomic(address, "acquire", 8)

    return types.int64(counter), emit


def _define_atomic(operation: str) -> Any:
    def define_signature(_: Any, counter: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            address = _get_counter_address(context, builder, signature, arguments)
            return builder.atomic_rmw(operation, address, arguments[1], "seq_cst")

        return types.int64(counter, types.int64), emit

    return intrinsic(define_signature)


# Each modifies counter[0] atomically, and returns its previous value.
atomic_add = _define_atomic("add")
atomic_max = _define_atomic("max")


@intrinsic
def cast_to_float_pointer(_: Any, address: Any) -> Any:
    """Cast an integer address to a pointer to float32."""
    pointer_type = types.CPointer(types.float32)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(pointer_type))

    return pointer_type(types.int64), emit


@intrinsic
def call_function_pointer(_: Any, address: Any, first: Any, second: Any, third: Any) -> Any:
    """Call the C function `void f(int64, int64, int64)` at an integer address."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        function_type = ir.FunctionType(ir.VoidType(), [ir.IntType(64)] * 3)
        builder.call(builder.inttoptr(arguments[0], function_type.as_pointer()), arguments[1:])

    return types.void(*[types.int64] * 4), emit


@intrinsic
def prevent_inlining(_: Any) -> Any:
    """Mark the calling function `noinline`. Copies of a vectorized loop are slow to compile."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.function.attributes.add("noinline")

    return types.void(), emit
