"""The settings and values that `optimize` may try."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from tuneprof.commands.overrides import meant
from tuneprof.engine import describe, naming, wants
from tuneprof.engine.context import Context
from tuneprof.errors import BadValueError, TuneprofError, UsageError, quoted, suggest_or_list
from tuneprof.host import mounts
from tuneprof.host.block import NOT_STORAGE, Disks, under
from tuneprof.measure.search.effects import Axis
from tuneprof.plugin import Knob, Want, is_integer
from tuneprof.tuples import NamedTuple
from tuneprof.values import EXACTLY

MOST_SETTINGS, MOST_VALUES = 32, 16
_STEPS, _MOST_DISKS = 9, 3
PRESETS = {
    "memory": """vm.swappiness=1,10,60,100 vm.vfs_cache_pressure=50,100,200 vm.dirty_ratio=5,20,40
        vm.dirty_background_ratio=1,3,10 vm.watermark_scale_factor=10,100,300
        transparent_hugepages=never,madvise,always transparent_hugepage.defrag=defer,madvise
        kernel.numa_balancing=0,1""",
    "disk": "vm.dirty_background_ratio=1,3,10 vm.dirty_expire_centisecs=500,3000",
    "network": """net.core.somaxconn=1024,4096,16384 net.core.netdev_max_backlog=1000,4000,16000
        net.core.netdev_budget=300,600,1200 net.core.busy_poll=0,50 net.core.busy_read=0,50
        net.ipv4.tcp_slow_start_after_idle=0,1 net.ipv4.tcp_autocorking=0,1
        net.ipv4.tcp_congestion_control=cubic,bbr""",
    "cpu": """*:governor=performance,schedutil,ondemand,powersave
        *:energy_performance_preference=performance,balance_performance
        kernel.sched_autogroup_enabled=0,1 kernel.sched_migration_cost_ns=250000,500000,5000000
        kernel.numa_balancing=0,1""",
}
_OF_A_DISK = "readahead=16K..8M elevator=none,mq-deadline,kyber,bfq nomerges=0,2"


class Value(NamedTuple):
    text: str  # for people
    wants: dict[str, Want]  # none for the value in force


class Dimension(NamedTuple):
    name: str
    values: list[Value]
    is_ordered: bool

    @property
    def axis(self) -> Axis:
        base = next(index for index, value in enumerate(self.values) if not value.wants)
        return Axis(len(self.values), base, self.is_ordered)


def dimensions(context: Context, tries: Sequence[str], presets: Sequence[str]) -> list[Dimension]:
    """List the settings to try, `--try` first. What this host lacks of a preset is left out."""
    chosen: list[Dimension] = []
    taken: set[str] = set()
    given = [(text, True) for text in tries]
    given += [(text, False) for name in presets for text in _preset(context, name)]
    for text, is_typed in given:
        with contextlib.nullcontext() if is_typed else contextlib.suppress(TuneprofError):
            dimension = _dimension(context, text, is_typed)
            ids = {id for value in dimension.values for id in value.wants}
            if ids & taken:
                raise UsageError(
                    f"{dimension.name} is tried twice, or is the same setting as another --try",
                    "give its values in one list, as in vm.dirty_bytes=64M,10%",
                )
            chosen.append(dimension)
            taken |= ids
    if len(chosen) > MOST_SETTINGS:
        raise UsageError(f"a search takes up to {MOST_SETTINGS} settings")
    return chosen


def _preset(context: Context, name: str) -> Iterator[str]:
    if name not in PRESETS:
        raise UsageError(f"there is no preset {quoted(name)}", suggest_or_list(name, list(PRESETS)))
    if name == "disk":
        disks = context.host.once(Disks)
        mounted = (disk for mount in mounts.mounts(context.host) for disk in under(disks, mount))
        chosen = dict.fromkeys([*mounted] or disks.by_name.values())
        storage = [disk for disk in chosen if not disk.name.startswith(NOT_STORAGE)]
        for disk in storage[:_MOST_DISKS]:
            yield from (f"{disk.label}:{setting}" for setting in _OF_A_DISK.split())
    yield from PRESETS[name].split()


def _dimension(context: Context, text: str, is_typed: bool) -> Dimension:
    name, has_values, listed = (part.strip() for part in text.partition("="))
    if not (name and has_values and listed):
        hint = "write vm.swappiness=1,10,60 or sdb:readahead=128K..8M"
        raise UsageError(f"--try takes SETTING=VALUES, not {quoted(text)}", hint)
    knobs = naming.required_knobs(name, context.registry)
    words = [word.strip() for word in listed.split("|" if "|" in listed else ",")]
    texts = [v for word in words[: MOST_VALUES + 1] for v in _spread(context, knobs[0], word)]
    if len(texts) > MOST_VALUES:
        raise UsageError(f"{name} has more than {MOST_VALUES} values", "give a range, as in 1..100")
    values: dict[object, Value] = {}
    for value_text in texts:
        with contextlib.nullcontext() if is_typed else contextlib.suppress(TuneprofError):
            value = _value(context, name, value_text, knobs[0])
            values.setdefault(tuple(want.goal for want in value.wants.values()), value)
    live = {describe.shown(knob, context.live(knob).value) for knob in knobs}
    values.setdefault((), Value(live.pop() if len(live) == 1 else "as they are", {}))
    if len(values) < 2:
        raise UsageError(f"{name} has that value already", "give another to try")
    sizes = [_size(context, knobs[0], value) for value in values.values()]
    ordered = [value for _, value in sorted(zip(sizes, values.values()), key=lambda p: p[0] or 0)]
    return Dimension(name, ordered, None not in sizes)


def _value(context: Context, name: str, text: str, first: Knob) -> Value:
    overrides = meant(context, name, text)
    if not text or any(o.goal and o.goal.operator != EXACTLY for o in overrides.values()):
        raise UsageError(f"{name}: {quoted(text)} is not a plain value")
    own = wants.of_overrides(
        {id: o._replace(origin="optimize") for id, o in overrides.items()}, context.registry
    )
    is_in_force = all(
        w.goal and w.knob.kind.meets(w.goal, context.live(w.knob).value or "") for w in own.values()
    )
    shown = first.kind.show_goal(first.kind.goals(text.strip("'\""), context.host)[0])
    return Value(shown, {} if is_in_force else own)


def _size(context: Context, knob: Knob, value: Value) -> int | None:
    """Return the number by which a value is sorted. A glob is judged by its first setting."""
    want = next(iter(value.wants.values()), None)
    own = want.goal.value if want and want.goal else context.live(knob.parts()[0]).value
    number = (own or "").removesuffix("%")
    return int(number) if knob.kind.ordered and is_integer(number) else None


def _spread(context: Context, knob: Knob, word: str) -> list[str]:
    """List a range's values: in doubling steps if it spans much, and else in even ones."""
    if ".." not in word:
        return [word]
    try:
        ends = [knob.kind.parse(end.strip(), context.host) for end in word.split("..")]
    except BadValueError as error:
        raise UsageError(f"{knob.name}: {error.message}", error.hint) from error
    unit = "%" if ends[0].endswith("%") else ""
    numbers = [end.removesuffix(unit) for end in ends]
    if len(ends) != 2 or not (knob.kind.ordered and all(map(is_integer, numbers))):
        raise UsageError(
            f"{knob.name}: {quoted(word)} is not a range of numbers", "list the values"
        )
    low, high = map(int, numbers)
    if low >= high:
        raise UsageError(f"{knob.name}: the range {quoted(word)} does not rise")
    if low > 0 and high >= 16 * low:
        doublings = (high // low).bit_length() - 1
        values = [low << step for step in range(0, doublings + 1, -(-doublings // (_STEPS + 1)))]
        values = [value for value in values if 4 * value <= 3 * high]
    else:
        round_to = 10 ** max(0, len(str((high - low) // (_STEPS - 1))) - 1)
        even = (low + (high - low) * step / (_STEPS - 1) for step in range(1, _STEPS - 1))
        values = [low, *(round(value / round_to) * round_to for value in even)]
    return [f"{value}{unit}" for value in dict.fromkeys([*values, high])]
