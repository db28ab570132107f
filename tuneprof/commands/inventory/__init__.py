"""inventory: what else tunes this host, and how that stands with the layers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal, get_args

from tuneprof.commands.inventory import multipath
from tuneprof.commands.inventory.claims import Claim, claims
from tuneprof.commands.inventory.statement import Acts, Kind
from tuneprof.engine import describe, wants
from tuneprof.engine.context import Context, require_whole
from tuneprof.engine.wanted import stored
from tuneprof.errors import Problem
from tuneprof.plugin import Want
from tuneprof.tuples import NamedTuple

Relation = Literal["fights", "agrees", "unmanaged", "unclear", "inactive"]
Winner = Literal["tuneprof", "this", "either"]
BOOT_ORDER: tuple[Kind, ...] = get_args(Kind)
BEFORE_THE_BOOT_UNIT = ("cmdline", "sysctl.d", "tmpfiles.d", "irqbalance")
_DROP_IN = "zz-tuneprof.conf"


class Item(NamedTuple):
    kind: Kind
    source: str
    text: str
    name: str | None  # of the setting, if it is known
    value_text: str | None
    relation: Relation
    wanted_text: str | None  # what the layers want
    wanted_source: str | None
    at_boot: Winner | None  # of a fight
    on_hotplug: Winner | None  # of a fight over a device's setting
    note: str


class Inventory(NamedTuple):
    items: tuple[Item, ...]
    warnings: tuple[Problem, ...]


def inventory(context: Context) -> Inventory:
    state = context.read_state()
    require_whole(state)
    wanted = stored(context, state._replace(left_out={}))
    in_force, own = wanted.wants, wanted.of_layers
    # Where the config lets a sysctl.d file win, that file is what is in force.
    winning = {id: own[id] if w is context.sysctl_d.get(id) else w for id, w in in_force.items()}
    marked = _marked_if_replaced(claims(context, BOOT_ORDER))
    items = [_item(claim, winning, in_force) for claim in marked]
    items.sort(key=lambda item: get_args(Relation).index(item.relation))
    return Inventory(tuple(items), context.warnings())


def _marked_if_replaced(stated: list[Claim]) -> list[Claim]:
    """Mark the lines that another replaces. The last one counts, but a key beats a glob."""
    counted: dict[tuple[Kind, str], Claim] = {}
    for claim in stated:
        if (
            claim.want
            and not claim.inactive
            and claim.kind in ("sysctl.d", "limits.d", "tmpfiles.d")
        ):
            key = (claim.kind, claim.want.knob.id)
            earlier = counted.get(key)
            is_kept = earlier and earlier.want and claim.want.is_weak and not earlier.want.is_weak
            if not (is_kept and claim.kind != "tmpfiles.d"):
                counted[key] = claim

    def marked(claim: Claim) -> Claim:
        winner = counted.get((claim.kind, claim.want.knob.id), claim) if claim.want else claim
        why = f"{winner.statement.source} replaces it" if winner is not claim else ""
        return claim._replace(inactive=claim.inactive or why)

    return list(map(marked, stated))


def _as_module_parameter(claim: Claim, winning: Mapping[str, Want]) -> Claim:
    """Treat a boot argument MODULE.NAME=VALUE as a parameter, if the layers set that one too."""
    theirs = claim.want
    if claim.kind != "cmdline" or not (theirs and theirs.goal):
        return claim
    module, _, word = theirs.goal.value.partition(".")
    ours = winning.get(f"modules:{module.replace('-', '_')}")
    if ours is None or _relation(claim, winning.get(theirs.knob.id)) != "unmanaged":
        return claim
    goal = theirs.goal._replace(value=word)
    parameter = claim._replace(want=theirs._replace(knob=ours.knob, goal=goal))
    return claim if _relation(parameter, ours) == "unmanaged" else parameter


def _item(claim: Claim, winning: Mapping[str, Want], in_force: Mapping[str, Want]) -> Item:
    claim = _as_module_parameter(claim, winning)
    statement, theirs = claim.statement, claim.want
    ours = winning.get(theirs.knob.id) if theirs else None
    relation = _relation(claim, ours)
    at_boot: Winner | None = None
    on_hotplug: Winner | None = None
    if relation == "fights" and ours:
        at_boot = "this" if in_force[ours.knob.id] is not ours else _at_boot(claim)
        if ours.knob.device or ours.knob.devices:
            # The daemon waits for udev's rules, but hears of a device when TuneD does.
            on_hotplug = "either" if claim.kind == "TuneD" else "tuneprof"
            on_hotplug = at_boot if claim.kind == "multipath.conf" else on_hotplug
    again = {
        "timer": "it runs again and again",
        "change": "it acts again at each change event, as after a disk is closed",
    }
    notes = (claim.inactive, claim.note, again.get(statement.recurs) if at_boot else "")
    is_wanted = ours and relation in ("fights", "agrees")
    return Item(
        claim.kind,
        str(statement.source),
        statement.text[:300],
        theirs.knob.name if theirs else None,
        describe.shown_goal(theirs.knob, theirs.goal) if theirs else None,
        relation,
        describe.shown_goal(ours.knob, ours.goal) if ours and is_wanted else None,
        str(ours.source) if ours and is_wanted else None,
        at_boot,
        on_hotplug,
        "; ".join(filter(None, notes)),
    )


def _relation(claim: Claim, ours: Want | None) -> Relation:
    theirs = claim.want
    if claim.inactive:
        return "inactive"
    if theirs is None or theirs.goal is None or claim.statement.acts == Acts.MAYBE:
        return "unclear"
    if ours is None or ours.goal is None or ours.status:
        return "unmanaged"
    if theirs.knob.id.startswith(("modules:", "bootloader:")):  # Only a part of these is ours.
        own, other = _parameters(ours.goal.value), _parameters(theirs.goal.value)
        if not (shared := own.keys() & other.keys()):
            return "unmanaged"
        return "agrees" if all(own[name] == other[name] for name in shared) else "fights"
    return "fights" if wants.competes(theirs, ours) else "agrees"


def _parameters(words: str) -> dict[str, str]:
    """Split parameters by name. To the kernel, a dash in a name is an underscore."""
    pairs = (word.partition("=") for word in words.split())
    return {name.replace("-", "_"): value for name, _, value in pairs}


def _at_boot(claim: Claim) -> Winner:
    if claim.kind == "cmdline" and claim.want and claim.want.knob.id.startswith("modules:"):
        return "this"  # modprobe passes it after those of the files.
    if claim.kind in ("limits.d", "modprobe.d"):
        folder, _, name = claim.statement.source.file.rpartition("/")
        return "this" if folder.endswith(".d") and name > _DROP_IN else "tuneprof"
    if claim.kind == "multipath.conf":
        return "this" if multipath.beats_tuneprof(claim.statement) else "tuneprof"
    if claim.kind in BEFORE_THE_BOOT_UNIT:
        return "tuneprof"
    return "either" if claim.kind == "udev" else "this"  # udev works while the boot unit does.
