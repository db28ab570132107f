"""[modules]: parameters of kernel modules."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Mapping, Sequence

from tuneprof.plugin import (
    UNSET,
    BadValueError,
    Collector,
    Copier,
    Host,
    Kind,
    Knob,
    Plugin,
    Section,
    Unsupported,
    boot_arguments,
    paths,
    quoted,
    units,
)
from tuneprof.plugin.dropin import HEADER, DropInKnob

OPTIONS_FILE = "/etc/modprobe.d/zz-tuneprof.conf"
LOAD_FILE = "/etc/modules-load.d/tuneprof.conf"
RELOAD = "+r"
_FOLDERS = ("/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib")
_NAME = r"[A-Za-z0-9_][A-Za-z0-9_-]*"
_SAME = {"y": "1", "n": "0"}


class Parameters(Kind):
    description = "module parameters"

    def parse(self, text: str, memory: units.Memory) -> str:
        words = text.removeprefix(RELOAD).split()
        for word in words:
            if not re.fullmatch(r"[\w.-]+(=[\w.,:;+/@%=\"-]*)?", word, re.ASCII):
                raise BadValueError(f"{quoted(word)} is not NAME=VALUE")
        if text.count('"') % 2:
            raise BadValueError("a quote is not closed, so it would swallow the next parameters")
        return " ".join([RELOAD, *words] if text.startswith(RELOAD) else words)


def _spelled(value: str) -> str:
    value = value.strip('"').lower()
    return str(int(value, 16)) if re.fullmatch(r"0x[0-9a-f]+", value) else _SAME.get(value, value)


def _later_files(host: Host) -> list[str]:
    """List the files that modprobe reads after tuneprof's."""
    own_name = OPTIONS_FILE.rpartition("/")[2]
    files = host.drop_ins(_FOLDERS, "modprobe.d/*.conf")
    return [path for path in files if path.rpartition("/")[2] > own_name]


def _later_values(host: Host) -> dict[str, tuple[str, str]]:
    """Give what modprobe passes after tuneprof's values, and from where, by MODULE.NAME."""
    words = []
    for path in _later_files(host):
        text = host.read_or(path).replace("\\\n", "")
        for module, options in re.findall(r"(?m)^[ \t]*options[ \t]+(\S+)(.*)", text):
            words += [(f"{module}.{word}", path) for word in options.split()]
    booted = boot_arguments.for_kernel(host.read_or("/proc/cmdline"))
    words += [(word, "the kernel command line") for word in booted]
    pairs = ((word.partition("="), place) for word, place in words)
    return {name.replace("-", "_"): (value, place) for (name, _, value), place in pairs}


class Module(DropInKnob):
    kind = Parameters()
    help = "The parameters that this module is loaded with"
    path = OPTIONS_FILE

    def __init__(self, host: Host, name: str, wanted: str = "") -> None:
        self.host, self.key, self.wanted = host, name.replace("-", "_"), wanted
        self.id, self.name = f"modules:{self.key}", f"{self.key}:parameters"
        self.folder = f"/sys/module/{self.key}"
        self._loaded_by_us = f"{paths.LOADED_MODULES}/{self.key}"
        self._reloads = False

    def is_private(self) -> bool:
        return True  # it may be a key, and once the file has gone nothing tells

    def parse(self, text: str) -> dict[str, str]:
        return dict(re.findall(r"^# (\w+) = ?(.*)$", text, re.MULTILINE))

    def render(self, entries: Mapping[str, str]) -> str:
        lines = []
        for name, value in entries.items():
            lines.append(f"# {name} = {value}")
            if words := value.removeprefix(RELOAD).strip():
                lines.append(f"options {name} {words}")
        return "\n".join(lines) + "\n"

    def lacks(self, value: str) -> str:
        if not self.host.has_module(self.key):
            return f"this kernel has no module {self.key}"
        words = value.removeprefix(RELOAD).split()
        if words and self.host.has_built_in(self.key):
            unmet = (
                w for w in words if self._in_force(w) != w or not self.host.exists(self.folder)
            )
            if listed := " ".join(f"{self.key}.{word}" for word in unmet):
                return f"it is built in, so put {listed} under [bootloader]"
        return ""

    def _overruled(self, value: str) -> dict[str, tuple[str, str]]:
        """Map each word that loses to a later one to that word and where it stands."""
        later, winners = self.host.once(_later_values), {}
        for word in value.split():
            name, _, ours = word.partition("=")
            theirs, place = later.get(f"{self.key}.{name.replace('-', '_')}", (ours, ""))
            if _spelled(theirs or "1") != _spelled(ours or "1"):
                winners[word] = f"{name}={theirs}".removesuffix("="), place
        return winners

    def _why_overruled(self, value: str) -> str:
        winners = self._overruled(value).values()
        return "; ".join(f"{place} wins, with {self.key}.{word}" for word, place in winners)

    @property
    def lag(self) -> str:  # type: ignore[override]
        value = self.wanted or self.read()
        if value.startswith(RELOAD):
            return self._why_overruled(value) or "waits for the next load if the module is in use"
        return self._why_overruled(value) or "takes effect when the module is next loaded"

    def remark(self, after: str) -> str:
        why = self._why_overruled(after)
        return "" if why == self.lag else why

    def _as_loaded(self, value: str) -> str:
        """Give what loading the module would make of the value."""
        winners = self._overruled(value)
        return " ".join(winners[word][0] if word in winners else word for word in value.split())

    def effective(self) -> str | None:
        written = self.read()
        if written == UNSET:
            return None
        loaded = self._as_loaded(written)
        # A value that is right only until the module is next loaded does not count.
        return self._live(written) if loaded == written else loaded

    def _live(self, written: str) -> str | None:
        if not self.host.runs_programs:
            return None
        if not (self.host.exists(self.folder) or self.host.has_built_in(self.key)):
            return "not loaded" if written.startswith(RELOAD) else None
        return " ".join(map(self._in_force, written.split()))

    def _in_force(self, word: str) -> str:
        # Not every parameter can be read back.
        name, _, value = word.partition("=")
        live = self.host.read_or(f"{self.folder}/parameters/{name.replace('-', '_')}", value)
        return word if _spelled(live) == _spelled(value or live) else f"{name}={live}"

    def write_batch(self, values: Mapping[Knob, str]) -> None:
        value = values[self]
        if value != UNSET and not self.wanted:  # an override, which is private
            self.file_mode = 0o600
        self._reloads = (self.read() if value == UNSET else value).startswith(RELOAD)
        super().write_batch(values)

    def activate(self, written: Sequence[Module]) -> None:
        host, value = self.host, self.read()
        names = [name for name, text in self.entries().items() if text.startswith(RELOAD)]
        host.replace_file(LOAD_FILE, HEADER + "\n".join(names) + "\n" if names else None)
        loaded = self._as_loaded(value)
        is_in_force = value != UNSET and self._live(loaded) == loaded
        if not (host.runs_programs and self._reloads) or is_in_force:
            return
        if not host.exists(self.folder):
            host.replace_file(self._loaded_by_us, host.boot_id)
        elif host.read_or(self._loaded_by_us) != host.boot_id and self._drives_a_device():
            host.replace_file(self._loaded_by_us, None)  # by now the host would load it anyway
        with contextlib.suppress(OSError):  # it is in use or built in, and so stays pending
            host.run(["modprobe", "-r", self.key])
        if value == UNSET and host.exists(self._loaded_by_us):
            host.replace_file(self._loaded_by_us, None)
        else:
            host.run(["modprobe", self.key], timeout=60)
            # udev names its devices and applies the host's own settings, which are the originals.
            with contextlib.suppress(OSError):
                host.run(["udevadm", "settle", "--timeout=10"])

    def _drives_a_device(self) -> bool:
        return bool(self.host.glob(f"{self.folder}/drivers/*/*/modalias"))

    def hard_to_undo(self, before: str, after: str) -> str:
        reloads = (before if after == UNSET else after).startswith(RELOAD)
        return "reloads the module" if reloads and self.host.exists(self.folder) else ""


class ModulesPlugin(Plugin):
    name = "modules"
    help = f"Parameters of kernel modules, kept in `{OPTIONS_FILE}`."
    free_keys = (
        "A key is a module, and its value is `NAME=VALUE ...`. Start the value with `+r` to "
        "also load the module, now and at boot. If it is loaded already with other values, "
        "and is not in use, it is then reloaded."
    )

    def wants(self, section: Section, out: Collector) -> None:
        for entry in section.entries.values():
            if re.fullmatch(_NAME, entry.key):
                module = Module(self.host, entry.key, entry.value)
                module.file_mode = 0o600 if out.may_be_secret(entry) else None
                out.want(module, entry)
            else:
                out.reject(entry, BadValueError("this cannot be the name of a module"))

    def knob(self, key: str) -> Knob:
        if not re.fullmatch(_NAME, key):
            raise Unsupported(f"there is no module {key}")
        return Module(self.host, key)

    def knobs(self) -> Iterable[Knob]:
        return map(self.knob, Module(self.host, "").entries())

    def snapshot(self, copier: Copier) -> None:
        copier.copy(OPTIONS_FILE, LOAD_FILE, *_later_files(self.host))


PLUGIN = ModulesPlugin
