"""Puts settings into a profile's words, and checks that the words mean them on this host."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from tuneprof.engine import wants
from tuneprof.engine.combining import winners
from tuneprof.engine.context import Context
from tuneprof.errors import BadValueError, ProfileError, Source
from tuneprof.plugin import Collector, Entry, Findings, Goal, Knob, Section, Want
from tuneprof.profile.layer import Layer
from tuneprof.profile.library import Library
from tuneprof.profile.model import Profile
from tuneprof.profile.stack import Stack, load_stack
from tuneprof.profile.writing import Line, can_hold, profile_text
from tuneprof.tuples import NamedTuple

_DRAFT = "/draft.conf"
_NOWHERE = Source("")


class Form(NamedTuple):
    """One line of a profile, with its section's type and selectors."""

    section: str
    key: str
    value: str
    selectors: tuple[tuple[str, str], ...] = ()


def meaning(context: Context, forms: Iterable[Form], source: Source = _NOWHERE) -> dict[str, Want]:
    """Return the wants of these lines, by knob. Raise BadValueError if one would not load."""
    sections = []
    for form in forms:
        require_holdable(form)
        pairs = (*form.selectors, (form.key, form.value))
        entries = {key: Entry(key, value, source) for key, value in pairs}
        sections.append(Section(form.section, form.section, source, entries))
    out = Collector(context.host, Findings())
    profile = Profile((), "", "", (), {}, tuple(sections), context.disk())
    collected = wants.collect(Stack([profile]), context.registry, out)
    for problem in out.findings.errors:
        hint = problem.hint if problem.hint.startswith("did you") else ""
        raise BadValueError(problem.message.partition(": ")[2] or problem.message, hint)
    return winners(collected)


def require_holdable(form: Form) -> None:
    values = (form.value, *(value for _, value in form.selectors))
    if not (all(map(can_hold, values)) and _is_key(form.key)):
        raise BadValueError("a profile cannot hold this value")


def harm_of(context: Context, knob: Knob, value: str) -> str:
    """Say what a guard has against a value, beside the live values of its other knobs."""
    for guard in knob.guards():
        values = [value if k.id == knob.id else context.live(k).value or "" for k in guard.knobs]
        if harm := guard.judge(values):
            return harm.what
    return ""


def _is_key(key: str) -> bool:
    return key.isprintable() and bool(re.fullmatch(r"[^\s\[#;=\"'$][^\s#=$]*", key))


def spelling(context: Context, knob: Knob, goal: Goal) -> Form | None:
    """Find a line that sets this knob and no other, if there is one."""
    for form in _candidates(context, knob, str(goal)):
        try:
            wanted = meaning(context, [form])
        except BadValueError:
            continue
        if {id: want.goal for id, want in wanted.items()} == {knob.id: goal}:
            return form
    return None


def _candidates(context: Context, knob: Knob, value: str) -> Iterator[Form]:
    section, _, own_key = knob.id.partition(":")
    if section not in context.registry:
        return
    plugin = context.registry[section]
    device, _, option = knob.name.rpartition(":")
    if pool := re.fullmatch(r"(node[0-9]+):hugepages-(\w+)", knob.name):
        yield Form(section, pool[1], value, (("size", pool[2]),))
    if device.startswith("hugepages-"):
        yield Form(section, option, value, (("size", device.removeprefix("hugepages-")),))
    for key in dict.fromkeys((knob.name, own_key)) if plugin.free_keys else ():
        yield Form(section, key, value)
    if section == "mounts":
        yield Form(section, "options", value, (("mount", device),))
    if plugin.option(option):
        if device in ("", section):
            yield Form(section, option, value)
        # An interrupt's number changes between boots, and its handler's name does not.
        handlers = [f"name:{name.rpartition(':')[0]}" for name in knob.aliases if section == "irq"]
        for word in (*handlers, re.sub(r"^(cpu|policy)(?=[0-9]+$)", "", device)):
            yield from (Form(section, option, value, ((s.name, word),)) for s in plugin.selectors)
    if (path := getattr(knob, "path", "")).startswith("/sys/"):
        yield Form("sysfs", path, value)


class Draft:
    """A profile in the making. Lines of one type with the same selectors share a section."""

    def __init__(self) -> None:
        self.sections: dict[str, list[Line]] = {}
        self._names: dict[object, str] = {}

    def add(self, form: Form, reason: str, is_off: bool = False, last: bool = False) -> None:
        """Add a line. One that is added `last` comes after all others, and so beats them."""
        group = (form.section, form.selectors, last)
        if group not in self._names:
            self._names[group] = name = self.free_name(form.section)
            self.sections[name] = [Line(key, value) for key, value in form.selectors]
        self.sections[self._names[group]].append(Line(form.key, form.value, reason, is_off))

    def free_name(self, section: str) -> str:
        return f"{section}.{len(self.sections) + 1}" if section in self.sections else section

    def text(self, summary: str, remarks: Sequence[str] = ()) -> str:
        return profile_text(summary, self.sections, remarks=remarks)

    def settle(self, context: Context, expected: Sequence[tuple[Knob, Goal, str]]) -> list[Knob]:
        """Add a last line for each knob that would get another goal. Return those with none."""
        drafted, unmet = self.wants(context), []
        for knob, goal, reason in expected:
            if knob.id not in drafted or drafted[knob.id].goal != goal:
                if form := spelling(context, knob, goal):
                    self.add(form, reason, last=True)
                else:
                    unmet.append(knob)
        return unmet

    def wants(self, context: Context) -> dict[str, Want]:
        layer = Layer([_DRAFT], {}, {_DRAFT: [_DRAFT]}, {_DRAFT: self.text("")}, {})
        out = Collector(context.host, Findings(), stored=True)
        try:
            stack = load_stack([Library(layer)], context.host, out.findings)
        except ProfileError:
            return {}
        return winners(wants.collect(stack, context.registry, out))
