"""What holds for read-ahead, whether it is a disk's or a filesystem's."""

from __future__ import annotations

from collections.abc import Sequence

from tuneprof.plugin import Goal, Guard, Harm, Host, Knob, guards, is_integer

_SAFE = 128 << 10  # KiB


def at_least_a_page(host: Host, goal: Goal) -> Goal:
    """The kernel rounds down to whole pages, so less than one would turn read-ahead off."""
    page = host.page_size >> 10
    return goal._replace(value=str(page)) if 0 < int(goal.value) < page else goal


def guard(host: Host, knob: Knob) -> Guard:
    def floods_memory(values: Sequence[str]) -> Harm | None:
        if not is_integer(values[0]) or int(values[0]) <= _SAFE:
            return None
        most = max(_SAFE, host.memory_bytes // 8 >> 10)
        return guards.at_most(knob, most, "one page fault could read much of RAM").judge(values)

    return Guard("ceiling", [knob], floods_memory)
