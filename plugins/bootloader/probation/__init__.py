"""New arguments are on probation until a boot has completed with them.

The boot loader gives them to one boot. Its usual files keep the arguments that are known to boot,
so a host that never gets as far as tuneprof is back on those at its next reset.
"""

from __future__ import annotations

import contextlib
import re
import time
from typing import Literal

from tuneprof.plugin import BadValueError, Host, NamedTuple, daemon_link
from tuneprof.plugin.boot_arguments import ON_PROBATION, PANIC_SECONDS, booted_with, for_kernel
from tuneprof.plugins.bootloader import loaders
from tuneprof.plugins.bootloader.loaders import Loader
from tuneprof.plugins.bootloader.probation import grub, record, systemd_boot
from tuneprof.plugins.bootloader.probation.record import Probation
from tuneprof.plugins.bootloader.words import checked

# `due`: the next boot tries them. `running`: this one has them. `failed`: their boot has come and
# gone. `lost`: since the command, and with no reboot, something has used up or undone the choice.
Stage = Literal["due", "running", "failed", "lost"]
_PANIC = "/proc/sys/kernel/panic"
_WITH_RESET = f"{ON_PROBATION} panic={PANIC_SECONDS}"
_NO_MEANS = "tuneprof cannot have this boot loader try them just once"


class Decision(NamedTuple):
    """With no `loader`, the words go straight into the usual files."""

    loader: str = ""
    fallback: str = ""
    why_not: str = ""  # if they would have needed a probation

    @property
    def remark(self) -> str:
        if self.why_not:
            return f"no probation, since {self.why_not}: if they stop a boot, use the boot menu"
        return self.loader and "on probation: if that boot does not complete, they are dropped"


def decide(host: Host, loader: Loader, words: str, has_any: bool) -> Decision:
    """Say how these words are to be written. `has_any` is whether the files hold some now."""
    if not (words and host.runs_programs):
        return Decision()
    booted, current = _booted(host), record.read(host)
    # Not what the files hold, which may have been written with no probation and never booted.
    fallback = current.fallback if current else booted if has_any else ""
    if words == fallback or (words == booted and _has_booted(host)):
        return Decision()
    if loaders.is_systemd_boot(host):
        name, why_not = systemd_boot.NAME, systemd_boot.why_not(host)
    else:
        name, why_not = grub.NAME, grub.why_not(host, loader) if loader.menus else _NO_MEANS
    if not (why_not or daemon_link.is_enabled(host, daemon_link.BOOT_UNIT)):
        why_not = "the boot unit is not enabled"
    return Decision(why_not=why_not) if why_not else Decision(name, fallback)


def _booted(host: Host) -> str:
    with contextlib.suppress(BadValueError):  # someone has typed it in the boot menu
        return " ".join(checked(booted_with(host)))
    return ""


def _has_booted(host: Host) -> bool:
    with contextlib.suppress(OSError):
        return not host.is_early_in_boot and host.has_booted()
    return False


def begun(host: Host, words: str, decision: Decision) -> Probation | None:
    if not decision.loader:
        return None
    extra = ON_PROBATION if _says_what_a_panic_does(host, words) else _WITH_RESET
    token = f"t{time.time_ns():x}"
    return Probation(words, decision.fallback, extra, decision.loader, token, host.boot_id)


def _says_what_a_panic_does(host: Host, words: str) -> bool:
    given = (word for line in (words, *loaders.lines_of_others(host)) for word in for_kernel(line))
    config = host.read_or(f"/boot/config-{host.uname[2]}")
    is_built_in = bool(re.search(r"(?m)^CONFIG_PANIC_TIMEOUT=-?[1-9]", config))
    return is_built_in or any(word.startswith("panic=") for word in given)


def end_reset_on_panic(host: Host) -> None:
    """Give the kernel the `kernel.panic` that it would have without the probation."""
    if _WITH_RESET in host.read_or("/proc/cmdline") and host.read_or(_PANIC) == PANIC_SECONDS:
        host.write(_PANIC, "0")


def is_due(host: Host, loader: Loader, probation: Probation) -> bool:
    if probation.loader == grub.NAME:
        return grub.is_due(host, loader, probation)
    return systemd_boot.is_due(host)


def stage_of(host: Host, loader: Loader, probation: Probation) -> Stage:
    is_later_boot = probation.boot_id != host.boot_id
    if booted_with(host) == probation.words.split():
        return "running"
    if is_due(host, loader, probation) and not (is_later_boot and grub.has_failed_to_write(host)):
        return "due"
    return "failed" if is_later_boot else "lost"


def why_failed(host: Host, probation: Probation) -> str:
    if grub.has_failed_to_write(host):
        return "GRUB could not write its environment block, and so did not try them"
    if probation.loader == systemd_boot.NAME and not systemd_boot.was_tried(host):
        return "systemd-boot did not start the entry that had them"
    return "the boot that tried them did not complete"
