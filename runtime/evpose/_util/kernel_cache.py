"""Numba's cache on disk, made safe to damage, to fill up and to upgrade."""

import hashlib
import pickle
import re
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from evpose._util.compiler import FunctionCache, IndexDataCacheFile, dumps

_IMPORTS = re.compile(r"^from (evpose[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


class KernelCache(FunctionCache):
    """Whatever is wrong with an entry, the kernel is compiled again.

    Numba alone watches only a kernel's own file, though the kernels and constants that it takes
    from other files are compiled into it. This one watches all that the file imports from evpose.
    """

    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)
        stamp = _digest_with_imports(function.__module__)
        self._cache_file = _CheckedFiles(self._cache_path, self._impl.filename_base, stamp)

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # a damaged pickle can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):  # a full disk, or a damaged index that cannot be replaced
            super().save_overload(signature, compiled)


class _CheckedFiles(IndexDataCacheFile):
    """Damaged machine code would crash the process, and an index may name an outdated file."""

    def save(self, key: Any, data: Any) -> None:
        entry = dumps((self._source_stamp, key, data))
        super().save(key, (zlib.crc32(entry), entry))

    def load(self, key: Any) -> Any:
        checksum, entry = super().load(key) or (None, b"")
        if checksum != zlib.crc32(entry):
            return None
        stamp, saved_key, data = pickle.loads(entry)
        return data if (stamp, saved_key) == (self._source_stamp, key) else None


@cache
def _digest_with_imports(module: str) -> bytes:
    modules, digest = [module], hashlib.sha256()
    for name in modules:
        own_digest, imported = _read(name)
        digest.update(own_digest)
        modules.extend(other for other in imported if other not in modules)
    return digest.digest()


@cache
def _read(module: str) -> tuple[bytes, list[str]]:
    source = Path(sys.modules[module].__file__ or "").read_bytes()
    names = [
        name
        for package, members in _IMPORTS.findall(source.decode())
        for name in (package, *(f"{package}.{word}" for word in re.findall(r"\w+", members)))
    ]
    return hashlib.sha256(source).digest(), [name for name in names if name in sys.modules]
