"""Which tuning this host has booted with, and how often newer tuning has been tried.

A file of its own, so that it counts even when the journal is lost or damaged.
"""

from __future__ import annotations

import json
import zlib

from tuneprof.errors import JournalError, reason_of
from tuneprof.host import Host, files
from tuneprof.journal.state import Tuning, tuning_from_json
from tuneprof.journal.store import FOLDER
from tuneprof.tuples import NamedTuple
from tuneprof.values import Goal

PATH = f"{FOLDER}/boots.json"
MOST_FAILED = 2  # so the third boot falls back; one alone may be a power cut
_REMEMBERED = 64


class Booted(NamedTuple):
    """A tuning as text, with the goals that were forced."""

    text: str = json.dumps(Tuning(None, {}))
    forced: dict[str, Goal] = {}

    @property
    def tuning(self) -> Tuning:
        return tuning_from_json(self.text)

    @property
    def digest(self) -> str:
        return f"{len(self.text)}-{zlib.crc32(self.text.encode()):08x}"


class Boots(NamedTuple):
    good: Booted = Booted()  # the last with which a boot completed
    proven: tuple[str, ...] = ()  # the digests of earlier ones that did
    tried: Booted = Booted()  # what the newest boot began with
    boot_id: str = ""
    failed: int = 0  # boots that began with `tried`, and have not completed

    def has_booted_with(self, booted: Booted) -> bool:
        return booted.digest in (*self.proven, self.good.digest, Booted().digest)

    def must_fall_back(self, booted: Booted) -> bool:
        return self.tried.text == booted.text and self.failed >= MOST_FAILED

    def begun(self, booted: Booted, boot_id: str) -> Boots:
        earlier = self.failed if self.tried.text == booted.text else 0
        failed = 0 if self.has_booted_with(booted) else earlier + 1
        return self._replace(tried=booted, boot_id=boot_id, failed=failed)

    def completed(self) -> Boots:
        proven = tuple(dict.fromkeys([self.good.digest, *self.proven]))[:_REMEMBERED]
        return Boots(self.tried, proven, self.tried, self.boot_id)


def as_booted(tuning: Tuning, forced: dict[str, Goal]) -> Booted:
    return Booted(json.dumps(tuning, sort_keys=True), forced)


def read(host: Host) -> Boots | None:
    """None if there is no record, or none that can be read."""
    try:
        good, proven, tried, boot_id, failed = json.loads(files.read_bytes(host.real(PATH)))
        good, tried = (Booted(t, {id: Goal(*g) for id, g in f.items()}) for t, f in (good, tried))
        good.tuning  # noqa: B018
        return Boots(good, tuple(proven), tried, boot_id, int(failed))
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None


def write(host: Host, boots: Boots) -> None:
    try:
        host.replace_file(PATH, json.dumps(boots), 0o600)
    except OSError as error:
        raise JournalError(f"cannot write {host.real(PATH)}: {reason_of(error)}") from error
