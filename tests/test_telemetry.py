"""ONNX Runtime's telemetry is off, whichever way evpose is entered."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

# It takes ONNX Runtime's place, so that a failing test reports to nobody.
STAND_IN = """
import os
print("imported with", os.environ.get("ORT_DISABLE_TELEMETRY"))
def disable_telemetry_events():
    print("disabled")
"""


def python(code, home, **variables):
    hidden = ("ORT_", "XDG_", "CI", "GITHUB_")  # ONNX Runtime keeps quiet in what looks like CI
    environment = {k: v for k, v in os.environ.items() if not k.startswith(hidden)}
    return subprocess.check_output(
        [sys.executable, "-c", code],
        env={**environment, "HOME": str(home), **variables},
        cwd=Path(__file__).parents[1],
        text=True,
    )


@pytest.fixture
def stand_in(tmp_path):
    (tmp_path / "onnxruntime.py").write_text(STAND_IN)
    return lambda code: python(code, tmp_path, PYTHONPATH=str(tmp_path)).splitlines()


@pytest.mark.parametrize("package", ["evpose", "evpose_sdk", "evpose_export", "benchmarks"])
def test_every_package_turns_it_off_before_its_modules_and_subprocesses_start(stand_in, package):
    child = "subprocess.run([sys.executable, '-c', 'import onnxruntime'])"
    said = stand_in(f"import subprocess, sys, {package}, onnxruntime; {child}")
    assert said == ["imported with 1"] * 2


def test_it_is_stopped_where_the_user_imported_onnx_runtime_first(stand_in):
    assert stand_in("import onnxruntime, evpose") == ["imported with None", "disabled"]


def test_running_a_model_leaves_nothing_in_the_users_home(tmp_path):
    code = """
import os, evpose
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
from evpose.model import bundle, engines
engines.Engines(bundle.Bundle.load(bundle.DEFAULT_MODEL), "cpu", 1).detectors(1)[0].run()
"""
    python(code, tmp_path)
    assert not [
        path for path in tmp_path.rglob("*") if "numba" not in path.parts and path.is_file()
    ]
