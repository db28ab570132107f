"""[usb]: power management of USB devices."""

from collections.abc import Iterable

from tuneprof.plugin import (
    BOOLEAN,
    BadValueError,
    Collector,
    Entry,
    Integer,
    Knob,
    Option,
    Section,
    is_integer,
    units,
)
from tuneprof.plugin.devices import DevicePlugin

_NEVER = -1
_DELAY_MS, _CONTROL = "power/autosuspend_delay_ms", "power/control"
_AUTOSUSPEND = Option(
    "autosuspend",
    BOOLEAN,
    "True suspends a device after 1 s of idleness, and false never does. In a tuned.conf, as in "
    "TuneD, this only sets the delay, and false suspends a device as soon as it is idle",
    "power/autosuspend",
)


class _Delay(Integer):
    """For `set`, which takes the option's own words as well as seconds."""

    def __init__(self, per_second: int) -> None:
        super().__init__()
        self.per_second = per_second

    def parse(self, text: str, memory: units.Memory) -> str:
        try:
            seconds = int(BOOLEAN.parse(text, memory)) or _NEVER
        except BadValueError:
            seconds = int(super().parse(text, memory))
        return str(seconds * self.per_second)


class UsbPlugin(DevicePlugin):
    name = subsystem = "usb"
    help = "USB devices."
    folders = "/sys/bus/usb/devices/*"
    facts = (_DELAY_MS, _CONTROL)
    options = (_AUTOSUSPEND,)

    def devices(self) -> dict[str, str]:
        return {name: folder for name, folder in super().devices().items() if ":" not in name}

    def wants(self, section: Section, out: Collector) -> None:
        for _, entry in self.settings(section):
            if entry.lenient and not entry.unknown and out.parsed(entry, BOOLEAN) == "0":
                message = "as in TuneD, false suspends a device as soon as it is idle"
                out.warn(entry, message, "in a profile of tuneprof's own, false means never")
        super().wants(section, out)

    def want(self, name: str, folder: str, option: Option, entry: Entry, out: Collector) -> None:
        if entry.unknown:
            return super().want(name, folder, option, entry, out)
        is_on = BOOLEAN.parse(entry.value, self.host) == "1"
        delay = 1 if is_on else 0 if entry.lenient else _NEVER
        knob, per_second = self._delay(name, folder)
        out.want(knob, entry._replace(value=str(delay * per_second), shadowed=()))
        if is_on and not entry.lenient and self.host.exists(f"{folder}/{_CONTROL}"):
            # Most devices start as `on`, and are then never suspended, whatever the delay.
            control = self.file_knob(f"{name}:control", f"{folder}/{_CONTROL}", option)
            out.want(control, entry._replace(value="auto", shadowed=()))
        return None

    def _delay(self, name: str, folder: str) -> tuple[Knob, int]:
        """Give the delay's knob, and what a second is to it.

        The file in seconds shows 500 ms, and -1 ms for never, as 0, and could not restore them.
        """
        usual = f"{name}:{_AUTOSUSPEND.name}"
        exact = self.file_knob(f"{usual}_delay_ms", f"{folder}/{_DELAY_MS}", _AUTOSUSPEND)
        exact.aliases = [usual]
        original = self.untuned(exact)
        if is_integer(original) and int(original) % 1000:
            return exact, 1000
        return self.file_knob(usual, f"{folder}/{_AUTOSUSPEND.path}", _AUTOSUSPEND), 1

    def knobs(self) -> Iterable[Knob]:
        for name, folder in self.devices().items():
            if self.host.exists(f"{folder}/{_AUTOSUSPEND.path}"):
                knob, per_second = self._delay(name, folder)
                knob.kind = _Delay(per_second)
                yield knob


PLUGIN = UsbPlugin
