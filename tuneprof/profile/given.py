"""Which layers a `--var` reaches. Pure."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from tuneprof.errors import BadValueError, Source, quoted, suggest
from tuneprof.profile.layer import short_names, stem_of
from tuneprof.profile.load import Outline
from tuneprof.profile.model import Findings
from tuneprof.tuples import NamedTuple

_MOST_LISTED = 24


class Share(NamedTuple):
    """What one layer is given."""

    values: dict[str, str]
    bare: set[str]  # those that came without a layer's name


def share_out(
    variables: Mapping[str, str],
    outlines: Sequence[Outline],
    added: Collection[str],
    findings: Findings,
) -> list[Share]:
    shares = [Share({}, set()) for _ in outlines]
    # One that names its layer beats a bare one, wherever it stands.
    for key in sorted(variables, key=lambda key: "." in key):
        layer, has_layer, name = key.rpartition(".")
        try:
            places = (
                [_in_layer(layer, name, outlines)] if has_layer else _bare(name, outlines, added)
            )
        except BadValueError as error:
            findings.errors.append(error.at(Source("--var"))._replace(code="invalid"))
            continue
        for place in places:
            shares[place].values[name] = variables[key]
            (shares[place].bare.discard if has_layer else shares[place].bare.add)(name)
    return shares


def spellings(outlines: Sequence[Outline]) -> list[str]:
    """List every NAME and LAYER.NAME that these layers have."""
    short = _short_names(outlines)
    return [
        spelling
        for outline in outlines
        for variable in outline.declared
        for name in outline.library.layer.names
        for spelling in (variable, f"{short[name]}.{variable}", f"{name}.{variable}")
    ]


def _short_names(outlines: Sequence[Outline]) -> dict[str, str]:
    return short_names([outline.library.layer for outline in outlines])


def _in_layer(layer: str, name: str, outlines: Sequence[Outline]) -> int:
    short = _short_names(outlines)
    place_of = {n: place for place, o in enumerate(outlines) for n in o.library.layer.names}
    place_of = {short[name]: place for name, place in place_of.items()} | place_of
    if "/" in layer and layer not in place_of and stem_of(layer) in short.values():
        layer = stem_of(layer)  # a path, as it was typed
    if layer not in place_of:
        choices = _choices(layer, list(short.values()), "the layers are")
        raise BadValueError(f"there is no layer {quoted(layer)}", choices)
    outline = outlines[place_of[layer]]
    if outline.library.layer.is_owned:
        raise BadValueError(f"{layer} belongs to {outline.library.layer.owner}", "change it there")
    if name not in outline.declared:
        raise BadValueError(f"{layer} has no variable {name}", _variable_hint(name, [outline]))
    return place_of[layer]


def _bare(name: str, outlines: Sequence[Outline], added: Collection[str]) -> list[int]:
    among = {
        place: outline
        for place, outline in enumerate(outlines)
        if not added or any(profile in added for profile in outline.library.layer.names)
        if not outline.library.layer.is_owned
    }
    # A layer that would only hand it on need not have it, if another can be given it outright.
    takers = [place for place, outline in among.items() if name in outline.takes]
    if places := takers or [place for place, o in among.items() if name in o.declared]:
        return places
    subject = "the added layers" if added else "these layers"
    hint = _variable_hint(name, list(among.values()))
    having = (outline.library.layer for outline in outlines if name in outline.declared)
    if others := [layer.names[0] for layer in having if not layer.is_owned]:
        hint = (
            f"to change an active layer's, write --var {_short_names(outlines)[others[0]]}.{name}="
        )
    raise BadValueError(f"{subject} have no variable {name}", hint)


def _variable_hint(name: str, outlines: Sequence[Outline]) -> str:
    known = list(dict.fromkeys(variable for outline in outlines for variable in outline.declared))
    hint = _choices(name, known, "the variables are") if known else "declare it under [variables]"
    hidden = (problem.message for outline in outlines for problem in outline.hidden)
    return "; ".join([hint, *hidden])


def _choices(word: str, known: Sequence[str], lead: str) -> str:
    listed = ", ".join([*known[:_MOST_LISTED], "..."] if known[_MOST_LISTED:] else known)
    return " ".join(filter(None, (suggest(word, known), f"{lead} {listed}")))
