"""Settings that last only while a process holds something open, which the daemon does."""

import contextlib

from tuneprof import paths, times
from tuneprof.host import Host
from tuneprof.plugin.knob import UNSET, Knob

_PATIENCE = 10
_WANTED = (paths.LATENCY_WANTED, paths.TIMESTAMPS_WANTED)
_HELD = (paths.LATENCY_HELD, paths.TIMESTAMPS_HELD)


class HeldKnob(Knob):
    is_contained = True
    wanted_path: str
    held_path: str

    def __init__(self, host: Host) -> None:
        self.host = host
        # The Kubernetes agent holds nothing, since its exit must change no setting.
        self._has_stand_in = host.exists(paths.STAND_IN)
        is_held = host.exists(paths.WAKE) and not self._has_stand_in
        self.lag = "" if is_held else "it needs tuneprof.service to be running"

    def read(self) -> str:
        return self.host.read_or(self.wanted_path, UNSET)

    def effective(self) -> str:
        return self.host.read_or(self.held_path, UNSET)

    def write(self, value: str) -> None:
        text = None if value == UNSET else value + "\n"
        self.host.replace_file(self.wanted_path, text)
        if not self.lag:
            self.host.imitate(lambda: self.host.replace_file(self.held_path, text))
        if not self._has_stand_in and self.host.wake_daemon():
            if not any(self.effective() == value for _ in times.polling(_PATIENCE, 0.02)):
                raise TimeoutError("the daemon did not take it up; see `journalctl -u tuneprof`")
        elif self.host.exists(self.held_path) and not any(map(self.host.exists, _WANTED)):
            self._empty_store()

    def _empty_store(self) -> None:
        """Make systemd drop all that it holds for a stopped daemon, as it does from 254."""
        # It refuses while the daemon is starting, and then the daemon lets go itself.
        with contextlib.suppress(OSError):
            self.host.run(["systemctl", "clean", "--what=fdstore", "tuneprof.service"])
            for path in _HELD:
                self.host.replace_file(path, None)
