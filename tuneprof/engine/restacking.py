"""Takes an older change of the layers out from under later ones. Pure."""

from __future__ import annotations

from tuneprof.profile.layer import Layer, Layers, names_of


def taken_back(before: Layers, after: Layers, now: Layers) -> Layers | None:
    """`now`, without the change from `before` to `after`. None if it has been built on since."""
    old, new, present = map(_by_names, (before, after, now))
    if list(new.items()) == list(present.items()):
        return before
    if [names for names in old if names in new] != [names for names in new if names in old]:
        return None  # it moved a layer, and there is no saying where that belongs among new ones
    changed = {names for names in {**old, **new} if old.get(names) != new.get(names)}
    if any(present.get(names) != new.get(names) for names in changed):
        return None
    layers = [each for each in now if tuple(each.names) in old or tuple(each.names) not in changed]
    place = 0
    for layer in before:
        places = [index for index, each in enumerate(layers) if each.names == layer.names]
        if tuple(layer.names) in changed:
            place = places[0] if places else place
            layers[place : place + len(places)] = [layer]
            place += 1
        elif places:
            place = places[0] + 1
    names = names_of(layers)
    return tuple(layers) if len(set(names)) == len(names) else None


def _by_names(layers: Layers) -> dict[tuple[str, ...], Layer]:
    return {tuple(layer.names): layer.meaning for layer in layers}
