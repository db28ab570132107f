"""Where the THP setting for all shared memory and that of one size refuse each other."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tuneprof.plugin import Knob, Objection, values_of


def objection_to_force(
    top: Knob, sizes: Sequence[Knob], largest: Knob, planned: Mapping[str, str], written: Knob
) -> Objection | None:
    """Object as shmem.c does: `force` needs the largest size, and no other, at `inherit`."""

    def ending(knob: Knob) -> str:
        return planned.get(knob.id) or values_of({"now": knob}).get("now", "")

    if ending(top) != "force":
        return None
    for knob in sizes if written.id == top.id else [written]:
        if knob.id != largest.id and ending(knob) == "inherit":
            return Objection(f"the kernel refuses `force` together with {knob.name} = inherit")
    if written.id == top.id and ending(largest) not in ("inherit", ""):
        return Objection(f"the kernel takes `force` only while {largest.name} is inherit")
    return None
