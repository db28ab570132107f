"""Puts a host's layers, overrides and originals in its snapshot, with the files that they name."""

from __future__ import annotations

import contextlib
import os

from tuneprof import paths
from tuneprof.engine import loading, wanted
from tuneprof.engine.context import Context, unfinished_warning
from tuneprof.errors import BusyError, DamagedJournalError, Problem, Source, TuneprofError
from tuneprof.host import mounts
from tuneprof.host.copier import Copier
from tuneprof.journal import carried, store
from tuneprof.journal.state import empty_state
from tuneprof.plugin import Knob
from tuneprof.profile.library import is_shipped

# What tuneprof has put in force by other means than a kernel file.
_OWN_FILES = (
    paths.LATENCY_WANTED,
    paths.LATENCY_HELD,
    paths.TIMESTAMPS_WANTED,
    paths.TIMESTAMPS_HELD,
    paths.WAKE,
    paths.SCHEDULER_RULES,
    f"{paths.STARTED_SCRIPTS}/*",
    f"{paths.LOADED_MODULES}/*",
)


class Tuning:
    """It is read before the settings are copied, and written after."""

    def __init__(self, context: Context) -> None:
        self._context = context
        try:
            self._state = state = context.read_state()
        except DamagedJournalError as error:  # a snapshot helps most when something is wrong
            message = f"{error.message}, so the snapshot holds no layers"
            context.findings.warn(Problem(Source("journal"), message, error.hint))
            self._state = state = empty_state()
        context.findings.warnings += unfinished_warning(state)
        self._layers = (*state.layers, *state.bindings, *state.temporary.layers)
        self._layers += state.staged.layers
        self.knobs: dict[str, Knob] = {}
        with contextlib.suppress(TuneprofError):
            self.knobs |= {id: context.registry.knob(id) for id in state.records}
            for layers in () if state.withheld else (state.all_layers, state.staged.layers):
                loaded = loading.stored(context, layers)
                wants = wanted.of_stack(context, loaded, state, despite_errors=True).layered
                self.knobs |= {want.knob.id: want.knob for want in wants}

    def copy_drop_ins(self, copier: Copier) -> None:
        """Copy those that tuneprof wrote, before their plugin cuts them down as it does others'."""
        for knob in self.knobs.values():
            if (path := str(getattr(knob, "path", ""))).startswith("/etc/systemd/"):
                copier.copy_one(path)

    def copy(self, copier: Copier) -> None:
        host, state = self._context.host, self._state
        if not (state.is_tuned or state.records):
            return
        copier.copy(*_OWN_FILES)
        for layer in self._layers:
            found = (path for copies in layer.lookups.values() for path in copies)
            for path in (*found, *layer.texts, *layer.attached):
                if path.startswith("/") and not is_shipped(path):
                    copier.copy_one(host.own_path(path))
        self._copy_settings(copier)
        is_private = any(layer.is_closed() for layer in self._layers)
        facts = copier.private_facts if is_private else copier.facts
        facts["mounts"] = dict(host.once(mounts.looked_up))
        carried.write(copier, state)
        if host.root is None and store.read_state(host).serial != state.serial:
            raise BusyError("the tuning changed while the snapshot was taken", "take it again")

    def _copy_settings(self, copier: Copier) -> None:
        """Copy the files that no plugin knows of beforehand, such as those under [sysfs]."""
        host, folders = self._context.host, set()
        for knob in self.knobs.values():
            for path in (knob.name, str(getattr(knob, "path", ""))):
                if path.startswith("/sys/") and not host.is_folder(path):
                    count = copier.file_count
                    copier.copy_one(path)
                    folders |= {os.path.dirname(path)} if copier.file_count > count else set()
        # Reading some files acts, so the others are only named. They must not seem to be missing.
        for path in (f"{top}/{name}" for top in sorted(folders) for name in host.names_in(top)):
            if (host.mode(path) or 0) & 0o170200 == 0o100200:
                copier.copy_one(path, withhold=True)
