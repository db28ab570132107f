"""The knobs of [bootloader]."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from tuneprof.plugin import UNSET, Guard, Host, Kind, Knob, Objection, paths, units
from tuneprof.plugin.boot_arguments import KNOB_ID, for_kernel, has_marker, known_values, own_words
from tuneprof.plugin.dropin import text_of
from tuneprof.plugins.bootloader import lines, loaders, probation, writing
from tuneprof.plugins.bootloader.entries import KERNEL_CMDLINE, ON_PROBATION
from tuneprof.plugins.bootloader.guards import guards_of
from tuneprof.plugins.bootloader.probation import grub, record, systemd_boot
from tuneprof.plugins.bootloader.probation.record import Probation
from tuneprof.plugins.bootloader.words import checked, in_force, in_force_anywhere
from tuneprof.plugins.bootloader.writing import gives, has_entry

_BOOT_MAP = "/boot/bootmap"  # zipl's output, which holds each entry's command line


class _Words(Kind):
    def parse(self, text: str, memory: units.Memory) -> str:
        return " ".join(checked(text.split()))


def _words_of(value: str) -> str:
    return "" if value == UNSET else value


class ArgumentsByHand(Knob):
    """With `skip_grub_config`. Nothing is written, so its value is what the layers ask for."""

    id, name = "bootloader:by_hand", KNOB_ID
    help = "Arguments that someone else adds to the kernel's command line"
    lag = "skip_grub_config is set, so add them to the boot loader yourself, and reboot"
    is_check = waits_for_boot = True

    def __init__(self, host: Host, words: Sequence[str]) -> None:
        self.host, self.words = host, words

    def read(self) -> str:
        return " ".join(self.words)

    def effective(self) -> str:
        booted = for_kernel(self.host.read_or("/proc/cmdline"))
        return " ".join(in_force_anywhere(self.words, booted))


class Arguments(Knob):
    kind = _Words()
    id = name = KNOB_ID
    help = "Arguments added to the kernel's command line"
    waits_for_boot = True
    persistent = True

    def __init__(self, host: Host, is_lenient: bool = False) -> None:
        self.host = host
        self.is_lenient = is_lenient

    def _menus(self, loader: loaders.Loader) -> list[str]:
        """List the files that the boot loader's programs make of the others."""
        host = self.host
        if not host.runs_programs:
            return []
        menus = [p for p in loader.menus if host.is_privileged or (host.mode(p) or 0) & 0o004]
        if loader.has_zipl and "root=" in host.read_or(_BOOT_MAP):
            menus.append(_BOOT_MAP)
        return menus

    def _marked_texts(self, loader: loaders.Loader) -> list[str]:
        files = [*(place.path for place in loader.places), *self._menus(loader)]
        files += [grub.SCRIPT, *systemd_boot.copies(self.host)]
        return list(filter(has_marker, (text_of(self.host, path) or "" for path in files)))

    def read(self) -> str:
        """Give what was last written while any trace is left, so that an undo takes the rest."""
        loader = loaders.find(self.host)
        if tried := record.read(self.host):
            return tried.words
        texts = self._marked_texts(loader)
        has_hook = any(place.path == loaders.HOOK for place in loader.places)
        if not (texts or (has_hook and self.host.exists(loaders.HOOK))):
            return UNSET
        written = known_values(self.host)
        in_files = (" ".join(own_words(text, written)) for text in texts)
        return next(filter(None, [*written[-1:], *in_files]), UNSET)

    def _lacking(self) -> list[str]:
        """List the files through which a later boot would not get the words."""
        host, value = self.host, self.read()
        if value == UNSET:
            return []
        loader, tried = loaders.find(host), record.read(host)
        if tried and tried.loader == systemd_boot.NAME:
            lacking = self._lacking_in_the_copy(value.split())
        else:
            lacking = self._lacking_in_the_files(loader, value.split(), tried)
        if loader.needs_hook and not loaders.is_hook_usable(host):
            lacking.append(loaders.HOOK)
        return lacking

    def _lacking_in_the_files(
        self, loader: loaders.Loader, words: list[str], tried: Probation | None
    ) -> list[str]:
        host, written = self.host, known_values(self.host)
        lacking = []
        for path, _, command_lines in loader.places:
            found = command_lines(text_of(host, path) or "") if command_lines else []
            if tried:
                is_grubs = command_lines is lines.grub_defaults
                found = [grub.as_tried(line, tried) for line in found if is_grubs]
            if not all(gives(line, words, written) for line in found):
                lacking.append(path)
        if tried and text_of(host, grub.SCRIPT) != grub.script(tried):
            lacking.append(grub.SCRIPT)
        for path in self._menus(loader):
            if not has_entry(text_of(host, path) or "", words, written, tried):
                lacking.append(path)
        return lacking

    def _lacking_in_the_copy(self, words: list[str]) -> list[str]:
        host = self.host
        options = (lines.options_of(host.read(path)) for path in systemd_boot.copies(host))
        has_them = any(gives(line, words, known_values(host)) for line in options)
        return [] if has_them else [f"the entry {ON_PROBATION}"]

    def _why_not_next(self) -> str:
        """Say why the next boot would lack the words."""
        host = self.host
        if tried := record.read(host):
            stage = probation.stage_of(host, loaders.find(host), tried)
            if stage == "running":  # The files may be on their way to holding them for good.
                return ""
            if stage == "failed":
                return f"they were on probation, and {probation.why_failed(host, tried)}"
            if stage == "lost":
                return f"{tried.loader} is no longer set to try them at the next boot"
        lacking = self._lacking()
        return f"a later boot would lack them: see {', '.join(lacking)}" if lacking else ""

    @property
    def lag(self) -> str:  # type: ignore[override]
        # A file that has lost them is drift, which no reboot would cure.
        return "" if self._why_not_next() else "takes effect at the next boot"

    def effective(self) -> str | None:
        written = self.read()
        if written == UNSET:
            return None
        booted = for_kernel(self.host.read_or("/proc/cmdline")) if self.lag else []
        return " ".join(in_force(written.split(), booted))

    def drift_note(self) -> str:
        return loaders.find(self.host).problem or self._why_not_next()

    def objection(self, before: str, after: str, planned: Mapping[str, str]) -> Objection | None:
        problem = loaders.find(self.host).problem
        if problem and after != UNSET:
            hint = "add the arguments by hand, and set skip_grub_config = true"
            return Objection(f"{problem}; {hint}", stops_all=not self.is_lenient)
        return None

    def remark(self, after: str) -> str:
        loader = loaders.find(self.host)
        if [place.path for place in loader.places if place.command_lines] == [KERNEL_CMDLINE]:
            return f"only {KERNEL_CMDLINE} is there to change, so install the kernel again"
        return self._decide(loader, _words_of(after)).remark

    def guards(self) -> Iterable[Guard]:
        return guards_of(self.host, self)

    def write(self, value: str) -> None:
        loader, words = loaders.find(self.host), _words_of(value)
        self._put(loader, words, probation.begun(self.host, words, self._decide(loader, words)))

    def write_for_good(self, value: str) -> None:
        """Write arguments with which a boot has completed."""
        self._put(loaders.find(self.host), _words_of(value), None)

    def write_for_new_kernel(self, value: str) -> None:
        """Write the files but not GRUB's menu, which the distribution remakes by itself."""
        host, loader, tried = self.host, loaders.find(self.host), record.read(self.host)
        words = tried.words if tried else _words_of(value)
        texts = writing.edited(host, loader, words, tried)
        if any(text != text_of(host, path) for path, text in texts.items()):
            known = writing.remembering(self._written(loader), words, tried)
            writing.put(host, loader._replace(menus=()), words, tried, known)
        # The default entry may be another now. An entry that has had its try gets no second.
        if tried and tried.loader == systemd_boot.NAME and systemd_boot.is_due(host):
            systemd_boot.choose(host, tried)

    def _decide(self, loader: loaders.Loader, words: str) -> probation.Decision:
        return probation.decide(self.host, loader, words, has_any=self.read() != UNSET)

    def _written(self, loader: loaders.Loader) -> list[str]:
        return known_values(self.host) or [
            " ".join(own_words(text))
            for text in (self.host.read_or("/proc/cmdline"), *self._marked_texts(loader))
        ]

    def _put(self, loader: loaders.Loader, words: str, tried: Probation | None) -> None:
        host = self.host

        def choose_entry() -> None:
            if tried and tried.loader == systemd_boot.NAME:
                systemd_boot.choose(host, tried)
            else:
                systemd_boot.forget(host)

        known = writing.remembering(self._written(loader), words, tried)
        writing.put(host, loader, words, tried, known, choose_entry)
        if not tried:
            # Last, so that until then a crash leaves a probation that the next boot can end.
            host.replace_file(paths.BOOT_PROBATION, None)
            grub.forget(host, loader)
