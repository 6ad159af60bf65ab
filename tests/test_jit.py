"""Kernels run whatever has happened to their cache, or to the packages round Numba."""

import os
import resource
import sys
from importlib import import_module

import pytest

from evpose._util import compiler, kernel_cache
from testbed.support import run

INNER = "from evpose._util.jit import kernel\n@kernel\ndef step():\n    return {}\n"
OUTER = """
from evpose._util.jit import kernel
from evpose_trial.inner import step
@kernel
def add(x):
    return x + step()
"""


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Imports two kernels anew, as a new process would. Says the sum, and if it was cached."""
    (tmp_path / "evpose_trial").mkdir()
    for name, text in {"__init__": "", "inner": INNER.format(1), "outer": OUTER}.items():
        (tmp_path / f"evpose_trial/{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(compiler.config, "CACHE_DIR", str(tmp_path / "cache"))

    def start():
        kernel_cache._read.cache_clear()
        kernel_cache._digest_with_imports.cache_clear()
        for name in [name for name in sys.modules if name.startswith("evpose_trial")]:
            del sys.modules[name]
        add = import_module("evpose_trial.outer").add
        return add(10), bool(add.stats.cache_hits)

    assert [start(), start()] == [(11, False), (11, True)]
    return start


def in_the_code(content):
    at = content.index(b"\x7fELF") + 200 if b"\x7fELF" in content else len(content) - 60
    return content[:at] + b"\xff" * 40 + content[at + 40 :]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda c: c[: len(c) // 2], lambda c: bytes(len(c)), in_the_code]
)
def test_a_damaged_cache_is_compiled_again_and_mended(tmp_path, start, suffix, damage):
    for path in tmp_path.rglob(f"*.{suffix}"):
        path.write_bytes(damage(path.read_bytes()))
    assert [start(), start()] == [(11, False), (11, True)]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_cache_that_can_be_neither_read_nor_replaced(tmp_path, start, suffix):
    for path in list(tmp_path.rglob(f"*.{suffix}")):
        path.unlink()
        path.mkdir()
    assert start() == (11, False)


def test_a_change_in_another_file_is_noticed(tmp_path, start):
    (tmp_path / "evpose_trial/inner.py").write_text(INNER.format(2))
    assert [start(), start()] == [(12, False), (12, True)]


def test_a_disk_that_fills_during_an_upgrade_leaves_no_old_code_in_use(tmp_path, start):
    (tmp_path / "evpose_trial/inner.py").write_text(INNER.format(2))
    code = "from evpose_trial.outer import add; print(add(10))"
    said = run(
        sys.executable,
        *("-Bc", code),
        cwd=tmp_path,
        env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")},
        # Room for an index, but not for the code that it names.
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000)),
    )
    assert (said, start()) == ("12\n", (12, False))


def test_an_old_coverage_package_is_harmless_and_can_still_be_imported(tmp_path):
    (tmp_path / "coverage.py").write_text("__version__ = '7.4.4'")
    code = "import evpose.io.sources.evt, evpose.tracker, coverage; print(coverage.__version__)"
    assert run(sys.executable, "-c", code, cwd=tmp_path) == "7.4.4\n"
