"""[bootloader]: the kernel's command line."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from tuneprof.plugin import (
    BOOLEAN,
    EXACTLY,
    TEXT,
    Collector,
    Combination,
    Copier,
    Entry,
    Goal,
    Knob,
    Option,
    Plugin,
    Section,
    Unsupported,
    Want,
    paths,
)
from tuneprof.plugin.boot_arguments import size_of
from tuneprof.plugins.bootloader import entries, loaders
from tuneprof.plugins.bootloader.guards import RULE
from tuneprof.plugins.bootloader.knob import Arguments, ArgumentsByHand
from tuneprof.plugins.bootloader.probation import grub, systemd_boot
from tuneprof.plugins.bootloader.words import checked, joined

_MENU_MARKS = "blscfg|configfile|### BEGIN"


class BootloaderPlugin(Plugin):
    name = "bootloader"
    help = (
        "Kernel arguments, for GRUB 2, systemd-boot and zipl. "
        "They are `pending` until the next boot, and on probation until it has completed."
    )
    options = (
        Option(
            "cmdline*",
            TEXT,
            "Arguments to add. All keys that start with cmdline are joined. A value that starts "
            "with `-` removes arguments that earlier keys added",
        ),
    )
    selectors = (
        Option(
            "skip_grub_config",
            BOOLEAN,
            "True leaves the boot loader alone, and only checks that the kernel has the arguments",
        ),
    )
    guarded = {"cmdline*": RULE}
    left_out = {
        "initrd_*": "initrd overlays are left out",
        "grub2_cfg_file": "only the boot loader's usual files are edited",
    }

    def wants(self, section: Section, out: Collector) -> None:
        is_by_hand = out.switch(section, "skip_grub_config", default=False)
        id = ArgumentsByHand.id if is_by_hand else Arguments.id
        below = [want for want in out.wants if want.knob.id == id]
        earlier = below[-1] if below else None
        words = earlier.goal.value.split() if earlier and earlier.goal else []
        used: list[Entry] = []
        for _, entry in self.settings(section):
            if entry.source in out.inherited:  # an earlier layer has had its say on this line
                continue
            with out.rejecting(entry):
                if not entry.unknown:
                    longer = joined(words, entry.value)
                    words = longer if is_by_hand else checked(longer)
                used.append(entry)
                self._check_page_sizes(entry, out)
        is_unknown = any(entry.unknown for entry in used)
        is_unknown |= bool(earlier and earlier.status == "unknown")
        for want in below if used else ():
            if want.layer == out.layer or not (words or is_unknown):
                out.wants.remove(want)
        if used and (words or is_unknown):
            last = max(used, key=lambda entry: (entry.layer, entry.source.line))
            entry = last._replace(value=" ".join(words), shadowed=(), unknown=is_unknown)
            if is_by_hand:
                out.want(ArgumentsByHand(self.host, words), entry)
            else:
                out.want(Arguments(self.host, all(line.lenient for line in used)), entry)
            self._note_layers(below, used, out)
        if any(word.startswith("hugepages=") for word in words):
            from tuneprof.plugins.hugepages.needs import Needs

            out.gathered(Needs).note_boot_arguments(self.registry)

    def _note_layers(self, below: Sequence[Want], used: Sequence[Entry], out: Collector) -> None:
        """Note on the newest want, which has every layer's words, which of them are whose."""
        want = out.wants[-1]
        if not below or want.knob.id != below[-1].knob.id:
            return
        parts = below[-1].combination.parts if below[-1].combination else (below[-1],)
        own = want._replace(goal=Goal(EXACTLY, " ".join(entry.value for entry in used)))
        if parts[0].layer != out.layer:
            out.wants[-1] = want._replace(combination=Combination("joined", (*parts, own)))

    def _check_page_sizes(self, entry: Entry, out: Collector) -> None:
        asked = re.findall(r"hugepagesz=(\S+)", entry.value) if entry.value[:1] != "-" else ()
        for size in asked:
            from tuneprof.plugins.hugepages.pools import size_label, sizes

            offered = sizes(self.host)
            if offered and size_of(size) not in [kib << 10 for kib in offered]:
                hint = f"its sizes are {', '.join(map(size_label, offered))}"
                out.warn(entry, f"this host has no huge pages of {size}", hint)

    def knob(self, key: str) -> Knob:
        if key != "cmdline":
            raise Unsupported(f"[bootloader] has no setting {key}")
        return Arguments(self.host)

    def knobs(self) -> Iterable[Knob]:
        return [Arguments(self.host)]

    def snapshot(self, copier: Copier) -> None:
        copier.copy(loaders.GRUB_DROP_INS, loaders.GRUB_DEFAULTS, "/boot/grub", loaders.ZIPL_CONFIG)
        copier.copy(entries.KERNEL_CMDLINE, loaders.GRUB_ENVIRONMENT, loaders.HOOK)
        copier.copy(loaders.OSTREE, loaders.LOADER_NAME, paths.BOOT_ARGUMENTS)
        copier.copy(paths.BOOT_PROBATION, grub.SCRIPT, systemd_boot.ONE_SHOT)
        for folder in filter(self.host.exists, entries.FOLDERS):
            copier.copy(f"{folder}/*.conf", *entries.NAMES, "/lib/modules/*")
        copier.copy_one(loaders.UPDATE_GRUB, keep=lambda text: "")
        for menu in loaders.GRUB_CONFIGS:  # it may hold a password
            copier.copy_one(menu, keep=lambda text: "\n".join(re.findall(_MENU_MARKS, text)))


PLUGIN = BootloaderPlugin
