"""[acpi]: the firmware's own power profile."""

from collections.abc import Mapping

from tuneprof.plugin import Choice, Copier, Option, Unsupported
from tuneprof.plugin.devices import DevicePlugin

FOLDER = "/sys/firmware/acpi"


class AcpiPlugin(DevicePlugin):
    name = "acpi"
    help = "The firmware's trade of speed for power and noise."
    selectors = ()
    options = (
        Option("platform_profile", Choice(), "A profile that it offers", "platform_profile"),
    )

    def devices(self) -> dict[str, str]:
        return {"acpi": FOLDER}

    def writes(self, option: Option, value: str, folder: str) -> Mapping[str, str]:
        offered = self.host.read_or(f"{FOLDER}/platform_profile_choices").split()
        for goal in option.kind.goals(value, self.host):
            if goal.value in offered:
                return {option.path: goal.value}
        raise Unsupported(f"the firmware offers {', '.join(offered) or 'no profiles'}")

    def snapshot(self, copier: Copier) -> None:
        copier.copy(f"{FOLDER}/platform_profile*")


PLUGIN = AcpiPlugin
