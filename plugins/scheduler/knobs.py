"""The rules for threads. Each is a knob, and one ledger holds what they displaced."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any

from tuneprof.plugin import (
    UNSET,
    BadValueError,
    BatchedKnob,
    Guard,
    Host,
    Knob,
    Option,
    Thread,
    cpulist,
    guards,
    paths,
    processes,
    regexes,
)
from tuneprof.plugin.dropin import text_of
from tuneprof.plugins.scheduler import placement
from tuneprof.plugins.scheduler.placement import Ledger, Move, Rules

_PASSES = 3  # a thread can fork after it was listed and before it is moved


def _load(host: Host, path: str) -> dict[str, Any]:
    return dict(json.loads(text_of(host, path) or "{}"))


def _with_offline_cpus(host: Host, thread: Thread, offline: frozenset[int]) -> Thread:
    """Add the offline CPUs of a thread's mask, which sched_getaffinity() leaves out."""
    if not thread.cpus:
        return thread
    cpus = cpulist.parse(thread.cpus) | processes.cpus(host, f"/proc/{thread.id}") & offline
    return thread._replace(cpus=cpulist.pack(cpus))


def _plan(
    host: Host, values: Mapping[str, str], sweeps: bool, insists: bool
) -> tuple[list[Move], Ledger]:
    threads, offline = host.threads(), host.cpus("present") - host.cpus()
    if offline:
        threads = [_with_offline_cpus(host, thread, offline) for thread in threads]
    by_cgroup = "cgroup_ps_blacklist" in values
    cgroups = {t.id: host.read_or(f"/proc/{t.id}/cgroup") for t in threads if by_cgroup}
    rules = Rules(values, host.cpus(), offline)
    return placement.plan(
        threads, rules, _load(host, paths.THREAD_LEDGER), cgroups, sweeps, insists
    )


def _move_threads(
    host: Host, values: Mapping[str, str], sweeps: bool, insists: bool
) -> list[OSError]:
    """Put the threads where the rules want them, and return the kernel's refusals."""
    tried: set[Move] = set()
    refused = []
    for _ in range(_PASSES):
        moves, ledger = _plan(host, values, sweeps, insists)
        # Both before any thread moves, so that a crash leaves what recovery needs.
        host.replace_file(paths.THREAD_LEDGER, json.dumps(ledger), 0o600)
        host.replace_file(paths.SCHEDULER_RULES, json.dumps(values))
        if not (moves := [move for move in moves if move not in tried]):
            break
        tried.update(moves)
        for move in moves:
            try:
                host.place_thread(*move)
            except OSError as error:
                if move.attribute == "policy":  # a cpuset that has none of the CPUs is no failure
                    refused.append(OSError(error.errno, f"{move.thread.comm}: {error.strerror}"))
    return refused


def put_in_force(host: Host, changes: Mapping[str, str]) -> None:
    old = _load(host, paths.SCHEDULER_RULES)
    values = {key: value for key, value in {**old, **changes}.items() if value != UNSET}
    sweeps = values.get("isolated_cores") != old.get("isolated_cores")
    insists = any(value != UNSET for value in changes.values())
    refused = _move_threads(host, values, sweeps, insists)
    patterns = [group.regex for group in Rules(values, frozenset()).groups]
    follows = patterns and values.get("runtime") != "0"
    host.replace_file(paths.FOLLOWED, "\n".join(patterns) + "\n" if follows else None)
    if refused:
        raise refused[0]
    if not values:
        host.replace_file(paths.SCHEDULER_RULES, None)
        host.replace_file(paths.THREAD_LEDGER, None)


def _misplaced(host: Host) -> list[Move]:
    """List the threads that are no longer where the rules put them."""
    if not host.is_privileged:
        return []
    moved = _load(host, paths.THREAD_LEDGER)
    moves, _ = _plan(host, _load(host, paths.SCHEDULER_RULES), sweeps=False, insists=True)
    return [m for m in moves if placement.key_of(m.thread) in moved and _may_move(host, m)]


def _may_move(host: Host, move: Move) -> bool:
    # A cpuset has the last word on where its threads run.
    group = host.read_or(f"/proc/{move.thread.id}/cpuset", "/")
    return move.attribute != "cpus" or not host.read_or(f"/sys/fs/cgroup{group}/cpuset.cpus")


def _takes_everything(value: str) -> bool:
    group = None if value == UNSET else placement.Group(*value.split(":", 4))
    everyday = ("/sbin/init", "-bash", "sshd: root@pts/0")
    if group is None or group.policy not in "fri":
        return False
    try:
        return all(regexes.search(group.regex, command) for command in everyday)
    except BadValueError:  # it takes too long, which its write reports
        return False


class Rule(BatchedKnob):
    batch = "scheduler"

    def __init__(self, host: Host, key: str, option: Option) -> None:
        self.host, self.key = host, key
        self.id = self.name = f"scheduler:{key}"
        self.kind, self.help = option.kind, option.help

    def read(self) -> str:
        return str(_load(self.host, paths.SCHEDULER_RULES).get(self.key, UNSET))

    def effective(self) -> str | None:
        written = self.read()
        if written == UNSET or not self.key.startswith(("group.", "isolated_cores")):
            return None
        rules = Rules(_load(self.host, paths.SCHEDULER_RULES), frozenset())
        own = placement.Group(*written.split(":", 4)) if self.key.startswith("group.") else None
        moves = self.host.once(_misplaced)
        groups = rules.groups_of(move.thread.command for move in moves) if moves else {}
        own_moves = [move for move in moves if groups.get(move.thread.command) == own]
        return (
            f"not for {own_moves[0].thread.comm} ({own_moves[0].thread.id})"
            if own_moves
            else written
        )

    def guards(self) -> Iterable[Guard]:
        if self.key.startswith("group."):
            what = "every shell and login would compete at a real-time or idle priority"
            yield guards.never(self, _takes_everything, what, "make its regex narrower")

    def write_batch(self, values: Mapping[Knob, str]) -> None:
        self.host.forget(_misplaced)
        put_in_force(self.host, {k.key: v for k, v in values.items() if isinstance(k, Rule)})
