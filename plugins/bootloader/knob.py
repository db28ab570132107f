"""The one knob of [bootloader]."""

from __future__ import annotations

import errno
import re
from collections.abc import Iterable, Mapping

from tuneprof.plugin import UNSET, BadValueError, Guard, Host, Kind, Knob, Objection, units
from tuneprof.plugin.boot_arguments import own_words
from tuneprof.plugin.dropin import change_files, text_of
from tuneprof.plugins.bootloader import loaders
from tuneprof.plugins.bootloader.entries import KERNEL_CMDLINE
from tuneprof.plugins.bootloader.guards import harm_of
from tuneprof.plugins.bootloader.words import in_force, joined

_BOOT_MAP = "/boot/bootmap"  # zipl's output, which holds each entry's command line


class _Words(Kind):
    def parse(self, text: str, memory: units.Memory) -> str:
        return " ".join(joined([], "+" + text))


class Arguments(Knob):
    kind = _Words()
    id = name = "bootloader:cmdline"
    help = "Arguments added to the kernel's command line"
    persistent = True

    def __init__(self, host: Host, is_lenient: bool = False) -> None:
        self.host = host
        self.is_lenient = is_lenient

    def _words_in(self, path: str) -> str:
        return " ".join(own_words(text_of(self.host, path) or ""))

    def _for_next_boot(self, loader: loaders.Loader) -> dict[str, str]:
        """The words in each file that the next boot depends on."""
        host = self.host
        paths = [place.path for place in loader.places if place.is_needed]
        if host.runs_programs:
            paths += (p for p in loader.menus if host.is_privileged or (host.mode(p) or 0) & 0o004)
            if loader.has_zipl and "root=" in host.read_or(_BOOT_MAP):
                paths.append(_BOOT_MAP)
        return {path: self._words_in(path) for path in paths}

    def read(self) -> str:
        loader = loaders.find(self.host)
        others = (self._words_in(place.path) for place in loader.places if not place.is_needed)
        return next(filter(None, [*self._for_next_boot(loader).values(), *others]), UNSET)

    def _lacking(self) -> list[str]:
        written = self.read()
        found = self._for_next_boot(loaders.find(self.host))
        return [path for path, words in found.items() if (words or UNSET) != written]

    @property
    def lag(self) -> str:  # type: ignore[override]
        # A file that has lost them is drift, which no reboot would cure.
        return "" if self._lacking() else "takes effect at the next boot"

    def effective(self) -> str | None:
        written = self.read()
        if written == UNSET:
            return None
        booted = self.host.read_or("/proc/cmdline").split() if self.lag else []
        return " ".join(in_force(written.split(), booted))

    def drift_note(self) -> str:
        if problem := loaders.find(self.host).problem:
            return problem
        lacking = self._lacking()
        return f"the next boot would lack them: see {', '.join(lacking)}" if lacking else ""

    def objection(self, before: str, after: str, planned: Mapping[str, str]) -> Objection | None:
        problem = loaders.find(self.host).problem
        if problem and after != UNSET:
            hint = "add the arguments by hand, and set skip_grub_config = true"
            return Objection(f"{problem}; {hint}", stops_all=not self.is_lenient)
        return None

    def remark(self, after: str) -> str:
        needed = [place.path for place in loaders.find(self.host).places if place.is_needed]
        if needed == [KERNEL_CMDLINE]:
            return f"only {KERNEL_CMDLINE} is there to change, so install the kernel again"
        return ""

    def guards(self) -> Iterable[Guard]:
        yield Guard("boot", [self], lambda values: harm_of(self.host, values[0]))

    def write(self, value: str) -> None:
        self._put(value, loaders.find(self.host))

    def write_for_new_kernel(self, value: str) -> None:
        """The distribution remakes GRUB's menu by itself."""
        loader = loaders.find(self.host)
        texts = self._edited(loader, value)
        if any(text != text_of(self.host, path) for path, text in texts.items()):
            self._put(value, loader._replace(menus=()))

    def _edited(self, loader: loaders.Loader, value: str) -> dict[str, str | None]:
        words = "" if value == UNSET else value
        try:
            joined([], "+" + words)  # an earlier release stored overrides unchecked
        except BadValueError as error:
            raise OSError(errno.EINVAL, error.message) from error
        texts = {}
        for place in loader.places:
            try:
                texts[place.path] = place.edit(text_of(self.host, place.path) or "", words)
            except OSError as error:
                raise OSError(error.errno, f"{place.path}: {error.strerror}") from error
        return texts

    def _put(self, value: str, loader: loaders.Loader) -> None:
        host, texts = self.host, self._edited(loader, value)
        hook = {loaders.HOOK: texts.pop(loaders.HOOK)} if loaders.HOOK in texts else {}

        def activate() -> None:
            if loader.menus and host.runs_programs:
                self._make_menu(loader, "" if value == UNSET else value)
            if loader.has_zipl and host.runs_programs:
                host.run(["zipl", "--noninteractive"], timeout=300, unconfined=True)

        change_files(host, hook, lambda: change_files(host, texts, activate), mode=0o755)

    def _make_menu(self, loader: loaders.Loader, words: str) -> None:
        """Not through update-grub, which overwrites grub.cfg in place."""
        host, program = self.host, f"{loader.grub}-mkconfig"
        host.progress("making GRUB's configuration")
        # The menu is made in the caller's language, and must stay in the one that it has.
        language = re.search(r"^ *set lang=(\w+)$", host.read_or(loader.menus[0]), re.MULTILINE)
        locale = {"LANG": f"{language[1]}.UTF-8", "LC_ALL": ""} if language else None
        text = host.run([program], timeout=300, unconfined=True, variables=locale)
        if own_words(text) != words.split():
            raise OSError(errno.EINVAL, f"{program} did not put them in a boot entry")
        checked = "/run/tuneprof/grub.cfg"
        host.replace_file(checked, text)
        try:
            host.run([f"{loader.grub}-script-check", checked])
        finally:
            host.replace_file(checked, None)
        change_files(host, dict.fromkeys(loader.menus, text))
