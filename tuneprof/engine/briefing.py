"""What a command leaves for the daemon, so that no worker has to work it out again.

The daemon goes by it only if it fits the published state, and follows on what it has logged.
"""

from __future__ import annotations

import contextlib
import json
from collections.abc import Sequence
from typing import Any

from tuneprof import paths
from tuneprof.engine.context import Context
from tuneprof.engine.proposal import Proposal
from tuneprof.errors import TuneprofError
from tuneprof.host import daemon_link, files
from tuneprof.journal import public
from tuneprof.journal.database import Journal
from tuneprof.journal.history import Change, Transaction
from tuneprof.journal.state import State
from tuneprof.plugin import Section, is_glob
from tuneprof.profile.model import NO_MATCH

_LOGGED = "id transaction setting name before after before_text after_text source state".split()


def watches(context: Context, state: State, sections: Sequence[Section]) -> list[str]:
    """The udev subsystems, and so on, that matter to what is in force."""
    keys: dict[str, list[str]] = {}
    for id in (*state.records, *state.overrides, *state.temporary.overrides):
        plugin, _, key = id.partition(":")
        keys.setdefault(plugin, []).append(key)
    for section in sections:
        keys.setdefault(section.type, []).extend(section.entries)
    registry = context.registry
    return sorted(
        {each for name in keys if name in registry for each in registry[name].watches(keys[name])}
    )


def leave(
    context: Context,
    journal: Journal,
    state: State,
    ending: Proposal,
    number: int | None = None,
    changes: Sequence[Change] = (),
) -> None:
    """`ending` has what was wanted and planned at the command's last look.

    `number` is its transaction, if it has made one. Without a brief the daemon starts a worker.
    """
    host, stack, plan = context.host, ending.wanted.stack, ending.plan
    if not (host.is_early_in_boot or host.exists(daemon_link.WAKE)):
        return
    with contextlib.suppress(OSError, MemoryError, TuneprofError):
        # Metrics need a look at every setting, and private values a closer one at what is logged.
        is_private = any(
            plan.wants[c.setting].knob.is_private()
            if c.setting in plan.wants
            else context.registry.knob(c.setting).is_private()
            for c in changes
        )
        if stack is None or is_private or context.config.metrics_file or context.config.problems:
            return
        made = journal.heads(number, number) if number else []
        brief = {
            "serial": state.serial,
            "config": daemon_link.stamp(host.real(paths.CONFIG)),
            "after": journal.newest_before(number or journal.next_number(), state.boot_id),
            "drift_interval": context.config.drift_interval,
            "watch_writes": context.config.watch_writes,
            "watches": (watched := watches(context, state, stack.sections)),
            "transactions": [_for_the_log(head, changes) for head in made],
            "warnings": [],
            "settled": _settled(state, ending, stack.sections, watched)
            if ending.request.census
            else {},
        }
        files.replace(host.real(daemon_link.BRIEF), json.dumps(brief), 0o600, durable=False)


def _for_the_log(head: Transaction, changes: Sequence[Change]) -> dict[str, Any]:
    rows = [{key: getattr(change, key) for key in _LOGGED} for change in changes]
    shown = head._replace(command=public.command_of(head.command), reason="")
    return {**shown._asdict(), "changes": rows}


def _settled(
    state: State, ending: Proposal, sections: Sequence[Section], watched: Sequence[str]
) -> dict[str, Any] | None:
    """After the boot unit: the devices and values that, if still so, leave nothing to do."""
    census, wanted, plan = ending.request.census, ending.wanted, ending.plan
    entries = [entry for section in sections for entry in section.entries.values()]
    awaits_udev = any(e.key == "devices_udev_regex" or "/dev/" in e.value for e in entries)
    is_deferred = any(skip.status != "unsupported" for skip in plan.skipped)
    is_deferred |= any(
        w.knob.id not in state.records and not w.status and not w.knob.is_contained
        for w in plan.wants.values()
    )
    if awaits_udev or is_deferred or state.failures or not census.keys() >= set(watched):
        return None
    values = []
    for id, want in plan.wants.items():
        record = state.records.get(id)
        if (want.knob.device or want.knob.devices) and record and record.read_back is not None:
            if (plain := want.knob.plain_way_back([record.read_back], record.read_back)) is None:
                return None
            values.append(plain._replace(writes=()))
    # A module brings devices, which are counted anyway, or settings that were missing.
    has_gaps = plan.skipped or wanted.skipped or any(is_glob(e.key) for e in entries)
    has_gaps = has_gaps or any(each.code == NO_MATCH for each in wanted.warnings)
    counted = (name for name in watched if name != "module" or has_gaps)
    return {"census": {name: census[name] for name in counted}, "values": values}
