"""How evpose compiles its loops: cached on disk, and without the GIL."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic

#: One entry of a structured array. In compiled code its fields are attributes.
Record = Any
#: Widens a number in compiled code, where `int` would keep its type.
int64: Callable[[Any], Any] = np.int64

Function = TypeVar("Function", bound=Callable[..., object])


def kernel(function: Function, fastmath: bool = False) -> Function:
    compiled = numba.njit(nogil=True, error_model="numpy", fastmath=fastmath)(function)
    with suppress(RuntimeError):  # no folder can be written, so every start compiles
        compiled.enable_caching()
    return compiled


def fast_kernel(function: Function) -> Function:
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
