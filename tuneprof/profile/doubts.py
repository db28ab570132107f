"""What loads without a fault, and is still probably a mistake."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from tuneprof.errors import Problem, Source, suggest
from tuneprof.profile.includes import File
from tuneprof.profile.model import Entry

_PROSE = ("summary", "description")
_ACTS = ("${f:assertion", "${f:log", "${f:exec")  # such a variable is there to be worked out


def empty_layers(files: Sequence[File]) -> Iterator[Problem]:
    for file in files:
        lines = ((section.name, e.key) for section in file.sections for e in section.entries)
        if file.named and all(name == "main" and key in _PROSE for name, key in lines):
            yield Problem(Source(file.path), "this profile sets nothing", code="empty")


def named_variables(files: Sequence[File], variables: Mapping[str, Entry]) -> set[str]:
    entries = (entry for file in files for section in file.sections for entry in section.entries)
    values = "\n".join(entry.value for entry in (*entries, *variables.values()))
    return set(re.findall(r"\$\{(\w+)\}", values))


def unused_variables(files: Sequence[File], variables: Mapping[str, Entry]) -> list[str]:
    entries = [entry for file in files for section in file.sections for entry in section.entries]
    if any(entry.key in ("script", "script_pre", "script_post") for entry in entries):
        return []  # a script is given every variable
    used = named_variables(files, variables)
    return [
        name
        for name, entry in variables.items()
        if name not in used and not any(word in entry.value for word in _ACTS)
    ]


def of_unused(unused: Sequence[Entry], used: Collection[str]) -> Iterator[Problem]:
    for count, entry in enumerate(unused):
        hint = suggest(entry.key, used, 0.8) if count < 20 else ""  # each costs a search
        # TuneD's own profiles keep variables for the layers that may go on top.
        if hint or not entry.lenient:
            yield Problem(entry.source, f"nothing uses the variable {entry.key}", hint, "unused")
