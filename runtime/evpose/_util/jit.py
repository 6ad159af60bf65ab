"""How evpose compiles its loops: cached on disk, and without the GIL."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from llvmlite import ir

from evpose._util.compiler import get_or_insert_function, intrinsic, numba
from evpose._util.kernel_cache import KernelCache

#: One entry of a structured array. In compiled code its fields are attributes.
Record = Any
#: Widens a number in compiled code, where `int` would keep its type.
int64: Callable[[Any], Any] = np.int64
#: Makes a constant an ordinary truth value, for which a kernel is not compiled again.
boolean: Callable[[bool], Any] = np.bool_
#: How many events ahead a loop should `prefetch`.
LOOK_AHEAD = 16

# No kernel is passed as a function pointer, and the wrapper for that takes time to compile.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel[Function: Callable[..., object]](function: Function, fastmath: bool = False) -> Function:
    compiled = numba.njit(function, **_OPTIONS, fastmath=fastmath)
    with suppress(RuntimeError):  # no folder can be written, so every start compiles
        compiled._cache = KernelCache(function)
    return compiled


def fast_kernel[Function: Callable[..., object]](function: Function) -> Function:
    """Like `kernel`, for loops that never meet NaN and may reorder their arithmetic."""
    return kernel(function, fastmath=True)


@intrinsic
def prefetch(_typing: Any, address: Any) -> Any:
    """In compiled code: start to fetch the memory at an address, which is soon to be written."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        pointer, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        form = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        function = get_or_insert_function(builder.module, form, "llvm.prefetch.p0")
        builder.call(function, [builder.inttoptr(arguments[0], pointer), word(1), word(3), word(1)])

    return numba.void(numba.int64), generate


@intrinsic
def add_blend(
    _typing: Any, out: Any, out_at: Any, values: Any, values_at: Any, weights: Any, weights_at: Any
) -> Any:
    """In compiled code: to a quad of `out`, add four quads of `values` times four of `weights`.

    A quad is four float32, and places count quads. Numba does not vectorise across so few.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def pointer(number: int, floats: int) -> Any:
            array = context.make_array(signature.args[number])(context, builder, arguments[number])
            offset = builder.mul(arguments[number + 1], ir.IntType(64)(4))
            vector = ir.VectorType(ir.FloatType(), floats)
            return builder.bitcast(builder.gep(array.data, [offset]), vector.as_pointer())

        def part(vector: Any, start: int, count: int) -> Any:
            lanes = ir.VectorType(ir.IntType(32), count)([*range(start, start + count)])
            return builder.shuffle_vector(vector, vector, lanes)

        total = builder.fmul(*(builder.load(pointer(number, 16), align=4) for number in (2, 4)))
        for half in (8, 4):
            total = builder.fadd(part(total, 0, half), part(total, half, half))
        target = pointer(0, 4)
        builder.store(builder.fadd(total, builder.load(target, align=4)), target, align=4)

    return numba.void(out, numba.int64, values, numba.int64, weights, numba.int64), generate
