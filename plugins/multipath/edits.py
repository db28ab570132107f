"""Edits of the configuration that multipathd has not read, and that a reconfigure would load."""

from __future__ import annotations

from collections.abc import Collection

from tuneprof.plugin import Host, reason_of
from tuneprof.plugins.multipath.formats import Model, statements
from tuneprof.plugins.multipath.live import LivePolicy

SHOW_LOADED = ("multipathd", "show", "config")
SHOW_FILES = ("multipath", "-t")
# The two programs set these for themselves, whatever the files say.
_OF_THE_PROGRAM = ("force_sync", "retrigger_tries", "verbosity")


def differences(host: Host) -> list[tuple[str, str]]:
    """List the sections and keywords that differ. Raises OSError.

    The daemon and the tool print a configuration alike, so comments and spacing do not count.
    """
    loaded, in_files = (statements(host.query(argv)) for argv in (SHOW_LOADED, SHOW_FILES))
    return sorted(
        {
            (section, keyword)
            for section, keyword, _ in loaded ^ in_files
            if keyword not in _OF_THE_PROGRAM
            and not (keyword == "wwid" and section.startswith("multipath "))
            and not (keyword in Model._fields and section.startswith("model "))
        }
    )


def unread_edits(host: Host, managed: Collection[str]) -> str:
    """Name the unread edits, apart from those of the knobs whose ids are in `managed`."""
    if not (host.is_privileged and host.once(LivePolicy).is_answering):
        return ""
    try:
        edits = [
            f"{keyword} in {section}"
            for section, keyword in host.once(differences)
            if f"multipath:{section.partition(' ')[2]}:{keyword}" not in managed
        ]
    except OSError as error:
        return reason_of(error) if host.runs_programs else ""
    return first_few(edits)


def first_few(names: list[str]) -> str:
    return ", ".join(names if len(names) <= 3 else [*names[:3], "and more"])
