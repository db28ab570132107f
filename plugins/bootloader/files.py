"""The files in which boot loaders keep the kernel's command line."""

from __future__ import annotations

import errno
import re

from tuneprof.plugin import Host, Unsupported
from tuneprof.plugin.boot_arguments import BEGIN, BLOCK, END
from tuneprof.plugin.dropin import HEADER

GRUB_DROP_IN = "/etc/default/grub.d/zz-tuneprof.cfg"
GRUB_CONFIG = "/boot/grub/grub.cfg"
UPDATE_GRUB = "/usr/sbin/update-grub"  # only Debian's GRUB has it, and reads grub.d
KERNEL_CMDLINE = "/etc/kernel/cmdline"
ENTRY_FOLDERS = ("/boot/loader/entries", "/boot/efi/loader/entries", "/efi/loader/entries")
_ENTRY_LINE, _PLAIN_LINE = r"^[ \t]*options\b[^\r\n]*", r"^[ \t]*[^#\s][^\r\n]*"


def sources(host: Host) -> list[str]:
    """The files that tuneprof edits on this host."""
    if host.exists("/run/ostree-booted"):
        raise Unsupported("rpm-ostree or bootc owns the boot arguments here")
    found = []
    if host.exists(GRUB_DROP_IN) or (host.exists(UPDATE_GRUB) and host.exists("/boot/grub")):
        found.append(GRUB_DROP_IN)
    found += filter(host.exists, [KERNEL_CMDLINE])
    for folder in dict.fromkeys(map(host.resolve, filter(host.exists, ENTRY_FOLDERS))):
        if not host.is_privileged and not (host.mode(folder) or 0) & 0o004:
            raise PermissionError(errno.EACCES, f"only root may read {folder}")
        # A rescue entry stays untuned, as GRUB's recovery entry does.
        entries = (path for path in host.glob(f"{folder}/*.conf") if "rescue" not in path)
        found += [path for path in entries if re.search(_ENTRY_LINE, host.read(path), re.M)]
    if not found:
        raise Unsupported(f"this host has no GRUB, boot loader entries or {KERNEL_CMDLINE}")
    return found


def edited(path: str, text: str, words: str) -> str | None:
    """The file with these words as tuneprof's part, and every other byte as it was."""
    block = f" {BEGIN} {words} {END}" if words else ""
    if path == GRUB_DROP_IN:
        line = f'GRUB_CMDLINE_LINUX_DEFAULT="$GRUB_CMDLINE_LINUX_DEFAULT{block}"\n'
        return HEADER + line if words else None
    text = re.sub(BLOCK, "", text)
    lines = list(re.finditer(_PLAIN_LINE if path == KERNEL_CMDLINE else _ENTRY_LINE, text, re.M))
    if not lines:
        if words and text.strip():
            raise OSError(errno.EINVAL, f"{path} has no command line to add to")
        return block + text
    for_init = re.search(r"[ \t]--(?!\S)", lines[-1][0])  # the kernel reads no further
    at = lines[-1].start() + for_init.start() if for_init else lines[-1].end()
    return text[:at] + block + text[at:]
