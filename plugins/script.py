"""[script], and script_pre and script_post of other sections."""

from __future__ import annotations

import contextlib
import errno
import json
import posixpath
from collections.abc import Iterable, Mapping

from tuneprof.plugin import (
    EXACTLY,
    TEXT,
    Absent,
    BadValueError,
    Collector,
    Copier,
    Entry,
    Goal,
    Host,
    Kind,
    Knob,
    Option,
    Plugin,
    Section,
    Unsupported,
    Want,
    path_beside,
    paths,
    reason_of,
    require_booted,
    tuned_copy,
)
from tuneprof.plugin.dropin import text_of
from tuneprof.plugin.starting import ENDED, arrived

STOPPED, STARTED = "stopped", "started"
TIME_LIMIT = 60


def _digest(text: str) -> str:
    import hashlib

    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:16]


def _phase_with(variables: Mapping[str, str]) -> str:
    return f"{STARTED}:{_digest(json.dumps(variables))}" if variables else STARTED


def _require_trusted(host: Host, *files: str) -> None:
    if why := host.distrusts(*files):
        raise PermissionError(errno.EPERM, f"root will not run it, because {why}")


class _Phase(Kind):
    """`started:DIGEST` names the variables that it got, so that undo needs no profile."""

    description = "started or stopped"

    def show(self, value: str) -> str:
        return value.partition(":")[0]


class Script(Knob):
    kind = _Phase()
    help = "A program that tunes in ways that tuneprof cannot see"

    def __init__(self, host: Host, path: str, role: str = "script", device: str = "") -> None:
        self.host, self.path, self.role, self.device = host, path, role, device
        self.id = f"script:{role}:{device}:{path}"
        self.name = f"{device}:{role}" if device else path
        self.variables: Mapping[str, str] | None = None
        self.public_phase = STARTED  # the digest of a secret would let anyone test a guess
        self._marker = f"{paths.STARTED_SCRIPTS}/{_digest(self.id)}"
        self.devices = arrived()
        self._is_starting = False  # it stays so if the start fails

    def read(self) -> str:
        require_booted(self.host)
        return text_of(self.host, self._marker) or STOPPED

    def is_private(self) -> bool:
        return True  # a script may print anything

    def effective(self) -> str | None:
        return STOPPED if self.host.exists(self._marker + ENDED) else None

    def write(self, value: str) -> None:
        if why := self.host.why_not_run("a script"):
            raise Unsupported(why)
        running = self.read()
        if running != STOPPED:
            self._stop(running, for_good=value == STOPPED)
        self.host.replace_file(self._marker + ENDED, None)
        if value != STOPPED:
            # A put-back starts it with earlier variables, whose file must stay as it is.
            if self.variables and value == _phase_with(self.variables):
                path = f"{paths.SCRIPT_ENVIRONMENTS}/{value.partition(':')[2]}.json"
                self.host.close_folder(paths.SCRIPT_ENVIRONMENTS)
                self.host.replace_file(path, json.dumps(self.variables), 0o600)
            # Noted first, so that a script that is cut short is told to stop.
            is_public = value in (STARTED, self.public_phase)
            self.host.replace_file(self._marker, value, 0o644 if is_public else 0o600)
            self._is_starting = True
            self._run(value, "apply" if self.device else "start")
            self._is_starting = False

    def _stop(self, running: str, for_good: bool) -> None:
        """Stop it. A failure fails the command once, and must not block every later one."""
        host, warned = self.host, f"{self._marker}.failed"
        failure = ""
        try:
            self._run(running, "unapply" if self.device else "stop", "full_rollback")
        except OSError as error:
            failure = reason_of(error)
            # After a soft reboot there may be nothing left for it to stop.
            is_idle = self.effective() == STOPPED
            # Variables that it could not start with must not keep it from its earlier ones.
            is_going_back = self._is_starting and not for_good
            if not (host.exists(warned) or is_idle or is_going_back):
                host.replace_file(warned, "")
                raise OSError(f"{failure}; if it fails again, it is given up on") from error
        host.replace_file(self._marker, None)
        host.replace_file(warned, None)
        if failure and for_good:
            raise Absent(f"given up on, so its tuning may still be in place: {failure}")

    def _run(self, phase: str, *words: str) -> None:
        host = self.host
        _require_trusted(host, self.path)
        stored = host.read_or(f"{paths.SCRIPT_ENVIRONMENTS}/{phase.partition(':')[2]}.json", "{}")
        with contextlib.suppress(OSError):
            tuned_copy.supply_functions(host, host.local_text(self.path))
        host.progress(f"running {self.path}")
        host.run(
            [self.path, *words, *filter(None, [self.device])],
            TIME_LIMIT,
            unconfined=True,
            variables={f"TUNED_{name}": text for name, text in json.loads(stored).items()},
            folder=posixpath.dirname(self.path),
        )

    def fault(self) -> str:
        try:
            if self.host.runs_programs and self.host.is_privileged:
                self._run(self.read(), "verify")
        except OSError as error:
            return reason_of(error)
        return ""

    def why_unchecked(self) -> str:
        is_kept_from_it = self.host.runs_programs and not self.host.is_privileged
        return "only root can run its check" if is_kept_from_it else ""

    def hard_to_undo(self, before: str, after: str) -> str:
        is_late = not self.device and after != STOPPED  # a hook keeps its place
        return "only the script can undo what it does" if is_late else ""

    def remark(self, after: str) -> str:
        return f"opaque: runs {self.path}"


class ScriptPlugin(Plugin):
    name = "script"
    help = (
        "Runs a program of yours with `start` on apply, `verify` on verify, and "
        f"`stop full_rollback` on undo. It has {TIME_LIMIT} s, and gets each variable in its "
        "environment as `TUNED_name`. In any other section, `script_pre` and `script_post` name a "
        "program to run for each device. That gets `apply`, `verify` or `unapply full_rollback`, "
        "followed by the device's name."
    )
    options = (
        Option("script", TEXT, "The program's path. If an included profile has a script, both run"),
    )

    def wants(self, section: Section, out: Collector) -> None:
        if entry := section.entries.get("script"):
            for line in (*entry.shadowed, entry):
                out.wants += self._wanted(line, out, "script", [""])

    def around(self, entry: Entry, wants: list[Want], out: Collector) -> list[Want]:
        names = (w.knob.device or w.knob.name.rpartition(":")[0] for w in wants if not w.status)
        hooks = self._wanted(entry, out, entry.key, dict.fromkeys(filter(None, names)))
        return [*hooks, *wants] if entry.key == "script_pre" else [*wants, *hooks]

    def _wanted(
        self, entry: Entry, out: Collector, role: str, devices: Iterable[str]
    ) -> list[Want]:
        # So that it has one id on a host and on its snapshot.
        path = self.host.own_path(path_beside(entry.source.file, entry.value))
        if not path:
            return []
        variables = {name: line.value for name, line in out.variables.items()}
        try:
            self.host.local_text(path)
            sources = (line.source.file for line in (entry, *out.variables.values()))
            _require_trusted(self.host, path, *sources)
        except OSError as error:
            # Never skipped: the rest of a profile may be unsafe without its script.
            out.reject(entry._replace(lenient=False), BadValueError(f"{path}: {reason_of(error)}"))
            return []
        goal = Goal(EXACTLY, _phase_with(variables))
        scripts = [Script(self.host, path, role, device) for device in devices]
        out.lends_variables = True
        for script in scripts:
            script.variables = variables
            if not out.may_be_secret():
                script.public_phase = goal.value
        return [out.stated(script, goal, entry) for script in scripts]

    def knob(self, key: str) -> Knob:
        role, _, rest = key.partition(":")
        device, has_path, path = rest.partition(":/")
        if not has_path:
            raise Unsupported(f"there is no script {key}")
        return Script(self.host, "/" + path, role, device)

    def knobs(self) -> Iterable[Knob]:
        return ()

    def snapshot(self, copier: Copier) -> None:
        folders = (paths.LOCAL_PROFILES, "/etc/tuned", "/usr/lib/tuned", tuned_copy.FOLDER)
        scripts = [path for top in folders for path in self.host.walk(top) if path.endswith(".sh")]
        scripts += (
            "/" + id.partition(":/")[2] for id in copier.managed if id.startswith("script:")
        )
        for path in scripts:
            copier.copy_one(path, keep=lambda text: "")  # it may hold a password


PLUGIN = ScriptPlugin
