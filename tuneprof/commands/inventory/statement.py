"""What a line of another program's file does, in a profile's terms."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from enum import IntEnum
from typing import Literal, TypeVar

from tuneprof.commands.drafting import Form
from tuneprof.errors import Source
from tuneprof.host.base import KERNEL_TREES
from tuneprof.plugins.sysctl.catalogue import key_of
from tuneprof.tuples import NamedTuple

# In the order in which they act at boot.
Kind = Literal[
    "cmdline", "modprobe.d", "sysctl.d", "tmpfiles.d", "udev", "multipath.conf", "limits.d",
    "sysfs.conf", "cpupower", "irqbalance", "unit", "init.d", "rc.local", "saptune", "TuneD",
    "cron",
]  # fmt: skip
# A `frame`, such as `[Service]`, does nothing by itself. Nor does a `support`, such as a variable
# or a label, but other lines may rest on it.
Role = Literal["tunes", "other", "frame", "support", "malformed"]
Recurs = Literal["", "hotplug", "change", "timer"]
LONGEST_LINE = 4096
UNKNOWN = "\0"  # in place of text that only running the script would tell
ANYTHING = ("*",)
NEEDS_RUNNING = "its words are only known when it runs"
# By name, since such a file may well be gone once it has been written.
ACTIONS = """delete remove rescan scan bind unbind issue_lip uevent compact compact_memory
    drop_caches flush sync_action new_id remove_id new_device delete_device drivers_probe tasks
    cgroup.procs cgroup.threads""".split()
ACTS = "it is an action, which a profile would do only once"


class Acts(IntEnum):
    """Whether a line does what it says."""

    NO = 0
    MAYBE = 1
    YES = 2


class Translation(NamedTuple):
    forms: tuple[Form, ...]
    note: str = ""


class Statement(NamedTuple):
    source: Source
    text: str
    role: Role = "tunes"
    effect: tuple[Form, ...] = ()  # what it sets on this host as it is now
    why_not: str = ""  # why no profile can stand in for it
    acts: Acts = Acts.YES
    reach: tuple[str, ...] = ()  # globs of the kernel files that it may write, beyond `effect`
    calls: tuple[str, ...] = ()  # a file that it runs or loads, and the arguments
    translations: tuple[Translation, ...] = ()  # best first, if `effect` would miss new devices
    lines: range = range(0)  # those that can only be removed together with it
    recurs: Recurs = ""


class Deed(NamedTuple):
    """The part of a statement that does not depend on where it stands."""

    role: Role = "tunes"
    effect: tuple[Form, ...] = ()
    why_not: str = ""
    acts: Acts = Acts.YES
    reach: tuple[str, ...] = ()
    calls: tuple[str, ...] = ()
    translations: tuple[Translation, ...] = ()

    def at(self, source: Source, text: str, lines: range = range(0)) -> Statement:
        return Statement(source, text, *self, lines or range(source.line, source.line + 1))


OTHER = Deed("other", why_not="it is not translated")
FRAME, SUPPORT = Deed("frame"), Deed("support")
Line = TypeVar("Line", Deed, Statement)


def idle(why: str) -> Deed:
    return Deed(why_not=why, acts=Acts.NO)


def unclear(why: str, reach: tuple[str, ...] = ()) -> Deed:
    return Deed(why_not=why, acts=Acts.MAYBE, reach=reach)


def under_condition(line: Line, acts: Acts, why: str = "") -> Line:
    """Make the line no surer to act than what leads to it."""
    if acts >= line.acts or line.role not in ("tunes", "other"):
        return line
    if acts == Acts.NO:
        return line._replace(acts=acts, why_not=why or "it does not run at boot on this host")
    why = line.why_not or why or "it runs only under a condition that is not followed"
    return line._replace(acts=acts, why_not=why)


def malformed(why: str) -> Deed:
    return Deed("malformed", why_not=why)


def sets(*forms: Form) -> Deed:
    return Deed(effect=forms)


def is_kernel_file(path: str) -> bool:
    return posixpath.normpath(path).startswith(KERNEL_TREES)


def reach_of(path: str) -> tuple[str, ...]:
    """Give a glob for all the spellings of a path. A queue's files reset one another."""
    top = "/proc/sys/" if path.startswith("/proc/sys/") else "/sys/" if path[:1] == "/" else ""
    if "/queue/" in path and not path.endswith("/read_ahead_kb"):
        return ("/sys/*/queue/*",)
    return (f"{top}*{posixpath.basename(path).rpartition(UNKNOWN)[2]}",)


def writes(path: str, value: str) -> Deed:
    # After a link, as in /sys/block, `..` is not the folder that the text suggests.
    is_roundabout = ".." in path.split("/")
    path, value = posixpath.normpath(path), value.strip()
    if path.lstrip("/").startswith(UNKNOWN):
        why = "the file that it writes is only known when it runs"
        return Deed("other", why_not=why, reach=reach_of(path.lstrip("/")))
    if not is_kernel_file(path):
        return OTHER
    if posixpath.basename(path) in ACTIONS:
        return Deed(why_not=ACTS)
    if UNKNOWN in path + value:
        return unclear(NEEDS_RUNNING, reach_of(path))
    if is_roundabout:
        return unclear("a path with .. is not followed", reach_of(path))
    if re.match(r"\+|-(?![0-9]+(\s|$))", value) and path.startswith("/sys/"):
        return Deed(why_not="it adds to a list, or takes from one", reach=reach_of(path))
    if path.startswith("/proc/irq/"):
        return Deed(why_not="interrupts are numbered anew at each boot; use [irq]")
    if path.startswith("/proc/sys/"):
        return sets(Form("sysctl", key_of(path), value))
    return sets(Form("sysfs", path, value))


def logical_lines(
    text: str, comments: str = "#", joins: bool = False
) -> Iterator[tuple[range, str]]:
    """Yield all but blanks and comments. With `joins`, a final backslash continues a line."""
    parts: list[str] = []
    first = 0
    for number, line in enumerate([*text.split("\n"), ""], 1):
        line = line.strip()
        if line.startswith(tuple(comments)):
            continue
        first = first if parts else number
        if joins and line.endswith("\\"):
            parts.append(line[:-1])
            continue
        whole, parts = " ".join([*parts, line]).strip(), []
        if whole:
            yield range(first, number + 1), whole


TOO_LONG = malformed(f"the line is over the limit of {LONGEST_LINE:,} characters")
