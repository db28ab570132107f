"""A hard disk's power management, through hdparm."""

import re

from tuneprof.plugin import Disk, Knob, Option, Unsupported, reason_of
from tuneprof.plugins.disk.options import SPINDOWN


class PowerKnob(Knob):
    def __init__(self, disk: Disk, option: Option) -> None:
        self.host, self.device, self.flag = disk.host, disk.name, option.path
        self.id, self.name = f"disk:{disk.identity}:{option.name}", f"{disk.label}:{option.name}"
        self.kind, self.help = option.kind, option.help
        self.action = option is SPINDOWN
        self._is_ata = (
            "/ata" in disk.place or "/usb" in disk.place or disk.fact("device/vendor") == "ATA"
        )

    def lacks(self, value: str) -> str:
        return "" if self._is_ata else "only an ATA disk has it"

    def _hdparm(self, *words: str) -> str:
        if why := self.host.why_not_run("hdparm"):
            raise Unsupported(why)
        try:
            # The daemon's sandbox allows no raw commands to a disk.
            return self.host.run(["hdparm", *words, f"/dev/{self.device}"], unconfined=True)
        except FileNotFoundError as error:
            raise Unsupported(reason_of(error)) from error

    def read(self) -> str:
        level = re.search(
            r"APM_level\s*=\s*(\d+|off)", self._hdparm(self.flag) if self._is_ata else ""
        )
        if level is None:
            raise Unsupported("this disk has no APM")
        return level[1].replace("off", "255")

    def write(self, value: str) -> None:
        self._hdparm(self.flag, value)
