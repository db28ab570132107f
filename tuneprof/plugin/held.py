"""Settings that last only while a process holds something open, which the daemon does."""

import time

from tuneprof.host import Host, daemon_link
from tuneprof.plugin.knob import UNSET, Knob

_PATIENCE = 10


class HeldKnob(Knob):
    is_contained = True
    wanted_path: str
    held_path: str

    def __init__(self, host: Host) -> None:
        self.host = host
        self.lag = (
            "" if host.exists(daemon_link.WAKE) else "it needs tuneprof.service to be running"
        )

    def read(self) -> str:
        return self.host.read_or(self.wanted_path, UNSET)

    def effective(self) -> str:
        return self.host.read_or(self.held_path, UNSET)

    def write(self, value: str) -> None:
        self.host.replace_file(self.wanted_path, None if value == UNSET else value + "\n")
        deadline = time.monotonic() + _PATIENCE
        if self.host.wake_daemon():
            while self.effective() != value:
                if time.monotonic() > deadline:
                    raise TimeoutError(
                        "the daemon did not take it up; see `journalctl -u tuneprof`"
                    )
                time.sleep(0.02)
