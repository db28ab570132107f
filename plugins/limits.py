"""[limits]: the resource limits of login sessions, as pam_limits sets them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence

from tuneprof.plugin import (
    TEXT,
    UNSET,
    BadValueError,
    Collector,
    Copier,
    Entry,
    Guard,
    Harm,
    Host,
    Knob,
    Objection,
    Option,
    Plugin,
    Section,
    Unsupported,
    guards,
    is_glob,
    is_integer,
    knob_by_id,
    quoted,
    units,
)
from tuneprof.plugin.dropin import DropInKnob
from tuneprof.plugins.sysctl.usage import LIMITS_FILES
from tuneprof.plugins.unit.options import INFINITY, Limit, size_of

OWN_FILE = "/etc/security/limits.d/zz-tuneprof.conf"
SIDES = ("soft", "hard")
UNLIMITED = ("unlimited", "infinity", "-1")
_DOMAIN = r"\*|@?\w[\w.@$\\-]*|@?[0-9]*:[0-9]*"
# The unit, the least with which a login still works, and what it is.
ITEMS = {
    "nofile": (units.COUNT, 256, "Files that a process may have open"),
    "nproc": (units.COUNT, 64, "Processes and threads of the user"),
    "memlock": (units.KIB, 0, "Memory that a process may lock"),
    "stack": (units.KIB, 512, "A process's stack"),
    "core": (units.KIB, 0, "A core dump"),
    "data": (units.KIB, 64 << 10, "A process's data"),
    "as": (units.KIB, 256 << 10, "A process's address space"),
    "fsize": (units.KIB, 1 << 10, "A file that a process writes"),
    "msgqueue": (units.BYTES, 0, "POSIX message queues"),
    "sigpending": (units.COUNT, 0, "Queued signals"),
    "rtprio": (units.NUMBER, 0, "The highest real-time priority"),
}


class _Limit(Limit):
    def __init__(self, item: str) -> None:
        super().__init__(ITEMS[item][0], 0)
        self.item, self.own = item, "0"
        self.description = self.description.replace(INFINITY, "unlimited")
        if item == "nofile":
            self.description = "integer"

    def parse(self, text: str, memory: units.Memory) -> str:
        if text.strip() not in UNLIMITED:
            number = units.parse(text, self.unit, memory)
            if not 0 <= number < 2**53:
                raise BadValueError(
                    f"{quoted(text)} is out of range", "write unlimited for no limit"
                )
            return str(number)
        if self.item == "nofile":  # an older pam_limits then refuses the login
            raise BadValueError("open files cannot be unlimited", "write a number, such as 1048576")
        return INFINITY

    def show(self, value: str) -> str:
        return "unlimited" if value == INFINITY else super().show(value)


def entries_in(text: str) -> dict[str, str]:
    """By `DOMAIN SIDE ITEM`; a later line wins."""
    found = {}
    for words in (line.partition("#")[0].split() for line in text.splitlines()):
        if len(words) >= 4:
            domain, side, item, value = words[0], *map(str.lower, words[1:4])
            for each in SIDES if side == "-" else [side]:
                found[f"{domain} {each} {item}"] = INFINITY if value in UNLIMITED else value
    return found


def _of_others(host: Host) -> tuple[dict[str, str], dict[str, tuple[str, str]]]:
    """What the files before tuneprof's say, and what those after it say, with the file."""
    before: dict[str, str] = {}
    after: dict[str, tuple[str, str]] = {}
    for path in (
        path for pattern in LIMITS_FILES for path in host.glob(pattern) if path != OWN_FILE
    ):
        entries = entries_in(host.read_or(path))
        if path < OWN_FILE:
            before |= entries
        else:
            after |= {key: (value, path) for key, value in entries.items()}
    return before, after


class LimitKnob(DropInKnob):
    path = batch = OWN_FILE
    is_contained = True

    def __init__(self, host: Host, domain: str, side: str, item: str) -> None:
        self.host, self.domain, self.item = host, domain, item
        self.key = f"{domain} {side} {item}"
        self.name = f"{domain}:{side}_{item}"
        self.id, self.help = f"limits:{self.name}", ITEMS[item][2]
        self.kind = kind = _Limit(item)
        kind.own = host.once(_of_others)[0].get(self.key, "0")

    def parse(self, text: str) -> dict[str, str]:
        return entries_in(text)

    def render(self, entries: Mapping[str, str]) -> str:
        return "".join(
            f"{key} {text.replace(INFINITY, 'unlimited')}\n" for key, text in entries.items()
        )

    def _later_file(self) -> tuple[str, str] | None:
        return self.host.once(_of_others)[1].get(self.key)

    def fault(self) -> str:
        later = self._later_file()
        is_beaten = later and self.read() not in (later[0], UNSET)
        return f"{later[1]} is read later, and sets {later[0]}" if later and is_beaten else ""

    def objection(self, before: str, after: str, planned: Mapping[str, str]) -> Objection | None:
        """pam_limits cuts a soft limit down to the hard one, and says nothing."""
        soft, hard = (LimitKnob(self.host, self.domain, side, self.item) for side in SIDES)
        wanted, cap = planned.get(soft.id, UNSET), hard._in_force(planned.get(hard.id, UNSET))
        if after == UNSET or not all(
            is_integer(each) or each == INFINITY for each in (wanted, cap)
        ):
            return None
        if size_of(wanted) <= size_of(cap):
            return None
        shown = f"{self.kind.show(wanted)} would be cut to the hard limit, {self.kind.show(cap)}"
        return Objection(f"the soft limit of {shown}", forceable=True)

    def _in_force(self, own: str) -> str:
        """With this in tuneprof's file."""
        if later := self._later_file():
            return later[0]
        return self.host.once(_of_others)[0].get(self.key, UNSET) if own == UNSET else own

    def remark(self, after: str) -> str:
        return "for new logins"

    def guards(self) -> Iterable[Guard]:
        if least := ITEMS[self.item][1]:
            yield guards.at_least(self, least, "a login would fail")
        if self.item == "nofile":
            yield Guard(
                "nr_open", [self, knob_by_id(self.host, "sysctl:fs.nr_open")], _over_nr_open
            )


def _over_nr_open(values: Sequence[str]) -> Harm | None:
    if not all(map(is_integer, values)) or (excess := size_of(values[0]) - int(values[1])) <= 0:
        return None
    return Harm(f"a login would fail, as fs.nr_open is {values[1]}", "raise that too", excess)


class LimitsPlugin(Plugin):
    name = "limits"
    help = (
        f"Limits of login sessions, kept in `{OWN_FILE}`. They reach new logins, and no service: "
        "see `[unit]` for those. An option sets the soft and the hard limit. With `soft_` or "
        "`hard_` before it, as in `soft_nofile`, it sets only that one."
    )
    selectors = (
        Option(
            "users", TEXT, "Names, `@GROUP`, or `*` for every user who has no entry of their own"
        ),
    )
    options = tuple(Option(item, _Limit(item), help) for item, (_, _, help) in ITEMS.items())
    guarded = {
        "nofile": "Under 256, or over fs.nr_open",
        "nproc, stack, data, as, fsize": "Under 64, 512 KiB, 64 MiB, 256 MiB and 1 MiB",
    }

    def option(self, key: str) -> Option | None:
        return super().option(re.sub(r"^(soft|hard)_", "", key))

    def wants(self, section: Section, out: Collector) -> None:
        settings = self.settings(section)
        if "users" not in section.entries:
            for _, entry in settings[:1]:
                out.reject(entry, BadValueError("no user is named", "add users = NAME"))
            return
        for domain in self._domains(section.entries["users"], out):
            for option, entry in settings:
                sides = [side for side in SIDES if entry.key.startswith(side)]
                for side in sides or SIDES:
                    out.want(LimitKnob(self.host, domain, side, option.name), entry, weak=not sides)

    def _domains(self, entry: Entry, out: Collector) -> Iterable[str]:
        words = entry.value.replace(",", " ").split()
        for word in words or [""]:
            if re.fullmatch(_DOMAIN, word, re.ASCII):
                yield word
            else:
                out.reject(entry, BadValueError(f"{quoted(word)} cannot name a user or a group"))

    def knob(self, key: str) -> Knob:
        parts = re.fullmatch(rf"({_DOMAIN}):(soft|hard)_({'|'.join(ITEMS)})", key, re.ASCII)
        if parts is None:
            raise Unsupported(f"[limits] has no setting {key}")
        return LimitKnob(self.host, *parts.groups())

    def knobs(self) -> Iterable[Knob]:
        """Those that tuneprof's drop-in sets."""
        keys = (key.split() for key in entries_in(self.host.read_or(OWN_FILE)))
        return [LimitKnob(self.host, *key) for key in keys if key[2] in ITEMS]

    def named(self, pattern: str) -> list[Knob]:
        try:
            return super().named(pattern) or ([] if is_glob(pattern[1:]) else [self.knob(pattern)])
        except Unsupported:
            return []

    def snapshot(self, copier: Copier) -> None:
        copier.copy(*LIMITS_FILES)


PLUGIN = LimitsPlugin
