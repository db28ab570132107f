"""What one command works with: a host, who is asking, and a way to tell them how it goes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

from tuneprof import paths
from tuneprof.config import Config, load_config
from tuneprof.engine.readings import Readings
from tuneprof.engine.results import Recovery, Result, Setting
from tuneprof.errors import NotPermittedError, Problem, ProfileError, Source
from tuneprof.host import Host, open_host
from tuneprof.host.base import LACKED
from tuneprof.journal import store
from tuneprof.journal.state import Reason, Record, State
from tuneprof.plugin import Want, renaming
from tuneprof.plugin.registry import Registry
from tuneprof.profile.layer import Layer, unread
from tuneprof.profile.library import DiskLibrary
from tuneprof.profile.model import Findings
from tuneprof.tuples import NamedTuple


class Caller(NamedTuple):
    user: str = ""  # who asked, if not the user of this process
    for_root: bool = True  # if not, profiles that only root can read stay closed
    variables: Mapping[str, str] = {}  # given for the layers that are read from disk
    message: str = ""  # the reason to record
    lease: str = ""  # the name under which it keeps layers for as long as it runs
    profile_dirs: tuple[str, ...] = ()  # searched first; they are never below --root
    command: str = ""  # what it asked for, as an audit names it if that is refused
    is_owner: bool = False  # it gave the owned layers their text, which is thus no secret from it

    @property
    def name(self) -> str:
        from tuneprof.host import users

        return self.user or users.own()

    @property
    def reason(self) -> Reason | None:
        return Reason(self.message, self.name) if self.message else None


class Reporter:
    """Hears what happens while a command runs. This one tells nobody."""

    can_ask = False  # a person is there to answer
    prints_text = False  # so what only JSON holds need not be worked out

    def ask(self, reasons: Sequence[str]) -> bool:
        """Shows the reasons to stop, and returns whether to go on."""
        return False

    def recovered(self, recovery: Recovery) -> None:
        """A transaction that had crashed was undone first."""

    def reverted(self) -> None:
        """An apply that was not confirmed in time was undone first."""

    def fell_short(self, ending: Result) -> None:
        """Is given the end of temporary tuning that came before or after the command's own work."""

    def applying(self, line: str) -> None:
        """`--one-by-one` has come to this line."""

    def note(self, text: str) -> None:
        """Says what long work is about to cost."""


class Context:
    def __init__(
        self, host: Host, caller: Caller | None = None, reporter: Reporter | None = None
    ) -> None:
        self.host = host
        self.caller = caller or Caller()
        self.reporter = reporter or Reporter()
        self.registry = Registry(host)
        self.registry.original_of = self._original_of
        self.live = Readings()
        self.findings = Findings()  # about the host and the journal; the layers' are in `Wanted`
        self.has_read_private = False  # so what it writes for a user must be closed to others
        # Is given a `Wanted`, and lists the services that lack the pages that it meant for them.
        self.check_services: Callable[[Any], Sequence[Setting]] = lambda wanted: ()
        self._records: Mapping[str, Record] = {}

    def afresh(self) -> Context:
        """For the same caller, with nothing remembered of the host or its config."""
        context = Context(open_host(self.host.root), self.caller, self.reporter)
        context.host.progress = self.host.progress
        return context

    @cached_property
    def config(self) -> Config:
        return load_config(self.host)

    def config_warnings(self) -> list[Problem]:
        return [
            problem._replace(hint="; ".join(filter(None, (problem.hint, "this is ignored"))))
            for problem in self.config.problems
        ]

    def require_valid_config(self) -> None:
        """Refuses to choose profiles, since a bad line may be the one that says where they are."""
        if self.config.problems:
            raise ProfileError(*self.config.problems)

    @cached_property
    def sysctl_d(self) -> dict[str, Want]:
        """What the host's sysctl.d files set, by knob."""
        plugins = self.registry.with_rivals()
        return {want.knob.id: want for plugin in plugins for want in plugin.rivals()}

    def read_state(self) -> State:
        state = store.read_state(self.host)
        if carried := self.carried_state():
            state = carried.in_boot(self.host.boot_id).with_lapses()
        if state.namespaces and self.host.namespaces() not in ("", state.namespaces):
            message = "this is another network or IPC namespace than the one that was tuned"
            self.findings.warn(Problem(Source("journal"), message, code="namespace"))
        elif renamed := renaming.since(self.host, state.interfaces):
            state = renamed.state(state)
        self.use_originals(state.records)
        return state

    def carried_state(self) -> State | None:
        """The state of a snapshot's host, until a command has given the snapshot its own."""
        if self.host.root is None or self.host.exists(paths.PUBLISHED):
            return None
        from tuneprof.journal import carried

        return carried.read(self.host)

    def use_originals(self, records: Mapping[str, Record]) -> None:
        """Makes these the records from which plugins learn a knob's original value."""
        self._records = records

    def _original_of(self, id: str) -> str | None:
        return self._records[id].original if id in self._records else None

    def disk(
        self, may_run: bool = False, kept: Sequence[Layer] = (), layer: Layer | None = None
    ) -> DiskLibrary:
        """The profiles on the disk. With a `layer`, the library that reads that one again."""
        folders, for_root = self.config.profile_dirs, self.caller.for_root
        checkouts = self.caller.profile_dirs or (layer.checkouts if layer else ())
        kept = [layer, *kept] if layer and layer.is_owned else kept
        library = DiskLibrary(self.host, folders, may_run, for_root, kept, checkouts)
        if layer:
            blank = unread(layer.names, layer.variables)
            library.layer = blank._replace(owner=layer.owner, lifetime=layer.lifetime)
        return library

    def look_afresh(self, reshaped: bool) -> None:
        """Forgets the values that were read, and if `reshaped` the devices too."""
        self.live.clear()
        if reshaped:
            self.host.forget_all()
            self.__dict__.pop("sysctl_d", None)

    def warnings(self, *others: Problem) -> tuple[Problem, ...]:
        """Its own warnings and these, each once."""
        hint = "the host's result may differ"
        missed = (Problem(Source(p), LACKED, hint, "lacking") for p in sorted(self.host.missed))
        return tuple(dict.fromkeys([*others, *self.findings.warnings, *missed]))


def unfinished_text(state: State) -> str:
    if state.unfinished is None:
        return ""
    subject = f"transaction {state.unfinished.transaction} ({state.unfinished.command})"
    if state.unfinished.is_running():
        return f"{subject} is running now"
    return f"{subject} was interrupted and is unfinished; the next writing command undoes it"


def unfinished_warning(state: State) -> list[Problem]:
    text = unfinished_text(state)
    return [Problem(Source("journal"), text, code="unfinished")] if text else []


def fallback_warning(notice: str) -> list[Problem]:
    return [Problem(Source("boot"), notice, code="fallback")] if notice else []


def require_whole(state: State) -> None:
    if state.withheld:
        hint = "run this with sudo; a snapshot needs its private files too"
        raise NotPermittedError("the active layers hold text that only root may read", hint)
