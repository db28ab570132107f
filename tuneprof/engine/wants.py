"""From the layers and the overrides to the wants for each knob."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase

from tuneprof.engine import combining
from tuneprof.errors import BadValueError, Problem, Source, suggest_or_list
from tuneprof.journal.state import Override, Record
from tuneprof.plugin import Collector, Entry, Plugin, Section, Unsupported, Want
from tuneprof.plugin.registry import Registry
from tuneprof.plugin.wants import Inherited
from tuneprof.profile.layer import Layer, Layers
from tuneprof.profile.load import SECTION_KEYS
from tuneprof.profile.model import Profile
from tuneprof.profile.stack import Stack
from tuneprof.values import EXACTLY, Goal


def collect(stack: Stack, registry: Registry, out: Collector) -> list[Want]:
    """Every want of the layers, the losers too. Those read from the disk get their last notes."""
    inherited: list[dict[Source, Inherited]] = [{}]
    if meet := len(stack.profiles) > 1:
        from tuneprof.engine import sharing

        inherited = sharing.inherited_lines(stack, registry)
        out.findings.errors += (amendments := list(sharing.meant_for_merging(stack, registry)))
        out.findings.warnings += sharing.repeats(stack)
        if amendments:  # alone, such a section has other faults, which would only mislead
            return []
    out.sections, is_lenient, sizes = stack.sections, out.stored, []
    for place, profile in enumerate(stack.profiles):
        out.stored = is_lenient or profile.library.is_stored
        out.begin(profile, stack.labels[place], place, inherited[place])
        _collect_layer(profile, registry, out)
        own = _mark_layer(out) if meet else out.wants
        sizes.append({name for line in out.sizing for name in profile.variables_under(line)})
        if not profile.library.is_stored:
            skipped = [problem.source for problem in out.findings.skipped]
            layer = _classified(profile, own, skipped, out.lends_variables)
            profile.library.layer = layer._replace(sizes=sorted(sizes[-1] & layer.variables.keys()))
    out.conclude()
    if meet and stack.fresh:
        out.findings.errors += sharing.sized_twice(stack, sizes)
        winning = combining.winners(out.wants, registry.untuned)
        out.findings.warnings += combining.conflicts(winning, stack.fresh)
    return out.wants


def _mark_layer(out: Collector) -> list[Want]:
    """The newest layer's wants, each with what an earlier layer has of its line."""
    first = len(out.wants)
    while first and out.wants[first - 1].layer in ("", out.layer):
        first -= 1
    for index, want in enumerate(out.wants[first:], first):
        if not want.layer:  # a plugin has made it without the collector
            want = want._replace(layer=out.layer, rank=(out.place, *want.rank))
        shared = out.inherited.get(want.source)
        out.wants[index] = want._replace(inherited=shared) if shared else want
    return out.wants[first:]


def _collect_layer(profile: Profile, registry: Registry, out: Collector) -> None:
    for section in profile.sections:
        if why := registry.why_left_out(section.type):
            entry = Entry(section.name, "", section.source)
            out.missing(f"[{section.name}]", entry, Unsupported(why))
        elif section.type not in registry:
            hint = suggest_or_list(section.type, [*registry.names(), "main", "variables"])
            problem = Problem(
                section.source, f"there is no section type [{section.type}]", hint, "unknown"
            )
            out.findings.add(problem, section.lenient or out.stored or bool(section.inactive))
        elif not section.inactive:
            first = len(out.wants)
            _collect_section(section, registry, out)
            if section.in_turn:
                out.take_turn(section, first)
    reported = {want.source for want in out.wants if want.status} if profile.faults else ()
    for problem in profile.faults:
        if problem.source not in reported:
            out.fail(problem)


def _collect_section(section: Section, registry: Registry, out: Collector) -> None:
    plugin, first = registry[section.type], len(out.wants)
    out.section = section
    own = {key: entry for key, entry in section.entries.items() if not registry.is_hook(key)}
    if checked := _checked(section._replace(entries=own), plugin, out):
        plugin.wants(checked, out)
        if len(out.wants) == first and own and own.keys() <= {o.name for o in plugin.selectors}:
            out.skip(next(iter(own.values())), f"[{section.name}] selects, but sets nothing")
        for key in sorted(section.entries.keys() - own.keys()):
            wants = out.wants[first:]
            out.wants[first:] = registry.of_hook(key).around(section.entries[key], wants, out)


def _checked(section: Section, plugin: Plugin, out: Collector) -> Section | None:
    """The section without the entries that its plugin's tables reject."""
    if plugin.free_keys:
        return section
    selectors = {option.name: option for option in plugin.selectors}
    entries = {}
    can_select = True
    for key, entry in section.entries.items():
        option = selectors.get(key) or plugin.option(key)
        left_out = () if option else plugin.left_out.items()
        if why := next((w for glob, w in left_out if fnmatchcase(key, glob)), ""):
            out.missing(f"{section.name}:{key}", entry, Unsupported(why))
            continue
        try:
            if option is None:
                known = [*selectors, *(each.name for each in plugin.options), *SECTION_KEYS]
                hint = out.findings.suggest("option", key, known)
                hint = hint or f"see [{plugin.name}] in the profile reference"
                raise BadValueError(f"[{plugin.name}] has no such option", hint)
            if not entry.unknown:
                option.kind.goals(entry.value, out.host)
            elif entry.fault and key in selectors:
                raise BadValueError(entry.fault)
            elif key in selectors:
                message = f"{key} needs a program's output, so the section is left out"
                out.findings.warn(Problem(entry.source, message, code="not-run"))
                can_select = False
            entries[key] = entry
        except BadValueError as error:
            out.reject(entry, error)
            can_select &= key not in selectors  # without it the section would match too much
    return section._replace(entries=entries) if can_select else None


def _classified(
    profile: Profile, wants: Sequence[Want], skipped: Collection[Source], lends_variables: bool
) -> Layer:
    """A variable is public only if it feeds settings that anyone can read, and nothing else.

    A program that root has run may have printed anything, so its output never is.
    """
    layer = profile.library.layer
    if layer.private or layer.outputs:
        return layer._replace(private=True)
    if layer.is_owned:  # Its variables are its owner's, and closed with its text.
        return layer
    own = [want for want in wants if want.source in profile.uses]
    closed = {want.source for want in own if want.knob.is_private()}
    idle = {want.source for want in own} - {want.source for want in own if not want.status}
    shown = profile.uses.keys() - idle - set(skipped)
    public = {name for source in shown for name in profile.uses[source]}
    public -= {name for source in closed for name in profile.uses[source]}
    if lends_variables:
        public.clear()
    if public >= layer.variables.keys():
        return layer
    return layer._replace(private=True, public_variables=sorted(public & layer.variables.keys()))


def competes(file: Want | None, want: Want) -> bool:
    """Would that sysctl.d file set a value that the want does not accept?"""
    if file is None or file.goal is None or want.goal is None or want.status:
        return False
    return not want.knob.kind.meets(want.goal, file.goal.value)


def with_sysctl_d_winning(wants: Mapping[str, Want], files: Mapping[str, Want]) -> dict[str, Want]:
    """An administrator's file beats the profile and a vendor's does not."""
    return {
        id: files[id] if competes(files.get(id), want) and files[id].rank > (0,) else want
        for id, want in wants.items()
    }


def of_overrides(overrides: Mapping[str, Override], registry: Registry) -> dict[str, Want]:
    return {
        id: Want(registry.knob(id, each.name), each.goal, Source(f"override ({each.origin})"))
        for id, each in overrides.items()
    }


def of_records(records: Mapping[str, Record], registry: Registry) -> dict[str, Want]:
    """The wants as they were last applied, so that an undo needs no profile."""
    wants = (
        Want(registry.knob(id, record.name), record.goal, Source(record.source))
        for id, record in records.items()
        if record.goal
    )
    return {want.knob.id: want for want in wants if not want.knob.companion}


def reconciled(wants: Mapping[str, Want], registry: Registry) -> dict[str, Want]:
    plugins = list(registry.loaded.values())
    return {**wants, **{w.knob.id: w for plugin in plugins for w in plugin.reconcile(wants)}}


def with_companions(wants: Mapping[str, Want], registry: Registry) -> dict[str, Want]:
    plugins = list(registry.loaded.values())
    return {**{w.knob.id: w for plugin in plugins for w in plugin.companions(wants)}, **wants}


def of_bindings(bindings: Layers, registry: Registry) -> dict[str, Want]:
    """Each bound service, and each that is part of it, starts after its tuning."""
    helpers: dict[str, set[str]] = {}
    for lifetime in (layer.lifetime for layer in bindings):
        from tuneprof.host.bound_units import helper_of

        for unit in lifetime.units:
            helpers.setdefault(f"binding:{unit}", set()).add(helper_of(lifetime.unit))
    return {
        id: Want(registry.knob(id), Goal(EXACTLY, " ".join(sorted(names))), Source("--while"))
        for id, names in helpers.items()
    }
