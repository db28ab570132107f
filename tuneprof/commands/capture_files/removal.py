"""Proves which lines a boot can do without, once it has the profile.

The profile must have the values that the host has now. tuneprof sets them early in the boot, so
no line that stays may then change them. A line that came before tuneprof needs only the first:
whatever follows it has been seen to leave it alone.
"""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

from tuneprof.commands.capture import Removable, Staying
from tuneprof.commands.capture_files.evidence import Evidence
from tuneprof.commands.capture_files.reading import Line, namesakes
from tuneprof.commands.inventory import BEFORE_THE_BOOT_UNIT, jobs
from tuneprof.commands.inventory.statement import Acts, reach_of
from tuneprof.engine.context import Context
from tuneprof.errors import Source
from tuneprof.plugin import Host, Want
from tuneprof.plugins.limits import domains
from tuneprof.plugins.sysctl.catalogue import path_of

Span = tuple[str, range]  # lines of a file that can only go together
_IN_FILES = ("limits.d", "modprobe.d")  # tuneprof's own file takes their place
_EXPECTED = ("limits.conf", "sysctl.conf", "sysfs.conf", "crontab")
_READ_BY_NEW_INTERFACES = (
    r"sysctl:net\.(core\.default_qdisc|ipv6\.conf\.(default|all)\.|ipv.\.neigh\.default\.(?!gc_t))"
)
_OF_NETWORK_MANAGERS = r"/proc/sys/net/ipv./(conf/|ip_forward)|.*/(mtu|tx_queue_len)$"
_NOT_THE_ADMINISTRATORS = r"/(usr/(?!local/)|lib/|run/)"
_RUNS_PROGRAMS = ("unit", "init.d", "rc.local", "cron")


def judged(
    context: Context, lines: Sequence[Line], profile: Mapping[str, Want]
) -> tuple[tuple[Removable, ...], tuple[Staying, ...]]:
    """Give the captured lines that can go, and those that must stay, with the reasons."""
    proof = _Proof(context, lines, profile)
    while proof.has_found_more_that_stay():
        pass
    going: dict[str, set[int]] = {}
    staying: dict[tuple[str, str], set[int]] = {}
    for line in proof.captured:
        file, numbers = span = _span(line)
        if why := proof.reasons.get(span):
            staying.setdefault((file, why), set()).update(numbers)
        else:
            going.setdefault(file, set()).update(numbers)
    return (
        tuple(Removable(f, tuple(sorted(n)), f in proof.whole) for f, n in going.items()),
        tuple(Staying(f, tuple(sorted(n)), why) for (f, why), n in staying.items()),
    )


def _span(line: Line) -> Span:
    return line.statement.source.file, line.statement.lines


class _Proof:
    def __init__(
        self, context: Context, lines: Sequence[Line], profile: Mapping[str, Want]
    ) -> None:
        self._context, self._profile, self._evidence = context, profile, Evidence(context)
        self._lines = lines
        self.captured = [line for line in lines if line.is_captured and line.is_named]
        self._winners = {id: line for line in self.captured for id in line.wants}
        self._used = _used_by_others(context.host, lines)
        self._wanted = _named_by(lines, "Wants|Upholds") | self._used
        self._limits = _limits_by_rank(lines)
        self.reasons: dict[Span, str] = {}  # why each stays
        self.whole: set[str] = set()
        files = {line.statement.source.file: line for line in self.captured}
        of_file = {file: self._why_file_stays(line) for file, line in files.items()}
        self._needed = {file for file, line in files.items() if self._is_needed(line)}
        for line in self.captured:
            self._keep(line, of_file[line.statement.source.file] or self._why_unproved(line))
        for line in lines:
            if not line.is_captured and line.statement.role not in ("frame", "support"):
                self._keep(line, "it stands with a part that is not captured")

    def _keep(self, line: Line, why: str) -> None:
        if why:
            self.reasons.setdefault(_span(line), why)

    def _why_file_stays(self, line: Line) -> str:
        if not line.path_on_host:
            return "nothing is seen to read this file at boot"
        if re.match(_NOT_THE_ADMINISTRATORS, self._context.host.resolve(line.path_on_host)):
            return "a package or a program made this file, and would make it again"
        if hidden := namesakes(line.statement.source.file)[1]:
            return f"this file hides {hidden[0]}"
        if line.kind == "multipath.conf":
            return "it covers a new LUN before tuneprof does, and the initramfs may have a copy"
        if line.kind in ("cpupower", "irqbalance"):
            return "its service would then use its own default"
        return ""

    def _is_needed(self, line: Line) -> bool:
        """Would something miss the file itself, even if it were empty?"""
        file, host = line.statement.source.file, self._context.host
        if os.path.islink(file) or os.path.basename(file) in _EXPECTED:
            return True
        return host.resolve(line.path_on_host) in self._used or os.path.basename(file) in self._used

    def _why_unproved(self, line: Line) -> str:
        wants = [want for want in line.wants.values() if not want.status]
        if line.doubt or not wants:
            return line.doubt or "it sets nothing on this host now, so nothing shows what it does"
        if line.kind in _IN_FILES:
            return self._why_order_matters(wants) if line.kind == "limits.d" else ""
        for id in (want.knob.id for want in wants):
            if id not in self._profile or not self._evidence.agrees(self._profile[id]):
                return f"the host is not seen to have the profile's {line.wants[id].knob.name}"
            if re.match(_READ_BY_NEW_INTERFACES, id) and not self._is_late(line):
                return "an interface takes it up when it appears, which may be before tuneprof runs"
            if not self._is_late(self._winners[id]):
                continue
            if not self._context.host.is_privileged:
                return "only root can read all that may set it later"
            if any(re.match(_OF_NETWORK_MANAGERS, path) for path in _paths(line.wants[id])):
                return "a network manager may set it after tuneprof, and before this line"
        return ""

    def _why_order_matters(self, wants: Collection[Want]) -> str:
        """A login may be in two groups or ranges, and then the later line counts."""
        for want in wants:
            domain, _, item = want.knob.name.rpartition(":")
            peers = self._limits[item, domains.rank(domain)]
            if len(peers) > 1 and not (
                domains.is_name(domain) and all(map(domains.is_name, peers))
            ):
                return "its place among the lines for other groups or ranges may count"
        return ""

    def _is_late(self, line: Line) -> bool:
        if line.kind == "sysctl.d":
            return self._context.config.rivals_win and line.path_on_host.startswith(
                ("/etc/", "/run/")
            )
        return line.kind not in (*BEFORE_THE_BOOT_UNIT, *_IN_FILES)

    def has_found_more_that_stay(self) -> bool:
        """A line that stays may keep others, so this is asked until it finds none."""
        known = len(self.reasons)
        going = [line for line in self.captured if _span(line) not in self.reasons]
        self.whole = {line.statement.source.file for line in going} - self._needed
        self.whole -= {file for file, _ in self.reasons}
        self._keep_what_the_rest_needs(going)
        staying = _Staying(self._evidence)
        for line in self._lines:
            if _span(line) in self.reasons and self._may_act(line):
                staying.add(line, self._is_late(line))
        for line in going:
            for want in line.wants.values() if line.kind not in _IN_FILES else ():
                rival = staying.with_side_effect_of(want, self._profile)
                if not rival and self._is_late(self._winners[want.knob.id]):
                    rival = staying.changing(want)
                if rival:
                    advice = "mend or remove that line, and capture again"
                    self._keep(line, f"without it, {rival} might decide the setting; {advice}")
        return len(self.reasons) > known

    def _may_act(self, line: Line) -> bool:
        """A unit that is not enabled may be started by another. A timed job acts as it did."""
        is_read = (
            not line.place.inactive
            or (line.kind == "unit" and self._may_be_started(line))
            or (line.kind == "sysctl.d" and self._is_late(line))
        )
        statement = line.statement
        return bool(
            is_read
            and line.path_on_host
            and statement.acts != Acts.NO
            and statement.recurs != "timer"
        )

    def _may_be_started(self, line: Line) -> bool:
        """Distributions ship many units that nothing starts."""
        return line.place.unit in self._wanted or not re.match(
            _NOT_THE_ADMINISTRATORS, line.place.path
        )

    def _keep_what_the_rest_needs(self, going: Sequence[Line]) -> None:
        """Check the lines that would go from a file, or a unit, of which the rest stays."""
        pinned = {_span(line) for line in self._lines if line.statement.role == "support"}
        starts = [line for line in self._lines if _is_start(line)]
        still_start = {line.place.unit for line in starts if _span(line) in self.reasons}
        files_of_unit: dict[str, set[str]] = {}
        for line in self._lines:
            if line.kind == "unit" and f"/{line.place.unit}" in line.path_on_host:
                files_of_unit.setdefault(line.place.unit, set()).add(line.statement.source.file)
        for line in going:
            unit = line.place.unit
            if (
                _is_start(line)
                and unit not in still_start
                and not files_of_unit.get(unit, {""}) <= self.whole
            ):
                self._keep(line, "the rest of the unit needs a command")
            if line.statement.source.file in self.whole:
                continue
            if _span(line) in pinned:
                self._keep(line, "other lines may rest on it")
            # If it fails now, that may be what stops the commands after it.
            is_seen = all(map(self._evidence.agrees, line.wants.values()))
            if line.kind in _RUNS_PROGRAMS and not is_seen:
                self._keep(line, "nothing shows whether it succeeds, and so what runs after it")


def _used_by_others(host: Host, lines: Sequence[Line]) -> set[str]:
    """List the files that a line runs or loads, and the units that another requires."""
    used = {host.resolve(path) for line in lines for path in line.statement.calls[:1]}
    used |= _named_by(lines, "Requi|BindsTo")
    return used | set(map(os.path.basename, host.glob("/etc/systemd/system/*.requires/*")))


def _named_by(lines: Sequence[Line], directives: str) -> set[str]:
    texts = (line.statement.text for line in lines if line.kind == "unit")
    return {
        u for text in texts if re.match(directives, text) for u in text.partition("=")[2].split()
    }


def _is_start(line: Line) -> bool:
    statement = line.statement
    is_command = jobs.key_of(statement) == "ExecStart" and not statement.text.endswith("=")
    return (
        line.kind == "unit" and is_command and statement.acts != Acts.NO and bool(line.path_on_host)
    )


def _limits_by_rank(lines: Sequence[Line]) -> dict[tuple[str, int], set[str]]:
    """List the domains that have a line, by its side and item, and by their rank."""
    by_rank: dict[tuple[str, int], set[str]] = {}
    for want in (want for line in lines if line.kind == "limits.d" for want in line.wants.values()):
        domain, _, item = want.knob.name.rpartition(":")
        by_rank.setdefault((item, domains.rank(domain)), set()).add(domain)
    return by_rank


class _Staying:
    """What the lines that stay may do to a setting."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._setting: dict[str, Source] = {}
        self._changing: dict[str, Source] = {}  # late, and not to the value that it has now
        self._reach: dict[str, Source] = {}

    def add(self, line: Line, is_late: bool) -> None:
        source = line.statement.source
        self._setting |= dict.fromkeys(line.wants, source)
        if not is_late:
            return
        self._reach |= dict.fromkeys(line.statement.reach, source)
        if not line.wants:  # The kernel may well take what a profile cannot say.
            for form in (f for f in line.statement.effect if f.section in ("sysctl", "sysfs")):
                path = path_of(form.key.removeprefix("-")) if form.section == "sysctl" else form.key
                self._reach |= dict.fromkeys(reach_of(path), source)
        for id, want in line.wants.items():
            self._changing |= dict.fromkeys(_disturbed(want), source)
            if not (want.status or self._evidence.agrees(want)):
                self._changing[id] = source

    def changing(self, want: Want) -> Source | None:
        paths = _paths(want)
        reaching = (
            source
            for glob, source in self._reach.items()
            if not paths or any(fnmatchcase(path, glob) for path in paths)
        )
        return self._changing.get(want.knob.id) or next(reaching, None)

    def with_side_effect_of(self, want: Want, profile: Collection[str]) -> Source | None:
        """Find a line whose setting this write resets, so that their order counts."""
        for id in _disturbed(want):
            if source := (self._changing if id in profile else self._setting).get(id):
                return source
        return None


def _disturbed(want: Want) -> Iterator[str]:
    if want.goal and not (want.status or want.knob.persistent):
        yield from (knob.id for knob in want.knob.disturbs(want.goal.value))


def _paths(want: Want) -> list[str]:
    """List the files through which a setting is written, if they are known."""
    knob = want.knob
    if knob.id.startswith("sysctl:"):
        return [path_of(key) for key in (knob.id.partition(":")[2], *knob.aliases)]
    if path := getattr(knob, "path", ""):
        return [path, "/proc/sys/vm/nr_hugepages"] if path.endswith("/nr_hugepages") else [path]
    return []
