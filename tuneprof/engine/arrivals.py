"""Devices that come while the layers are private.

Other users can check only the settings that have records. Root notes the devices of which those
tell everything, so that any other device is not passed over in silence.
"""

from __future__ import annotations

import contextlib
import json

from tuneprof import paths
from tuneprof.engine.briefing import watches
from tuneprof.engine.context import Context
from tuneprof.engine.wanted import Wanted
from tuneprof.host import Host, census, files


def note_checked(context: Context, wanted: Wanted) -> None:
    """`wanted` has the state that a transaction leaves."""
    state, host = wanted.state, context.host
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
    checked = {
        subsystem: [mark for mark, name in devices.items() if name not in unreached]
        for subsystem, devices in census.devices(host.root or "", subsystems).items()
    }
    with contextlib.suppress(OSError):
        files.replace(host.real(paths.DEVICES_CHECKED), json.dumps(checked), durable=False)


def unchecked(host: Host) -> list[str]:
    """Names the devices that are not in root's note, of the kinds that the layers tune."""
    try:
        noted = json.loads(host.read(paths.DEVICES_CHECKED))
        checked = {subsystem: set(marks) for subsystem, marks in noted.items()}
    except (OSError, ValueError, TypeError, AttributeError):
        return []
    return [
        name
        for subsystem, devices in census.devices(host.root or "", checked).items()
        for mark, name in devices.items()
        if mark not in checked[subsystem]
    ]
