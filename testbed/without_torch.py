"""`pytest -p testbed.without_torch` runs the runtime's tests, where PyTorch is not installed.

A test that stops for want of the extras `train` or `export` is skipped. Any other failure stands.
"""

import re

import pytest

_LACKING = re.compile(
    r"^E .*(?:No module named '| needs )(torch|onnx|onnx_ir|onnxscript|pydantic|tensorboard)\b",
    re.MULTILINE,
)


def _skip_if_lacking(report):
    if report.failed and (found := _LACKING.search(report.longreprtext)):
        report.outcome, report.longrepr = "skipped", (report.fspath, 0, f"needs {found[1]}")
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _skip_if_lacking((yield))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _skip_if_lacking((yield))
