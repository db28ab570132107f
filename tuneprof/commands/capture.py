"""capture: a profile from the live settings."""

from __future__ import annotations

from typing import Literal

from tuneprof.engine.context import Context
from tuneprof.errors import Problem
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


def from_host(context: Context, everything: bool) -> Capture:
    sections: dict[str, list[Line]] = {}
    keys = []
    for plugin in context.registry.all():
        for name, values in plugin.capture(everything).items():
            held = {key: value for key, value in values.items() if can_hold(value)}
            sections[name] = [Line(key, value) for key, value in held.items()]
            keys += [
                CapturedKey(key, value, name, "kept" if key in held else "left-out")
                for key, value in values.items()
                if plugin.free_keys or plugin.option(key)
            ]
    summary = f"Captured from {context.host.uname[1]}"
    return Capture(profile_text(summary, sections), None, tuple(keys))
