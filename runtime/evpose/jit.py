"""How evpose compiles its loops: cached on disk, and without the GIL."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numba
import numpy as np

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
