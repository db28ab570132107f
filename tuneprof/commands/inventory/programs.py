"""What a command would set, told from its words. Nothing is run."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Sequence

from tuneprof.commands.drafting import Form
from tuneprof.commands.inventory.statement import (
    ANYTHING,
    FRAME,
    NEEDS_RUNNING,
    OTHER,
    UNKNOWN,
    Deed,
    Translation,
    reach_of,
    sets,
    unclear,
    writes,
)
from tuneprof.errors import BadValueError
from tuneprof.host.block import Disks
from tuneprof.plugin import Host, is_glob
from tuneprof.plugins.sysctl.catalogue import EXCLUDE, path_of
from tuneprof.plugins.sysctl.files import MAIN_FILE

OF_THE_KERNEL = r"/sys\b|\b(sysctl|blockdev|cpupower)\b"
EVERY_SYSCTL_FILE = "--system"
SHELLS = ("sh", "bash", "dash", "ksh", "zsh")
_WRAPPERS = ("sudo", "exec", "command", "env", "nohup")
_IDLE = (":", "true", "sleep")
_READ_AHEAD, _CPUS = ("/sys/*/read_ahead_kb",), ("/sys/devices/system/cpu/*",)
_LINKS = ("/sys/*/mtu", "/sys/*/tx_queue_len")
# Programs that tune when they are given these words, what does their job, and their reach.
_TUNERS: dict[str, tuple[str, str, tuple[str, ...]]] = {
    "ethtool": (r" (-[KGCLAsXN]|--(set-\S+|offload|coalesce|pause|features|change)) ", "[net]", ()),
    "hdparm": (r" -[aBSWQM] ?[0-9]", "[disk]", (*_READ_AHEAD, "/sys/*/queue_depth")),
    "tuned-adm": (r" profile \S", "`tuneprof migrate`", ANYTHING),
    "taskset": (r" -\w*p", "[scheduler]", ()),
    "chrt": (r" -\w*p", "[scheduler]", ()),
    "x86_energy_perf_policy": (r" \w", "[cpu]", _CPUS),
    "cpufreq-set": (r" -", "[cpu]", _CPUS),
    "cpupower": (r" (frequency-set|idle-set|set) ", "[cpu]", _CPUS),
    "hugeadm": (r" --(pool|thp|set)", "[hugepages]", ("*hugepage*", "/proc/sys/*")),
    "ifconfig": (r" (mtu|txqueuelen) ", "[sysfs]", _LINKS),
    "ip": (r" set .*(mtu|txqueuelen|txqlen) ", "[sysfs]", _LINKS),
    "blockdev": (r" --setf?ra ", "[disk]", _READ_AHEAD),
    "modprobe": (r" \w+=", "[modules]", ()),
    "mount": (r"\bremount\b", "[mounts]", ()),
    "systemctl": (r" (re)?start .*systemd-sysctl", "[sysctl]", ("/proc/sys/*",)),
}
# Programs that may write the files that they are given, or run other programs.
_MAY_WRITE = """dd cp sed awk perl python python3 xargs find eval su runuser timeout nice ionice
    flock time busybox trap""".split()


def unwrapped(argv: Sequence[str]) -> list[str]:
    """Drop `sudo`, `env NAME=VALUE` and their kin from the start of a command."""
    words = list(argv)
    while words and (posixpath.basename(words[0]) in _WRAPPERS or re.match(r"\w+=", words[0])):
        del words[0]
    return words


def script_of(argv: Sequence[str]) -> str | None:
    """Give the text after `sh -c`."""
    words = unwrapped(argv)
    is_shell = len(words) > 2 and posixpath.basename(words[0]) in SHELLS
    return words[2] if is_shell and re.fullmatch(r"-[a-z]*c[a-z]*", words[1]) else None


def printed_by(argv: Sequence[str]) -> str:
    program, *words = unwrapped(argv) or [""]
    program = posixpath.basename(program)
    if program == "echo":
        words = words[1:] if words[:1] == ["-n"] else words
        if words and re.fullmatch(r"-[neE]+", words[0]):
            return UNKNOWN  # One shell takes it for an option, and another prints it.
        text = " ".join(words)
    elif program == "printf" and words and len(re.findall("%[sd]", words[0])) == len(words) - 1:
        text = words[0]
        for word in words[1:]:
            text = re.sub(r"%[sd]", word.replace("\\", "\\\\"), text, count=1)
        text = text.removesuffix("\\n").replace("\\t", " ")
    else:
        return UNKNOWN
    is_plain = not re.search(r"[\\\n]", text.strip()) and not (program == "printf" and "%" in text)
    return text if is_plain else UNKNOWN


def deeds_of(argv: Sequence[str], host: Host | None, piped: str = UNKNOWN) -> list[Deed]:
    """Say what one program does, without its redirections. `piped` is its input."""
    path, *words = unwrapped(argv) or [":"]
    program, text = posixpath.basename(path), f" {' '.join(words)} "
    if program == "tee":
        files = (word for word in words if not word.startswith("-") and word != "/dev/null")
        return [writes(f if f[:1] == "/" else f"{UNKNOWN}/{f}", piped) for f in files] or [FRAME]
    if program == "sysctl":
        return _sysctl(words) or [OTHER]
    if UNKNOWN not in text:
        deeds = _blockdev(words, host) if program == "blockdev" else []
        if deeds := _READERS[program](words) if program in _READERS else deeds:
            return deeds
    if program in _TUNERS and re.search(_TUNERS[program][0], text):
        _, section, reach = _TUNERS[program]
        why = f"this use of {program} is not translated; {section} does its job"
        return [unclear(NEEDS_RUNNING if UNKNOWN in text else why, reach)]
    may_write = program in (*_MAY_WRITE, *SHELLS) or not re.fullmatch(r"\w[\w.-]*", program)
    if may_write and re.search(OF_THE_KERNEL, text):
        return [unclear("it may write a setting, in a way that is not translated", ANYTHING)]
    if program in (*SHELLS, ".", "source") and words:
        path, *words = words
    if program in _IDLE:
        return [FRAME]
    return [OTHER._replace(calls=(path, *words) if path[:1] == "/" and UNKNOWN not in path else ())]


def _sysctl(words: Sequence[str]) -> list[Deed]:
    text, only = " ".join(words), ""
    if pattern := re.search(r"(?:^| )(?:-r|--pattern)[ =](\S+)", text):
        text, only = text.replace(pattern[0], ""), pattern[1]
    if loads := re.search(r"(?:^| )(-[eq]*[pf] ?|--load[= ]?|--system)(.*)", text):
        files = [word for word in loads[2].split() if not re.fullmatch("-[eq]+", word)]
        files = [EVERY_SYSCTL_FILE] if loads[1] == EVERY_SYSCTL_FILE else files or [MAIN_FILE]
        is_plain = re.fullmatch(r"\^?([\w.]|\[\w+\])*(\([\w|]+\))?", only)
        if is_plain and all(
            re.fullmatch(rf"/[\w./-]+|{EVERY_SYSCTL_FILE}", file) for file in files
        ):
            return [
                Deed(why_not="it loads sysctl files again", calls=(file, only)) for file in files
            ]
        return [unclear("which file it loads is not followed", ("/proc/sys/*",))]
    pairs = (word.partition("=") for word in words if not word.startswith("-"))
    return [
        _sysctl_pair(key.strip(), value.strip() if has_value else UNKNOWN)
        for key, has_value, value in pairs
        if key != EXCLUDE and (has_value or (UNKNOWN in key and "-n" not in words))
    ]


def _sysctl_pair(key: str, value: str) -> Deed:
    try:
        path = path_of(key)
    except BadValueError:
        return OTHER
    if is_glob(key):  # Versions of sysctl differ in this.
        return unclear("a glob in sysctl's arguments is not translated", reach_of(path))
    return writes(path, value)


def _blockdev(words: Sequence[str], host: Host | None) -> list[Deed]:
    parts = re.fullmatch(r"(?:-[qv] )?--setra ([0-9]{1,12})((?: /dev/\S+)+)", " ".join(words))
    if parts is None:
        return []
    size = str(int(parts[1]) // 2)  # it counts sectors
    return [_read_ahead(device, size, host) for device in parts[2].split()]


def _read_ahead(device: str, size: str, host: Host | None) -> Deed:
    """A partition has the read-ahead of its disk, and a link that of its target."""

    def forms(*names: str) -> tuple[Form, ...]:
        return tuple(Form("sysfs", f"/sys/block/{n}/queue/read_ahead_kb", size) for n in names)

    name = device.removeprefix("/dev/")
    if host is None:
        return (
            unclear("a link is not followed here", _READ_AHEAD)
            if "/" in name
            else sets(*forms(name))
        )
    nodes = host.glob(device if "/" in name else f"/sys/class/block/{name}")
    holders = (host.once(Disks).holding(posixpath.basename(host.resolve(n))) for n in nodes)
    disks = sorted({disk.name for disk in holders if disk})
    if "/" in name:
        by_link = Translation((Form("disk", "readahead", size, (("devices", device),)),))
        return Deed(effect=forms(*disks), translations=(by_link,))
    if not is_glob(name):
        return sets(*forms(*disks or [name]))
    if disks != list(map(posixpath.basename, host.glob(f"/sys/block/{name}"))):
        return unclear("a glob of partitions is not translated", _READ_AHEAD)
    return sets(*forms(name))


def _cpupower(words: Sequence[str]) -> list[Deed]:
    options = {"-g": "governor", "--governor": "governor", "-d": "min_freq", "--min": "min_freq"}
    options |= {"-u": "max_freq", "--max": "max_freq"}
    options |= {"-b": "energy_perf_bias", "--perf-bias": "energy_perf_bias"}
    rest = [part for word in words if word not in ("-r", "--related") for part in word.split("=")]
    selectors: tuple[tuple[str, str], ...] = ()
    if len(rest) > 1 and rest[0] in ("-c", "--cpu"):
        selectors, rest = () if rest[1] == "all" else (("cpus", rest[1]),), rest[2:]
    is_known = len(rest) % 2 and rest[0] in ("frequency-set", "set")
    if not (is_known and options.keys() >= set(rest[1::2])):
        return []
    return [
        sets(Form("cpu", options[flag], value, selectors))
        for flag, value in zip(rest[1::2], rest[2::2])
    ]


def _ip(words: Sequence[str]) -> list[Deed]:
    parts = re.fullmatch(r"link set (?:dev )?(\S+)((?: (?:mtu|txqueuelen) \S+)+)", " ".join(words))
    if parts is None:
        return []
    pairs = parts[2].replace("txqueuelen", "tx_queue_len").split()
    return [writes(f"/sys/class/net/{parts[1]}/{f}", v) for f, v in zip(pairs[::2], pairs[1::2])]


_READERS: dict[str, Callable[[Sequence[str]], list[Deed]]] = {
    "cpupower": _cpupower,
    "ip": _ip,
}
