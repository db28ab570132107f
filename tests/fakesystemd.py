"""systemctl and scripts, for a snapshot that is to act as a host on which they run."""

from tuneprof.host.snapshot import SnapshotHost


class FakeSystemd:
    """Every unit exists and is enabled. A job that nobody waits for stays until `finish_jobs`."""

    def __init__(self, monkeypatch):
        self.running, self.disabled, self.jobs = set(), set(), {}
        self.waited_for, self.script_calls, self.failing = [], [], set()
        self.started_at = 5  # seconds on the monotonic clock
        monkeypatch.setattr(SnapshotHost, "runs_systemd", True)
        monkeypatch.setattr(SnapshotHost, "why_not_run", lambda host, what: "")
        for name in ("run", "query"):
            monkeypatch.setattr(SnapshotHost, name, lambda host, argv, *_, **__: self._run(argv))

    def finish_jobs(self):
        for unit, verb in self.jobs.items():
            (self.running.add if verb == "start" else self.running.discard)(unit)
        self.jobs.clear()

    def _run(self, argv):
        if not argv[1:]:
            raise OSError("it is not installed")
        if argv[0] != "systemctl":
            self.script_calls.append(argv[1])
            if argv[1] in self.failing:
                raise OSError("it failed")
            return ""
        verb, unit = next(word for word in argv[1:] if word[0] != "-"), argv[-1]
        if verb == "show":
            return self._facts(unit)
        if verb == "list-jobs":
            return f"7 {unit} {self.jobs[unit]} waiting\n"
        if verb in ("enable", "disable"):
            (self.disabled.add if verb == "disable" else self.disabled.discard)(unit)
        elif verb in ("start", "stop"):
            self.jobs[unit] = verb
            if "--no-block" not in argv:
                self.waited_for.append(unit)
                self.finish_jobs()
        return ""

    def _facts(self, unit):
        if unit == "basic.target":
            return f"{self.started_at * 10**6}\n"
        facts = {
            "Id": unit,
            "LoadState": "loaded",
            "ActiveState": "active" if unit in self.running else "inactive",
            "UnitFileState": "disabled" if unit in self.disabled else "enabled",
            "Job": "7" if unit in self.jobs else "",
        }
        return "".join(f"{key}={value}\n" for key, value in facts.items())
