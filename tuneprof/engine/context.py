"""What one command works with: a host, its config and plugins, and the findings so far."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

from tuneprof.config import Config, load_config
from tuneprof.engine import combining, describe, left_out, planner, wants
from tuneprof.engine.readings import Readings
from tuneprof.engine.results import ActiveOverride, Recovery, Result
from tuneprof.errors import NotPermittedError, Problem, ProfileError, Source, UsageError, quoted
from tuneprof.host import Host
from tuneprof.journal import store
from tuneprof.journal.state import LeftOut, Override, Reason, Record, State, unlapsed
from tuneprof.plugin import Collector, Want, renaming
from tuneprof.plugin.registry import Registry
from tuneprof.profile.given import spellings
from tuneprof.profile.includes import absolute
from tuneprof.profile.layer import Layer, Layers, unread
from tuneprof.profile.library import DiskLibrary, Library
from tuneprof.profile.load import outline_of
from tuneprof.profile.model import NO_MATCH, Findings
from tuneprof.profile.stack import Stack, grouped, load_stack
from tuneprof.values import Goal

_LONGEST_REASON = 1000
RIVAL = "sysctl.d"  # starts the origin of a file's value that beats the layers as an override does


class Context:
    def __init__(self, host: Host, user: str = "", for_root: bool = True) -> None:
        self.host = host
        self.user = user  # who asked, if not the user of this process
        self.for_root = for_root  # if not, profiles that only root can read stay closed
        self.variables: Mapping[str, str] = {}  # given for the layers that are read from disk
        self.reason: Reason | None = None
        self.records: Mapping[str, Record] = {}  # of the state that was last read
        self.expanded: Stack | None = None  # the one whose wants were last worked out
        self.has_read_private = False  # so what it writes for a user must be closed to others
        self.census: dict[str, int] = {}  # at boot: the devices, from before anything was planned
        self.registry = Registry(host)
        self.registry.original_of = self._original_of
        self.findings = Findings()
        self.live = Readings()
        self._beneath: dict[str, Want | None] = {}  # what the layers want under each override
        self._has_layers = True  # and not only the values as last applied
        self._outvoted: dict[str, Want] = {}  # what they want where a sysctl.d file wins
        self.on_recovery: Callable[[Recovery], None] = lambda recovery: None
        # Set where a person can answer: shown these lines, do they want to go on?
        self.ask: Callable[[Sequence[str]], bool] | None = None
        self.on_line: Callable[[str], None] = lambda line: None  # of --one-by-one
        self.on_note: Callable[[str], None] = lambda text: None  # before long work
        self.on_revert: Callable[[Result], None] = lambda result: None

    @cached_property
    def config(self) -> Config:
        config = load_config(self.host)
        for problem in config.problems:
            hint = "; ".join(filter(None, (problem.hint, "this is ignored")))
            self.findings.warn(problem._replace(hint=hint))
        return config

    def require_valid_config(self) -> None:
        """Before profiles are chosen, since a bad line may be the one that says where they are."""
        if self.config.problems:
            raise ProfileError(*self.config.problems)

    @cached_property
    def rivals(self) -> dict[str, Want]:
        return wants.rivals(self.registry)

    def who(self) -> str:
        from tuneprof.host import users

        return self.user or users.own()

    def give_reason(self, text: str | None) -> None:
        if text is not None:
            if not 0 < len(text.strip()) <= _LONGEST_REASON or "\0" in text:
                raise UsageError(f"a reason takes 1 to {_LONGEST_REASON:,} characters of text")
            self.reason = Reason(" ".join(text.split()), self.who())

    def read_state(self) -> State:
        state = store.read_state(self.host)
        if state.namespaces and self.host.namespaces() not in ("", state.namespaces):
            message = "this is another network or IPC namespace than the one that was tuned"
            self.findings.warn(Problem(Source("journal"), message, code="namespace"))
        elif renamed := renaming.since(self.host, state.interfaces):
            state = renamed.state(state)
        self.records = state.records
        return state

    def _original_of(self, id: str) -> str | None:
        return self.records[id].original if id in self.records else None

    def _applied(self, id: str) -> tuple[Goal, str] | None:
        record = self.records.get(id)
        return (record.goal, record.source) if record and record.goal else None

    def disk(
        self, may_run: bool = False, kept: Sequence[Layer] = (), layer: Layer | None = None
    ) -> DiskLibrary:
        """With a `layer`, the library that reads that one again."""
        library = DiskLibrary(self.host, self.config.profile_dirs, may_run, self.for_root, kept)
        if layer:
            blank = unread(layer.names, layer.variables)
            library.layer = blank._replace(owner=layer.owner, lifetime=layer.lifetime)
        return library

    def new_layers(self, names: Sequence[str], is_merged: bool = False) -> list[Layer]:
        """What naming these profiles makes. With `is_merged`, they are one layer."""
        names = list(map(as_layer, names))
        groups = [names] if is_merged else grouped(names, self.disk(), self.findings)
        return list(map(unread, groups))

    def read_layers(
        self, layers: Sequence[Layer], variables: Mapping[str, str], may_run: bool
    ) -> Stack:
        """Load from the disk. Faults stay in the findings until `wants_of`."""
        libraries = [self.disk(may_run, layer=layer) for layer in layers]
        return load_stack(libraries, self.host, self.findings, variables)

    def variable_names(self, layers: Sequence[Layer]) -> list[str]:
        """All that `--var` may name for these layers."""
        libraries = (self.disk(layer=layer) for layer in layers)
        return spellings([outline_of(library, self.host, Findings()) for library in libraries])

    def read_named_or_active(
        self, names: Sequence[str], state: State | None, may_run: bool
    ) -> Stack:
        """The active layers keep their variables, unless they are given again."""
        self.require_valid_config()
        if names:
            return self.read_layers(self.new_layers(names), self.variables, may_run)
        if state is None or not state.layers:
            raise UsageError("no profile is active", "name one; `tuneprof list` shows them")
        require_whole(state)
        return self.read_layers(state.layers, self.variables, may_run)

    def stored_stack(self, layers: Layers) -> Stack:
        """It was accepted once, so what fails on the host as it is now must not stop the rest."""
        return load_stack(list(map(Library, layers)), self.host, self.findings)

    def wants_of(
        self, stack: Stack, with_shadowed: bool = False, has_new_variables: bool = False
    ) -> list[Want]:
        # With other variables, a line may no longer mean what it was applied as.
        self.registry.applied = (lambda id: None) if has_new_variables else self._applied
        out = Collector(self.host, self.findings)
        out.with_shadowed = with_shadowed
        found = wants.collect(stack, self.registry, out)
        self.findings.raise_errors()
        self.expanded = stack
        self.has_read_private |= any(layer.private for layer in stack.layers)
        return found

    def winners(self, layered: Sequence[Want]) -> dict[str, Want]:
        """What the layers alone come to."""
        return combining.winners(layered, self.registry.untuned)

    def stored_wants(self, state: State) -> list[Want]:
        if state.withheld:
            message = "only root can read all the layers, so these are the values as last applied"
            self.findings.warn(Problem(Source("journal"), message))
            return self._as_last_applied(state)
        return self.wants_of(self.stored_stack(state.layers)) if state.layers else []

    def _as_last_applied(self, state: State) -> list[Want]:
        self._has_layers = False
        return list(wants.of_records(state.records, self.registry).values())

    def stored_winning(self, state: State) -> dict[str, Want]:
        """The winning wants of a state's stored layers and overrides."""
        return self.winning(self.stored_wants(state), state.overrides, state.left_out)

    def in_force(self, state: State) -> dict[str, Want]:
        """The same, but with the values as last applied if the layers cannot be worked out."""
        try:
            layered = self.stored_wants(state)
        except UsageError as error:  # a plugin that no longer loads must not block an undo
            self.findings.warn(Problem(Source("journal"), error.message))
            layered = self._as_last_applied(state)
        return self.winning(layered, state.overrides, state.left_out)

    def look_afresh(self, reshaped: bool) -> None:
        """Forget the values that were read, and if `reshaped` the devices too."""
        self.live.clear()
        if reshaped:
            self.host.forget_all()
            self.__dict__.pop("rivals", None)
            # The next expansion says so again, of the globs that still match nothing.
            self.findings.warnings = [w for w in self.findings.warnings if w.code != NO_MATCH]

    def winning(
        self,
        layered: Sequence[Want],
        overrides: Mapping[str, Override],
        omitted: Mapping[str, LeftOut] = {},
    ) -> dict[str, Want]:
        own, overrides = self.winners(layered), unlapsed(overrides)
        best = wants.with_rivals_winning(own, self.rivals) if self.config.rivals_win else own
        self._outvoted = {
            id: want for id, want in own.items() if best[id] is not want and id not in overrides
        }
        self._beneath = {id: best.get(id) for id in overrides if self._has_layers}
        best = left_out.with_failed_lines_held(best, omitted)
        best |= wants.of_overrides(overrides, self.registry)
        best = left_out.masked(wants.reconciled(best, self.registry), omitted)
        return wants.with_companions(best, self.registry)

    def warn_of_rivals(self, winning: Mapping[str, Want], layered: Sequence[Want]) -> None:
        contested = self.winners([want for want in layered if want.knob.id in self.rivals])
        for id, want in {**winning, **contested}.items():
            rival = self.rivals.get(id)
            if rival and wants.competes(rival, want):
                value = describe.shown_goal(want.knob, rival.goal)
                winner = "that file wins" if winning[id] is rival else "tuneprof's value wins"
                message = f"{want.knob.name} is also set to {value} by {rival.source}"
                self.findings.warn(Problem(want.source, message, winner, "competing"))

    def plan(self, winning: Mapping[str, Want], state: State, scope: planner.Scope) -> planner.Plan:
        scope = scope._replace(forced=state.forced, left_out=state.left_out)
        planned = planner.plan(winning, state.records, self.live, self.registry.knob, scope)
        for each in planned.overruled:
            message = f"{each.name} is forced: {each.reason}"
            self.findings.warn(Problem(Source(each.source), message, code="forced"))
        return planned

    def listed(self, overrides: Mapping[str, Override]) -> tuple[ActiveOverride, ...]:
        found = []
        for id, each in unlapsed(overrides).items():
            knob = self.registry.knob(id, each.name)
            value = None if each.goal is None else str(each.goal)
            note = describe.masking(each, self._beneath[id]) if id in self._beneath else ""
            text = describe.shown_goal(knob, each.goal)
            until = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(each.until or 0))
            reason, user = each.reason or ("", "")
            found.append(
                ActiveOverride(
                    id, knob.name, value, text, each.origin, note, reason, user
                )._replace(until=until if each.until else None)
            )
        for id, want in self._outvoted.items():
            rival = self.rivals[id]
            note = describe.masking(Override(want.knob.name, rival.goal, ""), want)
            text = describe.shown_goal(want.knob, rival.goal)
            origin = f"{RIVAL}: {rival.source}"
            found.append(ActiveOverride(id, want.knob.name, str(rival.goal), text, origin, note))
        return tuple(found)

    def warnings(self) -> tuple[Problem, ...]:
        return tuple(dict.fromkeys(self.findings.warnings))

    @property
    def is_in_doubt(self) -> bool:
        """Has this command found that a way back is lost?"""
        return any(warning.code == "in-doubt" for warning in self.findings.warnings)

    def warn_if_unfinished(self, state: State) -> None:
        if text := unfinished_text(state):
            self.findings.warn(Problem(Source("journal"), text, code="unfinished"))

    def warn_of_fallback(self, state: State) -> None:
        if state.fallback:
            self.findings.warn(Problem(Source("boot"), state.fallback, code="fallback"))

    def require_programs_ran(self) -> None:
        """A section or include that was left out is no basis for writing."""
        if left_out := [each for each in self.findings.warnings if each.code == "not-run"]:
            raise ProfileError(
                *(each._replace(hint="no program is run under --root") for each in left_out)
            )


def as_layer(name: str) -> str:
    if not name or "\0" in name:
        raise UsageError(f"{quoted(name)} cannot name a profile")
    return absolute(name, "/" if name[:1] == "/" else os.getcwd())


def unfinished_text(state: State) -> str:
    if state.unfinished is None:
        return ""
    subject = f"transaction {state.unfinished.transaction} ({state.unfinished.command})"
    if state.unfinished.is_running():
        return f"{subject} is running now"
    return f"{subject} was interrupted and is unfinished; the next writing command undoes it"


def require_whole(state: State) -> None:
    if state.withheld:
        raise NotPermittedError(
            "the active layers hold text that only root may read", "run this with sudo"
        )
