"""The base class of plugins, and their option tables."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from tuneprof.host import Host
from tuneprof.plugin.knob import FileKnob, Knob, Unsupported
from tuneprof.plugin.wants import Collector, Want
from tuneprof.profile.model import Entry, Section
from tuneprof.tuples import NamedTuple
from tuneprof.values import Goal, Kind

if TYPE_CHECKING:
    from typing import Protocol

    from tuneprof.host.copier import Copier

    class Siblings(Protocol):
        """What a plugin may ask of the registry that has loaded it."""

        original_of: Callable[[str], str | None]
        applied: Callable[[str], tuple[Goal, str] | None]

        def __getitem__(self, name: str) -> Plugin: ...
        def __contains__(self, name: str) -> bool: ...
        def names(self) -> list[str]: ...
        def all(self) -> Iterable[Plugin]: ...
        def knob(self, id: str, name: str = "") -> Knob: ...
        def at_path(self, path: str) -> Knob: ...
        def untuned(self, knob: Knob) -> str: ...


S = TypeVar("S")
T = TypeVar("T")
Sections = dict[str, dict[str, str]]  # by section name, then by key


DYNAMIC = "dynamic tuning is left out"


class Option(NamedTuple):
    name: str  # may be a glob, for a family of options
    kind: Kind
    help: str
    path: str = ""
    aliases: tuple[str, ...] = ()


def names_match(knob: Knob, pattern: str) -> bool:
    names = (knob.name, *knob.aliases)
    return pattern in names or any(fnmatchcase(name, pattern) for name in names)


class Plugin:
    """As it stands, this serves a table of options that are each one file."""

    name: str
    help: str
    options: Sequence[Option] = ()  # what a section sets
    selectors: Sequence[Option] = ()  # what says where, or how, to set it
    free_keys: str = ""  # if keys are not from a table: what they are
    left_out: Mapping[str, str] = {}  # TuneD's options that have no counterpart, by glob, and why
    guarded: Mapping[str, str] = {}  # for the reference: what its guards refuse, by setting

    def __init__(self, host: Host, registry: Siblings) -> None:
        self.host = host
        self.registry = registry

    def option(self, key: str) -> Option | None:
        by_name, families = self._options_by_name
        if key in by_name or not families:
            return by_name.get(key)
        return next((option for option in families if fnmatchcase(key, option.name)), None)

    @cached_property
    def _options_by_name(self) -> tuple[dict[str, Option], list[Option]]:
        """The second part has the options whose names are globs."""
        by_name = {name: o for o in reversed(self.options) for name in (o.name, *o.aliases)}
        return by_name, [option for option in self.options if "*" in option.name]

    def known_option(self, key: str) -> Option:
        if (option := self.option(key)) is None:
            raise Unsupported(f"[{self.name}] has no option {key}")
        return option

    def settings(self, section: Section) -> list[tuple[Option, Entry]]:
        """List the section's entries that set something, as against those that select."""
        pairs = ((self.option(key), entry) for key, entry in section.entries.items())
        return [(option, entry) for option, entry in pairs if option]

    def untuned(self, knob: Knob) -> str:
        """Give what the knob would hold without tuneprof, or nothing if it cannot be read."""
        try:
            return self.registry.untuned(knob)
        except (Unsupported, OSError):
            return ""

    def wants(self, section: Section, out: Collector) -> None:
        """State what the section asks for. Its keys and values have passed the tables."""
        for option, entry in self.settings(section):
            out.want(self.knob(option.name), entry)

    def knob(self, key: str) -> Knob:
        """Rebuild the knob whose id is `NAME:key`. Raises Absent if its device is not there."""
        option = self.known_option(key)
        name = f"{self.name}:{option.name}"
        return FileKnob(self.host, name, name, option.path, option.kind, option.help)

    def knobs(self) -> Iterable[Knob]:
        """List every knob that a user may name on the command line."""
        return [self.knob(option.name) for option in self.options]

    def named(self, pattern: str) -> list[Knob]:
        return [knob for knob in self.knobs() if names_match(knob, pattern)]

    def at_path(self, path: str) -> Knob | None:
        """Give this plugin's knob for a kernel file that another plugin was asked to set."""
        return None

    def rivals(self) -> list[Want]:
        """List what the host's own files set at boot. Rank (1,) marks an administrator's file."""
        return []

    def companions(self, wants: Mapping[str, Want]) -> list[Want]:
        """Give further wants that the winning ones call for."""
        return []

    def reconcile(self, wants: Mapping[str, Want]) -> list[Want]:
        """Give wants in place of winning ones, where two settings cannot both hold."""
        return []

    def around(self, entry: Entry, wants: list[Want], out: Collector) -> list[Want]:
        """Give another section's wants, with this plugin's for `entry` before or after them."""
        return wants

    def catch_up(self) -> None:
        """Extend what is in force to the processes that have started since."""

    def watches(self, keys: Iterable[str]) -> Iterable[str]:
        """Name the udev subsystems, "link" and "mount", that matter to these keys."""
        return ()

    def capture(self, everything: bool) -> Sections:
        """Give the live settings as a profile would say them: by default only the usual ones."""
        return {}

    def snapshot(self, copier: Copier) -> None:
        copier.copy(*(option.path for option in self.options if option.path.startswith("/")))


def once_for(host: Host, survey: Callable[[Host, S], T], subject: S) -> T:
    """Return `survey(host, subject)`, worked out once while knobs ask about one plan or file."""
    last = host.once(_last_answers)
    if survey not in last or last[survey][0] is not subject:
        last[survey] = subject, survey(host, subject)
    answer: T = last[survey][1]
    return answer


def _last_answers(host: Host) -> dict[object, tuple[object, Any]]:
    return {}


def values_of(knobs: Mapping[str, Knob]) -> dict[str, str]:
    """Read the value in force of each knob that has one, by key."""
    values = {}
    for key, knob in knobs.items():
        try:
            if not knob.action and not knob.is_private():
                values[key] = knob.effective() or knob.read()
        except (Unsupported, OSError):
            continue
    return values


def by_likeness(plugin: str, selector: str, devices: Mapping[str, dict[str, str]]) -> Sections:
    """Make one section for each set of devices with the same values."""
    alike: dict[tuple[tuple[str, str], ...], list[str]] = {}
    for device, values in devices.items():
        if values:
            alike.setdefault(tuple(values.items()), []).append(device)
    return {
        f"{plugin}.{number}": {selector: " ".join(names), **dict(values)}
        for number, (values, names) in enumerate(alike.items(), 1)
    }
