"""The keywords that hold for every LUN of a model of array."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence

from tuneprof.plugin import (
    UNSET,
    Collector,
    Disk,
    Disks,
    Dormant,
    Entry,
    Guard,
    Host,
    Knob,
    Objection,
    Option,
    Sections,
    Unsupported,
    Want,
    regexes,
    unquote,
)
from tuneprof.plugins.multipath import timeouts
from tuneprof.plugins.multipath.edits import first_few
from tuneprof.plugins.multipath.formats import Model, exactly
from tuneprof.plugins.multipath.knobs import Keyword
from tuneprof.plugins.multipath.live import AS_LOADED, BY_ALUA, LivePolicy, Planned, canonical, maps
from tuneprof.plugins.multipath.options import ENDLESS, OF_MODELS
from tuneprof.plugins.multipath.timeouts import FAST, ISCSI, LOSS, Ports, PortTimeout

_GENERAL_CHECKERS = {"tur", "directio", "readsector0", "none"}
_SWITCHES = {"path_checker": "detect_checker", "prio": "detect_prio"}
_SINCE = {"detect_pgpolicy": "0.9.6", "detect_pgpolicy_use_tpg": "0.9.6", "detect_checker": "0.7"}


def model_of(host: Host, disk: Disk) -> Model | None:
    """Give the model of a map or an NVMe namespace, as multipathd names it."""
    disks = host.once(Disks)
    paths = list(filter(None, map(disks.by_name.get, disks.below.get(disk.name, ()))))
    for path in paths if disk.is_multipath else [disk]:
        vendor = "NVME" if path.name.startswith("nvme") else path.fact("device/vendor")
        if all(model := Model(vendor.strip(), path.fact("device/model").strip())):
            return model
    with contextlib.suppress(OSError, Unsupported):  # multipathd has names of its own for DASDs
        model = host.once(LivePolicy).model(disk.dm_uuid.removeprefix("mpath-"))
        return model if paths and all(model) else None
    return None


def maps_by_model(host: Host) -> dict[Model, dict[str, Disk]]:
    by_model: dict[Model, dict[str, Disk]] = {}
    for wwid, disk in host.once(maps).items():
        if (model := model_of(host, disk)) and model.is_plain:
            by_model.setdefault(model, {})[wwid] = disk
    return by_model


def of_maps(host: Host, disks: Iterable[Disk]) -> list[Model]:
    names, by_model = {disk.name for disk in disks}, host.once(maps_by_model).items()
    return [model for model, its in by_model if any(disk.name in names for disk in its.values())]


def as_regex(text: str) -> str:
    """Vendors' stanzas often have a lone star, which Red Hat's multipathd takes for anything."""
    return "" if text == "*" else text


def matching(host: Host, disks: list[Disk], entries: Sequence[Entry], out: Collector) -> list[Disk]:
    """Keep the disks whose model meets the regex of `vendor`, of `product`, or of both."""
    models = {disk: model for disk in disks if (model := model_of(host, disk))}
    for entry in entries:
        regex, candidates, models = unquote(entry.value), models, {}
        with out.rejecting(entry), regexes.limited(as_regex(regex)) as pattern:
            models = {d: m for d, m in candidates.items() if pattern.search(getattr(m, entry.key))}
            if candidates and not models:
                out.matches_nothing(entry, "multipath map")
    return list(models)


class ModelKnob(Keyword):
    def __init__(self, host: Host, model: Model, option: Option) -> None:
        super().__init__(host, model, host.once(maps_by_model).get(model, {}), option)
        self.name = f"{model}:{option.name}"
        self.devices = [disk.name for disk in self.maps.values()]
        self.aliases = [f"{disk.label}:{option.name}" for disk in self.maps.values()]

    def _values(self, live: LivePolicy) -> list[str]:
        """List what is in force, for each map, path or port."""
        return [live.configured(wwid, self.keyword) or "no" for wwid in self._known(live)]

    def _known(self, live: LivePolicy) -> list[str]:
        """List the maps that multipathd has. Raises Absent if it has none of them."""
        known = [wwid for wwid in self.maps if any(live.model(wwid))]
        return known or [wwid for wwid in self.maps if live.name(wwid)]

    def in_force(self, live: LivePolicy) -> str:
        if self.keyword in _SINCE and not live.knows(self.keyword):
            raise Unsupported(f"this needs multipath-tools {_SINCE[self.keyword]}")
        return self._odd_one(live, self.read())

    def _odd_one(self, live: LivePolicy, expected: str) -> str:
        return next((value for value in self._values(live) if value != expected), expected)

    def why_unsettled(self, live: LivePolicy, value: str) -> str:
        loaded = live.entries.get(self.owner, {}).get(self.keyword, UNSET)
        if canonical(self.keyword, loaded) != value:
            return f"multipathd has not loaded {self.name}"
        self._known(live)
        with contextlib.suppress(Unsupported):  # there is nothing to wait for
            if value != UNSET and (found := self._odd_one(live, value)) != value:
                return f"{self.name} is still {self.kind.show(found)}"
        return ""

    def remark(self, after: str) -> str:
        labels = first_few([disk.label for disk in self.maps.values()])
        reach = "holds for every LUN of this model" + (labels and f", now {labels}")
        return "; ".join(filter(None, (reach, super().remark(after))))

    def obstacle(self, after: str, planned: Planned) -> Objection | None:
        live, forceable = self.host.once(LivePolicy), None
        for wwid in self._known(live):
            section, value = next(live.sources(wwid, self.keyword, planned), ("model", after))
            if section != "model" and value != after:
                shown = self.kind.show(value)
                return Objection(f"multipathd's `{section}` section sets it to {shown}, and wins")
            objection = self._of_map(live, wwid, after, planned)
            if objection and not objection.forceable:
                return objection
            forceable = forceable or objection
        return forceable

    def without(self, planned: Planned) -> Objection | None:
        if planned.get(f"multipath:{self.owner}:{_SWITCHES.get(self.keyword)}") != "no":
            return None
        live = self.host.once(LivePolicy)
        with contextlib.suppress(OSError, Unsupported):  # an undo needs no daemon
            harms = (self._of_map(live, wwid, UNSET, planned) for wwid in self._known(live))
            return next(filter(None, harms), None)
        return None

    def _of_map(
        self, live: LivePolicy, wwid: str, after: str, planned: Planned
    ) -> Objection | None:
        return None


def _is_advised(live: LivePolicy, wwid: str, keyword: str, value: str) -> bool:
    """Does multipathd's table of arrays, or the administrator's, give this array the value?"""
    return ("device", value) in live.sources(wwid, keyword)


class _Checker(ModelKnob):
    """`path_checker` and `detect_checker`, which choose the checker between them."""

    def _values(self, live: LivePolicy) -> list[str]:
        if self.keyword != "path_checker":
            return super()._values(live)
        return [name for wwid in self._known(live) for name in self._in_use(live, wwid)]

    def _in_use(self, live: LivePolicy, wwid: str) -> list[str]:
        # A path that is away may have none yet.
        names = (str(path.get("checker", "")) for path in live.path_facts(wwid))
        in_use = [name for name in names if name.isidentifier() and name != "undef"]
        return in_use or [live.configured(wwid, "path_checker") or ""]

    def _of_map(
        self, live: LivePolicy, wwid: str, after: str, planned: Planned
    ) -> Objection | None:
        in_use = set(self._in_use(live, wwid))
        checker = live.configured(wwid, "path_checker", planned) or ""
        is_rdac = in_use == {"rdac"} and live.configured(wwid, "detect_checker") == "yes"
        detected = "rdac" if is_rdac else "tur" if live.has_alua(wwid) else ""
        if detected and live.configured(wwid, "detect_checker", planned) == "yes":
            if self.keyword == "path_checker" and after != detected:
                return Objection(f"multipathd would detect {detected}; add detect_checker = no")
            return None
        paths = live.path_facts(wwid)
        suits = {
            "tur": all(str(path.get("dev")).startswith("sd") for path in paths),
            # A standby path answers no read.
            "directio": not (detected or any(path.get("chk_st") == "ghost" for path in paths)),
        }
        is_safe = in_use <= _GENERAL_CHECKERS and suits.get(checker)
        if is_safe or in_use == {checker} or _is_advised(live, wwid, "path_checker", checker):
            return None
        harm = "never notice a bad path" if checker == "none" else "fail every path"
        reason = f"the checker {checker} is not known to suit this array, and could {harm}"
        return Objection(reason, forceable=True)


def _ranking(live: LivePolicy, wwid: str, planned: Planned) -> str:
    prio = live.configured(wwid, "prio", planned) or ""
    return "alua" if live.detects_alua(wwid, planned) and prio not in BY_ALUA else prio


class _Ranking(ModelKnob):
    """`prio` and `detect_prio`, which choose the ranking between them."""

    def _values(self, live: LivePolicy) -> list[str]:
        if self.keyword != "prio":
            return super()._values(live)
        return [_ranking(live, wwid, AS_LOADED) for wwid in self._known(live)]

    def _of_map(
        self, live: LivePolicy, wwid: str, after: str, planned: Planned
    ) -> Objection | None:
        prio = _ranking(live, wwid, planned)
        if self.keyword == "prio" and after not in (prio, UNSET):
            return Objection("multipathd would detect ALUA; add detect_prio = no")
        is_safe = prio == _ranking(live, wwid, AS_LOADED) or (
            prio in BY_ALUA and live.has_alua(wwid)
        )
        if is_safe or _is_advised(live, wwid, "prio", prio):
            return None
        reason = f"the ranking {prio} is not known to suit this array, so I/O could go to a standby"
        return Objection(reason, forceable=True)


class _Timeout(ModelKnob):
    def ports(self, keyword: str) -> list[PortTimeout]:
        ports = self.host.once(Ports).of_maps(self.maps)
        return [knob for port in ports if (knob := port.knob(self.host, keyword))]

    def _protocols(self) -> set[str]:
        return {port.protocol for port in self.host.once(Ports).of_maps(self.maps)}

    def _values(self, live: LivePolicy) -> list[str]:
        self._known(live)
        if not (ports := self.ports(self.keyword)):
            takers = "Fibre Channel" if self.keyword == LOSS else "Fibre Channel and iSCSI"
            raise Unsupported(f"only paths over {takers} have this time-out")
        values = []
        for port in ports:
            with contextlib.suppress(Dormant):
                values.append(canonical(self.keyword, port.read()))
        if not values:
            raise Dormant("all its ports are away")
        return values

    def lacks(self, value: str) -> str:
        is_lacking = self.keyword == FAST and value in ("off", "0") and ISCSI in self._protocols()
        return f"multipathd cannot set {value} on iSCSI" if is_lacking else ""

    def prepare(self, value: str) -> str:
        return "infinity" if value == ENDLESS else value

    def guards(self) -> Iterable[Guard]:
        yield timeouts.guard_of(self, self.keyword)

    def disturbs(self, after: str) -> Iterable[Knob]:
        ports = []
        if self.read() == UNSET:  # After that, the ports' values are no longer the host's own.
            ports = self.ports(self.keyword)
        if self.keyword == FAST and after.isdigit():  # To make room, multipathd raises the other.
            others = self.ports(LOSS)
            ports += (p for p in others if int(after) >= int(self.host.read_or(p.path, ENDLESS)))
        return [*super().disturbs(after), *ports]

    def clear_up(self, before: str) -> None:
        if before.isdigit() and self.read() == UNSET:
            timeouts.reset_loss(self.host, self.maps, int(before) + (self.keyword == FAST))

    def obstacle(self, after: str, planned: Planned) -> Objection | None:
        live, ports = self.host.once(LivePolicy), self.host.once(Ports)
        for protocol, value in live.by_protocol(self.keyword).items():
            if protocol in self._protocols() and canonical(self.keyword, value) != after:
                return Objection(f"multipathd's `overrides` set it to {value} for {protocol}")
        carried = (wwid for port in ports.of_maps(self.maps) for wwid in ports.maps_on[port])
        for wwid in dict.fromkeys(carried):
            theirs = live.configured(wwid, self.keyword, planned)
            if wwid not in self.maps and theirs not in (None, after):
                return Objection(
                    f"its ports also carry {live.model(wwid)}, for which multipathd sets "
                    f"{self.kind.show(theirs or '')}; give both models one value"
                )
        return super().obstacle(after, planned)

    def _of_map(
        self, live: LivePolicy, wwid: str, after: str, planned: Planned
    ) -> Objection | None:
        why = timeouts.conflict(self.host, wwid, self.keyword, planned)
        return Objection(why) if why else None


_CLASSES: dict[str, type[ModelKnob]] = {
    **dict.fromkeys((FAST, LOSS), _Timeout),
    **dict.fromkeys(("path_checker", "detect_checker"), _Checker),
    **dict.fromkeys(("prio", "detect_prio"), _Ranking),
}


def knob_of(host: Host, model: Model, option: Option) -> ModelKnob:
    if not model.is_plain:
        raise Unsupported(f"{model} cannot be the name of a model")
    return _CLASSES.get(option.name, ModelKnob)(host, model, option)


def overruled_ports(wants: Mapping[str, Want]) -> Iterator[Want]:
    """Yield the wants of [sysfs] for ports to which [multipath] gives another value."""
    for want in wants.values():
        if not (isinstance(want.knob, _Timeout) and want.goal) or want.status:
            continue
        for port in want.knob.ports(want.knob.keyword):
            other = wants.get(port.id)
            if other and other.goal and not port.kind.meets(other.goal, want.goal.value):
                why = f"multipathd sets it to {port.kind.show(want.goal.value)}, by {want.source}"
                yield other._replace(status="unsupported", why=why)


def captured(host: Host) -> Sections:
    """Give a section for each model, with the values that `device` sections give it."""
    live, sections = host.once(LivePolicy), {}
    for number, (model, its_maps) in enumerate(host.once(maps_by_model).items(), 1):
        values, wwid = {}, next(iter(its_maps))
        for option in OF_MODELS:
            knob = knob_of(host, model, option)
            with contextlib.suppress(OSError, Unsupported):
                if any(kind in ("model", "device") for kind, _ in live.sources(wwid, option.name)):
                    values[option.name] = knob.prepare(knob.effective())
        if values:
            selectors = dict(zip(Model._fields, map(exactly, model)))
            sections[f"multipath.model{number}"] = selectors | values
    return sections
