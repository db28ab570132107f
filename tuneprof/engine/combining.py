"""Makes one want of those that the layers have for a setting. Pure."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from tuneprof.errors import Problem, Source
from tuneprof.plugin import Combination, Knob, Unsupported, Want
from tuneprof.plugin.wants import Rule
from tuneprof.profile.library import short
from tuneprof.values import AT_LEAST, AT_MOST, EXACTLY, Goal

Untuned = Callable[[Knob], str]
_OF_THE_FILE = 3  # the fields of a rank that say where its file stands


def winners(wants: Iterable[Want], untuned: Untuned = lambda knob: "") -> dict[str, Want]:
    """Each layer settles its own lines first. `untuned` gives a value between two bounds."""
    best: dict[str, Want] = {}
    met: dict[str, dict[str, Want]] = {}
    for want in wants:
        id = want.knob.id
        known = best.setdefault(id, want)
        if known.layer != want.layer or want.inherited or id in met:
            by_layer = met.setdefault(id, {known.layer: known})
            if want.rank >= by_layer.setdefault(want.layer, want).rank:
                by_layer[want.layer] = want
        elif want.rank >= known.rank:
            best[id] = want
    for id, by_layer in met.items():
        if standing := _standing(by_layer):
            best[id] = _combined(standing, tuple(by_layer.values()), untuned)
        else:
            del best[id]
    return best


def _standing(by_layer: Mapping[str, Want]) -> list[Want]:
    """In the order in which they count. An inherited line counts where it was first loaded."""
    kept = dict(by_layer)
    for layer, want in by_layer.items():
        if not want.inherited:
            continue
        rank = (*want.inherited.rank, *want.rank[_OF_THE_FILE:])
        first = kept.get(want.inherited.layer)
        is_other_line = first is not None and first.source != want.source
        is_overridden = first is not None and is_other_line and first.rank > rank
        is_repeat = first is not None and (first.source, first.goal) == (want.source, want.goal)
        if first and is_other_line and _are_like_bounds(first, want):
            kept[layer] = want._replace(rank=rank)  # the stricter one meets them both
            continue
        if want.inherited.is_asked_for and not (want.inherited.is_dropped or is_other_line):
            continue
        if want.inherited.is_dropped or is_overridden or is_repeat:
            del kept[layer]
            continue
        kept[layer] = want._replace(rank=rank)
        if is_other_line:
            del kept[want.inherited.layer]
    return sorted(kept.values(), key=lambda want: (want.rank[:1], not want.inherited))


def _are_like_bounds(one: Want, other: Want) -> bool:
    operators = {
        want.goal.operator if want.goal and not want.status else "" for want in (one, other)
    }
    return operators in ({AT_LEAST}, {AT_MOST})


def _combined(standing: Sequence[Want], parts: tuple[Want, ...], untuned: Untuned) -> Want:
    result = standing[0]
    rule: Rule = "override-stands"
    for later in standing[1:]:
        result, rule = _met(result, later, untuned)
    if rule == "joined" or all(part.goal == result.goal for part in parts):
        return result
    broken = tuple(want for want in standing if _is_broken(want, result))
    return result._replace(combination=Combination(rule, parts, broken))


def _met(earlier: Want, later: Want, untuned: Untuned) -> tuple[Want, Rule]:
    if later.combination and later.combination.rule == "joined":
        return later, "joined"
    first, bound, kind = earlier.goal, later.goal, later.knob.kind
    if not (first and bound) or earlier.status or later.status or bound.operator == EXACTLY:
        return later, "later-wins"
    value = kind.nearest(bound, first.value)
    if first.operator == bound.operator:
        rule: Rule = "stricter-bound"
    elif first.operator == EXACTLY:
        rule = "bound-on-value"
        if len(value.split()) > len(first.value.split()):  # the other fields are the host's
            value = _within_both(first, later, untuned)
    elif kind.nearest(first, value) == value:
        # One goal cannot say "between", so the setting is held at a value that meets both.
        held = Goal(EXACTLY, _within_both(first, later, untuned))
        return later._replace(goal=held), "both-bounds"
    else:
        return later, "later-wins"
    is_met = value == first.value
    return earlier if is_met else later._replace(goal=Goal(first.operator, value)), rule


def _within_both(first: Goal, later: Want, untuned: Untuned) -> str:
    try:
        value = untuned(later.knob)
    except (Unsupported, OSError):  # the plan says why
        value = ""
    for goal in filter(None, (first, later.goal)):
        value = later.knob.kind.nearest(goal, value or goal.value)
    return value


def _is_broken(want: Want, result: Want) -> bool:
    if not (want.goal and result.goal) or want.status or result.status:
        return False
    is_firm = want.goal.operator != EXACTLY or want.reason.startswith("vendor")
    is_met = result.knob.kind.nearest(want.goal, result.goal.value) == result.goal.value
    return is_firm and not is_met and want.source != result.source


def conflicts(winning: Mapping[str, Want], new: Collection[str]) -> list[Problem]:
    """One for each line that loses and each file that beats it, if either layer is in `new`."""
    pairs: dict[tuple[str, Source], list[tuple[Want, Want]]] = {}
    for want in winning.values():
        for broken in want.combination.broken if want.combination else ():
            if any(layer in new for each in (want, broken) for layer in each.layer.split(", ")):
                pairs.setdefault((want.source.file, broken.source), []).append((want, broken))
    return list(map(_conflict, pairs.values()))


def _conflict(pairs: Sequence[tuple[Want, Want]]) -> Problem:
    (want, broken), others = pairs[0], len(pairs) - 1
    wins, loses = (each.knob.kind.show_goal(each.goal or Goal("", "")) for each in (want, broken))
    name = f"{want.knob.name} and {others:,} more" if others else want.knob.name
    if any((each.goal, other.goal) != (want.goal, broken.goal) for each, other in pairs):
        wins += f" for {want.knob.name}"
    is_bound = broken.goal and broken.goal.operator != EXACTLY
    verb = "needs" if is_bound else "has the vendor's value"
    message = f"{name}: {want.layer} sets {wins}, but {broken.layer} {verb} {loses}"
    line = short(str(broken.source))
    hint = f"the later layer wins over {line}; to settle it, include both in one profile"
    return Problem(want.source, message, hint, "conflict")
