"""Which of a device's queues an interrupt serves, going by its handler's name. Pure."""

from __future__ import annotations

import re
from collections.abc import Iterable

from tuneprof.plugins.irq.interrupts import Irq

Queue = tuple[str, str, int]  # its device, its kind, and its number there

# Such as virtio0-config, mlx5_async0, ena-mgmnt, i40e-0000:3b:00.0:misc and eth0-event-4.
_CONTROL = (
    r"(?:^|[-_:])(?:config|control|async|mgmn?t|misc|event|mbx|admin|hwc|cmd|pages|sp)[-_0-9]*$"
    r"|^nvme[0-9]+q0$"
)
_DIRECTION = r"(?i)[-_](?:input|output|(?:rx|tx)+)(?![a-z])"
_NUMBERED = r"(.*(?:[-._]|q|comp|blk))([0-9]{1,9})"


def queues_of(irqs: Iterable[Irq]) -> dict[int, Queue]:
    """By IRQ number. The two directions of a pair get one queue, and a control vector none."""
    found: dict[int, Queue] = {}
    nameless = []
    for irq in irqs:
        name = irq.handlers[0].partition("@")[0] if irq.handlers else ""
        if re.search(_CONTROL, name):
            continue
        if numbered := re.fullmatch(_NUMBERED, re.sub(_DIRECTION, "", name)):
            found[irq.number] = irq.pci, numbered[1], int(numbered[2])
        else:
            nameless.append(irq)
    # Beside numbered queues, such a vector reports the link, or is not in use.
    with_queues = {device for device, _, _ in found.values() if device}
    return found | {q.number: (q.pci, "", q.number) for q in nameless if q.pci not in with_queues}
