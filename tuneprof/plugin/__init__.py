"""All that a plugin imports. See docs/plugins.md."""

from tuneprof import cpulist, units
from tuneprof.errors import (
    BadValueError,
    ProfileError,
    Source,
    quoted,
    reason_of,
    suggest,
    suggest_or_list,
)
from tuneprof.host import daemon_link, topology
from tuneprof.host.base import Host, is_glob, natural_order
from tuneprof.host.copier import Copier
from tuneprof.host.mounts import Mount, awaits_mount, mount_holding
from tuneprof.plugin.base import Option, Plugin, names_match
from tuneprof.plugin.knob import (
    UNSET,
    Absent,
    Dormant,
    FileKnob,
    Knob,
    Objection,
    Unsupported,
    follows_in_pair,
)
from tuneprof.plugin.selecting import by_patterns, with_udev_property
from tuneprof.plugin.wants import Collector, Want
from tuneprof.profile.model import Entry, Findings, Section
from tuneprof.profile.text import decode, unquote
from tuneprof.values import (
    AT_LEAST,
    AT_MOST,
    BOOLEAN,
    EXACTLY,
    TEXT,
    Choice,
    CpuMask,
    Goal,
    Integer,
    Kind,
    RangeList,
    Vector,
    is_integer,
    selected,
)

__all__ = [
    "AT_LEAST",
    "AT_MOST",
    "BOOLEAN",
    "EXACTLY",
    "TEXT",
    "UNSET",
    "Absent",
    "BadValueError",
    "Choice",
    "Collector",
    "Copier",
    "CpuMask",
    "Dormant",
    "Entry",
    "FileKnob",
    "Findings",
    "Goal",
    "Host",
    "Integer",
    "Kind",
    "Knob",
    "Mount",
    "Objection",
    "Option",
    "Plugin",
    "ProfileError",
    "RangeList",
    "Section",
    "Source",
    "Unsupported",
    "Vector",
    "Want",
    "awaits_mount",
    "by_patterns",
    "cpulist",
    "daemon_link",
    "decode",
    "follows_in_pair",
    "is_glob",
    "is_integer",
    "mount_holding",
    "names_match",
    "natural_order",
    "quoted",
    "reason_of",
    "selected",
    "suggest",
    "suggest_or_list",
    "topology",
    "units",
    "unquote",
    "with_udev_property",
]
