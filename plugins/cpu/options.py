"""The options of [cpu]. In a path, {policy} and {cpu} stand for the device's folder."""

import re

from tuneprof.plugin import (
    BOOLEAN,
    TEXT,
    BadValueError,
    Choice,
    Goal,
    Integer,
    Kind,
    Option,
    quoted,
    topology,
    units,
)

_BIASES = {
    "performance": "0",
    "balance-performance": "4",
    "normal": "6",
    "balance-power": "8",
    "power": "15",
    "powersave": "15",
}


class _Bias(Choice):
    def __init__(self) -> None:
        super().__init__(*map(str, range(16)), aliases=_BIASES)
        self.description = "0 to 15, or " + ", ".join(_BIASES)


class Latency(Kind):
    """Microseconds, or the exit latency of an idle state."""

    alternatives = True
    _number = Integer(units.MICROSECONDS)

    def __init__(self, word: str) -> None:
        self.word = word
        self.description = f"us, {word}, cstate.id:N or cstate.name:NAME"

    def parse(self, text: str, memory: units.Memory) -> str:
        text = text.strip()
        if text == self.word or re.fullmatch(r"cstate\.(id|name)(_no_zero)?:\S+", text):
            return text
        if not 0 <= int(number := self._number.parse(text, memory)) < 2**31:
            raise BadValueError(f"{quoted(text)} is out of range for a latency")
        return number

    def show(self, value: str) -> str:
        return self._number.show(value)


class _Threads(Choice):
    """A switch, or a count of threads for each core. To the kernel, 1 is therefore `off`."""

    def __init__(self) -> None:
        words = {"1": "off", "false": "off", "no": "off", "true": "on", "yes": "on"}
        super().__init__("on", "off", "forceoff", *map(str, range(2, 9)), aliases=words)
        self.description = "on, off, forceoff, or 1 to 8"

    def fit(self, goal: Goal, base: str) -> str:
        value = self.aliases.get(goal.value, goal.value)  # A stored override may say 1.
        return base if (value, base) == ("off", "forceoff") else value


def _pstate(name: str, kind: Kind, help: str) -> Option:
    return Option(name, kind, f"intel_pstate: {help}", f"intel_pstate/{name}")


_NUMBER, _PERCENT = Integer(units.NUMBER), Integer(units.PERCENT)
_MICRO, _KHZ = Integer(units.MICROSECONDS), Integer(units.KILOHERTZ)
_SAMPLING = (
    ("sampling_rate", _MICRO, "time between samples"),
    ("sampling_down_factor", _NUMBER, "samples to wait before slowing down"),
    ("up_threshold", _PERCENT, "load above which to speed up"),
    ("ignore_nice_load", BOOLEAN, "count niced work as idle"),
)
TUNABLES = {
    "ondemand": (
        *_SAMPLING,
        ("io_is_busy", BOOLEAN, "count waiting for I/O as load"),
        ("powersave_bias", _NUMBER, "run this many thousandths below the chosen frequency"),
    ),
    "conservative": (
        *_SAMPLING,
        ("down_threshold", _PERCENT, "load below which to slow down"),
        ("freq_step", _PERCENT, "size of one step"),
    ),
    "schedutil": (("rate_limit_us", _MICRO, "least time between two changes"),),
}
GOVERNORS = ("performance", "powersave", "userspace", *TUNABLES)

GOVERNOR = Option(
    "governor",
    Choice(*GOVERNORS),
    "The cpufreq governor",
    "{policy}/scaling_governor",
    ("scaling_governor",),
)
MIN_FREQ = Option(
    "min_freq", _KHZ, "Lowest frequency", "{policy}/scaling_min_freq", ("scaling_min_freq",)
)
MAX_FREQ = Option(
    "max_freq", _KHZ, "Highest frequency", "{policy}/scaling_max_freq", ("scaling_max_freq",)
)
BOOST = Option("boost", BOOLEAN, "Allow turbo frequencies", "{policy}/boost")
PREFERENCE = Option(
    "energy_performance_preference",
    Choice(),
    "The hardware's own trade of speed for energy: a word that it offers, or 0 to 255",
    "{policy}/energy_performance_preference",
)
RESUME_LATENCY = Option(
    "pm_qos_resume_latency_us",
    Latency("n/a"),
    "Longest wake-up that a CPU may risk; 0 is no limit, and n/a allows no idle state",
    "{cpu}/power/pm_qos_resume_latency_us",
)
FORCE_LATENCY = Option(
    "force_latency", Latency("None"), "Longest wake-up that any CPU may risk; the daemon holds it"
)
NO_TURBO = _pstate("no_turbo", BOOLEAN, "forbid turbo frequencies")
MIN_PERF = _pstate("min_perf_pct", _PERCENT, "lowest performance level")
MAX_PERF = _pstate("max_perf_pct", _PERCENT, "highest performance level")
DOWN_FACTOR = Option(
    "sampling_down_factor",
    _NUMBER,
    "Samples to wait before slowing down, for the governor that the layers set. If they "
    "set none, for the host's own governor",
)

DYNAMIC_BOOST = _pstate("hwp_dynamic_boost", BOOLEAN, "speed up on waking from I/O")
RESET_BY_MODE = (NO_TURBO, MAX_PERF, MIN_PERF, DYNAMIC_BOOST)
# By whether the P-state driver is active. A passive one also takes the governors in modules.
ALWAYS_OFFERED = {True: ("performance", "powersave"), False: ("performance", "schedutil")}
# By the file of a P-state driver's mode, and then by mode: the name under which it registers.
DRIVERS = {
    f"{topology.CPU}/intel_pstate/status": {
        "active": "intel_pstate",
        "passive": "intel_cpufreq",
        "off": "",
    },
    f"{topology.CPU}/amd_pstate/status": {
        "active": "amd-pstate-epp",
        "passive": "amd-pstate",
        "guided": "amd-pstate",
        "disable": "",
    },
}
MODE_FILES = list(DRIVERS)
PSTATE_MODE = Option(
    "pstate_mode",
    Choice("active", "passive", "guided", "off", "disable"),
    "Who picks frequencies under intel_pstate or amd-pstate: the driver (active), the "
    "governor (passive), or AMD's firmware above the governor's floor (guided)",
)
SMT = Option(
    "smt",
    _Threads(),
    "Run more than one thread of each core. A number counts the threads, so 1 is off",
    f"{topology.CPU}/smt/control",
)
CLOCKSOURCE = Option(
    "clocksource",
    Choice(),
    "The clock that the kernel keeps time by, such as tsc",
    "/sys/devices/system/clocksource/clocksource0/current_clocksource",
)
HOST_WIDE = (SMT, PSTATE_MODE, CLOCKSOURCE)
OPTIONS = (
    GOVERNOR,
    MIN_FREQ,
    MAX_FREQ,
    BOOST,
    PREFERENCE,
    Option("energy_perf_bias", _Bias(), "Intel's energy bias", "{cpu}/power/energy_perf_bias"),
    RESUME_LATENCY,
    FORCE_LATENCY,
    MIN_PERF,
    MAX_PERF,
    NO_TURBO,
    DYNAMIC_BOOST,
    _pstate("energy_efficiency", BOOLEAN, "the processor's own energy optimisation"),
    DOWN_FACTOR,
    *(
        Option(f"{governor}.{name}", kind, f"{governor}: {help}", f"{{policy}}/{governor}/{name}")
        for governor, rows in TUNABLES.items()
        for name, kind, help in rows
    ),
)
SELECTORS = (
    Option("cpus", TEXT, "A CPU list, in which nodeN stands for a node's CPUs"),
    Option("devices", TEXT, "Names or globs such as cpu1*; `!glob` excludes"),
    Option("devices_udev_regex", TEXT, "A regex to find in the CPU's udev properties"),
)
