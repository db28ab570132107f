"""Where the rules put each thread, and the ledger of where it was before. Pure."""

from __future__ import annotations

import errno
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any

from tuneprof.plugin import POLICIES, BadValueError, NamedTuple, Thread, cpulist, regexes

ATTRIBUTES = ("cpus", "policy")
# By thread: "command", which the rules match, and for each attribute that was set its original,
# then the last two values of ours. Two, so that a crash between ledger and write loses nothing.
Ledger = dict[str, dict[str, Any]]


class Group(NamedTuple):
    order: str
    policy: str
    priority: str
    mask: str
    regex: str


class Move(NamedTuple):
    thread: Thread
    attribute: str
    value: str


def _matching(pattern: str, texts: Iterable[str]) -> set[str]:
    try:
        return regexes.matching(pattern, texts)
    except BadValueError as error:  # which fails the read or the write that asked
        raise OSError(errno.ETIME, str(error)) from error


class Rules:
    def __init__(
        self, values: Mapping[str, str], cpus: frozenset[int], offline: frozenset[int] = frozenset()
    ) -> None:
        self.offline = offline
        self.values = values
        self.isolated = cpulist.parse(values.get("isolated_cores", ""))
        self.housekeeping = (cpus | offline) - self.isolated
        groups = (Group(*v.split(":", 4)) for k, v in values.items() if k.startswith("group."))
        self.groups = sorted(groups, key=lambda group: group.order)

    def _listed(self, key: str, texts: set[str]) -> set[str]:
        patterns = filter(None, self.values.get(key, "").split(";"))
        return {text for pattern in patterns for text in _matching(pattern, texts)}

    def isolatable(self, threads: Sequence[Thread], cgroups: Mapping[int, str]) -> set[int]:
        """Give the ids of the threads that are to keep off the isolated CPUs."""
        if not self.isolated:
            return set()
        comms = {thread.comm for thread in threads}
        if "ps_whitelist" in self.values:
            comms = self._listed("ps_whitelist", comms)
        comms -= self._listed("ps_blacklist", comms)
        spared = self._listed("cgroup_ps_blacklist", {cgroups.get(t.id, "") for t in threads})
        return {
            thread.id
            for thread in threads
            if thread.comm in comms
            and cgroups.get(thread.id, "") not in spared
            and not (thread.is_kernel and self.values.get("kthread_process") == "0")
        }

    def groups_of(self, commands: Iterable[str]) -> dict[str, Group]:
        """Give the last group that matches each command, if one does."""
        by_command: dict[str, Group] = {}
        left = set(commands)
        for group in reversed(self.groups):
            matched = _matching(group.regex, left)
            by_command |= dict.fromkeys(matched, group)
            left -= matched
        return by_command


def key_of(thread: Thread) -> str:
    return f"{thread.id}:{thread.started}"


def _inherited(thread: Thread, maker: Mapping[str, Any]) -> dict[str, Any]:
    """Give a thread that was born with a value of ours its maker's original."""
    kept = {a: maker[a] for a in ATTRIBUTES if getattr(thread, a) in maker.get(a, ())[1:]}
    return kept and {**kept, "command": maker["command"]}


@lru_cache(64)
def _by_group(group: Group | None, attribute: str, original: str) -> str | None:
    if group is None:
        return None
    if attribute == "cpus":
        return None if group.mask == "*" else cpulist.pack(cpulist.parse_mask(group.mask))
    if (group.policy, group.priority) == ("*", "*"):
        return None
    policy, priority = original.split(":")
    number = POLICIES.get(group.policy, int(policy))
    if number not in (POLICIES["f"], POLICIES["r"]):
        return f"{number}:0"
    return f"{number}:{max(1, int(priority if group.priority == '*' else group.priority))}"


def plan(
    threads: Sequence[Thread],
    rules: Rules,
    ledger: Ledger,
    cgroups: Mapping[int, str],
    sweeps: bool,
    insists: bool,
) -> tuple[list[Move], Ledger]:
    """Plan the moves. `sweeps` isolates threads never moved; `insists` overrules other people."""
    moves: list[Move] = []
    kept: Ledger = {}
    known: dict[int, dict[str, Any]] = {}
    commands = [*(t.command for t in threads), *(e.get("command", "") for e in ledger.values())]
    group_of, isolatable = rules.groups_of(commands).get, rules.isolatable(threads, cgroups)
    away_from_isolated = cache(
        lambda cpus: cpulist.pack(
            cpus - rules.isolated if cpus - rules.isolated - rules.offline else rules.housekeeping
        )
    )
    # A cpuset, or an older kernel, drops the offline CPUs from a thread's mask.
    running = cache(lambda cpus: cpulist.parse(cpus) - rules.offline)
    for thread in threads:
        old = ledger.get(key_of(thread)) or _inherited(thread, known.get(thread.maker, {}))
        known[thread.id] = old
        command = thread.command if group_of(thread.command) else old.get("command", "")
        group = group_of(command) if command else None
        entry: dict[str, Any] = {}
        for attribute in ATTRIBUTES:
            if not (live := getattr(thread, attribute)):
                continue
            original, *ours = old.get(attribute, [live])
            is_trimmed = attribute == "cpus" and ours and running(live) == running(ours[-1])
            is_foreign = bool(ours) and live not in (original, *ours) and not is_trimmed
            target = _by_group(group, attribute, original)
            if is_foreign and not (insists and target):
                target = None
            if attribute == "cpus" and target is None and thread.id in isolatable:
                base = cpulist.parse(live if is_foreign else original)
                # A thread that was put on the isolated CPUs since is what they are for.
                if (ours and not is_foreign) or sweeps or (insists and not base <= rules.isolated):
                    target = away_from_isolated(base)
            if target is None:
                target = live if is_foreign else original
                if is_foreign and (group or rules.isolated):
                    entry[attribute] = old[attribute]
            if target != live and not (is_trimmed and target == ours[-1]):
                moves.append(Move(thread, attribute, target))
            if attribute not in entry and (
                target != live or (target != original and not is_foreign)
            ):
                entry[attribute] = [original, live, target]
        if entry:
            kept[key_of(thread)] = {**entry, "command": command}
    return moves, kept
