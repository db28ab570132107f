"""Loads each layer of a stack alone. Only variables pass between them here."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence

from tuneprof.errors import Problem, ProfileError, Source
from tuneprof.host import Host
from tuneprof.profile.includes import COMMAND_LINE, MOST_FILES, is_tuned, named_again
from tuneprof.profile.layer import Layer, Layers, labels_of, names_of
from tuneprof.profile.library import Library, is_shipped
from tuneprof.profile.load import Outline, outline_of, resolve, values_of
from tuneprof.profile.model import Entry, Findings, Profile, Section

MOST_LOADS = 1024  # a file counts once for each layer that loads it


class Stack:
    """The loaded layers, lowest first."""

    def __init__(self, profiles: Sequence[Profile] = ()) -> None:
        self.profiles = tuple(profiles)
        self.labels = labels_of(self.layers)
        self.names = tuple(names_of(self.layers))
        self.sections: tuple[Section, ...] = tuple(s for p in profiles for s in p.sections)

    @property
    def layers(self) -> Layers:
        """The stored forms, which are whole, privacy included, once the wants are known."""
        return tuple(profile.library.layer for profile in self.profiles)

    @property
    def fresh(self) -> set[str]:
        """The labels of the layers that were read from the disk."""
        pairs = zip(self.labels, self.profiles)
        return {label for label, profile in pairs if not profile.library.is_stored}

    @property
    def inactive_lines(self) -> dict[str, tuple[Section, Entry]]:
        """The lines that do not apply to this host as it is now, by `FILE:LINE`."""
        inactive = (section for section in self.sections if section.inactive)
        return {
            str(e.source): (section, e) for section in inactive for e in section.entries.values()
        }

    @property
    def summary(self) -> str:
        return " + ".join(filter(None, (profile.summary for profile in self.profiles)))

    @property
    def description(self) -> str:
        return "\n".join(filter(None, (profile.description for profile in self.profiles)))


def grouped(names: Sequence[str], disk: Library, findings: Findings) -> list[list[str]]:
    """Make a layer of each name, but merge tuned.conf files side by side, as TuneD does."""
    groups: list[list[str]] = []
    seen, follows_tuned = set(), False
    for name in names:
        path = next(iter(disk.find(name)), name)
        if follows_tuned and is_tuned(path):
            groups[-1].append(name)
        elif path in seen:
            findings.warn(named_again(name))
            continue
        else:
            groups.append([name])
        seen.add(path)
        follows_tuned = is_tuned(path)
    return groups


def load_stack(
    libraries: Sequence[Library],
    host: Host,
    findings: Findings,
    variables: Mapping[str, str] = {},
    added: Collection[str] = (),
    reopen: Callable[[Layer], Library] = Library,
) -> Stack:
    """Load the layers. Faults go to `findings`, but a stored layer's fail only its own lines.

    A bare name among `variables` reaches only the `added` profiles' layers, if there are any.
    `reopen` makes a stored layer that is given a variable into one that is checked anew.
    """
    outlines: list[Outline] = []
    paths: list[str] = []
    for library in libraries:
        outlines.append(_outline(library, host, findings))
        paths += (file.path for file in outlines[-1].files)
        if len(set(paths)) > MOST_FILES or len(paths) > MOST_LOADS:
            message = (
                f"the layers have more than {MOST_FILES} files, or load them {MOST_LOADS:,} times"
            )
            raise ProfileError(Problem(COMMAND_LINE, message, code="limit"))
    shares = []
    if variables:
        from tuneprof.profile.given import share_out

        shares = share_out(variables, outlines, added, findings)
    for place, share in enumerate(shares):
        if share.values:
            if outlines[place].library.is_stored:
                outlines[place] = _outline(reopen(outlines[place].library.layer), host, findings)
            library = outlines[place].library
            library.layer = library.layer._replace(variables=library.layer.variables | share.values)
    offers = _offers(outlines, host)
    profiles = []
    for place, outline in enumerate(outlines):
        own = outline.library.layer.variables
        taken = {n: offer for n, offer in offers.items() if n in outline.takes and n not in own}
        first = len(findings.errors)
        profile = _resolved(outline, taken, offers, host, findings)
        findings.errors[first:] = (_with_layer(error, profile) for error in findings.errors[first:])
        findings.warnings += _beaten_offers(outline, offers)
        spread = dict.fromkeys(shares[place].bare if shares else (), Source("--var"))
        spread |= {name: entry.source for name, (entry, _) in taken.items()}
        profiles.append(profile._replace(spread=spread))
    return Stack(profiles)


def _with_layer(problem: Problem, profile: Profile) -> Problem:
    """Point to `--var`, which is nearly always the cause of a fault in a built-in's line."""
    under = profile.variables_under(problem.source) if is_shipped(problem.source.file) else ()
    if not (names := profile.library.layer.variables.keys() & under):
        return problem
    given = f"check --var {' and '.join(sorted(names))} of {profile.names[0]}"
    return problem._replace(hint="; ".join(filter(None, (problem.hint, given))))


def _beaten_offers(outline: Outline, offers: Mapping[str, tuple[Entry, Outline]]) -> list[Problem]:
    layer = outline.library.layer
    return [
        Problem(entry.source, f"{name} does not reach {layer.names[0]}, which has it from --var")
        for name, (entry, lender) in offers.items()
        if name in layer.variables and name in outline.takes and not lender.library.is_stored
    ]


def _outline(library: Library, host: Host, findings: Findings) -> Outline:
    return outline_of(library, host, Findings() if library.is_stored else findings)


def _offers(outlines: Sequence[Outline], host: Host) -> dict[str, tuple[Entry, Outline]]:
    """Find the variables that a layer defines and does not use, and that other layers use."""
    wanted = {name for outline in outlines for name in outline.takes} if outlines[1:] else set()
    return {
        entry.key: (entry, outline)
        for outline in outlines
        for entry in values_of(outline, [n for n in outline.unused if n in wanted], host)
    }


def _resolved(
    outline: Outline,
    taken: Mapping[str, tuple[Entry, Outline]],
    offered: Collection[str],
    host: Host,
    findings: Findings,
) -> Profile:
    library = outline.library
    library.lenders = [lender.library for _, lender in taken.values()]
    profile = resolve(outline, [entry for entry, _ in taken.values()], offered, host)
    if not library.is_stored:
        library.layer = library.layer._replace(takes=sorted(outline.takes))
        return profile
    findings.warnings += outline.findings.warnings
    findings.skipped += outline.findings.skipped
    return profile._replace(faults=tuple(dict.fromkeys(outline.findings.errors)))
