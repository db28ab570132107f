"""export: the layers and overrides in force, as one flat file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tuneprof import times
from tuneprof.commands import export_sections
from tuneprof.commands.drafting import Draft, harm_of
from tuneprof.engine import describe, loading, planner, sharing
from tuneprof.engine.context import Context, require_whole
from tuneprof.engine.layering import parts_of
from tuneprof.engine.wanted import of_stack, stored
from tuneprof.errors import Problem, Source, UsageError, suggest_or_list
from tuneprof.journal import public
from tuneprof.journal.state import Override, Staged, State, unlapsed
from tuneprof.legible import visible
from tuneprof.plugin import Entry, Section, Want, is_glob
from tuneprof.plugins.sysctl.catalogue import FOLDER, key_of
from tuneprof.profile.layer import names_of
from tuneprof.profile.library import short
from tuneprof.profile.writing import Line, can_hold
from tuneprof.tuples import NamedTuple
from tuneprof.values import AT_LEAST, AT_MOST, EXACTLY

FORMATS = ("profile", "sysctl")
_OVERRIDDEN = "it is overridden"


class Export(NamedTuple):
    text: str
    format: str
    left_out: tuple[str, ...]  # the settings that the text cannot hold
    warnings: tuple[Problem, ...]


class _Body(NamedTuple):
    text: str
    lost: list[tuple[Want, str]]  # each with the reason
    differences: list[Problem]  # on other hosts, or for devices that come later


def export(context: Context, format: str = "profile") -> Export:
    if format not in FORMATS:
        raise UsageError(f"there is no format {format}", suggest_or_list(format, FORMATS))
    state = context.read_state()
    require_whole(state)
    passing = names_of(state.all_layers[len(state.layers) :])
    passing += (override.name for override in state.temporary.overrides.values())
    state = state.for_good._replace(bindings=(), staged=Staged())
    overrides = unlapsed(state.overrides)
    if not (state.layers or overrides):
        raise UsageError("there is nothing to export: no profile is active")
    lasting = {id: override for id, override in overrides.items() if not override.until}
    accepted = [_for_now(context, id, o) for id, o in overrides.items() if id not in lasting]
    summary = f"In force on {context.host.uname[1]}: {' '.join(state.profiles) or 'no layers'}"
    if lasting:
        summary += f", with {len(lasting)} overridden"
    write = _as_sysctl if format == "sysctl" else _as_profile
    text, lost, differences = write(context, state._replace(overrides=lasting), summary, accepted)
    warnings = [Problem(want.source, f"{_subject(want)} is left out: {why}") for want, why in lost]
    warnings += [*differences, *(Problem(Source("export"), remark) for remark in accepted)]
    if passing:
        message = (
            f"what has a lifetime is left out, since a file cannot end it: {' '.join(passing)}"
        )
        warnings.append(Problem(Source("export"), message))
    if public.withholds(state):
        message = "some of this is for root alone, so save it where others cannot read it"
        warnings.append(Problem(Source("export"), message, code="private"))
    return Export(text, format, tuple(want.knob.name for want, _ in lost), tuple(warnings))


def _for_now(context: Context, id: str, override: Override) -> str:
    value = describe.shown_goal(context.registry.knob(id, override.name), override.goal)
    end = times.local(times.stored(override.until or 0))
    remark = f"{override.name} = {value} is accepted here only until {end}, and is not exported"
    return ": ".join(filter(None, (remark, str(override.reason or ""))))


def _comment(state: State, want: Want) -> str:
    override = state.overrides.get(want.knob.id)
    given = override.reason if override else None
    return ": ".join(filter(None, (short(str(want.source)), str(given or want.reason))))


def _in_force(
    context: Context, state: State, winning: Mapping[str, Want]
) -> tuple[dict[str, Want], list[tuple[Want, str]]]:
    """Return the wants to export, and those left out with the reason."""
    kept, lost = {}, []
    for id, want in winning.items():
        if want.knob.companion:
            continue
        if want.left_out:
            failure = state.shortfalls.get(id)
            lost.append(
                (want.left_out, f"it was not set: {failure.reason if failure else 'it failed'}")
            )
        elif harm := _unjudged_harm(context, state, want):  # No guard reads the exported file.
            lost.append((want, f"{harm}, and nobody has forced it"))
            want = want._replace(goal=None, source=Source("export"), left_out=want)
        kept[id] = want
    return kept, lost


def _unjudged_harm(context: Context, state: State, want: Want) -> str:
    """Judge a value that the host had already, and that no guard has therefore seen."""
    id, record = want.knob.id, state.records.get(want.knob.id)
    is_judged = state.forced.get(id) == want.goal or (
        record and record.read_back != record.original
    )
    if want.goal is None or want.goal.operator != EXACTLY or want.status or is_judged:
        return ""
    return harm_of(context, want.knob, want.goal.value)


def _as_profile(context: Context, state: State, summary: str, notes: Sequence[str]) -> _Body:
    """Write a profile whose sections keep their selectors and globs, to fit other hosts."""
    loaded = loading.stored(context, state.layers)
    wanted = of_stack(context, loaded, state)
    stack, layered = loaded.stack, wanted.layered
    winning, not_in_force = _in_force(context, state, wanted.wants)
    summed = (w for w in winning.values() if w.combination and w.combination.rule == "sum")
    counting = [*winning.values(), *(part for want in summed for part in parts_of(want))]
    standing = {want.source for want in counting}
    beaten = {want.source: _OVERRIDDEN for want in layered if want.source not in standing}
    beaten |= {
        want.source: "it is not in force" for want, _ in not_in_force if want.source in beaten
    }
    skipped = {problem.source for problem in wanted.skipped}
    draft = Draft()
    scripted = {want.layer for id, want in winning.items() if id.startswith("script:")}
    layers = list(zip(stack.labels, stack.profiles))
    variables = {n: e for label, p in layers if label in scripted for n, e in p.variables.items()}
    if scripted:
        draft.sections["variables"] = [
            Line(name, entry.value, "for the script", not can_hold(entry.value))
            for name, entry in variables.items()
        ]
    winners = {(want.layer, want.source) for want in counting}
    stated = {(want.layer, want.source) for want in layered}
    selections: dict[tuple[object, ...], str] = {}  # the first layer that has each
    differences: list[Problem] = []
    open_lines: dict[tuple[str, str], str] = {}  # likewise
    for (label, profile), inherited in zip(
        layers, sharing.inherited_lines(stack, context.registry)
    ):
        # What an earlier layer has from the same file stands there, unless it counts here too.
        repeats = {source for source in inherited if (label, source) not in winners}
        sections, unsaid = export_sections.recast(context.registry, profile)
        differences += unsaid
        for section in sections:
            selectors = export_sections.selectors_of(context.registry, section)
            chosen = [entry.value for entry in section.entries.values() if entry.key in selectors]
            for source in (entry.source for entry in section.entries.values()):
                is_new = selections.setdefault((source, *chosen), label) == label
                # It selects other devices than the earlier layer's did, and none of this host's.
                is_unseen = is_new and source in inherited and (label, source) not in stated
                if is_unseen and not inherited[source].is_dropped:
                    repeats.discard(source)
            lines = []
            for entry in section.entries.values():
                if entry.key in selectors:
                    lines.append(Line(entry.key, entry.value))
                elif entry.source not in repeats:
                    is_open = export_sections.is_open(context.registry, section, entry)
                    lines.append(_line(section, entry, is_open, beaten, skipped))
                    first = (
                        open_lines.setdefault((section.type, entry.key), label)
                        if is_open
                        else label
                    )
                    if first != label and entry.value.startswith((AT_LEAST, AT_MOST)):
                        message = f"for new devices, this {entry.key} replaces that of {first}"
                        differences.append(
                            Problem(entry.source, f"{message}, and does not bound it")
                        )
            drops = any(line.key == "drop" for line in profile.declared.get(section.name, ()))
            is_empty = not (section.entries or drops)
            if any(not line.is_off and line.key not in selectors for line in lines) or is_empty:
                draft.sections[draft.free_name(section.type)] = lines or [Line("enabled", "true")]
    expected = [
        (w.knob, w.goal, _comment(state, w)) for w in winning.values() if w.goal and not w.status
    ]
    lost = [(winning[knob.id], "no line sets it alone") for knob in draft.settle(context, expected)]
    unset = {want.knob.id: (want, why) for want, why in not_in_force}
    for id, want in draft.wants(context).items():
        if id in winning and winning[id].goal is None and not winning[id].left_out:
            lost.append((winning[id], "the file sets it, as it cannot leave one device alone"))
        elif not (want.status or (id in winning and winning[id].goal)):
            though = f", though here {unset.pop(id)[1]}" if id in unset else ""
            differences.append(Problem(Source("export"), f"it also sets {want.knob.name}{though}"))
    lost += unset.values()
    remarks = [f"Reason: {state.reason}"] if state.reason else []
    remarks += [*_remarks(lost, differences), *notes]
    remarks += dict.fromkeys(
        f"{short(str(section.source))}: [{section.name}] depends on the host, and is "
        + (
            f"left out: {section.inactive}"
            if section.inactive
            else "exported without its condition"
        )
        for section in stack.sections
        if section.conditions
    )
    remarks += (
        f"{w.knob.name} is left alone: {_comment(state, w)}"
        for w in winning.values()
        if not (w.goal or w.left_out)
    )
    return _Body(draft.text(summary, remarks), lost, differences)


def _line(
    section: Section,
    entry: Entry,
    is_open: bool,
    beaten: Mapping[Source, str],
    skipped: set[Source],
) -> Line:
    may_be_missing = section.lenient and section.type in ("sysctl", "sysfs")
    key = "-" + entry.key.removeprefix("-") if may_be_missing else entry.key
    # All the lines of [bootloader] make one setting, and a new device has no override.
    still_counts = section.type == "bootloader" or is_open
    is_beaten = entry.source in beaten and not (
        still_counts and beaten[entry.source] == _OVERRIDDEN
    )
    is_off = is_beaten or entry.source in skipped or entry.unknown or not can_hold(entry.value)
    notes = (short(str(entry.source)), beaten[entry.source] if is_beaten else entry.comment)
    return Line(key, entry.value, ": ".join(filter(None, notes)), is_off)


def _subject(want: Want) -> str:
    return want.knob.name if want.goal else f"the override that leaves {want.knob.name} alone"


def _remarks(lost: Sequence[tuple[Want, str]], differences: Sequence[Problem]) -> list[str]:
    remarks = [
        f"left out: {want.knob.name} = {describe.shown_goal(want.knob, want.goal)} ({why})"
        for want, why in lost
    ]
    return remarks + [f"differs: {short(str(d.source))}: {d.message}" for d in differences]


def _as_sysctl(context: Context, state: State, summary: str, notes: Sequence[str]) -> _Body:
    """Write a file for sysctl.d, which has no units, no bounds, and no comment after a value."""
    rows = [f"# {summary}"]
    winning, lost = _in_force(context, state, stored(context, state).wants)
    for want in winning.values():
        if want.goal is None:
            continue
        writes = {} if want.status else _kernel_text(context, state, want)
        if not writes or not all(path.startswith(FOLDER) for path in writes):
            lost.append((want, want.why or "it is not a sysctl"))
            continue
        bound = describe.shown_goal(want.knob, want.goal) if want.goal.operator != EXACTLY else ""
        rows += ["", "# " + "; ".join(filter(None, (_comment(state, want), bound)))]
        rows += [f"{key_of(path)} = {text}" for path, text in writes.items()]
    differences = [
        Problem(entry.source, f"{entry.key} is exported only for the keys that this host has now")
        for section in loading.stored(context, state.layers).stack.sections
        for entry in section.entries.values()
        if section.type == "sysctl" and is_glob(entry.key) and not section.inactive
    ]
    if remarks := [*_remarks(lost, differences), *notes]:
        rows += ["", *(f"# {remark}" for remark in remarks)]
    text = "".join(visible(" ".join(row.split("\n"))) + "\n" for row in rows)
    return _Body(text, lost, differences)


def _kernel_text(context: Context, state: State, want: Want) -> Mapping[str, str]:
    knob = want.knob
    if want.goal is None or knob.action:
        return {}
    record = state.records.get(knob.id)
    value = planner.target_for(
        knob, want.goal, record, record.read_back if record else context.live(knob).value
    )
    plain = knob.plain_way_back([value], value)
    return dict(plain.writes) if plain else {}
