"""The knob of a file under /sys that both an option and a [sysfs] line can set."""

from __future__ import annotations

from tuneprof.plugin.base import Option, Plugin
from tuneprof.plugin.knob import FileKnob


class NamedFile(FileKnob):
    """Its id is that of the [sysfs] line, so a file keeps its journal when it gains an option."""

    is_exact = is_contained = True

    def __init__(self, plugin: Plugin, option: Option) -> None:
        name = f"{plugin.name}:{option.name}"
        id = f"sysfs:{option.path}"
        super().__init__(plugin.host, id, name, option.path, option.kind, option.help)
        self.registry = plugin.registry
