"""Loads one layer: its files are merged, and then its variables are worked out."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from tuneprof.errors import BadValueError, Problem, Source, quoted, suggest, suggest_or_list
from tuneprof.host import Host
from tuneprof.profile import syntax
from tuneprof.profile.expand import EARLIER, Expander
from tuneprof.profile.includes import File, IncludeWalker, is_tuned
from tuneprof.profile.library import BUILT_IN_FOLDER, Library
from tuneprof.profile.merge import is_true, merge, overlay
from tuneprof.profile.model import MOST_SEARCHES, Entry, Findings, Profile, Section
from tuneprof.profile.text import unquote
from tuneprof.tuples import NamedTuple

_MAIN_KEYS = ("summary", "description", "include")
SECTION_KEYS = ("type", "enabled", "priority", "cpuinfo_regex", "uname_regex", "replace", "drop")
_PROSE = ("summary", "description")
_ACTS = ("${f:assertion", "${f:log", "${f:exec")  # such a variable is there to be worked out


class Outline(NamedTuple):
    """A layer's files and merged sections, before any variable is worked out."""

    library: Library
    findings: Findings
    files: list[File]
    sections: list[Section]
    variables: dict[str, Entry]
    unused: list[str]  # the variables that none of its lines names
    takes: set[str]  # the others
    hidden: list[Problem]
    unmet: list[Section]  # the blocks whose conditions do not hold here

    @property
    def declared(self) -> list[str]:
        return [name for name in self.variables if not name.endswith(EARLIER)]


def outline_of(library: Library, host: Host, findings: Findings) -> Outline:
    walker = IncludeWalker(library, Expander(host, library, findings), findings)
    files = walker.walk(library.layer.names)
    applying, unmet = files, list[Section]()
    if any(syntax.may_have_conditions(raw) for file in files for raw in file.sections):
        from tuneprof.profile import blocks

        applying, unmet = blocks.sorted_out(files, host, findings)
    merged = merge(applying, findings)
    if main := merged.pop("main", None):
        for entry in main.entries.values():
            if entry.key not in _MAIN_KEYS:
                hint = suggest_or_list(entry.key, _MAIN_KEYS)
                if entry.key.startswith("if_"):
                    hint = "under [DEFAULT], a condition covers all of a file's settings"
                problem = Problem(
                    entry.source, f"[main] has no option {entry.key}", hint, "unknown"
                )
                findings.add(problem, entry.lenient)
    declared = merged.pop("variables", None)
    variables = _variables(declared.entries if declared else {}, host, library, findings)
    final = {name: entry for name, entry in variables.items() if not name.endswith(EARLIER)}
    unused = _unused_variables(files, final)
    takes, sections = final.keys() - set(unused), list(merged.values())
    hidden = walker.hidden()
    return Outline(library, findings, files, sections, variables, unused, takes, hidden, unmet)


def resolve(
    outline: Outline, borrowed: Sequence[Entry], lent: Collection[str], host: Host
) -> Profile:
    """Work a layer out. `borrowed` is from other layers; `lent` names what passes between any."""
    library, findings, files = outline.library, outline.findings, outline.files
    is_whole = not any(problem.code == "missing" for problem in findings.errors)
    for name in library.layer.variables.keys() - outline.variables.keys() if is_whole else ():
        hint = "name the layers again, with the variables that they have now"
        layer = " ".join(library.layer.names)
        findings.add(Problem(Source("--var"), f"{layer} has no variable {name}", hint))
    expander = _expander(outline, borrowed, host, findings)
    final = {n: entry for n, entry in expander.variables.items() if not n.endswith(EARLIER)}
    values = {name: e for name, entry in final.items() if (e := expander.expand(entry))}
    sections = [_finish(section, expander, host, findings) for section in outline.sections]
    if library.layer.tuned_order:
        sections = [section._replace(in_turn=section.lenient) for section in sections]
    for section in outline.unmet:
        entries = {key: e for key, e in section.entries.items() if key not in SECTION_KEYS}
        sections.append(section._replace(entries=entries))
    findings.warnings += [*_empty_layers(files), *outline.hidden]
    if idle := [final[name] for name in outline.unused if name not in lent]:
        findings.warnings += _unused_warnings(idle, _named_variables(files, final))
    declared: dict[str, list[Entry]] = {}
    for raw in (raw for file in files for raw in file.sections):
        declared.setdefault(raw.name, []).extend(
            entry for entry in raw.entries if not entry.key.startswith("if_")
        )
    named = [file for file in files if file.named]
    return Profile(
        tuple(library.layer.names),
        summary=" + ".join(filter(None, (main_text(file, "summary") for file in named))),
        description="\n".join(filter(None, (main_text(file, "description") for file in named))),
        files=tuple(file.path for file in files),
        variables=values,
        sections=tuple(sorted(sections, key=lambda section: section.priority)),
        library=library,
        uses=expander.lines_using([*library.layer.variables, *(loan.key for loan in borrowed)]),
        variables_under=expander.variables_under,
        declared=declared,
    )


def values_of(outline: Outline, names: Sequence[str], host: Host) -> list[Entry]:
    """Work these variables out ahead of the rest. `resolve` reports any fault."""
    if not names:
        return []
    expander = _expander(outline, (), host, Findings())
    return list(filter(None, (expander.expand(expander.variables[name]) for name in names)))


def _expander(
    outline: Outline, borrowed: Sequence[Entry], host: Host, findings: Findings
) -> Expander:
    given = outline.library.layer.variables
    variables = dict(outline.variables)
    for entry in (*borrowed, *(Entry(*pair, Source("--var")) for pair in given.items())):
        text = entry.value.replace("${", "\\${")
        overlay(variables, [Entry(entry.key, text, entry.source, unknown=entry.unknown)])
    return Expander(host, outline.library, findings, variables)


def summary_of(path: str, library: Library) -> str:
    """Give what one file says of itself. Its includes are not read."""
    sections = syntax.parse(library.text(path) or "", path, Findings(), is_tuned(path))
    return main_text(File(path, is_tuned(path), True, sections), "summary")


def main_text(file: File, key: str) -> str:
    values = [e.value for s in file.sections if s.name == "main" for e in s.entries if e.key == key]
    return unquote(values[-1]) if values else ""


def _variables(
    entries: Mapping[str, Entry], host: Host, library: Library, findings: Findings
) -> dict[str, Entry]:
    variables: dict[str, Entry] = {}
    for entry in entries.values():
        own = {entry.key: entry}
        if entry.key == "include":
            own = {}
            overlay(own, _variables_file(entry, host, library, findings))
        for definition in own.values():
            if not re.fullmatch(r"\w+", definition.key):
                hint = "use letters, digits and underscores"
                problem = Problem(
                    definition.source, f"{quoted(definition.key)} cannot name a variable", hint
                )
                findings.add(problem, definition.lenient)
            elif definition.key in variables and definition.lenient:
                # TuneD reads the file in its place, so its value holds until this line.
                earlier = {definition.key: definition.key + EARLIER}
                variables = {earlier.get(name, name): line for name, line in variables.items()}
                variables[definition.key] = definition
            else:
                overlay(variables, [definition])
    return variables


def _variables_file(entry: Entry, host: Host, library: Library, findings: Findings) -> list[Entry]:
    expanded = Expander(host, library, findings).expand(entry)
    if expanded is None or expanded.fault:
        return []
    folder = os.path.dirname(entry.source.file)
    path = os.path.normpath(os.path.join(folder, unquote(expanded.value)))
    if entry.value.lstrip("\"'").startswith("/") and not path.startswith(BUILT_IN_FOLDER):
        path = host.real(path)
    text = library.text(path)
    if text is None:
        findings.add(Problem(entry.source, f"there is no variables file {path}"), entry.lenient)
        return []
    return [e for raw in syntax.parse(text, path, findings, entry.lenient) for e in raw.entries]


def _finish(section: Section, expander: Expander, host: Host, findings: Findings) -> Section:
    """Take out the keys that every section has, and expand the others if it applies here."""
    entries = dict(section.entries)
    own = {key: entries.pop(key) for key in SECTION_KEYS if key in entries}
    own = {key: e for key, entry in own.items() if (e := _expanded(entry, expander))}
    plugin = own["type"].value if "type" in own else section.name.partition(".")[0]
    priority = 0
    if entry := own.get("priority"):
        if re.fullmatch(r"[-+]?[0-9]{1,9}", entry.value):
            priority = int(entry.value)
        else:
            findings.add(Problem(entry.source, f"priority: {quoted(entry.value)} is not a number"))
    inactive = _why_inactive(own, host, findings)
    if not inactive:
        entries = {key: e for key, entry in entries.items() if (e := _expanded(entry, expander))}
    if plugin == "vm":
        _yield_to_boot_argument(entries, host, findings)
    switches = tuple(entry.source for entry in own.values())
    return section._replace(
        type=plugin,
        entries=entries,
        priority=priority,
        exclusive=section.lenient,
        literal=section.lenient,
        inactive=inactive,
        conditions=(*section.conditions, *switches),
        switches=switches,
    )


def _yield_to_boot_argument(entries: dict[str, Entry], host: Host, findings: Findings) -> None:
    for key in ("transparent_hugepages", "transparent_hugepage"):
        if key not in entries or not entries[key].lenient:
            continue
        from tuneprof.host import boot_arguments

        if "transparent_hugepage=" in boot_arguments.of_others(host):
            message = f"{key} is skipped, as in TuneD, because a boot argument sets it"
            findings.skip(Problem(entries.pop(key).source, message))


def _expanded(entry: Entry, expander: Expander) -> Entry | None:
    if not entry.lenient:
        return expander.expand(entry._replace(value=unquote(entry.value)))
    # In a tuned.conf the quotes may have come out of a variable.
    result = expander.expand(entry)
    return result and result._replace(value=unquote(result.value))


def _why_inactive(own: Mapping[str, Entry], host: Host, findings: Findings) -> str:
    for entry in own.values():
        if entry.fault:
            findings.add(Problem(entry.source, f"{entry.key}: {entry.fault}"))
            return f"{entry.key} cannot be worked out"
        if entry.unknown:
            message = f"{entry.key} needs a program's output, so the section is left out"
            findings.warn(Problem(entry.source, message, code="not-run"))
            return f"{entry.key} is unknown"
    if "enabled" in own and not is_true(own["enabled"], findings):
        return "it is not enabled"
    for key in ("cpuinfo_regex", "uname_regex"):
        if key in own:
            from tuneprof import regexes

            subject = (
                " ".join(host.uname) if key == "uname_regex" else host.read_or("/proc/cpuinfo")
            )
            try:
                if not regexes.search(own[key].value, subject, re.MULTILINE):
                    return f"{key} does not match this host"
            except BadValueError as error:
                findings.add(error.at(own[key].source, key))
    return ""


def _empty_layers(files: Sequence[File]) -> Iterator[Problem]:
    for file in files:
        lines = ((section.name, e.key) for section in file.sections for e in section.entries)
        if file.named and all(name == "main" and key in _PROSE for name, key in lines):
            yield Problem(Source(file.path), "this profile sets nothing", code="empty")


def _named_variables(files: Sequence[File], variables: Mapping[str, Entry]) -> set[str]:
    entries = (entry for file in files for section in file.sections for entry in section.entries)
    values = "\n".join(entry.value for entry in (*entries, *variables.values()))
    return set(re.findall(r"\$\{(\w+)\}", values) if "${" in values else ())


def _unused_variables(files: Sequence[File], variables: Mapping[str, Entry]) -> list[str]:
    entries = [entry for file in files for section in file.sections for entry in section.entries]
    if any(entry.key in ("script", "script_pre", "script_post") for entry in entries):
        return []  # a script is given every variable
    used = _named_variables(files, variables)
    return [
        name
        for name, entry in variables.items()
        if name not in used and not any(word in entry.value for word in _ACTS)
    ]


def _unused_warnings(unused: Sequence[Entry], used: Collection[str]) -> Iterator[Problem]:
    for count, entry in enumerate(unused):
        hint = suggest(entry.key, used, 0.8) if count < MOST_SEARCHES else ""
        # TuneD's own profiles keep variables for the layers that may go on top.
        if hint or not entry.lenient:
            yield Problem(entry.source, f"nothing uses the variable {entry.key}", hint, "unused")
