"""Knobs that are kept in a file of tuneprof's own, which another program reads."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from tuneprof.host import Host
from tuneprof.plugin.knob import UNSET, BatchedKnob, Knob

Own = TypeVar("Own", bound="DropInKnob")
HEADER = "# Written by tuneprof, which replaces or removes this file as its profiles change.\n"


def text_of(host: Host, path: str) -> str | None:
    try:
        return host.read(path)
    except (FileNotFoundError, NotADirectoryError):
        return None


def change_files(
    host: Host,
    texts: Mapping[str, str | None],
    activate: Callable[[], None] = lambda: None,
    mode: int | None = None,
) -> None:
    """Write these files (None removes one) and put them in force; if that fails, put them back.

    `mode` is that of a new file, and the most that an existing one keeps.
    """
    old = {path: text_of(host, path) for path in texts}

    def write(path: str, text: str | None) -> None:
        if text is not None and host.exists(path):
            host.rewrite_file(path, text, mode or 0o7777)
        else:
            host.replace_file(path, text, mode or 0o644)
        if text is None and path.startswith("/etc/systemd/"):
            host.remove_if_empty(path.rpartition("/")[0])

    changed = [path for path in texts if texts[path] != old[path]]
    try:
        for path in changed:
            write(path, texts[path])
        activate()
    except OSError:
        for path in reversed(changed):
            with contextlib.suppress(OSError):
                write(path, old[path])
        raise


def _last_parsed(host: Host) -> dict[str, tuple[str, dict[str, str]]]:
    return {}


class DropInKnob(BatchedKnob):
    """One entry, `key`, of the file at `path`. The file goes when its last entry does."""

    persistent = True
    path: str
    key: str
    file_mode: int | None = None  # as `change_files` takes it

    def __init__(self, host: Host) -> None:
        self.host = host

    def parse(self, text: str) -> dict[str, str]:
        raise NotImplementedError

    def render(self, entries: Mapping[str, str]) -> str:
        raise NotImplementedError

    def activate(self: Own, written: Sequence[Own]) -> None:
        """Make the other program take up the batch's files. Raises OSError."""

    def entries(self) -> Mapping[str, str]:
        """Read the file each time, but parse it once for all its knobs."""
        text, known = text_of(self.host, self.path) or "", self.host.once(_last_parsed)
        if self.path not in known or known[self.path][0] != text:
            known[self.path] = text, self.parse(text)
        return known[self.path][1]

    def read(self) -> str:
        return self.entries().get(self.key, UNSET)

    def write_batch(self, values: Mapping[Knob, str]) -> None:
        knobs = [knob for knob in values if isinstance(knob, DropInKnob)]
        by_path = {knob.path: knob for knob in knobs}
        entries = {path: dict(knob.entries()) for path, knob in by_path.items()}
        old = {path: text_of(self.host, path) for path in by_path}
        for knob in knobs:
            entries[knob.path][knob.key] = values[knob]
        texts = {}
        for knob in by_path.values():
            kept = {key: value for key, value in entries[knob.path].items() if value != UNSET}
            texts[knob.path] = HEADER + knob.render(dict(sorted(kept.items()))) if kept else None
        try:
            mode = min(filter(None, (knob.file_mode for knob in knobs)), default=None)
            change_files(self.host, texts, lambda: self.activate(knobs), mode)
        except OSError:
            if old != texts:  # the program may have taken up part of what is now taken back
                with contextlib.suppress(OSError):
                    self.activate(knobs)
            raise
