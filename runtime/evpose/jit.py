"""How evpose compiles its loops: cached on disk, and without the GIL."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba

#: One entry of a structured array. In compiled code its fields are attributes.
Record = Any

Function = TypeVar("Function", bound=Callable[..., object])


def kernel(function: Function) -> Function:
    return numba.njit(cache=True, nogil=True, error_model="numpy")(function)


def fast_kernel(function: Function) -> Function:
    """Like `kernel`, for loops that never meet NaN and may reorder their arithmetic."""
    return numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=True)(function)
