"""Copies a host's tunables, tuning and device facts into a folder, for --root."""

import os
import re
import shutil

from tuneprof import paths
from tuneprof.commands.snapshot.folders import copy_folders
from tuneprof.commands.snapshot.tuning import Tuning
from tuneprof.engine.context import Context
from tuneprof.errors import NotPermittedError, Problem, UnavailableError, UsageError, reason_of
from tuneprof.host import identity, kubelet, other_tuner, unit_files, virtual
from tuneprof.host.copier import Copier
from tuneprof.host.mounts import MOUNT_TABLES
from tuneprof.profile.library import BUILT_IN
from tuneprof.tuples import NamedTuple

_OF_A_SLICE = (
    *(f"memory.{limit}" for limit in ("min", "low", "high", "max", "swap.max")),
    *("cpu.weight", "cpuset.cpus", "cpuset.mems", "cpuset.*.effective", "io.max", "io.stat"),
)
_FACTS = (
    "/proc/meminfo",
    "/proc/cpuinfo",
    "/proc/cmdline",
    "/etc/fstab",
    *identity.DMI,
    "/sys/class/dmi/id/chassis_type",
    *virtual.FILES,
    f"{unit_files.CGROUPS}/cgroup.controllers",
    *(f"{unit_files.CGROUPS}/*.slice/{name}" for name in _OF_A_SLICE),
    *identity.OS_RELEASE,
    "/sys/devices/cpu/caps/pmu_name",
    "/sys/devices/system/cpu/online",
    "/sys/devices/system/cpu/present",
    "/sys/devices/system/cpu/possible",
    "/sys/devices/system/cpu/isolated",
    "/sys/devices/system/cpu/cpu[0-9]*/topology/*",
    "/sys/devices/system/node/node[0-9]*/cpu[0-9l]*",
    "/sys/module/*",
    MOUNT_TABLES[0],
    paths.CONFIG,
    "/etc/systemd/system/*.wants/tuneprof*.service",
    *other_tuner.FILES,
)


class Snapshot(NamedTuple):
    folder: str
    files: int
    unreadable: tuple[str, ...]
    private: tuple[str, ...] = ()  # the files and folders that stay closed, and out of git
    warnings: tuple[Problem, ...] = ()


def _copy_other_tuning(context: Context, copier: Copier) -> None:
    """Copy what `inventory` reads, but no script, unit or cron table: they may hold passwords."""
    from tuneprof.commands.inventory.claims import claims

    stated = claims(context, ("sysfs.conf", "tmpfiles.d", "udev", "modprobe.d", "cpupower"))
    for path in {claim.statement.source.file for claim in stated}:
        if path.endswith((".conf", ".rules", "/cpupower", "/cpufrequtils")):
            copier.copy_one(path)
    copier.copy(
        *(f"/etc/systemd/system/*.wants/{unit}.service" for unit in ("sysfsutils", "cpupower"))
    )


def snapshot(context: Context, folder: str) -> Snapshot:
    try:
        if os.path.lexists(folder) and (not os.path.isdir(folder) or os.listdir(folder)):
            raise UsageError(f"{folder} exists and is not an empty folder")
        os.makedirs(folder, exist_ok=True)
        copier = Copier(context.host, os.path.realpath(folder))
        try:
            _copy(context, copier)
        except BaseException:
            _empty(copier.folder)
            raise
    except OSError as error:
        kind = NotPermittedError if isinstance(error, PermissionError) else UnavailableError
        raise kind(f"cannot write the snapshot in {folder}: {reason_of(error)}") from error
    unreadable, private = tuple(copier.unreadable), tuple(copier.closed)
    return Snapshot(copier.folder, copier.file_count, unreadable, private, context.warnings())


def _copy(context: Context, copier: Copier) -> None:
    host, tuning = context.host, Tuning(context)
    copier.managed = tuning.knobs.keys()
    copier.copy(*_FACTS)
    if not host.read_or(MOUNT_TABLES[0]):
        copier.copy(MOUNT_TABLES[1])
    copy_folders(copier)
    kubelet.copy_signs(copier)
    for cgroup in unit_files.running(host):  # which tell the services that are active
        copier.copy_one(cgroup)
    copier.copy(*(f"/lib/modules/{host.uname[2]}/modules.{x}" for x in ("dep", "builtin")))
    for profiles in context.config.profile_dirs:
        if profiles != BUILT_IN:
            copier.copy(f"{profiles}/*.conf", f"{profiles}/*/*.conf")
    copier.keep_output(["lscpu"])
    copier.keep_output(virtual.DETECT)
    copier.copy_one("/proc/1/status", keep=lambda text: "".join(re.findall("Cpus_.*\n", text)))
    tuning.copy_drop_ins(copier)
    for plugin in context.registry.all():
        plugin.snapshot(copier)
    _copy_other_tuning(context, copier)
    tuning.copy(copier)
    copier.finish()


def _empty(folder: str) -> None:
    """Leave no part of a snapshot, so that the command can be given again."""
    for entry in os.scandir(folder):
        (shutil.rmtree if entry.is_dir(follow_symlinks=False) else os.unlink)(entry.path)
