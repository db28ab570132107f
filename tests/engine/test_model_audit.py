"""Random histories with the daemon at work, and their audit against what really happened."""

import contextlib
import shutil
import tempfile
import time
from pathlib import Path

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from tests.audit.world import ALICE, CRON, PROFILES, START, UNTUNED, World
from tests.fakehost import FakeHost
from tuneprof import api

SETTINGS, VALUES = st.sampled_from(sorted(UNTUNED)), st.sampled_from(["1", "44", "50"])


class Audited(RuleBasedStateMachine):
    """The truth comes from the host's files and from what was asked, never from the journal."""

    def __init__(self):
        super().__init__()
        self.patch = pytest.MonkeyPatch()
        self.host = FakeHost(Path(tempfile.mkdtemp()))
        self.world = World(self.host, self.patch)
        self.world.wait(1)  # until the daemon is ready
        self.layer, self.overrides = None, {}  # each override has its value and its end
        self.truth = []  # moments, each with the standings that an audit may give it
        self.commands = []

    def teardown(self):
        try:
            self.compare()
        finally:
            self.world.close()
            self.patch.undo()
            shutil.rmtree(self.host.root)

    def standing(self):
        now = time.time()
        overrides = {name: v for name, (v, end) in self.overrides.items() if not end or end > now}
        wanted = PROFILES.get(self.layer, {}) | overrides
        if not wanted:
            return "untuned"
        if not self.world.service:
            return "unobserved"
        if any(self.host[name] != value for name, value in wanted.items()):
            return "drifted"
        return "excepted" if overrides else "compliant"

    def doubt(self, since):
        """From then on the audit may admit that it does not know."""
        for moment, allowed in self.truth:
            if moment >= since and "untuned" not in allowed:
                allowed.add("unobserved")

    @rule(seconds=st.sampled_from([7, 200]))
    def wait(self, seconds):
        self.world.wait(seconds - 1)
        self.truth.append((time.time(), {self.standing()}))
        self.world.wait(1)

    def run(self, command, *words, **options):
        result = None
        with contextlib.suppress(api.RefusedError):
            result = self.world.run(command, *words, **options)
        if result is None or result.transaction:
            self.commands.append((command, "done" if result else "refused"))
        return result

    @initialize()
    def tune(self):
        self.apply("a")

    @rule(name=st.sampled_from(sorted(PROFILES)))
    def apply(self, name):
        self.run("apply", name)
        self.layer = name
        self.wait(7)

    @rule()
    def off(self):
        self.run("off")
        self.layer, self.overrides = None, {}
        self.wait(7)
        self.apply("b")

    @rule()
    def repair(self):
        self.run("repair")

    @rule(name=SETTINGS, value=VALUES)
    def set(self, name, value):
        self.run("set", f"{name}={value}")
        self.overrides[name] = value, None

    @rule(name=SETTINGS)
    def accept_for_a_time(self, name):
        self.write(name, "44", ALICE, pause=False)
        if name not in self.overrides and self.run("accept", name, until="150s", message="why"):
            self.overrides[name] = self.host[name], time.time() + 150
            self.wait(7)
            self.wait(200)

    @rule(name=SETTINGS, value=VALUES, pid=st.sampled_from([ALICE, CRON]), pause=st.booleans())
    def write(self, name, value, pid, pause):
        if self.world.service:
            self.world.write(name, value, pid)
            self.wait(7) if pause else self.world.wait(0.1)

    @rule(name=SETTINGS, then=st.sampled_from(["repair", "off", "wait"]))
    def write_unseen(self, name, then):
        """It lasts until a command or a check meets it, as it must to be found at all."""
        began = time.time()
        self.world.write(name, "33", pid=None)
        self.wait(7)
        if then == "wait":
            self.wait(302)
        else:
            getattr(self, then)()
        self.doubt(began - 300 if self.world.service else 0)
        if not self.world.service:
            self.world.run("drift")

    @rule(kills=st.booleans())
    def stop_or_start_the_daemon(self, kills):
        if not self.world.service:
            self.world.start_daemon()
            self.world.wait(1)
        elif kills:
            self.world.kill_daemon()
            self.doubt(time.time() - 45)
        else:
            self.world.stop_daemon()

    @precondition(lambda self: self.world.service)
    @rule(cleanly=st.booleans())
    def reboot(self, cleanly):
        down = time.time()
        if not cleanly:
            self.doubt(down - 45)
            self.truth = [
                (t, may | {"unobserved"} if t > down - 45 else may) for t, may in self.truth
            ]
        self.world.reboot(500, cleanly)
        self.truth.append((down + 250, {"powered-off"}))
        self.wait(7)

    def compare(self):
        self.world.wait(1)
        audit, reached, ends = self.world.audit(), START, []
        for interval in audit.intervals:
            reached += interval.seconds
            ends.append((reached, interval.standing))
        assert reached == pytest.approx(time.time(), abs=0.01)
        for moment, allowed in self.truth:
            standing = next(standing for end, standing in ends if moment < end)
            assert standing in allowed, (moment - START, audit.intervals)
        if any("drifted" in allowed for _, allowed in self.truth):
            assert "drifted" in audit.failed_on
        listed = [(c.command.split()[0], c.outcome) for c in audit.commands if c.command != "boot"]
        assert listed == self.commands


TestAudited = Audited.TestCase
TestAudited.settings = settings(max_examples=20, stateful_step_count=25, phases=[Phase.generate])
