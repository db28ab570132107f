"""Readers of the formats in which each line stands alone."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable

from tuneprof.commands.drafting import Form
from tuneprof.commands.inventory import programs
from tuneprof.commands.inventory.statement import (
    LONGEST_LINE,
    OTHER,
    TOO_LONG,
    Acts,
    Deed,
    Statement,
    idle,
    is_kernel_file,
    logical_lines,
    malformed,
    reach_of,
    sets,
    unclear,
    under_condition,
    writes,
)
from tuneprof.errors import BadValueError, Source, quoted
from tuneprof.plugins.limits.items import ITEMS, SIDES
from tuneprof.plugins.sysctl.catalogue import EXCLUDE, key_of, path_of
from tuneprof.profile.text import unquote

LineReader = Callable[[str], list[Deed]]
TMPFILES_LINE = r"([fFwdDevqQpLcbCxXrRzZtThHaA][-+!=~^$?]*)\s+(\"[^\"]*\"|[/%]\S*)(.*)"
LIMITS_LINE = r"(\S+)\s+(soft|hard|-)\s+([a-z]+)\s+(-?\w+)\s*(#.*)?"
# Boot arguments that tune. A word with a dot is a module's parameter.
_ARGUMENTS = """transparent_hugepage hugepages hugepagesz default_hugepagesz numa numa_balancing
    isolcpus nohz nohz_full rcu_nocbs rcu_nocb_poll irqaffinity elevator idle intel_pstate
    amd_pstate mitigations nosmt skew_tick tsc clocksource nosoftlockup nowatchdog nmi_watchdog
    preempt pcie_aspm iommu intel_iommu amd_iommu maxcpus nr_cpus threadirqs""".split()
_NOT_MODULES = (
    "rd",
    "systemd",
    "udev",
    "plymouth",
    "vconsole",
    "locale",
    "luks",
    "tuneprof",
    "net",
)


def read(text: str, path: str, reader: LineReader, joins: bool = False) -> list[Statement]:
    return [
        deed.at(Source(path, lines[0]), line, lines)
        for lines, line in logical_lines(text, "#;", joins)
        for deed in (reader(line) if len(line) <= LONGEST_LINE else [TOO_LONG])
    ]


def sysctl(line: str) -> list[Deed]:
    key, has_value, value = (part.strip() for part in line.partition("="))
    try:
        if not has_value and re.fullmatch(r"-\s*/?\w+([./][\w:@-]+)+", key):
            return [sets(Form("sysctl", EXCLUDE, key_of(path_of(key[1:].strip()))))]
        if not has_value or key == EXCLUDE or not re.fullmatch(r"[^\s\[#;][^\s#]*", key):
            return [malformed(f"{quoted(line)} is not `key = value`")]
        optional = "-" if key.startswith("-") else ""
        name = optional + key_of(path_of(key.removeprefix("-")))
    except BadValueError as error:
        return [malformed(error.message)]
    # There are no comments after a value, but the kernel stops reading once it has its numbers.
    return [sets(Form("sysctl", name, re.sub(r"^([-\d\s]*\d)\s+[#;].*", r"\1", value)))]


def tmpfiles(line: str) -> list[Deed]:
    parts = re.fullmatch(TMPFILES_LINE, line)
    if parts is None:
        return [malformed("this is not a tmpfiles.d line")]
    kind, path, fields = parts[1], unquote(parts[2]), parts[3].split(None, 4)
    if kind[0] not in "wfF" or not is_kernel_file(path):
        return [OTHER]
    if len(fields) < 5:
        return [malformed("it has no value: four fields, such as `- - - -`, come before that")]
    if kind[0] == "f" and "+" not in kind:
        return [idle("`f` writes only to a file that it has made; `w` writes to one that is there")]
    value = re.sub(r"\\x20|\\t|\\n$", " ", fields[4])
    if kind.rstrip("-!") != "w" or re.search(r"[%\\{]", path + value) or set(fields[:3]) != {"-"}:
        return [unclear("only a plain `w PATH - - - - VALUE` is translated", reach_of(path))]
    return [writes(path, value)]


def first_for_each_path(statements: list[Statement]) -> list[Statement]:
    """In tmpfiles.d the first line for a path wins, and the others are passed over."""
    first: dict[str, Source] = {}

    def judged(line: Statement) -> Statement:
        winner = first.setdefault(line.text.split()[1], line.source) if line.effect else line.source
        is_passed_over = winner != line.source
        return under_condition(line, Acts.NO, f"{winner} replaces it") if is_passed_over else line

    return list(map(judged, statements))


def sysfs_conf(line: str) -> list[Deed]:
    key, has_value, value = (part.strip() for part in line.partition("#")[0].partition("="))
    if key.startswith(("mode ", "owner ")):
        return [OTHER]
    if not (has_value and re.fullmatch(r"[^\s/]\S*", key)):
        return [malformed("this is not `path = value`, with a path below /sys")]
    return [writes(f"/sys/{key}", value)]


def modprobe(line: str) -> list[Deed]:
    verb, *words = line.partition(" #")[0].split()
    if verb in ("alias", "blacklist", "install", "remove", "softdep", "weakdep"):
        return [OTHER]
    if verb != "options" or len(words) < 2:
        return [malformed("this is not `options MODULE NAME=VALUE`")]
    return [sets(Form("modules", words[0].replace("-", "_"), " ".join(words[1:])))]


def limit(line: str) -> list[Deed]:
    parts = re.fullmatch(LIMITS_LINE, line, re.IGNORECASE)
    if parts is None:
        return [malformed("this is not `USER soft|hard ITEM VALUE`")]
    domain, side, item, value = parts[1], *map(str.lower, parts.groups()[1:4])
    if item not in ITEMS:
        return [Deed(why_not=f"[limits] does not manage {item}")]
    sides = SIDES if side == "-" else [side]
    return [sets(Form("limits", f"{name}_{item}", value, (("users", domain),))) for name in sides]


def boot_argument(word: str) -> Deed:
    name = word.partition("=")[0]
    is_parameter = (
        re.fullmatch(r"\w[\w-]*\.[\w./-]+", name) and name.split(".")[0] not in _NOT_MODULES
    )
    return (
        sets(Form("bootloader", "cmdline", word)) if name in _ARGUMENTS or is_parameter else OTHER
    )


def boot_arguments(line: str) -> list[Deed]:
    """Read a bare command line, or a line of GRUB's defaults."""
    if re.match(r"(export )?GRUB_", line):
        name, value = _assignment(line)
        line = value if re.fullmatch(r"GRUB_CMDLINE_LINUX(_DEFAULT)?\+?", name) else ""
    return list(map(boot_argument, line.split())) or [OTHER]


def grub_defaults(text: str, path: str) -> list[Statement]:
    """Read the arguments, of which an assignment cancels the earlier ones of its variable."""
    statements = read(text, path, boot_arguments)
    last = {
        name: line.source
        for line in statements
        if (name := _assignment(line.text)[0]).startswith("GRUB_")
        and "+" not in name
        and "$" not in line.text
    }
    return [
        under_condition(line, Acts.NO, f"{last[name]} replaces it")
        if last.get(name := _assignment(line.text)[0], line.source) > line.source
        else line
        for line in statements
    ]


def cpupower(line: str) -> list[Deed]:
    name, value = _assignment(line)
    option = {"max_speed": "max_freq", "min_speed": "min_freq", "perf_bias": "energy_perf_bias"}
    option |= {key: key for key in ("governor", "max_freq", "min_freq")}
    if name == "CPUPOWER_START_OPTS" and value:
        return programs.deeds_of(["cpupower", *value.split()], None)
    if name.lower() in option and value and (value != "0" or "bias" in name.lower()):
        return [sets(Form("cpu", option[name.lower()], value))]
    return [OTHER]


def irqbalance(line: str) -> list[Deed]:
    name, value = _assignment(line)
    if name == "IRQBALANCE_BANNED_CPULIST" and value:
        return [sets(Form("irqbalance", "banned_cpus", value))]
    if name in ("IRQBALANCE_BANNED_CPUS", "IRQBALANCE_ARGS", "IRQBALANCE_ONESHOT") and value:
        return [Deed(why_not=f"[irqbalance] has no counterpart of {name}")]
    return [OTHER]


def _assignment(line: str) -> tuple[str, str]:
    name, _, value = line.removeprefix("export ").partition("=")
    try:
        return name.strip(), " ".join(shlex.split(value, comments=True))
    except ValueError:
        return name.strip(), ""
