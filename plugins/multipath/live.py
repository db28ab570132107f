"""The policy that is in force: from the kernel's tables, and from multipathd for what they lack."""

from __future__ import annotations

import errno
import json
import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from tuneprof.plugin import UNSET, Absent, Disk, Disks, Dormant, Host
from tuneprof.plugins.multipath.formats import (
    Entries,
    Group,
    Keywords,
    Model,
    Table,
    defaults,
    entries_of,
    model_of_entry,
    parse_config,
    parse_table,
)
from tuneprof.plugins.multipath.options import ENDLESS

PID_FILE = "/run/multipathd.pid"
SHOW_MAPS = ("multipathd", "show", "maps", "json")
SHOW_CONFIG = ("multipathd", "show", "config", "local")
SHOW_TABLES = ("dmsetup", "table", "--target", "multipath")
DEFAULTS = {
    "path_grouping_policy": "failover",
    "path_selector": "service-time",
    "failback": "manual",
    "fast_io_fail_tmo": "5",
    "path_checker": "tur",
    "prio": "const",
}
BY_ALUA = ("alua", "sysfs")  # the prioritizers that give the array's own ranking
Planned = Mapping[str, str]  # values by knob id, to foresee what a change would do
AS_LOADED: Planned = {}
BY_PORT_GROUP = "group_by_tpg"  # without ALUA, multipathd falls back to its default
_DOWN = ("faulty", "shaky", "i/o timeout", "delayed", "removed", "disconnected")
_ROOT_ONLY = PermissionError(errno.EACCES, "up to version 0.8.7 multipathd answers only root")


def maps(host: Host) -> dict[str, Disk]:
    disks = host.once(Disks).by_name.values()
    return {disk.dm_uuid.removeprefix("mpath-"): disk for disk in disks if disk.is_multipath}


def why_no_daemon(host: Host) -> str:
    """Say why multipathd is away without asking it, since a question would start it."""
    if host.is_running("multipathd", PID_FILE):
        return ""
    is_installed = any(
        host.exists(f"{folder}/multipathd") for folder in ("/usr/sbin", "/sbin", "/usr/bin")
    )
    return "multipathd is not running" if is_installed else "multipathd is not installed"


def canonical(keyword: str, value: str) -> str:
    if keyword == "path_selector":
        return value.partition(" ")[0]
    if keyword == "dev_loss_tmo":
        # Older versions stop at 2**31 - 1.
        is_endless = value == "infinity" or (value.isdigit() and int(value) >= 2**31 - 1)
        return ENDLESS if is_endless else value
    if keyword == "flush_on_last_del":  # as version 0.9.9 prints them
        return {"always": "yes", "unused": "no"}.get(value, value)
    return value


class LivePolicy:
    """One look at all the maps."""

    def __init__(self, host: Host) -> None:
        self.host = host

    @cached_property
    def _answers(self) -> tuple[str, str, str] | Exception:
        """A failure is kept too, so that a hung daemon costs one wait and not one for each map."""
        if why := why_no_daemon(self.host):
            return Dormant(why)
        try:
            tables = self.host.query(SHOW_TABLES) if self.host.is_privileged else ""
            answers = self.host.query(SHOW_MAPS), self.host.query(SHOW_CONFIG), tables
        except OSError as error:
            return _ROOT_ONLY if "need to be root" in str(error) else error
        return _ROOT_ONLY if "need to be root" in answers[0][:80] else answers

    @property
    def is_answering(self) -> bool:
        return not isinstance(self._answers, Exception)

    def _answer(self, index: int) -> str:
        if isinstance(self._answers, Exception):
            raise self._answers
        return self._answers[index]

    @cached_property
    def _maps(self) -> dict[str, Any]:
        try:
            document = "".join(self._answer(0).partition("{")[1:])  # it may warn first
            return {facts["uuid"]: facts for facts in json.loads(document, strict=False)["maps"]}
        except (ValueError, LookupError, TypeError) as error:
            raise OSError(f"multipathd's list of maps is unreadable: {error}") from error

    @cached_property
    def _config(self) -> list[tuple[str, Keywords]]:
        return parse_config(self._answer(1))

    @cached_property
    def _general(self) -> list[tuple[str, Keywords]]:
        """The sections apart from the maps' own, of which there may be thousands."""
        general = ("defaults", "device", "overrides", "protocol")
        return [section for section in self._config if section[0] in general]

    @cached_property
    def entries(self) -> Entries:
        return entries_of(self._config)

    @cached_property
    def _tables(self) -> dict[str, str]:
        return {
            name: line
            for name, _, line in (row.partition(": ") for row in self._answer(2).splitlines())
        }

    def default(self, keyword: str) -> str | None:
        return defaults(self._general).get(keyword)

    def name(self, wwid: str) -> str:
        if wwid not in self._maps:
            raise Absent("multipathd has no such map")
        return str(self._maps[wwid]["name"])

    def table(self, wwid: str) -> Table:
        name, facts = self.name(wwid), self._maps[wwid]
        if name in self._tables:
            return parse_table(self._tables[name])
        if self._tables or (self.host.is_privileged and self.host.runs_programs):
            raise Absent("the kernel has no such map")
        # Only root can read the table, so other users get the daemon's view of it.
        groups = (
            Group(
                canonical("path_selector", group["selector"]),
                tuple(path["dev_t"] for path in group["paths"]),
            )
            for group in facts.get("path_groups", ())
        )
        return Table(tuple(facts.get("features", "").split()[1:]), tuple(groups))

    def configured(self, wwid: str, keyword: str, planned: Planned = AS_LOADED) -> str | None:
        """Give what the daemon's loaded configuration gives this map."""
        is_grouping = keyword == "path_grouping_policy"
        detected = self.detected_grouping(wwid, planned) if is_grouping else ""
        value = detected or self._by_precedence(wwid, keyword, planned)
        is_ignored = value == BY_PORT_GROUP and not self.is_alua(wwid, planned)
        return DEFAULTS[keyword] if is_ignored else value

    def has_alua(self, wwid: str) -> bool:
        """Does the array speak ALUA, whether or not its ranking is used?"""
        handlers = self._maps.get(wwid, {}).get("hwhandler"), self._tables.get(self.name(wwid))
        return "1 alua" in str(handlers)

    def detects_alua(self, wwid: str, planned: Planned = AS_LOADED) -> bool:
        return self.has_alua(wwid) and self._by_precedence(wwid, "detect_prio", planned) != "no"

    def is_alua(self, wwid: str, planned: Planned = AS_LOADED) -> bool:
        """Do the priorities of its paths come from ALUA?"""
        is_named = self._by_precedence(wwid, "prio", planned) in BY_ALUA
        return self.detects_alua(wwid, planned) or is_named

    def knows(self, keyword: str) -> bool:
        """Tell whether this version has a keyword with a default, since it prints them all."""
        return bool(self.default(keyword) or not self.default("detect_prio"))

    @property
    def sets_loss_unasked(self) -> bool:
        """From version 0.9.6, no_path_retry gives a dev_loss_tmo to ports that have none set."""
        return bool(self.default("detect_pgpolicy"))

    def why_no_port_groups(self, wwid: str) -> str:
        if not self.knows("detect_pgpolicy"):  # it came with this policy
            return f"{BY_PORT_GROUP} needs multipath-tools 0.9.6"
        return "" if self.is_alua(wwid) else f"{BY_PORT_GROUP} needs ALUA, which this map lacks"

    @cached_property
    def off_their_best_group(self) -> list[str]:
        """The maps whose I/O goes through another group than the one that a reconfigure picks."""

        def merit(group: Any) -> tuple[int, int]:
            paths = group.get("paths", ())
            return group.get("pri", 0), sum(path.get("chk_st") not in _DOWN for path in paths)

        names = []
        for facts in self._maps.values():
            groups = facts.get("path_groups", ())
            best = max(groups, key=merit, default=None)
            if any(group.get("dm_st") == "active" and group is not best for group in groups):
                names.append(str(facts.get("name")))
        return names

    def detected_grouping(self, wwid: str, planned: Planned = AS_LOADED) -> str:
        """Give an ALUA array's grouping, which from 0.9.6 is detected: see propsel.c."""
        if wwid not in self._maps or self._by_precedence(wwid, "detect_pgpolicy", planned) != "yes":
            return ""
        if not self.is_alua(wwid, planned):
            return ""
        by_port_group = self._by_precedence(wwid, "detect_pgpolicy_use_tpg", planned) == "yes"
        return BY_PORT_GROUP if by_port_group else "group_by_prio"

    def path_facts(self, wwid: str) -> list[Mapping[str, Any]]:
        groups = self._maps.get(wwid, {}).get("path_groups", ())
        return [path for group in groups for path in group.get("paths", ())]

    def paths(self, wwid: str) -> dict[str, bool]:
        """Say whether each path works, by its device's name."""
        return {
            str(path.get("dev")): path.get("dm_st") != "failed" and path.get("chk_st") not in _DOWN
            for path in self.path_facts(wwid)
        }

    def model(self, wwid: str) -> Model:
        facts = self._maps.get(wwid, {})
        return Model(*(str(facts.get(fact, "")).strip() for fact in ("vend", "prod")))

    def by_protocol(self, keyword: str) -> dict[str, str]:
        """Give what the `protocol` subsections of `overrides` set, by their type."""
        sections = (keywords for name, keywords in self._general if name == "protocol")
        return {each.get("type", ""): each[keyword] for each in sections if keyword in each}

    def sources(
        self, wwid: str, keyword: str, planned: Planned = AS_LOADED
    ) -> Iterator[tuple[str, str]]:
        """Yield each section that sets the keyword for this map, and its value, strongest first.

        tuneprof's own `device` section is called `model`.
        """
        facts, model = self._maps.get(wwid, {}), self.model(wwid)

        def is_its_device(keywords: Keywords) -> bool:
            try:
                return model_of_entry(keywords) != model and all(
                    re.search(keywords.get(key, ""), str(facts.get(fact, "")))
                    for key, fact in (("vendor", "vend"), ("product", "prod"))
                )
            except re.error:
                return False

        for kind in ("multipath", "overrides", "model", "device", "defaults"):
            if kind in ("multipath", "model"):
                owner = wwid if kind == "multipath" else model
                loaded = self.entries.get(owner, {}).get(keyword, UNSET)
                values = [planned.get(f"multipath:{owner}:{keyword}", loaded)]
            else:
                values = [
                    keywords[keyword]
                    for name, keywords in reversed(self._general)
                    if name == kind and keyword in keywords
                    if kind != "device" or is_its_device(keywords)
                ]
            yield from ((kind, canonical(keyword, value)) for value in values if value != UNSET)

    def _by_precedence(self, wwid: str, keyword: str, planned: Planned = AS_LOADED) -> str | None:
        values = (value for _, value in self.sources(wwid, keyword, planned))
        return next(values, DEFAULTS.get(keyword))

    def in_force(self, wwid: str, keyword: str) -> str:
        table, facts = self.table(wwid), self._maps[wwid]
        configured = self.configured(wwid, keyword) or ""
        if keyword == "path_selector":
            return table.groups[0].selector if table.groups else configured
        if keyword == "path_grouping_policy":
            return grouping(table, configured)
        if keyword == "failback":
            return failback(str(facts.get("failback")), configured)
        return no_path_retry(table, str(facts.get("queueing")), configured)


def grouping(table: Table, configured: str) -> str:
    """Give the configured policy unless the groups contradict it, since nothing names it."""
    shapes = {
        "failover": all(len(group.paths) == 1 for group in table.groups),
        "multibus": len(table.groups) <= 1,
    }
    if shapes.get(configured, True):
        return configured
    return next((policy for policy, fits in shapes.items() if fits), "group_by_prio")


def failback(shown: str, configured: str) -> str:
    if shown in ("immediate", "followover", "manual") or shown.startswith("deferred:"):
        return shown.removeprefix("deferred:")
    return configured if configured.isdigit() else "manual"  # older daemons print `-` for both


def no_path_retry(table: Table, shown: str, configured: str) -> str:
    if "queue_if_no_path" not in table.features:
        has_run_out = shown == "off" and configured.isdigit()
        return configured if has_run_out else "fail"
    if shown.endswith(" chk"):
        return shown.removesuffix(" chk")
    return configured if shown.endswith(" sec") else "queue"
