"""The state that a snapshot carries from its host. It counts until the snapshot has a journal."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from tuneprof import paths
from tuneprof.errors import UsageError, reason_of
from tuneprof.host import Host
from tuneprof.journal import encoding, public
from tuneprof.journal.state import State
from tuneprof.profile.layer import Layer, Layers
from tuneprof.profile.library import BUILT_IN_FOLDER

if TYPE_CHECKING:
    from tuneprof.host.copier import Copier

PUBLIC, PRIVATE = f"{paths.STATE}/carried.json", f"{paths.STATE}/carried-private.json"


def write(copier: Copier, state: State) -> None:
    # A deadline is on the host's clock, and no daemon keeps it here.
    state = state._replace(unconfirmed=None, namespaces="", serial=0)
    shown = public.for_everyone(state)
    copier.add(PUBLIC, encoding.to_json(shown))
    if shown != state:
        copier.add(PRIVATE, encoding.to_json(state), 0o600)
    copier.facts["taken_at"] = {"root": copier.host.root or "", "built_in": BUILT_IN_FOLDER}


def read(host: Host) -> State | None:
    """Read it, with the paths that its files have here."""
    if host.root is None or not host.exists(PUBLIC):
        return None
    path = PRIVATE if host.exists(PRIVATE) and not host.lacks(host.real(PRIVATE)) else PUBLIC
    try:
        state = encoding.from_json(host.read_bytes(path), host.real(path))
    except OSError as error:
        raise UsageError(f"cannot read {host.real(path)}: {reason_of(error)}") from error
    return _Mover(host).state(state)


class _Mover:
    def __init__(self, host: Host) -> None:
        self._host, taken_at = host, host.noted("taken_at")
        self._root, self._built_in = taken_at.get("root", ""), taken_at.get("built_in", "")

    def state(self, state: State) -> State:
        temporary, staged = state.temporary, state.staged
        leases = {lease: self._paths(names) for lease, names in temporary.leases.items()}
        return state._replace(
            layers=self._layers(state.layers),
            bindings=self._layers(state.bindings),
            staged=staged._replace(layers=self._layers(staged.layers)),
            temporary=temporary._replace(layers=self._layers(temporary.layers), leases=leases),
            records=self._with_sources(state.records),
            failures=self._with_sources(state.failures),
            left_out=self._with_sources(state.left_out),
        )

    def _with_sources(self, rows: dict[str, Any]) -> dict[str, Any]:
        return {id: row._replace(source=self._path(row.source)) for id, row in rows.items()}

    def _layers(self, layers: Layers) -> Layers:
        return tuple(map(self._layer, layers))

    def _layer(self, layer: Layer) -> Layer:
        lines = "\n".join([*filter(None, layer.texts.values()), *layer.variables.values()])
        return layer._replace(
            names=self._paths(layer.names),
            lookups={self._name(name): self._paths(found) for name, found in layer.lookups.items()},
            texts={self._path(path): text for path, text in layer.texts.items()},
            # A line that spells the whole path asks for it so, wherever its own file is.
            attached={p if p in lines else self._path(p): f for p, f in layer.attached.items()},
            checkouts=self._paths(layer.checkouts),
        )

    def _name(self, name: str) -> str:
        word, is_beside, path = name.partition(":/")
        return (
            f"{word}:{self._path('/' + path)}" if is_beside and name[0] != "/" else self._path(name)
        )

    def _paths(self, names: Iterable[str]) -> list[str]:
        return list(map(self._path, names))

    def _path(self, path: str) -> str:
        """Move a path, or a `FILE:LINE`. Any other text stays as it is."""
        folder, name = os.path.split(path)
        if not path.startswith("/"):
            return path
        if folder == self._built_in:
            return f"{BUILT_IN_FOLDER}/{name}"
        return self._host.real_profile(path.removeprefix(self._root))
