"""The built-in plugins. Each module has a PLUGIN, and is imported only when it is needed."""

BUILT_IN = tuple(
    """sysctl vm hugepages disk multipath cpu irq sysfs unit bootloader modules mounts net
    scheduler script service systemd irqbalance scsi_host selinux acpi uncore audio video usb
    rtentsk limits""".split()
)

# Those that no section names, and that users are not told of.
INTERNAL = ("binding",)

# Who is asked for the knob of a kernel file, in order: (prefix, a part of the path, plugin).
PATH_OWNERS = (
    ("/sys/kernel/mm/transparent_hugepage/", "", "vm"),
    ("/sys/kernel/mm/ksm/", "", "vm"),
    ("/sys/kernel/mm/lru_gen/", "", "vm"),
    ("/sys/module/zswap/", "", "vm"),
    ("/sys/devices/system/clocksource/", "", "cpu"),
    ("/sys/devices/virtual/workqueue/cpumask", "", "scheduler"),
    ("/proc/sys/vm/nr_", "hugepages", "hugepages"),
    ("/sys/", "/hugepages/", "hugepages"),
    ("/sys/devices/system/cpu/", "", "cpu"),
    ("/sys/devices/", "/fc_remote_ports/", "multipath"),
    ("/sys/devices/", "/iscsi_session/", "multipath"),
    ("/sys/fs/cgroup/", ".service/", "unit"),
    ("/sys/", "/queue", "disk"),
    ("/sys/", "/read_ahead_kb", "disk"),
    ("/sys/", "/timeout", "disk"),
    ("/proc/sys/", "", "sysctl"),
    ("/sys/", "", "sysfs"),
)

# The ids that hold a network interface's name, as their group. In a sysctl a dot is a slash.
INTERFACE_IN_ID = (
    r"sysctl:net\.(?:ipv[46]|mpls)\.(?:conf|neigh)\.(?!all\.|default\.)([^.]+)\."
    r"|sysfs:/sys/devices/.*?/net/([^/]+)/"
    r"|net:([^:#]+):[^:]+$"
)
INTERFACE_MARKS = (".conf.", ".neigh.", "/net/", "net:")  # each such id has one of these
MAPPED_DISK_IN_ID = "disk:dm-"  # then its UUID, or else its name

# Most names are DEVICE:OPTION. Those that begin like this may have a device as their middle group.
NOT_DEVICE_FIRST = ("net.ipv", "/")
DEVICE_IN_NAME = r"(net\.ipv[46]\.(?:conf|neigh)\.)([^.]+)(\..+)|(/sys/class/\w+/)([^/]+)(/.+)"

# Those that know of files on the host which set the same knobs.
WITH_HOST_FILES = ("sysctl",)

# Keys that any section may have, and the plugin that is given them: see `Plugin.around`.
AROUND = {"script_pre": "script", "script_post": "script"}

# TuneD's section types that have no counterpart, and why.
LEFT_OUT = {"eeepc_she": "dynamic tuning is left out"}
