"""[scsi_host]: power management of SATA links."""

from collections.abc import Mapping

from tuneprof.plugin import Choice, Option, Unsupported
from tuneprof.plugin.devices import DevicePlugin

_POLICIES = """max_performance medium_power med_power_with_dipm min_power_with_partial min_power
    keep_firmware_settings""".split()
_EXTERNAL_OR_HOT_PLUG = 1 << 21 | 1 << 18


class ScsiHostPlugin(DevicePlugin):
    name = subsystem = "scsi_host"
    help = "SATA ports."
    folders = "/sys/class/scsi_host/host*"
    options = (
        Option("alpm", Choice(*_POLICIES), "Link power policy", "link_power_management_policy"),
    )

    def writes(self, option: Option, value: str, folder: str) -> Mapping[str, str]:
        if int(self.host.read_or(f"{folder}/ahci_port_cmd", "0"), 16) & _EXTERNAL_OR_HOT_PLUG:
            raise Unsupported("a sleeping external or hot-plug port would miss a new disk")
        return super().writes(option, value, folder)


PLUGIN = ScsiHostPlugin
