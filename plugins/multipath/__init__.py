"""[multipath]: the policy of dm-multipath maps, and of NVMe's own multipathing."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

from tuneprof.plugin import (
    EXACTLY,
    TEXT,
    UNSET,
    Absent,
    BadValueError,
    Collector,
    Copier,
    Disk,
    Disks,
    Entry,
    Goal,
    Host,
    Knob,
    Option,
    Plugin,
    Section,
    Sections,
    Unsupported,
    Want,
    block,
    by_folders,
    by_likeness,
    by_patterns,
    matching,
    values_of,
)
from tuneprof.plugins.multipath import edits, live, nvme
from tuneprof.plugins.multipath.formats import Model
from tuneprof.plugins.multipath.knobs import DROP_IN, PolicyKnob, drop_ins
from tuneprof.plugins.multipath.live import maps
from tuneprof.plugins.multipath.options import LEFT_OUT, OF_MODELS, POLICIES
from tuneprof.plugins.multipath.paths import MIN_PATHS, WorkingPaths

_IGNORED = "The kernel has ignored this since Linux 4.6, so it is reported as unsupported"
_BY_MODEL = ("vendor", "product")


def _map_names(host: Host) -> tuple[list[str], dict[str, list[tuple[int, str]]]]:
    """Give all that maps are called, sorted, and for each name the maps' places and WWIDs."""
    by_name: dict[str, list[tuple[int, str]]] = {}
    for place, (wwid, disk) in enumerate(host.once(maps).items()):
        # A device chooses its own WWID, and must not be able to add lines to the drop-in.
        if wwid.isprintable() and '"' not in wwid:
            for name in {wwid, disk.label, disk.name}:
                by_name.setdefault(name, []).append((place, wwid))
    return sorted(by_name), by_name


class MultipathPlugin(Plugin):
    name = "multipath"
    help = (
        f"The policy of multipath maps, kept in `{DROP_IN}`, and of NVMe subsystems. "
        "With no selector, a section means all of them. The options from `fast_io_fail_tmo` to "
        "`flush_on_last_del` hold for every LUN of a selected map's model."
    )
    selectors = (
        Option(
            "devices",
            TEXT,
            "WWIDs, aliases, NVMe namespaces, subsystems, NQNs, or globs; `!glob` excludes",
        ),
        Option("mount", TEXT, "The maps and namespaces under these folders, separated by commas"),
        Option("vendor", TEXT, "A regex for the array's vendor, as in multipath.conf"),
        Option("product", TEXT, "A regex for the array's product"),
    )
    options = (
        *POLICIES,
        *OF_MODELS,
        nvme.IOPOLICY,
        MIN_PATHS,
        Option("rr_min_io", TEXT, _IGNORED, aliases=("rr_min_io_rq", "rr_weight")),
        Option("max_sectors_kb", TEXT, "Refused, because changing it on a live map can fail I/O"),
    )
    left_out = LEFT_OUT
    guarded = {
        "dev_loss_tmo": "Under 10 s",
        "fast_io_fail_tmo": "0",
        "path_checker, detect_checker": "A checker that may not suit the array",
        "prio, detect_prio": "A ranking of the paths that may not suit the array",
    }

    def wants(self, section: Section, out: Collector) -> None:
        chosen = self._selected(section, out)
        if regexes := [section.entries[key] for key in _BY_MODEL if key in section.entries]:
            from tuneprof.plugins.multipath import models

            self._keep_pathless(chosen, section, out)
            chosen = models.matching(self.host, chosen, regexes, out)
        is_named = not {"devices", "mount", *_BY_MODEL}.isdisjoint(section.entries)
        for option, entry in self.settings(section):
            if option.name == "max_sectors_kb":
                hint = "set it in multipath.conf, for maps made from then on"
                out.reject(entry, BadValueError("changing this on a live map can fail I/O", hint))
            elif knobs := self._knobs_of(option, chosen):
                for knob in knobs:
                    out.want(knob, entry)
            elif why := self._why_none(option, bool(chosen and is_named)):
                out.missing(f"multipath:{entry.key}", entry, Unsupported(why))

    def _keep_pathless(self, disks: list[Disk], section: Section, out: Collector) -> None:
        """A map with no path has no model. Its policy stays, as it may be all that holds I/O."""
        pathless = [disk for disk in disks if not self.host.once(Disks).below.get(disk.name)]
        for option, entry in self.settings(section):
            for knob in self._knobs_of(option, pathless) if option in POLICIES else ():
                with contextlib.suppress(OSError, Unsupported):
                    if (value := knob.read()) != UNSET:
                        want = out.stated(knob, Goal(EXACTLY, value), entry)
                        why = "it has no path, so its model is not known"
                        out.wants.append(want._replace(status="dormant", why=why))

    def _knobs_of(self, option: Option, disks: list[Disk]) -> list[Knob]:
        host = self.host
        if option in OF_MODELS:
            from tuneprof.plugins.multipath import models

            return [models.knob_of(host, model, option) for model in models.of_maps(host, disks)]
        if option is MIN_PATHS:
            return [WorkingPaths(host, disk) for disk in disks]
        if option is nvme.IOPOLICY:
            names = {disk.name for disk in disks}
            subsystems = host.once(nvme.subsystems)
            return [
                nvme.IoPolicy(host, subsystem)
                for subsystem in subsystems
                if names & set(subsystem.namespaces)
            ]
        wwids = (disk.dm_uuid.removeprefix("mpath-") for disk in disks if disk.is_multipath)
        return [PolicyKnob(host, wwid, option) for wwid in wwids] if option in POLICIES else []

    def _why_none(self, option: Option, has_other_kind: bool) -> str:
        if option is MIN_PATHS:
            return ""
        if option is nvme.IOPOLICY:
            return "what is selected is no NVMe subsystem" if has_other_kind else ""
        if option not in (*POLICIES, *OF_MODELS):
            return "the kernel ignores it"
        return "what is selected is no map" if has_other_kind else live.why_no_daemon(self.host)

    def _selected(self, section: Section, out: Collector) -> list[Disk]:
        by_name, by_mount = section.entries.get("devices"), section.entries.get("mount")
        disks = self.host.once(Disks)
        noun = "multipath map or NVMe subsystem"
        every = self.host.once(self._places)
        names: Iterable[str] = by_patterns(by_name, self._names, out, noun) if by_name else every
        if by_mount and by_mount.value != "any":
            mounted = self._mounted(by_mount, out)
            if by_name:
                names = [name for name in names if name in mounted]
            else:
                names = sorted(mounted, key=every.__getitem__)
        return [disks.by_name[name] for name in names if name in disks.by_name]

    def _places(self, host: Host) -> dict[str, int]:
        return {name: place for place, name in enumerate(self._names("*"))}

    def _mounted(self, entry: Entry, out: Collector) -> set[str]:
        disks, known, mounted = self.host.once(Disks), self.host.once(self._places), set()
        for path, mount in by_folders(entry, out).items():
            tops = block.under(disks, mount)
            stacked = (disk.name for top in tops for disk in block.with_all_below(disks, top.name))
            below = {name for name in stacked if name in known}
            if not below:
                out.missing(path, entry, Absent("it is on no multipath map or NVMe subsystem"))
            mounted |= below
        return mounted

    def _names(self, word: str) -> list[str]:
        """List the block devices of the maps and namespaces that the word selects."""
        devices = [self.host.once(maps)[wwid].name for wwid in self._matching(word)]
        for subsystem in self.host.once(nvme.subsystems):
            for head in subsystem.namespaces:
                names = (head, f"/dev/{head}", subsystem.name, subsystem.nqn)
                if any(fnmatchcase(name, word) for name in names):
                    devices.append(head)
        return devices

    def _matching(self, word: str) -> list[str]:
        names, by_name = self.host.once(_map_names)
        matches = matching(names, word.removeprefix("/dev/mapper/"))
        return [wwid for _, wwid in sorted({pair for name in matches for pair in by_name[name]})]

    def knob(self, key: str) -> Knob:
        wwid, _, keyword = key.rpartition(":")
        option = self.option(keyword)
        if option is nvme.IOPOLICY:
            for subsystem in self.host.once(nvme.subsystems):
                if subsystem.nqn == wwid:
                    return nvme.IoPolicy(self.host, subsystem)
            raise Absent("the subsystem is not there")
        if option and option in OF_MODELS:
            from tuneprof.plugins.multipath import models

            return models.knob_of(self.host, Model.named(wwid), option)
        if option is None or option not in POLICIES:
            raise Unsupported(f"[multipath] has no option {keyword}")
        return PolicyKnob(self.host, wwid, option)

    def knobs(self) -> Iterable[Knob]:
        wwids, disks = self._matching("*"), list(self.host.once(maps).values())
        return [
            *(knob for option in OF_MODELS if disks for knob in self._knobs_of(option, disks)),
            *(PolicyKnob(self.host, wwid, option) for wwid in wwids for option in POLICIES),
            *(nvme.IoPolicy(self.host, subsystem) for subsystem in self.host.once(nvme.subsystems)),
        ]

    def at_path(self, path: str) -> Knob | None:
        from tuneprof.plugins.multipath import timeouts

        return timeouts.at_path(self.host, path)

    def reconcile(self, wants: Mapping[str, Want]) -> list[Want]:
        """A port's file cannot keep another value than the one that multipathd is told to set."""
        if not any(id.startswith("sysfs:") and id.endswith("_tmo") for id in wants):
            return []
        from tuneprof.plugins.multipath import models

        return list(models.overruled_ports(wants))

    def watches(self, keys: Iterable[str]) -> Iterable[str]:
        return ("block", "mount") if "mount" in keys else ("block",)

    def capture(self, everything: bool) -> Sections:
        by_device = {
            wwid: values_of({o.name: PolicyKnob(self.host, wwid, o) for o in POLICIES})
            for wwid in self._matching("*")
        }
        for subsystem in self.host.once(nvme.subsystems):
            by_device[subsystem.nqn] = values_of({"iopolicy": nvme.IoPolicy(self.host, subsystem)})
        from tuneprof.plugins.multipath import models

        return by_likeness("multipath", "devices", by_device) | models.captured(self.host)

    def snapshot(self, copier: Copier) -> None:
        files = ["/etc/multipath.conf", "/etc/multipath/conf.d/*.conf"]
        files += filter(None, drop_ins(self.host))
        from tuneprof.plugins.multipath import timeouts

        copier.copy(*files, live.PID_FILE, *timeouts.FILES)
        copier.copy(f"{nvme.SUBSYSTEMS}/*/subsysnqn", f"{nvme.SUBSYSTEMS}/*/iopolicy")
        for folder in ("/usr/sbin", "/sbin"):
            copier.copy_one(f"{folder}/multipathd", withhold=True)
        if not live.why_no_daemon(self.host):
            copier.copy(f"/proc/{self.host.read_or(live.PID_FILE)}/comm")
            reports = (live.SHOW_MAPS, live.SHOW_CONFIG, live.SHOW_TABLES)
            for argv in (*reports, edits.SHOW_LOADED, edits.SHOW_FILES):
                copier.keep_output(argv, quotes=files)


PLUGIN = MultipathPlugin
