"""One boot with other arguments, under systemd-boot.

A copy of the default entry has the new words, and is chosen for the next boot only. Its name gives
it one try under the loader's boot counting, so that once tried it sorts after every other entry.
"""

from __future__ import annotations

import contextlib
import errno
import posixpath
import re

from tuneprof.plugin import Host, mounts
from tuneprof.plugin.boot_arguments import END, known_values
from tuneprof.plugins.bootloader import entries, files, loaders
from tuneprof.plugins.bootloader.probation.record import Probation

NAME = "systemd-boot"
ONE_SHOT = loaders.LOADER_NAME.replace("LoaderInfo", "LoaderEntryOneShot")
_UNTRIED = f"{entries.ON_PROBATION}+1.conf"
_DEFAULT = loaders.LOADER_NAME.replace("LoaderInfo", "LoaderEntryDefault")
_NOT_OURS = "systemd-boot's default entry is not this system's"


def _variable(host: Host, path: str) -> str:
    return host.read_or(path).replace("\0", "")


def _default(host: Host) -> str:
    """Give the default entry's path, if it is this system's. bootctl knows which that is."""
    listing = host.run(["bootctl", "list", "--no-pager"], unconfined=True)
    # Newer versions write /efi//loader/entries/a.conf (on the EFI System Partition).
    found = re.search(r"title: .*\(default\).*\n(?:.+\n)*? *source: (/.*\.conf)", listing)
    path = host.resolve(posixpath.normpath(found[1])) if found else ""
    usable = [own for own in entries.own(host, entries.read(host)) if not entries.is_rescue(own)]
    return path if path in (*usable, *copies(host)) else ""


def _choice(host: Host) -> str:
    """Name the copy to the loader, in whose id it may or may not have its count.

    That changed in 258 and in some updates of older versions. Before 251 a pattern is not safe.
    """
    version = re.search(r"systemd-boot v?([0-9]+)", _variable(host, loaders.LOADER_NAME))
    return _UNTRIED if version and int(version[1]) < 251 else f"{entries.ON_PROBATION}*"


def copies(host: Host) -> list[str]:
    """List the copy, by whichever name the boot counting has given it."""
    folders = dict.fromkeys(map(host.resolve, filter(host.exists, entries.FOLDERS)))
    return [path for top in folders for path in host.glob(f"{top}/{entries.ON_PROBATION}*.conf")]


def why_not(host: Host) -> str:
    """Say what keeps systemd-boot from booting just once with other arguments."""
    variables = mounts.mount_holding(host, loaders.LOADER_NAME)
    if variables and "ro" in (*variables.options, *variables.filesystem_options):
        return "the firmware's variables are read-only"
    configs = (host.read_or(f"{posixpath.dirname(top)}/loader.conf") for top in entries.FOLDERS)
    has_saved = any(re.search(r"(?m)^\s*default\s+@saved", text) for text in configs)
    if has_saved or "@saved" in _variable(host, _DEFAULT):
        return "systemd-boot's default is @saved, which would repeat the boot that tries them"
    try:
        return "" if _default(host) else _NOT_OURS
    except OSError as error:
        return f"systemd-boot's entries cannot be listed ({error.strerror or error})"


def is_due(host: Host) -> bool:
    """Will the next boot start the copy?"""
    return entries.ON_PROBATION in _variable(host, ONE_SHOT)


def was_tried(host: Host) -> bool:
    return any(posixpath.basename(path) != _UNTRIED for path in copies(host))


def copy_of(entry: str, probation: Probation, written: list[str]) -> str:
    """Without its `sort-key`, the copy is not the default even once a boot with it is blessed."""
    text = files.entry(entry, probation.words, written)
    before, _, after = text.rpartition(END)
    text = re.sub(r"(?m)^[ \t]*sort-key\b.*\n?", "", f"{before}{END} {probation.extra}{after}")
    return re.sub(r"(?m)^[ \t]*title\b[^\r\n]*", r"\g<0>, with new arguments on probation", text)


def choose(host: Host, probation: Probation) -> None:
    forget(host)
    if not (default := _default(host)):
        raise OSError(errno.EINVAL, _NOT_OURS)
    path = f"{posixpath.dirname(default)}/{_UNTRIED}"
    text = copy_of(host.read(default), probation, known_values(host))
    host.replace_file(path, text, (host.mode(default) or 0o600) & 0o777)
    try:
        host.run(["bootctl", "set-oneshot", _choice(host)], unconfined=True)
    except OSError:
        host.replace_file(path, None)
        raise


def forget(host: Host) -> None:
    """Remove the copy. The loader passes over a choice of an entry that has gone."""
    for path in copies(host):
        host.replace_file(path, None)
    if host.runs_programs and is_due(host):
        with contextlib.suppress(OSError):
            host.run(["bootctl", "set-oneshot", ""], unconfined=True)
