"""All that a snapshot holds, as named values that can be compared."""

from __future__ import annotations

import fnmatch
import re
import zlib
from collections.abc import Iterator

from tuneprof import units
from tuneprof.commands.diff.side import Side
from tuneprof.engine import describe, layering
from tuneprof.engine.context import Context
from tuneprof.errors import Problem, Source
from tuneprof.host import files, identity, mounts
from tuneprof.host.snapshot import SnapshotHost
from tuneprof.journal.state import State
from tuneprof.plugin import Knob
from tuneprof.plugins.sysctl.catalogue import NOT_SETTINGS
from tuneprof.profile.layer import Layer, labels_of, stem_of

Sides = dict[str, Side]
_CONFIGURATION = ("/etc", "/boot", "/usr", "/lib", "/run/sysctl.d", "/run/udev/rules.d")
_NOT_A_SETTING = re.compile("|".join(map(fnmatch.translate, NOT_SETTINGS)))
_ORIGINAL = "original:"


def contents_of_both(a: str, b: str) -> tuple[Sides, Sides, tuple[Problem, ...]]:
    """What either snapshot is without, because only root could read it, is left out of both."""
    hosts = SnapshotHost(a), SnapshotHost(b)
    closed = {path for host in hosts for path in host.manifest.lacking}
    for host in hosts:
        host.manifest.lacking |= closed
    left, right = (_Contents(Context(host)) for host in hosts)
    unknown = left.unknown | right.unknown
    # Where only one host manages a setting, its layers differ, and that is said once.
    unknown |= {id for id in left.sides.keys() ^ right.sides.keys() if id.startswith(_ORIGINAL)}
    warnings = []
    if closed:
        message = f"what only root could read is not compared, such as {min(closed)}"
        warnings.append(Problem(Source(a), message, code="lacking"))
    if not all(host.manifest.entries for host in hosts) and left.has_state != right.has_state:
        unknown |= {id for id in (*left.sides, *right.sides) if id.startswith("tuning:")}
        message = "one snapshot is from a release that kept no layers, so those are not compared"
        warnings.append(Problem(Source(b if left.has_state else a), message, code="lacking"))
    sides = ({i: s for i, s in c.sides.items() if i not in unknown} for c in (left, right))
    return next(sides), next(sides), tuple(warnings)


class _Contents:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.sides: Sides = {}
        self.unknown: set[str] = set()
        state = context.read_state()
        self.has_state = state.is_tuned or bool(state.records)
        for name, text in _facts(context):
            self._add(f"host:{name}", name, text)
        self._add_tuning(state)
        for plugin in context.registry.all():
            for knob in plugin.knobs():
                self._add_knob(knob)
        for id in state.records:
            self._add_knob(context.registry.knob(id))
        self._add_kernel_files()
        self._add_configuration()

    def _add(self, id: str, name: str, value: str, text: str = "") -> None:
        if value:
            self.sides[id] = Side(name, value, text or value, "")

    def _add_knob(self, whole: Knob) -> None:
        for knob in whole.parts():
            if knob.id in self.sides or _NOT_A_SETTING.match(knob.name):
                continue
            reading = self._context.live(knob)
            if reading.status == "error":
                self.unknown.add(knob.id)
            elif (value := reading.in_force) is not None:
                self.sides[knob.id] = Side(knob.name, value, describe.shown(knob, value), "")

    def _add_kernel_files(self) -> None:
        """Add the files that only [sysfs] names. One that cannot be written may be a counter."""
        host = self._context.host
        for path in host.walk("/sys"):
            if (host.mode(path) or 0) & 0o200 and host.link_target(path) is None:
                self._add_knob(self._context.registry.at_path(path))

    def _add_configuration(self) -> None:
        host = self._context.host
        folders = dict.fromkeys(map(host.resolve, _CONFIGURATION))
        for path in (path for folder in folders for path in host.walk(folder)):
            try:
                if (text := host.read(path)) and "/lib/modules/" not in path:
                    self._add(f"file:{path}", path, _summary(text))
            except OSError:
                self.unknown.add(f"file:{path}")

    def _add_tuning(self, state: State) -> None:
        registry, layers = self._context.registry, state.all_layers
        self._add("tuning:layers", "layers", " ".join(labels_of(layers)))
        waiting = labels_of(state.staged.layers) or ["none"] if state.staged.boot_id else []
        self._add("tuning:next-boot", "layers at the next boot", " ".join(waiting))
        for row, layer in zip(layering.listed(state), layers):
            end = row.until or row.unit
            self._add(f"tuning:end:{row.name}", f"end of {row.name}", end or "")
            self._add_layer(row.name, layer)
        for label, layer in zip(labels_of(state.staged.layers), state.staged.layers):
            self._add_layer(f"{label} at the next boot", layer)
        for id, override in state.overrides_now.items():
            text = describe.shown_goal(registry.knob(id, override.name), override.goal)
            self._add(f"tuning:override:{id}", f"override of {override.name}", text)
        for id, record in state.records.items():
            if record.original is not None:
                text = describe.shown(registry.knob(id, record.name), record.original)
                name = f"original of {record.name}"
                self.sides[_ORIGINAL + id] = Side(name, record.original, text, "")

    def _add_layer(self, label: str, layer: Layer) -> None:
        for name, value in layer.variables.items():
            self._add(f"tuning:variable:{label}.{name}", f"variable {label}.{name}", value)
        # Not by path, since the built-in profiles are elsewhere with each Python.
        texts = [text for _, text in sorted((stem_of(p), t or "") for p, t in layer.texts.items())]
        if texts:
            self._add(f"tuning:text:{label}", f"stored text of {label}", _summary("".join(texts)))
        else:
            self.unknown.add(f"tuning:text:{label}")


def _summary(text: str) -> str:
    return f"{len(text.splitlines()):,} lines, CRC {zlib.crc32(files.encoded(text)):08x}"


def _facts(context: Context) -> Iterator[tuple[str, str]]:
    host = context.host
    yield "distribution", " ".join(filter(None, identity.distribution(host)))
    yield "kernel", host.uname[2]
    yield "architecture", host.uname[4]
    yield "boot arguments", host.read_or("/proc/cmdline")
    yield "machine", " ".join(filter(None, identity.maker(host)))
    yield "online CPUs", host.read_or("/sys/devices/system/cpu/online")
    # MemTotal moves a little from boot to boot.
    size = round(host.meminfo().get("MemTotal", 0) / (1 << 28)) << 28
    yield "memory", units.show_size(size)
    for point, mount in mounts.by_point(host).items():
        if mount.device.startswith("/dev/") and mount.filesystem != "squashfs":
            yield f"mount {point}", f"{mount.filesystem} {','.join(mount.options)}"
