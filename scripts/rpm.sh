#!/bin/sh
# Builds dist/tuneprof-VERSION-RELEASE.noarch.rpm and its source package.
set -eu
# The distribution's Python, whatever comes first on the caller's path.
PATH=/usr/sbin:/usr/bin:/sbin:/bin
unchecked=
if command -v apt-get >/dev/null; then
    unchecked=--nodeps # rpm's database is empty here
    if ! { command -v rpmbuild >/dev/null && python3 -I -c 'import configobj' 2>/dev/null; }; then
        [ "$(id -u)" = 0 ] || { echo "first run: sudo apt install rpm python3-configobj" >&2; exit 1; }
        apt-get update -q
        DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends rpm python3-configobj
    fi
elif ! command -v rpmbuild >/dev/null; then
    echo "first run: sudo dnf install rpm-build && sudo dnf builddep rpm/tuneprof.spec" >&2
    exit 1
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
name=$(rpmspec -q --srpm --qf '%{name}-%{version}' rpm/tuneprof.spec)
mkdir -p "$work/SOURCES" "$work/$name" dist
cp -RL CHANGELOG.md README.md docs prometheus pyproject.toml rpm scripts setup.cfg tuneprof "$work/$name"
chmod -R u=rwX,go=rX "$work/$name"
tar -czf "$work/SOURCES/$name.tar.gz" -C "$work" --owner=0 --group=0 --exclude=__pycache__ "$name"
chmod 644 "$work"/SOURCES/*
rpmbuild --quiet -ba $unchecked --define "_topdir $work" \
    --define "packager $(sed -n 's/^Maintainer: //p' debian/control)" "$work/$name/rpm/tuneprof.spec"
rm -f dist/tuneprof-*.rpm
cp "$work"/RPMS/noarch/*.rpm "$work"/SRPMS/*.rpm dist
