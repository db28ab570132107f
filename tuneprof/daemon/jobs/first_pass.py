"""The hotplug pass with which the daemon starts."""

from __future__ import annotations

from collections.abc import Collection

from tuneprof.commands import unattended
from tuneprof.engine.context import Context
from tuneprof.engine.results import Result
from tuneprof.host import Host, census
from tuneprof.host.daemon_link import FIRST_PASS_AT
from tuneprof.plugin import starting


def run(
    context: Context,
    added: Collection[str] = (),
    reloaded: Collection[str] = (),
    maybe_missed: bool = False,
) -> Result:
    is_anew = _has_soft_rebooted(context.host)
    with starting.first_pass(context.host, is_anew):
        added = [*added, *starting.arrived()]
        unseen = census.come_since_noted(context.host.root or "")
        return unattended.hotplug(context, added, reloaded, maybe_missed or is_anew, unseen)


def _has_soft_rebooted(host: Host) -> bool:
    """Since the last first pass. The boot id and /run outlast that, but basic.target does not."""
    show = ["systemctl", "show", "--property=ActiveEnterTimestampMonotonic", "--value"]
    try:
        last_pass = float(host.read(FIRST_PASS_AT))
        return int(host.query([*show, "basic.target"])) / 1e6 > last_pass
    except (OSError, ValueError):
        return False
