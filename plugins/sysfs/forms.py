"""The forms of the files that hold one value. Many read differently from how they are written."""

from __future__ import annotations

import re

from tuneprof.plugin import (
    AT_LEAST,
    AT_MOST,
    EXACTLY,
    BadValueError,
    CpuMask,
    Goal,
    Integer,
    Kind,
    RangeList,
    Verbatim,
    choice_marks,
    is_integer,
    quoted,
    units,
)

MAX = "max"
_TRUTHS = {
    **dict.fromkeys("1 y yes true on enable enabled".split(), "1"),
    **dict.fromkeys("0 n no false off disable disabled".split(), "0"),
}
_PLAIN = Integer(units.NUMBER)


def _truth(text: str) -> str:
    if (truth := _TRUTHS.get(text.strip().lower())) is None:
        raise BadValueError(f"{quoted(text)} is not true or false")
    return truth


def _meaning(text: str) -> list[str]:
    """List the words, with each number and boolean in one spelling."""
    words = []
    for word in text.split():
        if re.fullmatch(r"0[xX][0-9a-fA-F]+", word):
            word = str(int(word, 16))
        elif size := re.fullmatch(r"([0-9]{1,30})([kmgt])b?", word.lower()):
            word = str(int(size[1]) << 10 * ("kmgt".index(size[2]) + 1))
        elif re.fullmatch(r"[0-9]+\.[0-9]+", word):
            word = word.rstrip("0").rstrip(".")
        words.append(_TRUTHS.get(word.lower(), word))
    return words


class Form(Verbatim):
    """Text that goes to the kernel as it is, since each file has its own parser."""

    pattern = ""  # if the file says more than the value: a regex with the value as its group
    is_exact = False

    def from_kernel(self, raw: str) -> str:
        picked = re.search(self.pattern, raw) if self.pattern else None
        return picked[1] if picked else raw.strip()  # a module's string keeps a written newline

    def is_near(self, asked: str, found: str) -> bool:
        return self.from_kernel(asked).split() == self.from_kernel(found).split()


class _Loose(Form):
    """The kernel may echo `0x10` as 16, `1K` as 1024, and `on` as 1."""

    def is_near(self, asked: str, found: str) -> bool:
        return _meaning(asked) == _meaning(found)

    def fit(self, goal: Goal, base: str) -> str:
        """Spell a boolean in the file's own words, since many files take no others."""
        truth = _TRUTHS.get(goal.value.lower())
        for true, false in (("1", "0"), ("on", "off"), ("enabled", "disabled")):
            if truth and base in (true, false):
                return true if truth == "1" else false
        return super().fit(goal, base)


class _Number(_Loose):
    description = "integer"
    ordered = True

    def __init__(self, is_hex: bool = False) -> None:
        self._is_hex = is_hex

    def parse(self, text: str, memory: units.Memory) -> str:
        is_converted = text.startswith("0x") and not self._is_hex
        return _PLAIN.parse(text, memory) if is_converted else " ".join(text.split())

    def goals(self, text: str, memory: units.Memory) -> list[Goal]:
        is_bound = text[:1] in (AT_LEAST, AT_MOST)
        return _PLAIN.goals(text, memory) if is_bound else super().goals(text, memory)

    def fit(self, goal: Goal, base: str) -> str:
        if goal.operator == EXACTLY:
            return super().fit(goal, base)
        number = " ".join(_meaning(base))
        return base if _PLAIN.meets(goal, number) else goal.value


class _Timeout(Form):
    """Seconds, or `off`, which is no timeout at all and so is not 0."""

    ordered = True

    def __init__(self, off: str) -> None:
        self._off = off  # as it is written

    def parse(self, text: str, memory: units.Memory) -> str:
        return "off" if text.strip() in ("off", self._off) else _PLAIN.parse(text, memory)

    def to_kernel(self, value: str) -> str:
        return self._off if value == "off" else value

    def from_kernel(self, raw: str) -> str:
        return "off" if raw.strip() == self._off else raw.strip()

    def fit(self, goal: Goal, base: str) -> str:
        return _PLAIN.fit(goal, base) if is_integer(goal.value) else goal.value


class _Remarked(Form):
    """A value with a remark, such as `default (cache)`, or `1000 (system)` for `system`."""

    def __init__(self, pattern: str) -> None:
        self.pattern = pattern

    def to_kernel(self, value: str) -> str:
        return self.from_kernel(value)


class Listed(_Remarked):
    """Such as `always [madvise] never`, or `none (voluntary) full`."""

    description = "one of the words that the file lists"
    alternatives = is_exact = True

    def __init__(self, marks: str) -> None:
        self.marks = marks
        super().__init__(rf"\{marks[0]}([^\{marks[1]}]*)\{marks[1]}")

    def words(self, raw: str) -> list[str]:
        return [word.strip(self.marks) for word in raw.split()]


class _Boolean(Form):
    description = "boolean"
    is_exact = True

    def __init__(self, true: str, false: str) -> None:
        self._spelling = {"1": true, "0": false}

    def parse(self, text: str, memory: units.Memory) -> str:
        return self._spelling[_truth(text)]


class _NamedNumber(Form):
    """A bond's `layer3+4 1`, which is written as either word."""

    def is_near(self, asked: str, found: str) -> bool:
        return asked == found or asked in found.split()

    def to_kernel(self, value: str) -> str:
        return value.partition(" ")[0]


class _Nullable(Form):
    """It reads `(null)` until it is set, and again after an empty write."""

    def from_kernel(self, raw: str) -> str:
        return raw.strip() or "(null)"

    def to_kernel(self, value: str) -> str:
        return "" if value == "(null)" else value


class Limit(Form):
    """A cgroup's number, or `max`, which is above every number."""

    ordered = True

    def __init__(self, unit: units.Unit) -> None:
        self._number = Integer(unit)
        self.description = f"{self._number.description}, or {MAX}"

    def parse(self, text: str, memory: units.Memory) -> str:
        return MAX if text.strip() == MAX else self._number.parse(text, memory)

    def show(self, value: str) -> str:
        return self._number.show(value)

    def fit(self, goal: Goal, base: str) -> str:
        if goal.operator != EXACTLY and MAX in (base, goal.value):
            is_met = (base if goal.operator == AT_LEAST else goal.value) == MAX
            return base if is_met else goal.value
        return self._number.fit(goal, base)


class _Bandwidth(Form):
    """A cgroup's quota and period. A quota alone keeps the period."""

    def fit(self, goal: Goal, base: str) -> str:
        fields = goal.value.split()
        return " ".join([*fields, *base.split()[len(fields) :]])


TEXT = _Loose()
BYTES, COUNT = Limit(units.BYTES), Limit(units.NUMBER)
_NUMBER, _HEX, _MASK = _Number(), _Number(is_hex=True), CpuMask()
_NVME_TIMEOUT = _Timeout("-1")
_LISTED = {marks: Listed(marks) for marks in ("[]", "()")}
_PAIRS = (("Y", "N"), ("true", "false"), ("yes", "no"))
_BOOLEANS = {word: _Boolean(*pair) for pair in _PAIRS for word in pair}
_BOND_CHOICES = """mode xmit_hash_policy lacp_rate lacp_active ad_select arp_validate
    arp_all_targets fail_over_mac primary_reselect"""
_MEMORY_LIMITS = """memory.min memory.low memory.high memory.max memory.swap.high memory.swap.max
    memory.zswap.max"""
# By a file's name: a part of its path, and its form.
_BY_NAME: dict[str, tuple[str, Kind]] = {
    name: (place, kind)
    for names, place, kind in (
        ("preempt", "/debug/sched/", _LISTED["()"]),
        ("affinity_scope", "/workqueue/", _Remarked(r"^(\S+)")),
        ("sync_speed_min sync_speed_max", "/md/", _Remarked(r"(system|^[0-9]+(?= \(local))")),
        (_BOND_CHOICES, "/bonding/", _NamedNumber()),
        ("driver_override", "", _Nullable()),
        ("eh_deadline fast_io_fail_tmo recovery_tmo", "", _Timeout("off")),
        (_MEMORY_LIMITS, "/cgroup/", BYTES),
        ("pids.max cgroup.max.depth cgroup.max.descendants", "/cgroup/", COUNT),
        ("cpu.max", "/cgroup/", _Bandwidth()),
        ("cpuset.cpus cpuset.cpus.exclusive", "/cgroup/", RangeList()),
        ("cpuset.mems", "/cgroup/", RangeList("node")),
    )
    for name in names.split()
}


def by_path(path: str) -> Kind | None:
    """Give the form of a file whose text alone would mislead."""
    name = path.rpartition("/")[2]
    if name.endswith(("cpumask", "ps_cpus", "xps_rxqs")):
        return _MASK
    if name.startswith("hugetlb.") and name.endswith(".max"):
        return BYTES
    if name in ("ctrl_loss_tmo", "fast_io_fail_tmo") and "/nvme" in path:
        return _NVME_TIMEOUT
    place, kind = _BY_NAME.get(name, ("", None))
    return kind if place in path else None


def by_text(live: str) -> Kind:
    if is_integer(live):
        return _NUMBER
    if live.startswith("0x") and is_integer(" ".join(_meaning(live))):
        return _HEX
    if live in _BOOLEANS:
        return _BOOLEANS[live]
    return _LISTED[marks] if (marks := choice_marks(live)) in _LISTED else TEXT
