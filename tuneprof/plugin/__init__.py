"""All that a plugin imports. See docs/contributing/plugins.md."""

from importlib import import_module
from typing import TYPE_CHECKING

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
from tuneprof.errors import Problem as Problem
from tuneprof.host import daemon_link
from tuneprof.host.base import PCI_ADDRESS as PCI_ADDRESS
from tuneprof.host.base import Host, is_glob, matching, natural_order
from tuneprof.host.base import drop_ins_in_order as drop_ins_in_order
from tuneprof.host.revert_plan import WayBack
from tuneprof.plugin.base import (
    DYNAMIC,
    Option,
    Plugin,
    Sections,
    by_likeness,
    names_match,
    values_of,
)
from tuneprof.plugin.base import once_for as once_for
from tuneprof.plugin.knob import (
    UNSET,
    Absent,
    Dormant,
    FileKnob,
    Guard,
    Harm,
    Knob,
    Objection,
    Unsupported,
    follows_in_pair,
    require_booted,
)
from tuneprof.plugin.knob import BatchedKnob as BatchedKnob
from tuneprof.plugin.registry import knob_by_id
from tuneprof.plugin.selecting import (
    by_folders,
    by_patterns,
    with_exact_property,
    with_udev_property,
)
from tuneprof.plugin.wants import Collector, Combination, Want
from tuneprof.profile.model import Entry, Findings, Section
from tuneprof.profile.text import decode, split_list, unquote
from tuneprof.profile.text import path_beside as path_beside
from tuneprof.tuples import NamedTuple
from tuneprof.values import (
    AT_LEAST,
    AT_MOST,
    BOOLEAN,
    EXACTLY,
    TEXT,
    VERBATIM,
    Choice,
    CpuMask,
    Goal,
    Integer,
    Kind,
    RangeList,
    Vector,
    Verbatim,
    is_integer,
    selected,
)
from tuneprof.values import choice_marks as choice_marks
from tuneprof.values import not_among as not_among
from tuneprof.values import number_or_zero as number_or_zero

# A command pays for these only if one of its plugins asks for them.
if TYPE_CHECKING:
    from tuneprof import paths as paths
    from tuneprof import regexes
    from tuneprof import times as times
    from tuneprof.host import accounts as accounts
    from tuneprof.host import block as block
    from tuneprof.host import bound_units as bound_units
    from tuneprof.host import huge_page_users as huge_page_users
    from tuneprof.host import interfaces, mounts, topology
    from tuneprof.host import kubelet as kubelet
    from tuneprof.host import processes as processes
    from tuneprof.host import service_manager as service_manager
    from tuneprof.host import unit_files as unit_files
    from tuneprof.host.accounts import Accounts as Accounts
    from tuneprof.host.accounts import Group as Group
    from tuneprof.host.block import Disk as Disk
    from tuneprof.host.block import Disks as Disks
    from tuneprof.host.copier import Copier
    from tuneprof.host.mounts import Mount
    from tuneprof.host.threads import POLICIES as POLICIES
    from tuneprof.host.threads import Thread as Thread
    from tuneprof.plugin import boot_arguments, guards, links, rounding
    from tuneprof.profile import tuned_copy
else:
    _MODULES = {
        "tuneprof": "paths regexes times",
        "tuneprof.host": "accounts block bound_units huge_page_users interfaces kubelet "
        "mounts processes service_manager topology unit_files",
        "tuneprof.plugin": "boot_arguments guards links rounding",
        "tuneprof.profile": "tuned_copy",
    }
    _MEMBERS = {
        "tuneprof.host.accounts": "Accounts Group",
        "tuneprof.host.block": "Disk Disks",
        "tuneprof.host.copier": "Copier",
        "tuneprof.host.mounts": "Mount",
        "tuneprof.host.threads": "POLICIES Thread",
    }

    def __getattr__(name: str) -> object:
        for package, names in _MODULES.items():
            if name in names.split():
                return import_module(f"{package}.{name}")
        for module, names in _MEMBERS.items():
            if name in names.split():
                return getattr(import_module(module), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


# The stable names. The others are for the built-in plugins.
__all__ = [
    "AT_LEAST",
    "AT_MOST",
    "BOOLEAN",
    "DYNAMIC",
    "EXACTLY",
    "TEXT",
    "UNSET",
    "VERBATIM",
    "Absent",
    "BadValueError",
    "Choice",
    "Collector",
    "Combination",
    "Copier",
    "CpuMask",
    "Dormant",
    "Entry",
    "FileKnob",
    "Findings",
    "Goal",
    "Guard",
    "Harm",
    "Host",
    "Integer",
    "Kind",
    "Knob",
    "Mount",
    "NamedTuple",
    "Objection",
    "Option",
    "Plugin",
    "ProfileError",
    "RangeList",
    "Section",
    "Sections",
    "Source",
    "Unsupported",
    "Vector",
    "Verbatim",
    "Want",
    "WayBack",
    "boot_arguments",
    "by_folders",
    "by_likeness",
    "by_patterns",
    "cpulist",
    "daemon_link",
    "decode",
    "follows_in_pair",
    "guards",
    "interfaces",
    "is_glob",
    "is_integer",
    "knob_by_id",
    "links",
    "matching",
    "mounts",
    "names_match",
    "natural_order",
    "quoted",
    "reason_of",
    "regexes",
    "require_booted",
    "rounding",
    "selected",
    "split_list",
    "suggest",
    "suggest_or_list",
    "topology",
    "tuned_copy",
    "units",
    "unquote",
    "values_of",
    "with_exact_property",
    "with_udev_property",
]
