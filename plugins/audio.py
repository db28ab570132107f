"""[audio]: power saving of sound cards."""

from tuneprof.plugin import BOOLEAN, Collector, Entry, Integer, Option, Section, units
from tuneprof.plugin.devices import DevicePlugin

_DRIVERS = ("snd_hda_intel", "snd_ac97_codec")
_TUNED_DEFAULTS = {"timeout": "0", "reset_controller": "true"}


class AudioPlugin(DevicePlugin):
    name = "audio"
    help = (
        "The HDA and AC97 sound drivers. In a tuned.conf, `timeout` defaults to 0 and "
        "`reset_controller` to true."
    )
    folders = "/sys/module/snd_*"
    options = (
        Option(
            "timeout",
            Integer(units.SECONDS),
            "Idle time before power is saved; 0 is never",
            "parameters/power_save",
        ),
        Option(
            "reset_controller",
            BOOLEAN,
            "Power the controller down too",
            "parameters/power_save_controller",
        ),
    )

    def devices(self) -> dict[str, str]:
        return {name: folder for name, folder in super().devices().items() if name in _DRIVERS}

    def wants(self, section: Section, out: Collector) -> None:
        defaults = {
            k: Entry(k, v, section.source) for k, v in _TUNED_DEFAULTS.items() if section.lenient
        }
        super().wants(section._replace(entries={**defaults, **section.entries}), out)


PLUGIN = AudioPlugin
