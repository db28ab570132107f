"""The keywords that are kept in tuneprof's drop-in."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Mapping, Sequence

from tuneprof.plugin import (
    UNSET,
    Absent,
    BatchedKnob,
    Disk,
    Disks,
    Host,
    Knob,
    Objection,
    Option,
    Unsupported,
    once_for,
    times,
)
from tuneprof.plugin.dropin import text_of
from tuneprof.plugins.disk.knobs import disk_knob
from tuneprof.plugins.disk.options import READ_AHEAD
from tuneprof.plugins.multipath.edits import differences, first_few, unread_edits
from tuneprof.plugins.multipath.formats import (
    Entries,
    Model,
    defaults,
    entries_of,
    parse_config,
    render_drop_in,
)
from tuneprof.plugins.multipath.live import (
    BY_PORT_GROUP,
    LivePolicy,
    Planned,
    canonical,
    maps,
    why_no_daemon,
)

_FILE = "zz-tuneprof.conf"  # the last file wins among entries for one WWID
DROP_IN = f"/etc/multipath/conf.d/{_FILE}"
PATIENCE = 30


def drop_ins(host: Host) -> list[str]:
    """List where the drop-in may be. multipathd reads the last, or none if that is empty."""
    moved = defaults(parse_config(host.read_or("/etc/multipath.conf"))).get("config_dir")
    if moved is None:
        return [DROP_IN]
    paths = [DROP_IN, moved and f"{moved.rstrip('/')}/{_FILE}"]
    with contextlib.suppress(OSError, Unsupported):
        if host.once(LivePolicy).default("config_dir") != moved:  # ignored from version 0.9
            paths.reverse()
    return paths


def _drop_in(host: Host) -> Entries:
    try:
        texts = (text_of(host, path) or "" for path in filter(None, drop_ins(host)))
        return entries_of(parse_config("\n".join(texts)))
    except PermissionError:  # /etc/multipath is often root's alone, but anyone may ask the daemon
        if host.is_privileged:
            raise
        return host.once(LivePolicy).entries


class Keyword(BatchedKnob):
    """One keyword of the drop-in's entry for `owner`, which holds for `maps`, by their WWIDs."""

    persistent = True
    batch = "multipath"  # one reconfigure for all maps

    def __init__(
        self, host: Host, owner: str | Model, maps: Mapping[str, Disk], option: Option
    ) -> None:
        self.host, self.owner, self.maps, self.keyword = host, owner, maps, option.name
        self.id = f"multipath:{owner}:{option.name}"
        self.kind, self.help = option.kind, option.help

    def in_force(self, live: LivePolicy) -> str:
        raise NotImplementedError

    def obstacle(self, after: str, planned: Planned) -> Objection | None:
        """Say why the maps would not get the value, or would be harmed by it."""
        raise NotImplementedError

    def without(self, planned: Planned) -> Objection | None:
        """Say why the keywords that stay would do harm without this one."""
        return None

    def prepare(self, value: str) -> str:
        """Make the host ready for the value, and give its spelling in the drop-in."""
        return value

    def why_unsettled(self, live: LivePolicy, value: str) -> str:
        """After a reconfigure, say what is still to happen."""
        raise NotImplementedError

    def clear_up(self, before: str) -> None:
        """Take back what multipathd leaves of the earlier value."""

    def read(self) -> str:
        return canonical(
            self.keyword, self.host.once(_drop_in).get(self.owner, {}).get(self.keyword, UNSET)
        )

    def effective(self) -> str:
        if not self.maps:
            raise Absent("there is no such map")
        in_force = self.in_force(self.host.once(LivePolicy))
        return in_force if self.host.runs_programs or self.read() == UNSET else self.read()

    def remark(self, after: str) -> str:
        live = self.host.once(LivePolicy)
        if not live.is_answering:
            return ""
        remark = "reconfigures multipathd, which sends every map back to its best path group"
        with contextlib.suppress(OSError):
            if moved := live.off_their_best_group:
                remark += f", and so moves {first_few(moved)}"
        return remark

    def objection(self, before: str, after: str, planned: Mapping[str, str]) -> Objection | None:
        if after != UNSET and not drop_ins(self.host)[-1]:
            return Objection('multipathd reads no drop-in, since multipath.conf has config_dir ""')
        objection = self.without(planned) if after == UNSET else self.obstacle(after, planned)
        if objection and not objection.forceable:
            return objection
        if edits := once_for(self.host, unread_edits, planned):
            reason = (
                f"this would also load an edit that multipathd has not read ({edits}); "
                "take the edit back, or run `multipathd reconfigure` first"
            )
            # One --force passes both, so both are named. The rest of an undo goes ahead.
            reason = f"{objection.reason}; {reason}" if objection else reason
            return Objection(reason, forceable=True, stops_all=after != UNSET)
        return objection

    def disturbs(self, after: str) -> Iterable[Knob]:
        return [disk_knob(self.host.once(Disks), disk, READ_AHEAD) for disk in self.maps.values()]

    def write_batch(self, values: Mapping[Knob, str]) -> None:
        host = self.host
        wanted = {knob: value for knob, value in values.items() if isinstance(knob, Keyword)}
        earlier = {knob: knob.read() for knob in wanted}
        entries = _drop_in(host)
        for knob, value in wanted.items():
            keywords = entries.setdefault(knob.owner, {})
            if value == UNSET:
                keywords.pop(knob.keyword, None)
            else:
                keywords[knob.keyword] = knob.prepare(value)
        try:
            *unread, read = drop_ins(host)
            if read:
                host.replace_file(read, render_drop_in(entries))
            for path in set(unread) - {read, ""}:
                host.replace_file(path, None)
            if host.runs_programs and not why_no_daemon(host):
                host.run(["multipathd", "reconfigure"])
                _wait_for({knob: value for knob, value in wanted.items() if knob.maps}, host)
                host.forget(_drop_in)
                host.forget(LivePolicy)
                for knob, before in earlier.items():
                    knob.clear_up(before)
        finally:
            host.forget(_drop_in)
            host.forget(LivePolicy)
            host.forget(differences)


class PolicyKnob(Keyword):
    """One keyword of one map."""

    def __init__(self, host: Host, wwid: str, option: Option) -> None:
        disk = host.once(maps).get(wwid)
        super().__init__(host, wwid, {wwid: disk} if disk else {}, option)
        self.wwid = wwid
        self.name = f"{disk.label if disk else wwid}:{option.name}"
        self.device = disk.name if disk else ""
        self.aliases = [f"{name}:{option.name}" for name in (wwid, self.device) if name]

    def in_force(self, live: LivePolicy) -> str:
        return live.in_force(self.wwid, self.keyword)

    def lacks(self, value: str) -> str:
        if self.keyword == "path_selector" and not self.host.has_module(f"dm-{value}"):
            return f"this kernel has no {value} selector"
        if value == BY_PORT_GROUP:
            with contextlib.suppress(OSError, Unsupported):  # reading it reports those
                return self.host.once(LivePolicy).why_no_port_groups(self.wwid)
        return ""

    def obstacle(self, after: str, planned: Planned) -> Objection | None:
        live = self.host.once(LivePolicy)
        if self.keyword == "path_grouping_policy":
            if (detected := live.detected_grouping(self.wwid, planned)) not in ("", after):
                return Objection(
                    f"this is an ALUA array, so multipathd would keep {detected}; to overrule it"
                    " for every LUN of the model, add detect_pgpolicy = no"
                )
        elif self.keyword == "no_path_retry":
            model = live.model(self.wwid)
            ours = self.host.once(_drop_in).get(model, {}).get("dev_loss_tmo", "")
            # If that is being written too, it objects for all the maps at once.
            if planned.get(f"multipath:{model}:dev_loss_tmo") == canonical("dev_loss_tmo", ours):
                from tuneprof.plugins.multipath import timeouts

                why = timeouts.conflict(self.host, self.wwid, "dev_loss_tmo", planned)
                return Objection(why) if why else None
        return None

    def clear_up(self, before: str) -> None:
        if self.keyword != "no_path_retry" or before in (UNSET, "fail") or not self.maps:
            return
        if (live := self.host.once(LivePolicy)).sets_loss_unasked:
            from tuneprof.plugins.multipath import timeouts

            timeouts.reset_loss(self.host, self.maps, timeouts.least_loss(live, before))

    def prepare(self, value: str) -> str:
        if self.keyword != "path_selector":
            return value
        # multipathd would answer "ok" to a selector that does not load, and remove the map.
        module = f"/sys/module/dm_{value.replace('-', '_')}"
        if self.host.runs_programs and not self.host.exists(module):
            self.host.run(["modprobe", f"dm-{value}"])
        return f"{value} 0"

    def why_unsettled(self, live: LivePolicy, value: str) -> str:
        in_force = self.in_force(live)
        expected = live.configured(self.wwid, self.keyword) if value == UNSET else value
        if expected is None:  # With no_path_retry unset, multipathd leaves queueing as it is.
            features = live.configured(self.wwid, "features") or ""
            if in_force == "fail" or "queue_if_no_path" in features:
                return ""
            self.host.run(["dmsetup", "message", live.name(self.wwid), "0", "fail_if_no_path"])
        return "" if in_force == expected else f"{self.name} is still {in_force}"


def _wait_for(wanted: Mapping[Keyword, str], host: Host) -> None:
    """Wait until the maps have the values, since `reconfigure` only schedules the work."""
    for _ in times.polling(PATIENCE, 0.2):
        host.progress("waiting for multipathd to reload its maps")
        try:
            is_busy = "configure" in host.run(["multipathd", "show", "daemon"])
            waiting = ["multipathd is still busy"] if is_busy else _unsettled(wanted, host)
        except OSError as error:  # it may not answer while it reconfigures
            waiting = [str(error)]
        if not waiting:
            return
    raise TimeoutError(f"after {PATIENCE} s, {waiting[0]}")


def _unsettled(wanted: Mapping[Keyword, str], host: Host) -> Sequence[str]:
    live, waiting = LivePolicy(host), []
    for knob, value in wanted.items():
        try:
            waiting.append(knob.why_unsettled(live, value))
        except Absent:
            waiting.append(f"a map of {knob.owner} has gone")
    return list(filter(None, waiting))
