"""Which tuning this host has booted with, and how often newer tuning has been tried.

A file of its own, so that it counts even when the journal is lost or damaged.
"""

from __future__ import annotations

import json
import zlib
from typing import Any

from tuneprof.errors import JournalError, reason_of
from tuneprof.host import Host, files
from tuneprof.journal.state import Rulings, Tuning, rulings_from_json, tuning_from_json
from tuneprof.journal.store import FOLDER
from tuneprof.profile.library import Layers
from tuneprof.tuples import NamedTuple

PATH = f"{FOLDER}/boots.json"
MOST_FAILED = 2  # so the third boot falls back; one alone may be a power cut
_REMEMBERED = 64


class Booted(NamedTuple):
    """A tuning as text, with its rulings and the values that a boot wrote for it."""

    text: str = json.dumps(Tuning(None, {}))
    rulings: Rulings = Rulings()
    values: frozenset[str] | None = None  # None if they were not recorded

    @property
    def tuning(self) -> Tuning:
        return tuning_from_json(self.text)

    @property
    def digest(self) -> str:
        of_values = "" if self.values is None else "/" + _digest("\n".join(sorted(self.values)))
        return _digest(self.text) + of_values

    def vouches_for(self, other: Booted) -> bool:
        """The same text can write more: a line that was left out may be forced, or fit, by now."""
        if self.text != other.text:
            return False
        if self.values is None or other.values is None:
            return other.rulings.forced.items() <= self.rulings.forced.items()
        return other.values <= self.values

    def is_same_attempt(self, other: Booted) -> bool:
        """Not by the values, which depend on the devices that a boot happens to find."""
        return (self.text, self.rulings) == (other.text, other.rulings)


def _digest(text: str) -> str:
    return f"{len(text)}-{zlib.crc32(text.encode(errors='surrogateescape')):08x}"


class Boots(NamedTuple):
    good: Booted = Booted()  # the last with which a boot completed
    proven: tuple[str, ...] = ()  # the digests of earlier ones that did
    tried: Booted = Booted()  # what the newest boot began with
    boot_id: str = ""
    failed: int = 0  # boots that began with `tried`, and have not completed

    def has_booted_with(self, booted: Booted) -> bool:
        if booted.digest in self.proven or self.good.vouches_for(booted):
            return True
        by_text = Booted(booted.text)
        return by_text.digest in (*self.proven, Booted().digest) and by_text.vouches_for(booted)

    def must_fall_back(self, booted: Booted) -> bool:
        has_failed = self.tried.is_same_attempt(booted) and self.failed >= MOST_FAILED
        return has_failed and not self.has_booted_with(booted)

    def begun(self, booted: Booted, boot_id: str) -> Boots:
        earlier = self.failed if self.tried.is_same_attempt(booted) else 0
        failed = 0 if self.has_booted_with(booted) else earlier + 1
        return self._replace(tried=booted, boot_id=boot_id, failed=failed)

    def completed(self) -> Boots:
        proven = tuple(dict.fromkeys([self.good.digest, *self.proven]))[:_REMEMBERED]
        good = self.tried
        if good.is_same_attempt(self.good) and good.values and self.good.values:
            good = good._replace(values=good.values | self.good.values)
        return Boots(good, proven, good, self.boot_id)


def as_booted(tuning: Tuning, rulings: Rulings, values: frozenset[str] | None = None) -> Booted:
    # Who may see the variables says nothing about a boot.
    layers = tuning.layers and tuning.layers[: Layers._fields.index("public_variables")]
    return Booted(json.dumps([layers, tuning.overrides], sort_keys=True), rulings, values)


def _row(booted: Booted) -> list[Any]:
    values = None if booted.values is None else sorted(booted.values)
    return [booted.text, *booted.rulings, values]


def _from_row(row: list[Any]) -> Booted:
    values = row[3] if len(row) > 3 else None
    return Booted(
        row[0], rulings_from_json(row[1:3]), None if values is None else frozenset(values)
    )


def read(host: Host) -> Boots | None:
    """None if there is no record, or none that can be read."""
    try:
        good, proven, tried, boot_id, failed = json.loads(files.read_bytes(host.real(PATH)))
        good, tried = _from_row(good), _from_row(tried)
        good.tuning  # noqa: B018
        return Boots(good, tuple(proven), tried, boot_id, int(failed))
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None


def write(host: Host, boots: Boots) -> None:
    row = [_row(boots.good), boots.proven, _row(boots.tried), boots.boot_id, boots.failed]
    try:
        host.replace_file(PATH, json.dumps(row), 0o600)
    except OSError as error:
        raise JournalError(f"cannot write {host.real(PATH)}: {reason_of(error)}") from error
