#!/bin/sh
# usage: venv.sh PYTHON FOLDER REQUIREMENT. Makes the venv if need be, and installs this checkout into it.
set -eu
python=$1
venv=$2

"$python" -c 'import sys; sys.exit(sys.version_info < (3, 9))' ||
    { echo "tuneprof needs Python 3.9 or later: run make with PYTHON=python3.9" >&2; exit 1; }

if ! "$venv"/bin/python -m pip --version >/dev/null 2>&1; then
    # Debian's Python lacks ensurepip until python3-venv is installed.
    if "$python" -c 'import ensurepip' 2>/dev/null; then
        "$python" -m venv "$venv"
    elif "$python" -m pip --version >/dev/null 2>&1; then
        "$python" -m venv --without-pip "$venv"
        "$python" -m pip --python "$venv"/bin/python install -q pip
    elif [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
        apt-get update -q && apt-get install -qy python3-venv
        "$python" -m venv "$venv"
    else
        echo "$python has neither venv nor pip: install python3-venv" >&2
        exit 1
    fi
fi
# The pip of Python 3.9 cannot install a project without setup.py as editable.
"$venv"/bin/python -m pip install -q 'pip>=22.3'
"$venv"/bin/python -m pip install -q --editable "$3"
