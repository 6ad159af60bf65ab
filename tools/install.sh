#!/bin/sh
# Installs evpose into .venv, with any extras that are named: tools/install.sh view,formats
#
# Some of evpose's libraries have no build for Python 3.15 yet. So uv makes the venv, with the
# Python in .python-version, which it finds or downloads. Nothing is installed system-wide.
set -eu
cd "$(dirname "$0")/.."
clone=$PWD

# uv has a venv of its own, since a system's Python may refuse `pip install`. That is made from
# outside the clone, where pyenv does not insist on the version in .python-version.
uv=$clone/.venv-uv/bin/uv
if ! "$uv" --version >/dev/null 2>&1; then
    (cd / && python3 -m venv --clear "$clone/.venv-uv")
    .venv-uv/bin/pip install --quiet --disable-pip-version-check 'uv>=0.14'
fi

# A venv that can run evpose is kept, such as one with the system's packages on a Jetson.
supported='import sys; sys.exit(not (3, 12) <= sys.version_info < (3, 15))'
if ! .venv/bin/python -c "$supported" 2>/dev/null; then
    "$uv" venv --quiet --seed --allow-existing .venv
fi
"$uv" pip install --compile-bytecode --python .venv --reinstall-package evpose ".${1:+[$1]}"
