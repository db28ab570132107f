#!/bin/sh
# usage: install.sh PREFIX. Installs this checkout, its command and its service, as root.
set -eu
prefix=$(realpath -ms "$1")
# The distribution's Python, because the daemon's bindings are built for that one.
python=/usr/bin/python3
[ "$(id -u)" = 0 ] || { echo "run this with sudo" >&2; exit 1; }
clone=$PWD
# Python puts the current folder on its path, and this one is root's.
cd /

needed='import configobj, dbus, ensurepip, gi, pyudev, setuptools, systemd.daemon, wheel'
if ! "$python" -c "$needed" 2>/dev/null; then
    if command -v apt-get >/dev/null; then
        apt-get update -q
        apt-get install -qy python3-configobj python3-dbus python3-gi python3-pyudev \
            python3-setuptools python3-systemd python3-venv python3-wheel
    elif command -v dnf >/dev/null; then
        dnf install -y python3-configobj python3-dbus python3-gobject-base python3-pyudev \
            python3-setuptools python3-systemd python3-wheel
    else
        echo "install what $python needs for this, and try again: $needed" >&2
        exit 1
    fi
fi

umask 022
# Built from a copy, so that root leaves no files in the clone.
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
(cd "$clone" && cp -RL README.md pyproject.toml setup.cfg tuneprof "$copy")
if "$python" -m pip --version >/dev/null 2>&1; then pip=--without-pip; else pip=; fi
"$python" -m venv --system-site-packages $pip "$prefix"
"$prefix/bin/python" -m pip install -q --no-build-isolation --no-deps --ignore-installed "$copy"
ln -sf "$prefix/bin/tuneprof" /usr/local/bin/tuneprof
"$prefix/bin/tuneprof" install
