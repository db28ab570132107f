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
    quoted,
    units,
)
from tuneprof.plugin.dropin import HEADER, DropInKnob

OPTIONS_FILE = "/etc/modprobe.d/zz-tuneprof.conf"
LOAD_FILE = "/etc/modules-load.d/tuneprof.conf"
RELOAD = "+r"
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
        return " ".join([RELOAD] * text.startswith(RELOAD) + words)


def _spelled(value: str) -> str:
    value = value.strip('"').lower()
    return str(int(value, 16)) if re.fullmatch(r"0x[0-9a-f]+", value) else _SAME.get(value, value)


class Module(DropInKnob):
    kind = Parameters()
    help = "The parameters that this module is loaded with"
    path = OPTIONS_FILE

    def __init__(self, host: Host, name: str) -> None:
        self.host, self.key = host, name.replace("-", "_")
        self.id, self.name = f"modules:{self.key}", f"{self.key}:parameters"
        self.folder = f"/sys/module/{self.key}"
        self.lag = "takes effect when the module is next loaded"
        self._loaded_by_us = f"/run/tuneprof/modules/{self.key}"
        self._reloads = False

    def parse(self, text: str) -> dict[str, str]:
        return dict(re.findall(r"^# (\w+) = ?(.*)$", text, re.MULTILINE))

    def render(self, entries: Mapping[str, str]) -> str:
        lines = []
        for name, value in entries.items():
            words = value.removeprefix(RELOAD).strip()
            lines += [f"# {name} = {value}", *([f"options {name} {words}"] if words else [])]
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

    def effective(self) -> str | None:
        written = self.read()
        if written == UNSET or not self.host.runs_programs:
            return None
        if not (self.host.exists(self.folder) or self.host.has_built_in(self.key)):
            return "not loaded" if written.startswith(RELOAD) else None
        return " ".join(map(self._in_force, written.split()))

    def _in_force(self, word: str) -> str:
        """Not every parameter can be read back."""
        name, _, value = word.partition("=")
        live = self.host.read_or(f"{self.folder}/parameters/{name.replace('-', '_')}", value)
        return word if _spelled(live) == _spelled(value or live) else f"{name}={live}"

    def write_batch(self, values: Mapping[Knob, str]) -> None:
        value = values[self]
        self._reloads = (self.read() if value == UNSET else value).startswith(RELOAD)
        super().write_batch(values)

    def activate(self, written: Sequence[Module]) -> None:
        host, value = self.host, self.read()
        names = [name for name, each in self.entries().items() if each.startswith(RELOAD)]
        host.replace_file(LOAD_FILE, HEADER + "\n".join(names) + "\n" if names else None)
        if not (host.runs_programs and self._reloads) or self.effective() == value:
            return
        if not host.exists(self.folder):
            host.replace_file(self._loaded_by_us, "")
        with contextlib.suppress(OSError):  # it is in use or built in, and so stays pending
            host.run(["modprobe", "-r", self.key])
        if value == UNSET and host.exists(self._loaded_by_us):
            host.replace_file(self._loaded_by_us, None)
        else:
            host.run(["modprobe", self.key], timeout=60)
            # udev names its devices and applies the host's own settings, which are the originals.
            with contextlib.suppress(OSError):
                host.run(["udevadm", "settle", "--timeout=10"])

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
                out.want(Module(self.host, entry.key), entry)
            else:
                out.reject(entry, BadValueError("this cannot be the name of a module"))

    def knob(self, key: str) -> Knob:
        if not re.fullmatch(_NAME, key):
            raise Unsupported(f"there is no module {key}")
        return Module(self.host, key)

    def knobs(self) -> Iterable[Knob]:
        return map(self.knob, Module(self.host, "").entries())

    def snapshot(self, copier: Copier) -> None:
        copier.copy(OPTIONS_FILE, LOAD_FILE)


PLUGIN = ModulesPlugin
