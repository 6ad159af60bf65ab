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

# The Cortex-A76 has the instruction set of an Orin's Cortex-A78AE. ONNX Runtime crashes on the
# host's /proc/cpuinfo, so the emulated system's root gets one that describes this processor.
root=$scratch/python/aarch64-conda-linux-gnu/sysroot
mkdir -p "$root/proc"
for core in $(seq 0 $(($(nproc --all) - 1))); do
    printf '%s\t: %s\n' processor "$core" \
        Features 'fp asimd aes pmull sha1 sha2 crc32 atomics fphp asimdhp asimdrdm asimddp' \
        'CPU implementer' 0x41 'CPU architecture' 8 'CPU variant' 0x4 'CPU part' 0xd0b \
        'CPU revision' 1
    echo
done >"$root/proc/cpuinfo"

qemu-aarch64 -cpu cortex-a76 -L "$root" \
    -E LD_LIBRARY_PATH="$scratch/python/lib" -E PYTHONPATH="$scratch/packages" \
    "$scratch/python/bin/python3.12" -sP -c '
import platform
from evpose.cli.run import app
print("Python", platform.python_version(), "on", platform.machine())
app(["--demo"])'
