#!/bin/sh
# Builds dist/tuneprof_VERSION_all.deb, from a copy so that the clone stays clean.
set -eu
if ! dpkg-checkbuilddeps 2>/dev/null; then
    [ "$(id -u)" = 0 ] || { echo "first run: sudo apt-get build-dep ." >&2; exit 1; }
    apt-get update -q
    DEBIAN_FRONTEND=noninteractive apt-get build-dep -qy --no-install-recommends .
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/source" dist
cp -RL CHANGELOG.md README.md debian docs prometheus pyproject.toml scripts setup.cfg tuneprof "$work/source"
find "$work" -name __pycache__ -prune -exec rm -r {} +
# The distribution's Python, whatever comes first on the caller's path.
(cd "$work/source" && PATH=/usr/sbin:/usr/bin:/sbin:/bin dpkg-buildpackage -b -us -uc)
rm -f dist/tuneprof_*.deb
cp "$work"/tuneprof_*.deb dist
