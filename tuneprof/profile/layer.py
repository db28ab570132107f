"""A layer as it is stored, and how the layers of a stack are named. Pure."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Sequence

from tuneprof.tuples import NamedTuple

ADMINISTRATOR = "administrator"
# The kinds of lifetime, in the order in which their layers lie. These spellings are stored.
LASTING, BOUND, TIMED, LEASED = LIFETIMES = ("lasting", "while", "until", "run")


class Lifetime(NamedTuple):
    """What ends a layer. A lasting one stays until it is removed."""

    kind: str = LASTING
    until: int | None = None  # seconds since 1970
    unit: str = ""
    parts: list[str] = []  # the services that are part of that one
    forced: dict[str, str] = {}  # by knob: the goals that `--force` lets through at each start

    @property
    def units(self) -> list[str]:
        return [self.unit, *self.parts]


class Layer(NamedTuple):
    """Usually one profile, with all that is needed to load it again without the disk."""

    names: list[str]  # several are merged, section by section
    variables: dict[str, str]  # what it was given with `--var`
    lookups: dict[str, list[str]]
    texts: dict[str, str | None]
    outputs: dict[str, str]
    private: bool = False  # some of it is from what only root may read on this host
    attached: dict[str, tuple[str, bool]] = {}  # files that lines name: the text, and if private
    public_variables: list[str] = []  # those that every user may see, although it is private
    takes: list[str] | None = None  # the variables that its lines use; None if that is not known
    sizes: list[str] = []  # those of its `variables` that size a pool
    tuned_order: bool = True  # of a tuned.conf's sections the later wins, whatever its file
    owner: str = ADMINISTRATOR
    lifetime: Lifetime = Lifetime()
    checkouts: list[str] = []  # what `--profile-dir` gave, if any of its files are from there

    @property
    def is_owned(self) -> bool:
        """Has a program given it its text? It then has no file, and is that program's to change."""
        return self.lifetime.kind == LASTING and self.owner != ADMINISTRATOR

    def is_closed(self, to_owner: bool = False) -> bool:
        """Is some of it not for every user? What an owner gave is closed to all but that owner."""
        return self.private or (self.is_owned and not to_owner)

    @property
    def meaning(self) -> Layer:
        """The layer without the notes on it, which do not decide what it sets."""
        return Layer(*self[:5], attached=self.attached, owner=self.owner, lifetime=self.lifetime)


Layers = tuple[Layer, ...]  # lowest first


def unread(names: Sequence[str], variables: dict[str, str] | None = None) -> Layer:
    return Layer(list(names), dict(variables or {}), {}, {}, {}, attached={})


def names_of(layers: Sequence[Layer]) -> list[str]:
    return [name for layer in layers for name in layer.names]


def of_kind(layers: Iterable[Layer], *kinds: str) -> Layers:
    return tuple(layer for layer in layers if layer.lifetime.kind in kinds)


def owned(layers: Iterable[Layer]) -> Layers:
    """They lie above the administrator's lasting layers, and outlast a switch of those."""
    return tuple(layer for layer in layers if layer.is_owned)


def each_once(layers: Iterable[Layer]) -> Layers:
    """A profile that is in force for two reasons is one layer, in the lower of its places."""
    kept: list[Layer] = []
    for layer in layers:
        is_named = layer.lifetime.kind == LASTING and not layer.is_owned
        if is_named or set(layer.names).isdisjoint(names_of(kept)):
            kept.append(layer)
    return tuple(kept)


def stem_of(name: str) -> str:
    """Give `orders`, for `built-in/orders`, `/srv/orders.conf` and `/srv/orders/tuned.conf`."""
    return os.path.basename(name.removesuffix("/tuned.conf")).removesuffix(".conf")


def short_names(layers: Sequence[Layer]) -> dict[str, str]:
    """Give each profile the shortest name that tells it from the others."""
    names = dict.fromkeys(names_of(layers))
    counts = Counter(map(stem_of, names))
    return {name: stem_of(name) if counts[stem_of(name)] == 1 else name for name in names}


def labels_of(layers: Sequence[Layer]) -> list[str]:
    short = short_names(layers)
    return ["+".join(short[name] for name in layer.names) for layer in layers]


def variables_of(layers: Sequence[Layer]) -> dict[str, str]:
    """Spell them as `--var` would give them again: bare, wherever that means the same."""
    short, spelled = short_names(layers), {}
    for layer in layers:
        for name, value in layer.variables.items():
            is_bare = _is_for_all(name, value, layers)
            spelled[name if is_bare else f"{short[layer.names[0]]}.{name}"] = value
    return spelled


def _is_for_all(name: str, value: str, layers: Sequence[Layer]) -> bool:
    reached = [
        layer
        for layer in layers
        if layer.takes is None or name in layer.takes or name in layer.variables
    ]
    pools = sum(name in layer.sizes for layer in reached)
    return pools < 2 and all(layer.variables.get(name) == value for layer in reached)
