"""[unit]: what belongs to one systemd service."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from fnmatch import filter as matching

from tuneprof.plugin import (
    BOOLEAN,
    EXACTLY,
    TEXT,
    UNSET,
    Absent,
    BadValueError,
    Collector,
    Copier,
    Entry,
    Knob,
    Option,
    Plugin,
    Section,
    Unsupported,
    Want,
    is_glob,
    quoted,
    service_manager,
    unit_files,
)
from tuneprof.plugins.unit import rights, weights
from tuneprof.plugins.unit.knobs import UnitKnob
from tuneprof.plugins.unit.options import IO_LIMITS, OPTIONS, PROTECTIONS

_ALSO_KEPT = ("Limit", "NUMAMask", "CPUAffinity", "Slice", "[", *rights.DIRECTIVES)


class UnitPlugin(Plugin):
    name = "unit"
    help = (
        "Settings of a systemd service, kept in a drop-in. `numa_policy` and the options after it "
        "are `pending` until you restart the service: tuneprof never does. The others take effect "
        "at once."
    )
    selectors = (
        Option(
            "name",
            TEXT,
            "Services, or globs. `NAME@` means every instance. With `-NAME`, it is no error if "
            "the service is missing",
        ),
        Option(
            "system_v_pages",
            BOOLEAN,
            "The service puts System V memory in huge pages: warn if it lacks the right to",
        ),
        Option("devices", TEXT, "The disks for the limits on I/O, or globs; `!glob` excludes"),
        Option("mount", TEXT, "Limit I/O to the disks under these folders, separated by commas"),
    )
    options = OPTIONS
    guarded = {
        "memory_max, memory_high": "Under 4 MiB, or under what the service holds",
        "memory_min": (
            "A sum that leaves less than 512 MiB, or a tenth of the RAM outside huge pages; on a "
            "small host, less than half"
        ),
        "io_read_bandwidth_max, io_write_bandwidth_max": "Under 1 MiB a second",
        "io_read_iops_max, io_write_iops_max": "Under 10",
        "nofile": "Over fs.nr_open; or under 256, for a service that logins need",
    }

    def wants(self, section: Section, out: Collector) -> None:
        settings = self.settings(section)
        if "name" not in section.entries:
            for _, entry in settings[:1]:
                out.reject(entry, BadValueError("no service is named", "add name = NAME.service"))
            return
        name, policy = section.entries["name"], section.entries.get("numa_policy")
        stated = len(out.wants)
        units = dict.fromkeys(self._selected(name, out))
        if not units and stated == len(out.wants) and policy and policy.value.startswith("bind"):
            hint = "name it, as in --var jvm_unit=NAME or --var unit=NAME"
            out.warn(name, "there is no service to bind to the node", hint)
        if out.switch(section, "system_v_pages", default=False):
            out.gathered(rights.SystemVUsers).add(units, section.entries["system_v_pages"])
        limits = [(option, entry) for option, entry in settings if option in IO_LIMITS.values()]
        for unit in units:
            for option, entry in settings:
                if (option, entry) not in limits:
                    out.want(UnitKnob(self.host, unit, option), entry)
        if limits:
            from tuneprof.plugins.unit import io_limits

            io_limits.want(section, list(units), limits, out)

    def _selected(self, entry: Entry, out: Collector) -> Iterable[str]:
        for word in entry.words:
            with out.rejecting(entry):
                units = self._matching(word.removeprefix("-"))
                if not (units or word.startswith("-") or is_glob(word)):
                    out.missing(word, entry, Absent("there is no such service"))
                yield from units

    def _matching(self, word: str) -> list[str]:
        name = word.removesuffix(".service") + ".service"
        if is_glob(name):
            names = matching(self.host.once(unit_files.installed), name)
        elif re.fullmatch(unit_files.UNIT_NAME, name):
            names = [name]
        else:
            raise BadValueError(f"{quoted(word)} cannot be the name of a service")
        return [real for alias in names if (real := unit_files.real_name(self.host, alias))]

    def reconcile(self, wants: Mapping[str, Want]) -> list[Want]:
        """Judge an instance's bound against what its template is given.

        An override of a plain cgroup file also masks the [sysfs] line that it was made for.
        """
        judged = []
        for want in wants.values():
            knob = want.knob
            if isinstance(knob, UnitKnob) and any(id in wants for id in knob.stands_for):
                judged.append(want._replace(goal=None))
                continue
            if not (isinstance(knob, UnitKnob) and want.goal and want.goal.operator != EXACTLY):
                continue
            above = wants.get(f"unit:{unit_files.template_of(knob.unit)}:{knob.key}", want)
            if above is want or above.goal is None or above.status:
                continue
            if (value := above.knob.kind.fit(above.goal, UNSET)) != UNSET:
                judged.append(want._replace(knob=knob.over(value)))
        return judged

    def companions(self, wants: Mapping[str, Want]) -> list[Want]:
        knobs = (want.knob for want in wants.values())
        if not any(isinstance(knob, UnitKnob) and knob.option in PROTECTIONS for knob in knobs):
            return []
        from tuneprof.plugins.unit import slices

        return [want for option in PROTECTIONS for want in slices.shares(self.host, wants, option)]

    def knob(self, key: str) -> Knob:
        setting, is_of_a_disk, path = key.partition("@/")
        unit, _, name = setting.rpartition(":")
        option = self.option(name)
        is_named = re.fullmatch(unit_files.UNIT_NAME, unit)
        if not (option and is_named) or bool(is_of_a_disk) != (option in IO_LIMITS.values()):
            raise Unsupported(f"[unit] has no setting {key}")
        if is_of_a_disk:
            from tuneprof.plugins.unit.io_limits import IoLimit

            return IoLimit(self.host, unit, option, f"/{path}")
        if unit.endswith(".slice"):
            from tuneprof.plugins.unit.slices import Share

            return Share(self.host, unit, option)
        return UnitKnob(self.host, unit, option)

    def knobs(self) -> Iterable[Knob]:
        """List the settings that a service's drop-in of tuneprof's has."""
        paths = self.host.glob(f"/etc/systemd/system/*.service.d/{unit_files.OWN_FILE}*")
        for unit in dict.fromkeys(path.split("/")[-2].removesuffix(".d") for path in paths):
            entries = UnitKnob.parse(self.host.read_or(unit_files.drop_in_of(unit)))
            yield from (self.registry.knob(f"unit:{unit}:{key}") for key in entries)

    def named(self, pattern: str) -> list[Knob]:
        word, _, setting = pattern.partition(":")
        name, _, disk = setting.partition("@")
        option = self.option(name)
        if (
            is_glob(pattern)
            or not (word and option)
            or bool(disk) != (option in IO_LIMITS.values())
        ):
            return super().named(pattern)
        if disk:
            from tuneprof.plugins.unit import io_limits

            return list(io_limits.named(self.host, self._matching(word), option, disk))
        return [UnitKnob(self.host, unit, option) for unit in self._matching(word)]

    def at_path(self, path: str) -> Knob | None:
        from tuneprof.plugins.unit import files

        return files.at_path(self.host, path, self.registry.original_of)

    def watches(self, keys: Iterable[str]) -> Iterable[str]:
        named = set(keys)
        if not any(option.name in key for option in IO_LIMITS.values() for key in named):
            return ()
        return ("block", "mount") if "mount" in named else ("block",)

    def snapshot(self, copier: Copier) -> None:
        # Only the names and limits: a unit file may hold a password.
        def limits(text: str) -> str:
            directives = (*(option.path for option in OPTIONS), *_ALSO_KEPT)
            lines = (line.strip() for line in unit_files.settings_in(text).splitlines())
            return "".join(
                f"{line}\n" for line in lines if line.removeprefix("Default").startswith(directives)
            )

        kinds = ("service", "scope", "slice")
        names = [name for kind in kinds for name in (f"*.{kind}", f"*{kind}.d/*.conf")]
        names += ("*.wants/*@*.service", "*.requires/*@*.service")
        patterns = [f"{folder}/{name}" for folder in unit_files.FOLDERS for name in names]
        patterns += (
            f"{f}/system.conf{end}" for f in service_manager.FOLDERS for end in ("", ".d/*")
        )
        copier.keep_output(service_manager.SHOW_LIMITS)
        copier.copy(weights.IOCOST)
        for pattern in patterns:
            for path in self.host.glob(pattern):
                copier.copy_one(path, keep=limits)


PLUGIN = UnitPlugin
