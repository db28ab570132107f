"""Devices that come while the layers are private.

Other users can check only the settings that have records. Root notes the devices of which those
tell everything, so that any other device is not passed over in silence.
"""

from __future__ import annotations

from tuneprof.engine.briefing import watches
from tuneprof.engine.context import Context
from tuneprof.engine.wanted import Wanted
from tuneprof.host import census


def note_checked(context: Context, wanted: Wanted) -> None:
    """`wanted` has the state that a transaction leaves."""
    state = wanted.state
    if wanted.stack is None:
        return
    known = state.records.keys() | state.shortfalls.keys()
    knobs = (
        w.knob for id, w in wanted.wants.items() if id not in known and w.goal and not w.status
    )
    unreached = {
        name
        for knob in knobs
        if not (knob.is_check or context.live(knob).status)
        for name in (knob.device, *knob.devices)
    }
    # Modules come all the time, and the daemon's start does not always look at them.
    subsystems = set(watches(context, state, wanted.stack.sections)) - {"module"}
    census.note_checked(context.host.root or "", subsystems, unreached)
