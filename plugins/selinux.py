"""[selinux]: SELinux's cache of access decisions."""

from tuneprof.plugin import Integer, Option
from tuneprof.plugin.devices import DevicePlugin


class SelinuxPlugin(DevicePlugin):
    name = "selinux"
    help = "SELinux's cache of access decisions."
    selectors = ()
    options = (Option("avc_cache_threshold", Integer(), "Most entries", "avc/cache_threshold"),)

    def devices(self) -> dict[str, str]:
        return {"selinux": "/sys/fs/selinux"}


PLUGIN = SelinuxPlugin
