#!/bin/sh
# Runs the demo as a Jetson's processor would, under emulation: aarch64 wheels on Python 3.12.
# It needs tools/install.sh to have run, micromamba, and Debian's or Ubuntu's package qemu-user.
set -eu
cd "$(dirname "$0")/.."
for program in qemu-aarch64 micromamba .venv-uv/bin/uv; do
    command -v "$program" >/dev/null || { echo "This needs $program." >&2; exit 1; }
done
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

micromamba create --yes --quiet --no-pyc --prefix "$scratch/python" --platform linux-aarch64 \
    --override-channels --channel conda-forge python=3.12 sysroot_linux-aarch64=2.34 libstdcxx
.venv-uv/bin/uv pip install --quiet --python .venv --target "$scratch/packages" \
    --python-version 3.12 --python-platform aarch64-manylinux_2_34 \
    --only-binary :all: --no-binary evpose .

# The Cortex-A76 has the instruction set of an Orin's Cortex-A78AE.
qemu-aarch64 -cpu cortex-a76 -L "$scratch/python/aarch64-conda-linux-gnu/sysroot" \
    -E LD_LIBRARY_PATH="$scratch/python/lib" -E PYTHONPATH="$scratch/packages" \
    "$scratch/python/bin/python3.12" -sP -c '
import platform
from evpose.cli.run import app
print("Python", platform.python_version(), "on", platform.machine())
app(["--demo"])'
