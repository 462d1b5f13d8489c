#!/usr/bin/env bash
# Creates .venv with the given Python, and installs uv into it.
set -euo pipefail
source "$(dirname "$0")/apt.sh"

python=$1

"$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
    die "Headrace needs Python 3.11 or later. Name one, as in: make PYTHON=python3.11"
# Debian keeps the part of Python that puts pip into an environment in a package of its own.
"$python" -c 'import ensurepip' 2>/dev/null ||
    apt_install "$("$python" -c 'import sys; print("python%d.%d-venv" % sys.version_info[:2])')"
"$python" -m venv .venv
.venv/bin/pip install --quiet --disable-pip-version-check --constraint constraints.txt uv
