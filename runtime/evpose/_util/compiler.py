"""All that evpose takes from Numba, which is imported nowhere else.

Importing Numba crashes if it finds an old `coverage`, as it can among the system's packages on a
Jetson or under ROS. It needs that package only to measure compiled code, so it is not shown it.
"""

import os
import sys

_coverage = sys.modules.get("coverage")
try:
    if not os.environ.get("NUMBA_JIT_COVERAGE"):
        sys.modules["coverage"] = None  # type: ignore[assignment]
    import numba as numba
    from numba import config as config
    from numba.core.caching import FunctionCache as FunctionCache
    from numba.core.caching import IndexDataCacheFile as IndexDataCacheFile
    from numba.core.cgutils import get_or_insert_function as get_or_insert_function
    from numba.core.serialize import dumps as dumps
    from numba.cpython.unsafe.numbers import trailing_zeros as trailing_zeros
    from numba.extending import intrinsic as intrinsic
    from numba.extending import register_jitable as register_jitable
finally:
    if _coverage:
        sys.modules["coverage"] = _coverage
    elif not sys.modules.get("coverage"):
        sys.modules.pop("coverage", None)
