"""[service]: starts, stops, enables and disables systemd services."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable

from tuneprof.plugin import (
    TEXT,
    UNSET,
    Absent,
    BadValueError,
    Choice,
    Collector,
    Copier,
    Entry,
    Guard,
    Host,
    Kind,
    Knob,
    Option,
    Plugin,
    Section,
    Unsupported,
    guards,
    kubelet,
    not_among,
    require_booted,
    split_list,
    unit_files,
    units,
)
from tuneprof.plugin.dropin import change_files, text_of
from tuneprof.plugin.starting import arrived, is_first_pass

_VERBS = {"start": "started", "stop": "stopped", "enable": "enabled", "disable": "disabled"}
_VERB_OF = {state: verb for verb, state in _VERBS.items()}
_SHOW = ("systemctl", "show", "-p", "Id,LoadState,ActiveState,UnitFileState,Job", "--")
_AFTER_JOB = {"start": "started", "restart": "started", "stop": "stopped"}
_OF_A_NODE = r"(kubelet|containerd|crio|cri-docker|k3s(-agent)?|rke2-(server|agent))\.service"


class _Switch(Knob):
    """Whether it is running, or whether it is enabled."""

    def __init__(self, host: Host, unit: str, aspect: str) -> None:
        self.host, self.unit = host, unit
        self.id, self.name = f"service:{unit}:{aspect}", f"{unit}:{aspect}"
        self.persistent = aspect == "at_boot"
        self.kind = (
            Choice("enabled", "disabled") if self.persistent else Choice("started", "stopped")
        )
        self.help = "Whether it starts at boot" if self.persistent else "Whether it runs"
        self.devices = () if self.persistent else arrived()
        self._for_now: str | None = None  # while systemd has a job that will change it

    def original(self, value: str) -> str:
        return value

    def read(self) -> str:
        show = [*_SHOW, self.unit]
        if not (self.host.runs_systemd or " ".join(show) in self.host.noted("programs")):
            raise Unsupported("systemd is not running here")
        facts = unit_files.assignments(self.host.query(show))
        if facts["LoadState"] == "not-found":
            raise Absent("there is no such service")
        if self.persistent:
            if facts["UnitFileState"] not in _VERB_OF:
                raise Unsupported(f"the service is {facts['UnitFileState']}")
            return facts["UnitFileState"]
        require_booted(self.host)
        state = facts["ActiveState"]
        now = "stopped" if state in ("inactive", "failed") else "started"
        coming = self._after_job(facts["Id"]) if facts.get("Job") else None
        if coming == "started" and state == "activating":
            now = "stopped"
        is_on_its_way = coming not in (None, now)
        self._for_now = now if is_on_its_way else None
        self.lag = "systemd has not finished its job for the service" if is_on_its_way else ""
        return coming or now

    def _after_job(self, name: str) -> str | None:
        """Give the state that a queued job leads to, as when a boot has yet to start it."""
        row = self.host.query(["systemctl", "list-jobs", "--no-legend", "--full", "--", name])
        return next((_AFTER_JOB[word] for word in row.split() if word in _AFTER_JOB), None)

    def effective(self) -> str | None:
        return self._for_now

    def write(self, value: str) -> None:
        if why := self.host.why_not_run("systemctl"):
            raise Unsupported(why)
        # The service may be slow, or wait for the end of the boot. The lock is held meanwhile.
        flags = ["--no-block"] if is_first_pass() and not self.persistent else []
        argv = ["systemctl", "--no-ask-password", *flags, _VERB_OF[value], "--", self.unit]
        self.host.run(argv, timeout=120, unconfined=self.persistent)

    def guards(self) -> Iterable[Guard]:
        ends = ("stopped", "disabled").__contains__
        if re.fullmatch(unit_files.VITAL, self.unit):
            yield guards.never(self, ends, "a service that logins need would be gone")
        elif re.fullmatch(_OF_A_NODE, self.unit) and kubelet.is_node(self.host):
            yield guards.never(self, ends, "this Kubernetes node could run no pods")

    def hard_to_undo(self, before: str, after: str) -> str:
        return "" if self.persistent else f"the service is {after}"


class _FileText(Kind):
    description = "a file's text"

    def parse(self, text: str, memory: units.Memory) -> str:
        return text

    def show(self, value: str) -> str:
        return f"{len(value.splitlines())} lines"


class _Overlay(Knob):
    kind = _FileText()
    help = "A drop-in that a profile supplies"
    persistent = True

    def __init__(self, host: Host, unit: str, file: str, is_secret: bool | None = None) -> None:
        self.host, self.is_secret = host, is_secret
        self.id, self.name = f"service:{unit}:file/{file}", f"{unit}:{file}"
        self.path = f"/etc/systemd/system/{unit}.d/{file}"

    def original(self, value: str) -> str:
        return value

    def is_private(self) -> bool:
        return True  # once the file has gone, nothing tells whether its text was

    def read(self) -> str:
        text = text_of(self.host, self.path)
        return UNSET if text is None else text

    def write(self, value: str) -> None:
        # An undo knows only the text, so a file that it makes anew is closed to others.
        is_closed = self.is_secret or (self.is_secret is None and not self.host.exists(self.path))
        texts = {self.path: None if value == UNSET else value}
        change_files(self.host, texts, self.host.reload_systemd, 0o600 if is_closed else None)


class ServicePlugin(Plugin):
    name = "service"
    help = (
        "Starts, stops, enables and disables services, as in `service.nginx = start, "
        "enable`. `start` does not restart one that is running."
    )
    guarded = {
        "service.*": "Stopping or disabling a service that logins need: SSH, D-Bus, getty, "
        "NetworkManager, networking, or systemd's logind, journald, udevd or networkd. On a "
        "Kubernetes node, also the kubelet, containerd, CRI-O, cri-dockerd, k3s or RKE2"
    }
    options = (
        Option(
            "service.*",
            TEXT,
            "Any of start, stop, enable, disable and file:PATH. The last installs that file as a "
            "drop-in, and adds `.conf` to a name that lacks it",
        ),
    )

    def wants(self, section: Section, out: Collector) -> None:
        for _, entry in self.settings(section):
            unit = entry.key.removeprefix("service.")
            unit += "" if unit.endswith((".service", ".socket", ".timer", ".path")) else ".service"
            with out.rejecting(entry):
                if not re.fullmatch(unit_files.UNIT_NAME, unit):
                    raise BadValueError("this cannot be the name of a service")
                for word in split_list(entry.value):
                    knob, value = self._meant(unit, word, entry, out)
                    out.want(knob, entry._replace(value=value, shadowed=()))

    def _meant(self, unit: str, word: str, entry: Entry, out: Collector) -> tuple[Knob, str]:
        if word in _VERBS:
            aspect = "at_boot" if word in ("enable", "disable") else "running"
            return _Switch(self.host, unit, aspect), _VERBS[word]
        if not word.startswith("file:"):
            raise not_among(word, [*_VERBS, "file:"])
        path = posixpath.join(posixpath.dirname(entry.source.file), word.removeprefix("file:"))
        text, is_private = out.attached(path, entry)
        if text.strip() and not re.search(r"(?m)^\W*\[\w+\]", text):
            out.warn(entry, f"systemd ignores lines outside a section, and {path} has none")
        # systemd passes over hidden files, and those with another ending.
        given = posixpath.basename(path)
        name = given.lstrip(".").removesuffix(".conf") + ".conf"
        if name != given and name.startswith((".", unit_files.OWN_FILE)):
            raise BadValueError(f"a drop-in of a profile cannot be named {name}", "rename the file")
        return _Overlay(self.host, unit, name, is_private), text

    def knob(self, key: str) -> Knob:
        unit, is_file, file = key.partition(":file/")
        if not is_file:
            unit, _, file = key.rpartition(":")
        is_known = "/" not in file if is_file else file in ("running", "at_boot")
        if not (is_known and re.fullmatch(unit_files.UNIT_NAME, unit)):
            raise Unsupported(f"[service] has no setting {key}")
        return _Overlay(self.host, unit, file) if is_file else _Switch(self.host, unit, file)

    def knobs(self) -> Iterable[Knob]:
        return ()

    def snapshot(self, copier: Copier) -> None:
        for id in filter(lambda id: id.startswith("service:"), copier.managed):
            if isinstance(knob := self.knob(id.partition(":")[2]), _Switch):
                copier.keep_output([*_SHOW, knob.unit])


PLUGIN = ServicePlugin
