"""capture: a profile from the live settings."""

from __future__ import annotations

from typing import Literal

from tuneprof.commands.lint.keys import fate_if_obsolete
from tuneprof.engine.context import Context
from tuneprof.errors import Problem, Source
from tuneprof.plugin import Entry, Section
from tuneprof.profile.writing import Line, can_hold, profile_text
from tuneprof.tuples import NamedTuple


class CapturedKey(NamedTuple):
    """A key is `excluded` from globs, or `replaced` by a later one."""

    key: str
    value: str
    source: str
    outcome: Literal["kept", "optional", "excluded", "replaced", "left-out"]
    note: str = ""


class Removable(NamedTuple):
    """Lines that the profile makes needless."""

    file: str
    lines: tuple[int, ...]
    whole: bool  # nothing else in the file does anything


class Staying(NamedTuple):
    """Lines that are captured, but without which a boot might end differently."""

    file: str
    lines: tuple[int, ...]
    reason: str


class Capture(NamedTuple):
    text: str
    path: str | None
    keys: tuple[CapturedKey, ...]
    warnings: tuple[Problem, ...] = ()
    removable: tuple[Removable, ...] = ()
    private: bool = False  # some of it comes from a file that not every user can read
    staying: tuple[Staying, ...] = ()


def why_obsolete(section: str, key: str) -> str:
    """Say what became of a key that the kernel has given up, in the words of `lint`."""
    nowhere = Source("")
    fate = fate_if_obsolete(Section(section, section, nowhere, {}), Entry(key, "", nowhere))
    return fate[0] if fate and section in ("sysctl", "scheduler") else ""


def from_host(context: Context, everything: bool) -> Capture:
    sections: dict[str, list[Line]] = {}
    keys = []
    for plugin in context.registry.all():
        for name, values in plugin.capture(everything).items():
            lines = sections[name] = []
            for key, value in values.items():
                obsolete = why_obsolete(plugin.name, key)
                if is_held := can_hold(value):
                    lines.append(Line(key, value, obsolete, is_off=bool(obsolete)))
                if plugin.free_keys or plugin.option(key):
                    captured = CapturedKey(key, value, name, "left-out", obsolete)
                    is_kept = is_held and not obsolete
                    keys.append(captured._replace(outcome="kept") if is_kept else captured)
    summary = f"Captured from {context.host.uname[1]}"
    return Capture(profile_text(summary, sections), None, tuple(keys))
