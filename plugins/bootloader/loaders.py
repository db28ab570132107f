"""Finds the boot loader, and so the files that hold the next boot's command line."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence

from tuneprof.plugin import Host, NamedTuple, paths
from tuneprof.plugin.boot_arguments import (
    has_marker,
    known_values,
    of_others,
    own_words,
    without_own,
)
from tuneprof.plugin.dropin import text_of
from tuneprof.plugins.bootloader import entries, files, lines

GRUB_DROP_INS = "/etc/default/grub.d/*.cfg"
GRUB_DROP_IN = "/etc/default/grub.d/zz-tuneprof.cfg"
GRUB_DEFAULTS = "/etc/default/grub"
UPDATE_GRUB = "/usr/sbin/update-grub"  # only Debian's GRUB has it, and reads grub.d
GRUB_CONFIGS = ("/boot/grub2/grub.cfg", "/etc/grub2-efi.cfg", "/boot/grub/grub.cfg")
GRUB_ENVIRONMENT = "/boot/grub2/grubenv"
ZIPL_CONFIG = "/etc/zipl.conf"
HOOK = "/etc/kernel/install.d/95-tuneprof.install"
OSTREE = "/run/ostree-booted"
LOADER_NAME = "/sys/firmware/efi/efivars/LoaderInfo-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f"


class Place(NamedTuple):
    path: str
    edit: Callable[[str, str, Sequence[str]], str | None]  # one of `files`
    # Only for a file without which a later boot would lack the words. One of `lines`.
    command_lines: Callable[[str], list[str]] | None = None


class Loader(NamedTuple):
    places: list[Place]
    grub: str = ""  # what the names of GRUB's programs start with, if its menu must be made
    menus: tuple[str, ...] = ()
    has_zipl: bool = False
    needs_hook: bool = False
    problem: str = ""  # why no arguments can be added


def find(host: Host) -> Loader:
    if host.exists(OSTREE):
        return Loader([], problem="rpm-ostree or bootc owns the boot arguments here")
    texts = entries.read(host)
    own = entries.own(host, texts)
    bootable = [path for path in own if not entries.is_rescue(path)]
    loader = _grub(host, has_entries=bool(bootable))
    # In this order: RHEL remakes every entry if GRUB's defaults are newer than the command line.
    places = loader.places
    if host.exists(entries.KERNEL_CMDLINE):
        places.append(Place(entries.KERNEL_CMDLINE, files.plain, lines.plain))
    places += _entry_places(host, texts, own)
    has_zipl = host.exists(ZIPL_CONFIG)
    if has_zipl and lines.zipl(host.read(ZIPL_CONFIG)):
        places.append(Place(ZIPL_CONFIG, files.zipl, lines.zipl))
    problem = ""
    if host.link_target(HOOK) is not None:
        if bootable:
            problem = f"{HOOK} is a link, so no hook gives a new kernel the arguments"
    elif own or host.exists(HOOK):
        places.append(Place(HOOK, files.hook))
    if not any(place.command_lines for place in places):
        problem = "no boot loader was found: tuneprof knows GRUB 2, systemd-boot and zipl"
    if not bootable and is_systemd_boot(host):
        problem = "systemd-boot starts a unified kernel image, which holds its own command line"
    return loader._replace(has_zipl=has_zipl, needs_hook=bool(bootable), problem=problem)


def is_systemd_boot(host: Host) -> bool:
    return "systemd-boot" in host.read_or(LOADER_NAME).replace("\0", "")


def is_hook_usable(host: Host) -> bool:
    # A snapshot does not keep the bit, and kernel-install passes over a file without it.
    can_run = (host.mode(HOOK) or 0) & 0o100 or not host.runs_programs
    return bool(can_run) and files.HOOK_MODULE in host.read_or(HOOK)


def lines_of_others(host: Host) -> list[str]:
    """List the command lines of this boot and of later ones, without tuneprof's part."""
    booted = of_others(host)
    kept = []
    try:
        for place in find(host).places:
            sources = [place.path]
            if place.path == GRUB_DROP_IN:
                sources = [GRUB_DEFAULTS, *host.glob(GRUB_DROP_INS)]
            if place.command_lines:
                kept += place.command_lines("\n".join(map(host.read_or, sources)))
    except OSError:  # only root may read the entries
        return [booted]
    # The boot loader adds these by itself.
    added = re.findall(r"(?<!\S)((BOOT_IMAGE|initrd|root)=\S+)", booted)
    written = known_values(host)
    whole = (
        [word for word, name in added if f"{name}=" not in line]
        + without_own(line, written).split()
        for line in kept
    )
    return list(dict.fromkeys([booted, *map(" ".join, whole)]))


def _grub(host: Host, has_entries: bool) -> Loader:
    if host.exists(GRUB_DROP_IN) or (host.exists(UPDATE_GRUB) and host.exists("/boot/grub")):
        places = [Place(GRUB_DROP_IN, files.grub_drop_in, lines.grub_defaults)]
        if has_marker(host.read_or(GRUB_DEFAULTS)):
            places.append(Place(GRUB_DEFAULTS, files.cleared_grub_defaults))
        return Loader(places, "grub", GRUB_CONFIGS[2:])
    if not host.exists(GRUB_DEFAULTS):
        return Loader([])
    entries.require_readable(host, "/boot/grub2")
    configs = dict.fromkeys(map(host.resolve, filter(host.exists, GRUB_CONFIGS)))
    menus = tuple(path for path in configs if not _only_leads_on(host.read_or(path)))
    switch = re.findall(r"(?m)^[^#\n]*GRUB_ENABLE_BLSCFG=\W*(\w+)", host.read(GRUB_DEFAULTS))
    if switch:
        reads_entries = switch[-1] == "true"
    else:
        reads_entries = all("blscfg" in host.read_or(menu, "blscfg") for menu in menus)
    defaults = Place(GRUB_DEFAULTS, files.grub_defaults, lines.grub_defaults)
    if not (menus or has_entries):
        return Loader([defaults._replace(command_lines=None)])
    if not menus or (reads_entries and has_entries):
        # grub2-mkconfig would otherwise take the words out of the entries.
        return Loader([defaults])
    return Loader([defaults], "grub" if menus == GRUB_CONFIGS[2:] else "grub2", menus)


def _only_leads_on(menu: str) -> bool:
    """Is it only the few lines on an EFI partition that load the real menu?"""
    return "configfile" in menu and "### BEGIN" not in menu


def _entry_places(host: Host, texts: dict[str, str], own: list[str]) -> Iterator[Place]:
    def is_indirect(path: str) -> bool:
        return bool(re.search(r"\$\{?kernelopts\b", lines.options_of(texts[path])))

    environment = text_of(host, GRUB_ENVIRONMENT) if any(map(is_indirect, own)) else ""
    has_variable = bool(lines.grub_environment(environment or ""))
    if has_variable:
        yield Place(GRUB_ENVIRONMENT, files.grub_environment, lines.grub_environment)
    for path in own:
        # A rescue entry stays untuned, as GRUB's recovery entry does.
        if entries.is_rescue(path) or (has_variable and is_indirect(path)):
            yield Place(path, files.cleared_entry)
        else:
            yield Place(path, files.entry, lines.entry)
    # Version 0.1 wrote neither file, and edited other people's entries.
    if not (host.exists(HOOK) or host.exists(paths.BOOT_ARGUMENTS)):
        written = [own_words(texts[path]) for path in own]
        for path, text in texts.items():
            if path not in own and own_words(text) and own_words(text) in written:
                yield Place(path, files.cleared_entry)
