"""tuneprof's part of a kernel command line, for plugins."""

from tuneprof.errors import TuneprofError
from tuneprof.host import Host
from tuneprof.host.boot_arguments import (
    BEGIN,
    BLOCK,
    END,
    ON_PROBATION,
    PANIC_SECONDS,
    UNTRIED,
    VARIABLE,
    booted_with,
    for_kernel,
    has_marker,
    of_others,
    own_words,
    size_of,
    without_own,
    written_on,
)
from tuneprof.plugin.knob import UNSET

__all__ = [
    "BEGIN",
    "BLOCK",
    "END",
    "KNOB_ID",
    "ON_PROBATION",
    "PANIC_SECONDS",
    "UNTRIED",
    "VARIABLE",
    "booted_with",
    "for_kernel",
    "has_marker",
    "known_values",
    "of_others",
    "own_words",
    "size_of",
    "without_own",
]
KNOB_ID = "bootloader:cmdline"


def known_values(host: Host) -> list[str]:
    """List what tuneprof has written, the newest last, from its list or else from the journal."""
    return written_on(host) or host.once(_recorded)


def _recorded(host: Host) -> list[str]:
    from tuneprof.journal import store

    try:
        state = store.read_copy(host)
    except TuneprofError:
        return []
    record = state.records.get(KNOB_ID) if state else None
    return [record.read_back] if record and record.read_back and record.read_back != UNSET else []
