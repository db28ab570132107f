"""Whether the tuning outlasts a reboot, and came in time in this one. It runs no program."""

from __future__ import annotations

from tuneprof import paths
from tuneprof.errors import Problem, Source
from tuneprof.host import Host, daemon_link
from tuneprof.host.daemon_link import BOOT_UNIT, DAEMON_UNIT
from tuneprof.journal.state import State
from tuneprof.plugin.boot_arguments import KNOB_ID, booted_with

_LEFT_TO_THE_DAEMON = ("script:", "service:", "rtentsk:", "cpu:force_latency")


def warnings(host: Host, state: State) -> list[Problem]:
    return [*_of_the_units(host, state), *_of_the_kernel(host, state)]


def _of_the_kernel(host: Host, state: State) -> list[Problem]:
    """No setting is left that could be `pending` for an argument that was taken out."""
    record = state.records.get(KNOB_ID)
    wanted = (record.read_back or "").split() if record else []
    booted = booted_with(host)
    if booted and booted == wanted and host.exists(paths.BOOT_PROBATION):
        message = "the boot arguments are on probation, so a reboot now would drop them"
        hint = "that ends once this boot has completed; if it has, run `tuneprof boot --completed`"
        return [Problem(Source("/proc/cmdline"), message, hint, "next-boot")]
    if unwanted := [word for word in booted if word not in wanted]:
        message = (
            f"a reboot is due, to drop arguments that are no longer wanted: {' '.join(unwanted)}"
        )
        return [Problem(Source("/proc/cmdline"), message, code="next-boot")]
    return []


def _of_the_units(host: Host, state: State) -> list[Problem]:
    """A host without the units is tuned by hand on purpose, and gets none."""
    if not (state.layers or state.overrides or state.withheld or state.staged.boot_id):
        return []
    found = []
    if daemon_link.is_installed(host, BOOT_UNIT) and not daemon_link.is_enabled(host, BOOT_UNIT):
        message = "the boot unit is disabled, so the next boot is tuned late or not at all"
        found.append((BOOT_UNIT, message, f"run `systemctl enable {BOOT_UNIT}`"))
    if was_late(host, state):
        message = "the boot unit did not tune this boot, so services may have started untuned"
        found.append((BOOT_UNIT, message, "restart them, and then run `tuneprof confirm`"))
    if daemon_link.is_installed(host, DAEMON_UNIT):
        if not daemon_link.is_enabled(host, DAEMON_UNIT):
            if any(id.startswith(_LEFT_TO_THE_DAEMON) for id in state.records):
                message = "the daemon is disabled, so the next boot lacks the settings left to it"
                found.append((DAEMON_UNIT, message, f"run `systemctl enable {DAEMON_UNIT}`"))
        elif not host.exists(daemon_link.WAKE):
            message = "the daemon is enabled but not running, so new devices are not tuned"
            found.append((DAEMON_UNIT, message, f"run `systemctl start {DAEMON_UNIT}`"))
    return [Problem(Source(unit), message, hint, "next-boot") for unit, message, hint in found]


def was_late(host: Host, state: State) -> bool:
    return state.missed_boot and daemon_link.is_installed(host, BOOT_UNIT)
