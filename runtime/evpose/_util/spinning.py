"""Waiting for a moment without sleeping, which would cost more than the wait."""

from typing import Any

import numpy as np
from llvmlite import ir

from evpose._util.compiler import intrinsic
from evpose._util.jit import kernel


@intrinsic
def _load(_typing: Any, counter: Any) -> Any:
    """The first of some int64, read anew each time, since another thread writes it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> ir.Value:
        array = context.make_array(signature.args[0])(context, builder, arguments[0])
        return builder.load_atomic(array.data, "acquire", 8)

    return counter.dtype(counter), generate


@kernel
def spin_until_zero(counter: np.ndarray, most_reads: int, further_reads: int) -> None:
    """Without the GIL. The further reads give the writer time to let go of that too."""
    for _ in range(most_reads):
        if not _load(counter):
            break
    for _ in range(further_reads):
        _load(counter)
