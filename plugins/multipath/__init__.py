"""[multipath]: the policy of dm-multipath maps."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from tuneprof.plugin import (
    TEXT,
    BadValueError,
    Choice,
    Collector,
    Copier,
    Knob,
    Option,
    Plugin,
    Section,
    Sections,
    Unsupported,
    by_likeness,
    by_patterns,
    units,
    values_of,
)
from tuneprof.plugins.multipath import live
from tuneprof.plugins.multipath.knobs import DROP_IN, PolicyKnob, maps

_SELECTORS = ("service-time", "queue-length", "round-robin", "historical-service-time")
_GROUPINGS = (
    "failover",
    "multibus",
    "group_by_prio",
    "group_by_serial",
    "group_by_node_name",
    "group_by_tpg",
)
_IGNORED = "The kernel has ignored this since Linux 4.6, so it is reported as unsupported"


class _WordOrCount(Choice):
    def __init__(self, *words: str, counted: str) -> None:
        super().__init__(*words)
        self.description += f", or {counted}"

    def parse(self, text: str, memory: units.Memory) -> str:
        if re.fullmatch(r"[1-9][0-9]{0,8}", text.strip()):
            return text.strip()
        try:
            return super().parse(text, memory)
        except BadValueError as error:
            raise BadValueError(error.message, f"write {self.description} above 0") from error


_POLICIES = (
    Option("path_grouping_policy", Choice(*_GROUPINGS), "Which paths carry I/O at the same time"),
    Option(
        "path_selector",
        Choice(*_SELECTORS, aliases={f"{each} 0": each for each in _SELECTORS}),
        "How a path is chosen within a group",
    ),
    Option(
        "failback",
        _WordOrCount("manual", "immediate", "followover", counted="seconds"),
        "When to return to the best group",
    ),
    Option(
        "no_path_retry",
        _WordOrCount("fail", "queue", counted="a number of checks"),
        "With no path left, how long I/O waits; queue can hang processes",
    ),
)


class MultipathPlugin(Plugin):
    name = "multipath"
    help = (
        f"The policy of multipath maps, kept in `{DROP_IN}`. "
        "With no selector, a section means every map."
    )
    selectors = (Option("devices", TEXT, "WWIDs, aliases or globs; `!glob` excludes"),)
    options = (
        *_POLICIES,
        Option("rr_min_io", TEXT, _IGNORED, aliases=("rr_min_io_rq", "rr_weight")),
        Option("max_sectors_kb", TEXT, "Refused, because changing it on a live map can fail I/O"),
    )

    def wants(self, section: Section, out: Collector) -> None:
        chosen = section.entries.get("devices")
        wwids = (
            by_patterns(chosen, self._matching, out, "multipath map")
            if chosen
            else self._matching("*")
        )
        for option, entry in self.settings(section):
            if option.name == "max_sectors_kb":
                hint = "set it in multipath.conf, for maps made from then on"
                out.reject(entry, BadValueError("changing this on a live map can fail I/O", hint))
            elif option not in _POLICIES:
                out.missing(f"multipath:{entry.key}", entry, Unsupported("the kernel ignores it"))
            elif not wwids and (why := live.why_no_daemon(self.host)):
                out.missing(f"multipath:{entry.key}", entry, Unsupported(why))
            else:
                for wwid in wwids:
                    out.want(PolicyKnob(self.host, wwid, option), entry)

    def _matching(self, word: str) -> list[str]:
        word = word.removeprefix("/dev/mapper/")
        return [
            wwid
            for wwid, disk in self.host.once(maps).items()
            # A device chooses its own WWID, and must not be able to add lines to the drop-in.
            if wwid.isprintable() and '"' not in wwid
            if any(fnmatchcase(name, word) for name in (wwid, disk.label, disk.name))
        ]

    def knob(self, key: str) -> Knob:
        wwid, _, keyword = key.rpartition(":")
        option = self.option(keyword)
        if option is None or option not in _POLICIES:
            raise Unsupported(f"[multipath] has no option {keyword}")
        return PolicyKnob(self.host, wwid, option)

    def knobs(self) -> Iterable[Knob]:
        return [
            PolicyKnob(self.host, wwid, option)
            for wwid in self._matching("*")
            for option in _POLICIES
        ]

    def watches(self, keys: Iterable[str]) -> Iterable[str]:
        return ("block",)

    def capture(self, everything: bool) -> Sections:
        found = {
            wwid: values_of({o.name: PolicyKnob(self.host, wwid, o) for o in _POLICIES})
            for wwid in self._matching("*")
        }
        return by_likeness("multipath", "devices", found)

    def snapshot(self, copier: Copier) -> None:
        copier.copy("/etc/multipath.conf", "/etc/multipath/conf.d/*.conf", live.PID_FILE)
        for folder in ("/usr/sbin", "/sbin"):
            copier.copy_one(f"{folder}/multipathd", withhold=True)
        if not live.why_no_daemon(self.host):
            copier.copy(f"/proc/{self.host.read_or(live.PID_FILE)}/comm")
            for argv in (live.SHOW_MAPS, live.SHOW_CONFIG, live.SHOW_TABLES):
                copier.keep_output(argv)


PLUGIN = MultipathPlugin
