"""Random histories, against a model of the promises that shares no code with the engine."""

import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from tests import contract
from tests.fakehost import THP, FakeHost
from tests.fakekernel import FakeKernel
from tuneprof import api
from tuneprof.commands import change, overrides, rollback, unattended
from tuneprof.engine.context import Context
from tuneprof.host import open_host

LATE = "sdb:readahead"
# By name: its file, its lines in a profile, and its values, of which a boot gives the first.
KNOBS = {
    "vm.swappiness": ("vm.swappiness", "[sysctl]\nvm.swappiness", ["60", "1", "10"]),
    "vm.dirty_bytes": ("vm.dirty_bytes", "[vm]\ndirty_bytes", ["20%", "1048576", "5%"]),
    "transparent_hugepages": (
        f"{THP}/enabled",
        "[vm]\ntransparent_hugepages",
        ["always", "never", "madvise"],
    ),
    "sda:elevator": (
        "/sys/block/sda/queue/scheduler",
        "[disk.a]\ndevices = sda\nelevator",
        ["none", "mq-deadline"],
    ),
    LATE: (
        "/sys/block/sdb/queue/read_ahead_kb",
        "[disk.b]\ndevices = sd[b]\nreadahead",
        ["128", "16", "64"],
    ),
}
PROFILES = st.fixed_dictionaries({}, optional={k: st.sampled_from(v[2]) for k, v in KNOBS.items()})
ASSIGNMENTS = st.sampled_from([(name, value) for name in KNOBS for value in KNOBS[name][2]])


class Model:
    def __init__(self):
        self.live = {name: KNOBS[name][2][0] for name in KNOBS if name != LATE}
        self.layers, self.overrides = {}, {}
        self.original, self.wanted = {}, {}  # of the knobs that are managed
        self.standing = []  # (a knob, what was wanted before its change)

    def settle(self, names, is_change=False):
        """Returns the knobs that had to be written."""
        written = []
        for name in (name for name in names if name in self.live):
            before, previous = self.live[name], self.wanted.pop(name, None)
            want = (self.layers | self.overrides).get(name)
            if want is not None:
                self.original.setdefault(name, before)
                self.live[name] = self.wanted[name] = want
            elif previous is not None:
                original = self.original.pop(name)
                self.live[name] = original if before == previous else before
            if self.live[name] != before:
                written.append(name)
                if is_change and want != previous:
                    self.standing.append((name, previous))
        return written

    def forget(self, name):
        self.original.pop(name, None)
        self.wanted.pop(name, None)


class Histories(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.patch = pytest.MonkeyPatch()
        self.patch.setattr("os.fsync", lambda descriptor: None)
        self.host = FakeHost(Path(tempfile.mkdtemp()))
        self.kernel = FakeKernel(self.host, self.patch)
        self.model = Model()

    def teardown(self):
        self.patch.undo()
        shutil.rmtree(self.host.root)

    def context(self):
        self.kernel.writes.clear()
        return Context(open_host(str(self.host.root)))

    def check(self, result, names, is_change=True):
        """Only differences are written. The model takes only their order from the result."""
        order = [change.name for change in result.changes]
        assert sorted(order) == sorted(
            self.model.settle(dict.fromkeys([*order, *names]), is_change)
        )
        assert result.exit_code == 0
        assert len(self.kernel.writes) == len(order)

    def write(self, name, value):
        file = "vm.dirty_ratio" if value.endswith("%") else KNOBS[name][0]
        assert self.kernel.accepts(file, value.removesuffix("%"))
        self.model.live[name] = value

    @rule(values=PROFILES)
    def apply(self, values):
        self.host.profile("p", "\n".join(f"{KNOBS[k][1]} = {v}" for k, v in values.items()))
        self.model.layers = values
        self.check(change.apply(self.context(), ["p"]), KNOBS)

    @rule(values=PROFILES)
    def apply_what_the_kernel_refuses(self, values):
        lines = [f"{KNOBS[k][1]} = {v}" for k, v in values.items()]
        self.host.profile("bad", "\n".join([*lines, "[sysctl.last]\nvm.vfs_cache_pressure = 7"]))
        self.kernel.refused = {("vfs_cache_pressure", "7")}
        assert change.apply(self.context(), ["bad"]).exit_code == 3

    @rule(assignment=ASSIGNMENTS)
    def set(self, assignment):
        name, value = assignment
        if name in self.model.live:
            self.model.overrides[name] = value
            self.check(overrides.set_override(self.context(), f"{name}={value}"), [name])

    @precondition(lambda self: self.model.overrides)
    @rule(data=st.data())
    def unset(self, data):
        name = data.draw(st.sampled_from(sorted(self.model.overrides)))
        del self.model.overrides[name]
        self.check(overrides.unset_override(self.context(), name), [name])

    @precondition(lambda self: self.model.standing)
    @rule()
    def rollback(self):
        model = self.model
        name, previous = model.standing[-1]
        target = model.original.get(name) if previous is None else previous
        is_foreign = name in model.wanted and model.live[name] not in (model.wanted[name], target)
        try:
            result = rollback.rollback(self.context())
        except api.RefusedError:
            # A knob that was let go may have been written by someone else since.
            assert is_foreign or (name not in model.wanted and previous is not None)
            return
        assert not is_foreign
        model.standing.pop()
        model.overrides[name] = previous
        self.check(result, [name], is_change=False)

    @rule()
    def off(self):
        self.model.layers, self.model.overrides = {}, {}
        self.check(change.off(self.context()), KNOBS)

    @rule(assignment=ASSIGNMENTS)
    def outside_write(self, assignment):
        if (
            assignment[0] in ("vm.swappiness", "vm.dirty_bytes", LATE)
            and assignment[0] in self.model.live
        ):
            self.write(*assignment)

    @rule()
    def hotplug(self):
        if LATE in self.model.live:
            self.host.unplug("sdb")
            del self.model.live[LATE]
            self.model.forget(LATE)
            added = ()
        else:
            self.host.disk("sdb", "naa.3")
            self.model.live[LATE], added = "128", ("sdb",)
        self.check(unattended.hotplug(self.context(), unattended.Arrivals(added)), [LATE], False)

    @rule()
    def reboot(self):
        for name in self.model.live:
            self.write(name, KNOBS[name][2][0])
            self.model.forget(name)
        self.host.reboot({})
        self.check(unattended.boot(self.context()), KNOBS, is_change=False)

    @invariant()
    def the_kernel_holds_what_the_model_does(self):
        live = {name: self.host[KNOBS[name][0]] for name in self.model.live}
        if live["vm.dirty_bytes"] == "0":
            live["vm.dirty_bytes"] = self.host["vm.dirty_ratio"] + "%"
        assert live == self.model.live
        # Side effects stand and go with their causes.
        assert (self.host["vm.min_free_kbytes"] == "9757") == (
            live["transparent_hugepages"] == "never"
        )
        assert (self.host["/sys/block/sda/queue/nr_requests"] == "256") == (
            live["sda:elevator"] == "none"
        )


TestHistories = Histories.TestCase
TestHistories.settings = settings(max_examples=60, stateful_step_count=30)


def test_the_fake_kernel_keeps_the_real_ones_contract(kernel):
    contract.check(kernel, "sda")
