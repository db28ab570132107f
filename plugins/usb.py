"""[usb]: power management of USB devices."""

from tuneprof.plugin import BOOLEAN, Option
from tuneprof.plugin.devices import DevicePlugin


class UsbPlugin(DevicePlugin):
    name = subsystem = "usb"
    help = "USB devices."
    folders = "/sys/bus/usb/devices/*"
    options = (
        Option(
            "autosuspend",
            BOOLEAN,
            "True suspends a device after 1 s of idleness, and false as soon as it is idle",
            "power/autosuspend",
        ),
    )

    def devices(self) -> dict[str, str]:
        return {name: folder for name, folder in super().devices().items() if ":" not in name}


PLUGIN = UsbPlugin
