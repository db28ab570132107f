#!/bin/sh
# Builds dist/tuneprof-image.tar, an OCI archive, with no container engine. Needs root on Debian 12.
set -eu
command -v mmdebstrap >/dev/null && command -v umoci >/dev/null ||
    DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends mmdebstrap umoci
pip=$1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/bundle/rootfs
site=$root/usr/lib/python3/dist-packages

umoci init --layout "$work/image"
umoci new --image "$work/image:latest"
umoci unpack --image "$work/image:latest" "$work/bundle"
# Packages are only unpacked, so the image has no shell and no package manager.
mmdebstrap --variant=extract --include=python3,python3-configobj,python3-pyudev,libudev1,util-linux \
    --aptopt='Acquire::Check-Valid-Until "false"' --aptopt='Acquire::Check-Date "false"' \
    bookworm "$root"
rm -rf "$root"/usr/share/man "$root"/usr/share/locale "$root"/var/cache "$root"/var/lib/apt \
    "$root"/etc/apt "$root"/dev/*
mkdir -p "$root/usr/local/bin" "$root/tmp" "$root/run" "$root/var"
echo root:x:0:0::/root:/nonexistent >"$root/etc/passwd"
echo root:x:0: >"$root/etc/group"

extra=$(sed -n '/^kubernetes =/{n;p}' setup.cfg)
"$pip" install -q --no-compile --only-binary :all: --python-version 3.11 --target "$work/extra" $extra
rm -rf "$work/extra/bin"
cp -R "$work"/extra/* "$site"
cp -RL tuneprof "$site"
find "$site" -name __pycache__ -prune -exec rm -r {} +
printf '#!/usr/bin/python3\nfrom tuneprof.__main__ import run\nrun()\n' >"$root/usr/local/bin/tuneprof"
chmod -R a+rX "$site"
chmod 755 "$root" "$root/usr/local/bin/tuneprof"
chroot "$root" /usr/bin/python3 -m compileall -qq --invalidation-mode unchecked-hash /usr/lib
chroot "$root" /usr/bin/python3 -c 'import tuneprof.kubernetes.agent, tuneprof.kubernetes.stand_in'

umoci repack --image "$work/image:latest" "$work/bundle"
umoci config --image "$work/image:latest" --config.entrypoint tuneprof \
    --config.env PATH=/usr/local/bin:/usr/bin --config.env LANG=C.UTF-8
umoci gc --layout "$work/image"
mkdir -p dist
tar -cf dist/tuneprof-image.tar -C "$work/image" .
