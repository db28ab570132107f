"""Finds plugins, and imports each only when it is needed."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property
from importlib import import_module
from typing import Any

from tuneprof.errors import BadValueError, UsageError
from tuneprof.host import Host
from tuneprof.plugin.base import Plugin
from tuneprof.plugin.knob import Dormant, Knob, MissingKnob, Unsupported
from tuneprof.plugins import AROUND, BUILT_IN, INTERNAL, LEFT_OUT, PATH_OWNERS, WITH_HOST_FILES
from tuneprof.values import Goal

ENTRY_POINT_GROUP = "tuneprof.plugins"


class Registry:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.loaded: dict[str, Plugin] = {}
        # By knob id: the value from before tuneprof wrote it, or None if it has not.
        self.original_of: Callable[[str], str | None] = lambda id: None
        # By knob id: the goal that it was last given in this boot, and the line that gave it.
        self.applied: Callable[[str], tuple[Goal, str] | None] = lambda id: None

    def __getitem__(self, name: str) -> Plugin:
        if name not in self.loaded:
            self.loaded[name] = self._plugin_class(name)(self.host, self)
        return self.loaded[name]

    def __contains__(self, name: str) -> bool:
        return name in BUILT_IN or name in INTERNAL or name in self._third_party

    def names(self) -> list[str]:
        return [*BUILT_IN, *(name for name in self._third_party if name not in BUILT_IN)]

    def all(self) -> Iterable[Plugin]:
        return (self[name] for name in self.names())

    def with_rivals(self) -> Iterable[Plugin]:
        return (self[name] for name in WITH_HOST_FILES)

    def why_left_out(self, name: str) -> str:
        """Say why a section type that is known has no plugin."""
        return LEFT_OUT.get(name, "")

    def is_hook(self, key: str) -> bool:
        """May any section have this key? See `Plugin.around`."""
        return key in AROUND

    def of_hook(self, key: str) -> Plugin:
        return self[AROUND[key]]

    def _plugin_class(self, name: str) -> Any:
        if name in (*BUILT_IN, *INTERNAL):
            return import_module(f"tuneprof.plugins.{name}").PLUGIN
        try:
            return self._third_party[name].load()
        except Exception as error:
            raise UsageError(f"the plugin {name} cannot be loaded: {error!r}") from error

    @cached_property
    def _third_party(self) -> dict[str, Any]:
        from importlib.metadata import distributions

        points = (point for package in distributions() for point in package.entry_points)
        # Of two copies of a package, the first on the path is the one that is imported.
        return {p.name: p for p in reversed(list(points)) if p.group == ENTRY_POINT_GROUP}

    def knob(self, id: str, name: str = "") -> Knob:
        """Rebuild a knob from its id. `name` is what it was last called."""
        plugin, _, key = id.partition(":")
        try:
            if plugin not in self:
                raise Dormant(f"the plugin {plugin} is not installed")
            knob = self[plugin].knob(key)
        except Unsupported as why:
            missing = MissingKnob(id, name or id, why)
            if plugin in self.loaded and (option := self[plugin].option(name.rpartition(":")[2])):
                missing.kind = option.kind  # so that its values keep their units
            return missing
        except (UsageError, BadValueError) as error:
            return MissingKnob(id, name or id, Dormant(error.message))
        if name and not knob.device:  # the user's spelling stays; a device's name may be stale
            knob.name = name
        return knob

    def untuned(self, knob: Knob) -> str:
        """Give what the knob would hold without tuneprof. Raises as `Knob.read` does.

        A profile whose meaning rested on the live value would depend on the profile before it.
        """
        original = self.original_of(knob.id)
        return knob.original(knob.read()) if original is None else original

    def at_path(self, path: str) -> Knob:
        """Give the one knob for a kernel file, whichever plugin owns it."""
        for prefix, part, owner in PATH_OWNERS:
            if path.startswith(prefix) and part in path and (knob := self[owner].at_path(path)):
                return knob
        raise BadValueError(f"{path} is not under /proc/sys or /sys")


def knob_by_id(host: Host, id: str) -> Knob:
    """Rebuild a knob for another's guard, which may be in another plugin."""
    return host.once(Registry).knob(id)
