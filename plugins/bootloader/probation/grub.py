"""One boot with other arguments, under GRUB.

For the length of a probation each entry takes tuneprof's part from a variable, so that it does
not matter which entry is the default, or which kernels come and go. A few lines at the top of the
menu give the variable the new words once: as for `grub-reboot`, GRUB notes that in its environment
block before it boots. If it cannot, they are not tried.
"""

from __future__ import annotations

import contextlib
import posixpath
import re

from tuneprof.plugin import Host, mounts
from tuneprof.plugin.boot_arguments import UNTRIED, VARIABLE
from tuneprof.plugins.bootloader.files import block
from tuneprof.plugins.bootloader.loaders import Loader
from tuneprof.plugins.bootloader.probation.record import Probation

NAME = "GRUB"
SCRIPT = "/etc/grub.d/09_tuneprof"
_TRIED = "tuneprof_tried"
# GRUB overwrites the file's sectors, which needs a filesystem with no checksums of its data.
_WRITABLE = ("ext2", "ext3", "ext4", "xfs", "vfat")
_SCRIPT = """#!/bin/sh
# Written by tuneprof, which removes this file when the new boot arguments' probation ends.
cat <<'END'
set {variable}="{fallback}"
load_env {tried}
if [ "${tried}" != {token} ]; then
  set {tried}={token}
  save_env {tried}
  unset {tried}
  load_env {tried}
  if [ "${tried}" = {token} ]; then
    set {variable}="{arguments}"
  else
    set {variable}="{untried}"
  fi
fi
export {variable}
END
"""


def script(probation: Probation) -> str:
    return _SCRIPT.format(
        variable=VARIABLE,
        tried=_TRIED,
        token=probation.token,
        fallback=block(probation.fallback).strip(),
        arguments=probation.arguments.strip(),
        untried=f"{block(probation.fallback)} {UNTRIED}".strip(),
    )


def _environment(loader: Loader) -> str:
    return f"{posixpath.dirname(loader.menus[0])}/grubenv" if loader.menus else ""


def has_failed_to_write(host: Host) -> bool:
    return UNTRIED in host.read_or("/proc/cmdline").split()


def why_not(host: Host, loader: Loader) -> str:
    """Say what keeps GRUB from booting just once with other arguments."""
    path = _environment(loader)
    if "BOOT_IMAGE=" not in host.read_or("/proc/cmdline"):
        return "GRUB did not start this kernel"
    if has_failed_to_write(host):
        return f"GRUB could not write {path} as it started this kernel"
    mount = mounts.mount_holding(host, path)
    if not (mount and host.exists(path)):
        return f"GRUB has no {path}"
    if mount.filesystem not in _WRITABLE:
        return f"GRUB cannot write {path} on {mount.filesystem}"
    if any(host.exists(f"/sys/dev/block/{mount.device_number}/{kind}") for kind in ("dm", "md")):
        return f"GRUB cannot write {path} on LVM, RAID or an encrypted disk"
    return ""


def is_due(host: Host, loader: Loader, probation: Probation) -> bool:
    """Has GRUB yet to try the words?"""
    return f"{_TRIED}={probation.token}" not in host.read_or(_environment(loader)).splitlines()


def as_tried(text: str, probation: Probation) -> str:
    """Give the lines that use the variable, as the one boot would have them."""
    uses = re.findall(rf"(?m)^.*\${VARIABLE}\b.*", text)
    return re.sub(rf" ?\\?\${VARIABLE}\b", probation.arguments, "\n".join(uses))


def menu_as_tried(menu: str, probation: Probation) -> str:
    return as_tried(menu, probation) if f"{_TRIED}={probation.token}" in menu else ""


def forget(host: Host, loader: Loader) -> None:
    """Take GRUB's note out of its environment block. One that stays there does no harm."""
    path = _environment(loader)
    if path and host.runs_programs and f"\n{_TRIED}=" in host.read_or(path):
        with contextlib.suppress(OSError):
            host.run([f"{loader.grub}-editenv", path, "unset", _TRIED], unconfined=True)
