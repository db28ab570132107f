"""The drop-in by which a service waits for the layers that are bound to it. It has no section."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tuneprof.plugin import UNSET, Host, Knob, Plugin, bound_units, unit_files
from tuneprof.plugin.dropin import DropInKnob


class Ordering(DropInKnob):
    help = "The helpers that tune the host before this service starts"
    key = batch = "binding"
    companion = is_contained = True

    def __init__(self, host: Host, unit: str) -> None:
        self.host, self.unit = host, unit
        self.id, self.name = f"binding:{unit}", f"{unit}:starts_after"
        self.path = unit_files.drop_in_of(unit).replace(unit_files.OWN_FILE, "tuneprof-while")

    def parse(self, text: str) -> dict[str, str]:
        lines = unit_files.assignments(text)
        is_whole = lines.get("Wants") and lines["Wants"] == lines.get("After")
        return {self.key: lines["Wants"]} if is_whole else {}

    def render(self, entries: Mapping[str, str]) -> str:
        # Wanted and not required, so that the service starts even if the tuning fails.
        return f"[Unit]\nWants={entries[self.key]}\nAfter={entries[self.key]}\n"

    def activate(self, written: Sequence[Ordering]) -> None:
        self.host.reload_systemd()
        for knob in written:
            if (helpers := knob.read()) != UNSET and bound_units.is_active(self.host, [knob.unit]):
                bound_units.follow(self.host, helpers.split())


class BindingPlugin(Plugin):
    name = "binding"
    help = "What `apply --while` writes."

    def knob(self, key: str) -> Knob:
        return Ordering(self.host, key)


PLUGIN = BindingPlugin
