"""[bootloader]: the kernel's command line."""

from __future__ import annotations

import errno
import re
from collections.abc import Iterable, Sequence

from tuneprof.plugin import (
    BOOLEAN,
    TEXT,
    UNSET,
    BadValueError,
    Collector,
    Copier,
    Entry,
    Guard,
    Host,
    Kind,
    Knob,
    Option,
    Plugin,
    Section,
    Unsupported,
    quoted,
    units,
)
from tuneprof.plugin.boot_arguments import own_words
from tuneprof.plugin.dropin import change_files, text_of
from tuneprof.plugins.bootloader import files
from tuneprof.plugins.bootloader.guards import RULE, harm_of, size_of

# Nothing that a shell or GRUB's own language would interpret.
_WORD = r"(?!tuneprof\.(begin|end)|--$)[A-Za-z0-9_.,:=+/@%^!-]+"
_POOL_WORDS = ("hugepagesz=", "default_hugepagesz=", "hugepages=")
_LONGEST = 1500  # the kernel keeps 2,048 bytes in all


def joined(words: Sequence[str], value: str) -> list[str]:
    """`words`, after one more `cmdline` key."""
    new = (value[1:] if value[:1] in "+-\\" else value).split()
    if value.startswith("-"):
        return [word for word in words if word not in new]
    for word in new:
        if not re.fullmatch(_WORD, word):
            hint = "use letters, digits and _.,:=+/@%^!-"
            raise BadValueError(f"{quoted(word)} is not safe in a boot loader's files", hint)
    if len(" ".join([*words, *new])) > _LONGEST:
        raise BadValueError(f"the arguments are over the limit of {_LONGEST:,} characters")
    return [*words, *new]


def in_force(words: Sequence[str], booted: Sequence[str]) -> list[str]:
    """Those of the words that the kernel was given, as often and in the same order."""
    ours, theirs = ([w for w in each if w.startswith(_POOL_WORDS)] for each in (words, booted))
    # A count belongs to the size before it, so no other word of the kind may come between.
    is_paired = f" {' '.join(ours)} " in f" {' '.join(theirs)} "
    found, at = [], 0
    for word in words:
        if word in booted[at:] and (is_paired or word not in ours):
            found.append(word)
            at = booted.index(word, at) + 1
    return found


class _Words(Kind):
    def parse(self, text: str, memory: units.Memory) -> str:
        return " ".join(joined([], "+" + text))


class Arguments(Knob):
    kind = _Words()
    id = name = "bootloader:cmdline"
    help = "Arguments added to the kernel's command line"
    persistent = True

    def __init__(self, host: Host) -> None:
        self.host = host

    def _in_each_file(self) -> list[str]:
        host = self.host
        paths = files.sources(host)
        may_read = host.is_privileged or (host.mode(files.GRUB_CONFIG) or 0) & 0o004
        if files.GRUB_DROP_IN in paths and host.runs_programs and may_read:
            paths.append(files.GRUB_CONFIG)
        return [" ".join(own_words(text_of(host, path) or "")) for path in paths]

    def read(self) -> str:
        return next(filter(None, self._in_each_file()), UNSET)

    @property
    def lag(self) -> str:  # type: ignore[override]
        # A file that has lost them is drift, which no reboot would cure.
        return "takes effect at the next boot" if len(set(self._in_each_file())) == 1 else ""

    def effective(self) -> str | None:
        written = self.read()
        if written == UNSET:
            return None
        booted = self.host.read_or("/proc/cmdline").split() if self.lag else []
        return " ".join(in_force(written.split(), booted))

    def write(self, value: str) -> None:
        host = self.host
        words = "" if value == UNSET else value
        try:
            joined([], "+" + words)  # an earlier release stored overrides unchecked
        except BadValueError as error:
            raise OSError(errno.EINVAL, error.message) from error
        texts = {p: files.edited(p, text_of(host, p) or "", words) for p in files.sources(host)}
        has_grub = files.GRUB_DROP_IN in texts and host.runs_programs
        change_files(host, texts, lambda: self._update_grub(words) if has_grub else None)

    def guards(self) -> Iterable[Guard]:
        yield Guard("boot", [self], lambda values: harm_of(self.host, values[0]))

    def _update_grub(self, words: str) -> None:
        """Not through update-grub, which overwrites grub.cfg in place."""
        host = self.host
        host.progress("making GRUB's configuration")
        # The menu is made in the caller's language, and must stay in the one that it has.
        language = re.search(r"^ *set lang=(\w+)$", host.read_or(files.GRUB_CONFIG), re.MULTILINE)
        locale = {"LANG": f"{language[1]}.UTF-8", "LC_ALL": ""} if language else None
        text = host.run(["grub-mkconfig"], timeout=300, unconfined=True, variables=locale)
        if own_words(text) != words.split():
            raise OSError(errno.EINVAL, "grub-mkconfig did not put them in a boot entry")
        checked = "/run/tuneprof/grub.cfg"
        host.replace_file(checked, text)
        try:
            host.run(["grub-script-check", checked])
        finally:
            host.replace_file(checked, None)
        change_files(host, {files.GRUB_CONFIG: text})


class BootloaderPlugin(Plugin):
    name = "bootloader"
    help = (
        "Kernel arguments, for Debian's GRUB, boot loader entries (BLS) and `/etc/kernel/cmdline`. "
        "They are `pending` until the next boot."
    )
    options = (
        Option(
            "cmdline*",
            TEXT,
            "Arguments to add. All keys that start with cmdline are joined. A value that starts "
            "with `-` removes arguments that earlier keys added",
        ),
    )
    selectors = (Option("skip_grub_config", BOOLEAN, "True leaves the boot loader alone"),)
    guarded = {"cmdline*": RULE}
    left_out = {
        "initrd_*": "initrd overlays are left out",
        "grub2_cfg_file": "only the boot loader's usual files are edited",
    }

    def wants(self, section: Section, out: Collector) -> None:
        skip = section.entries.get("skip_grub_config")
        if skip and out.parsed(skip, BOOLEAN) == "1":
            out.missing(Arguments.id, skip, Unsupported("skip_grub_config is set"))
            return
        earlier = next((want for want in out.wants if want.knob.id == Arguments.id), None)
        words = earlier.goal.value.split() if earlier and earlier.goal else []
        used: list[Entry] = []
        for _, entry in self.settings(section):
            try:
                words = words if entry.unknown else joined(words, entry.value)
                used.append(entry)
                self._check_page_sizes(entry, out)
            except BadValueError as error:
                out.reject(entry, error)
        if earlier and used:
            out.wants.remove(earlier)
        is_unknown = any(entry.unknown for entry in used)
        if used and (words or is_unknown):
            last = max(used, key=lambda entry: (entry.layer, entry.source.line))
            entry = last._replace(value=" ".join(words), shadowed=(), unknown=is_unknown)
            out.want(Arguments(self.host), entry)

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
        copier.copy(files.GRUB_DROP_IN, files.KERNEL_CMDLINE, "/boot/grub", "/run/ostree-booted")
        copier.copy(*(f"{folder}/*.conf" for folder in files.ENTRY_FOLDERS))
        copier.copy_one(files.UPDATE_GRUB, keep=lambda text: "")


PLUGIN = BootloaderPlugin
