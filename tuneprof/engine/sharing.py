"""Where the layers of a stack meet in their text: in files that both load, and sections' names."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import Optional

from tuneprof.errors import Problem, Source
from tuneprof.plugin import Entry, Section
from tuneprof.plugin.registry import Registry
from tuneprof.plugin.wants import Inherited
from tuneprof.profile.includes import named_again
from tuneprof.profile.library import is_shipped
from tuneprof.profile.model import Profile
from tuneprof.profile.stack import Stack

_ABOUT_OTHER_LINES = {"enabled", "drop", "replace"}
_Shape = tuple[Optional[str], frozenset[str]]


def inherited_lines(stack: Stack, registry: Registry) -> list[dict[Source, Inherited]]:
    """List for each layer the lines that it has from a file which an earlier layer has loaded."""
    first: dict[tuple[str, str | None], _EarlierLayer] = {}
    by_layer = []
    for place, profile in enumerate(stack.profiles):
        texts, own = profile.library.layer.texts, _EarlierLayer(stack, place, registry)
        holders = {path: first.setdefault((path, texts[path]), own) for path in profile.files}
        lines = {}
        for section, entry in _lines(profile):
            earlier = holders.get(entry.source.file, own)
            if earlier is not own and (line := earlier.share(profile, section, entry)):
                lines[entry.source] = line
        by_layer.append(lines)
    return by_layer


def _lines(profile: Profile) -> Iterator[tuple[Section, Entry]]:
    for section in profile.sections:
        for entry in () if section.inactive else section.entries.values():
            yield from ((section, line) for line in (*entry.shadowed, entry))


def _selector_names(section: Section, registry: Registry) -> set[str]:
    is_known = section.type in registry
    return {option.name for option in registry[section.type].selectors} if is_known else set()


class _EarlierLayer:
    def __init__(self, stack: Stack, place: int, registry: Registry) -> None:
        self._profile, self._label, self._place = stack.profiles[place], stack.labels[place], place
        self._registry = registry
        self._sections = {entry.source: section for section, entry in _lines(self._profile)}
        self._file_places = {path: index for index, path in enumerate(self._profile.files)}

    def share(self, later: Profile, section: Section, entry: Entry) -> Inherited | None:
        """Describe how the later layer inherits a line, or return None if the line is its own."""
        varied = self._varied(later, entry.source)
        if any(variable.source.file not in self._file_places for variable in varied):
            return None  # It has given the line a value of its own.
        selectors = self._selectors(section)
        sources = [entry.source, *section.switches, *(e.source for e in selectors.values())]
        own = self._sections.get(entry.source)
        if own is None:
            if any(s.file not in self._file_places or self._varied(later, s) for s in sources):
                return None
            is_dropped = True
        else:
            is_replaced = own.entries[entry.key].source != entry.source
            is_as_wide = _values(self._selectors(own)) == _values(selectors)
            is_dropped = is_replaced and is_as_wide
        rank = (self._place, (own or section).priority, self._file_places[entry.source.file])
        under = (later.variables.get(name) for name in later.variables_under(entry.source))
        is_asked_for = any(used and used.source.file not in self._file_places for used in under)
        return Inherited(self._label, rank, is_dropped, is_asked_for)

    def _varied(self, later: Profile, source: Source) -> list[Entry]:
        """Return the variables under a line to which the later layer gives other values."""
        ours = self._profile.variables
        return [
            variable
            for name in later.variables_under(source)
            if (variable := later.variables.get(name))
            and not (name in ours and ours[name].value == variable.value)
        ]

    def _selectors(self, section: Section) -> dict[str, Entry]:
        names = _selector_names(section, self._registry)
        return {name: section.entries[name] for name in names if name in section.entries}


def _values(entries: Mapping[str, Entry]) -> dict[str, str]:
    return {key: entry.value for key, entry in entries.items()}


def repeats(stack: Stack) -> Iterator[Problem]:
    """Report the layers that add nothing, since an earlier one includes their profile."""
    loaded: set[str] = set()
    for profile in stack.profiles:
        is_new = not (profile.library.is_stored or profile.library.layer.variables)
        if is_new and profile.files and loaded.issuperset(profile.files):
            yield named_again(" ".join(profile.names))
        loaded.update(profile.files)


def meant_for_merging(stack: Stack, registry: Registry) -> Iterator[Problem]:
    """Report the sections that make sense only as an amendment of another layer's."""
    # By a section's name, and then by its type and keys, which are all that it is judged by.
    holders: dict[str, dict[_Shape, list[int]]] = {}
    for place, profile in enumerate(stack.profiles):
        types = {section.name: section.type for section in reversed(profile.sections)}
        for name, lines in profile.declared.items():
            shape = types.get(name), frozenset(_keys(lines))
            holders.setdefault(name, {}).setdefault(shape, []).append(place)
    for profile in stack.profiles:
        for section in profile.sections:
            lines = profile.declared[section.name]
            amended = (
                (place, why)
                for shape, places in holders[section.name].items()
                if (why := _why_incomplete(section, _keys(lines), shape, registry))
                for place in places
                if _may_amend(lines, profile, stack.profiles[place])
            )
            if first := min(amended, default=None):
                names = stack.profiles[first[0]].names
                message = f"[{section.name}] {first[1]}, and cannot change another layer's"
                hint = (
                    f"to change that of {names[-1]}, write `include = {', '.join(names)}` "
                    f"under [main], and apply this profile in place of {names[-1]}"
                )
                yield Problem(section.source, message, hint, "needs-include")


def _may_amend(lines: Collection[Entry], profile: Profile, other: Profile) -> bool:
    if other is profile or (profile.library.is_stored and other.library.is_stored):
        return False
    files = {line.source.file for line in lines}
    return bool(files) and files.isdisjoint(other.files) and not any(map(is_shipped, files))


def _why_incomplete(section: Section, keys: set[str], other: _Shape, registry: Registry) -> str:
    # A section of another name than its plugin's may leave even its `type` to the other layer.
    namesake, theirs = section._replace(type=other[0] or section.type), other[1]
    selectors = _selector_names(namesake, registry)
    if keys <= _ABOUT_OTHER_LINES | selectors and theirs - _ABOUT_OTHER_LINES - selectors:
        return "sets nothing itself"
    is_named = section.name != namesake.type
    if is_named and keys.isdisjoint(selectors) and not theirs.isdisjoint(selectors):
        return f"has no {' or '.join(sorted(theirs & selectors))} of its own"
    return ""


def _keys(lines: Collection[Entry]) -> set[str]:
    return {line.key for line in lines}


def sized_twice(stack: Stack, sizes: list[set[str]]) -> Iterator[Problem]:
    """Report a size that was given to no layer in particular, and so would go to several."""
    reached: dict[tuple[str, Source], list[str]] = {}
    for label, profile, names in zip(stack.labels, stack.profiles, sizes):
        for name in sorted(names & profile.spread.keys()):
            reached.setdefault((name, profile.spread[name]), []).append(label.partition("+")[0])
    for (name, source), labels in reached.items():
        if len(labels) > 1:
            message = f"{name} is ambiguous: it would size a pool for each of {', '.join(labels)}"
            words = " ".join(f"--var {label}.{name}=SIZE" for label in labels)
            yield Problem(source, message, f"give each its own, as in {words}", "ambiguous")
