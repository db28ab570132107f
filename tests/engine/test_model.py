"""Random histories, against a model of the promises."""

import copy
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from tests import contract
from tests.command import unnamed_failures
from tests.fakehost import FakeHost
from tests.fakekernel import CONNTRACK, FakeKernel
from tests.model import KNOBS, LATE, MODULE, MTU, POOLS, Model
from tuneprof import api
from tuneprof.commands import change, overrides, repair, rollback, unattended
from tuneprof.commands.boot import boot
from tuneprof.engine.context import Caller, Context
from tuneprof.engine.results import plain
from tuneprof.host import open_host
from tuneprof.journal import store

TOTAL = "total"  # at least five huge pages, which from empty pools is three and two
CHOICES = {name: row[2] for name, row in KNOBS.items()} | {MODULE: ["+r"], TOTAL: [">5"]}
PROFILES = st.fixed_dictionaries({}, optional={k: st.sampled_from(v) for k, v in CHOICES.items()})
ASSIGNMENTS = st.sampled_from([(k, v) for k in KNOBS if k != MODULE for v in CHOICES[k]])
ADDED, SWAPPINESS = st.sampled_from(["x", "y"]), "vm.swappiness"
MEDDLED_WITH = [SWAPPINESS, "vm.dirty_bytes", LATE, MTU, "sda:elevator", "transparent_hugepages"]
PORT = "/sys/devices/pci0000:00/0000:00:05.0/net"


def text_of(values):
    total = ["[hugepages]\ntotal = >5"] * (TOTAL in values)
    return "\n".join([*total, *(f"{KNOBS[k][1]} = {v}" for k, v in values.items() if k != TOTAL)])


class Histories(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.patch = pytest.MonkeyPatch()
        self.patch.setattr("os.fsync", lambda descriptor: None)
        self.host = FakeHost(Path(tempfile.mkdtemp()))
        self.host.numa()
        self.nic = "eth0"
        self.host[f"{PORT}/eth0/mtu"], self.host[f"{PORT}/eth0/ifindex"] = 1500, 2
        self.host.link("/sys/class/net/eth0", f"{PORT}/eth0")
        self.kernel = FakeKernel(self.host, self.patch)
        self.model = Model()
        self.moments = {}  # by transaction: the layers and overrides after it
        self.meddled = set()

    def teardown(self):
        self.patch.undo()
        shutil.rmtree(self.host.root)

    def context(self, **variables):
        self.kernel.writes.clear()
        return Context(open_host(str(self.host.root)), Caller(variables=variables))

    def spelled(self, text):
        return text.replace("NIC", self.nic)

    def names(self, changes):
        return [each.name.replace(self.nic, "NIC") for each in changes]

    def check(self, result, names, is_change=True, looks_at_all=True):
        """Only differences are written. The model takes only their order from the result."""
        order = self.names(each for each in result.changes if each.state == "applied")
        expected = self.model.settle(dict.fromkeys([*order, *names]), is_change)
        assert sorted(order) == sorted(expected), result.changes
        assert result.exit_code == 0
        assert len(self.kernel.writes) == len(
            [each for each in result.changes if each.name != MODULE]
        )
        if looks_at_all and (result.profiles or result.overrides):
            assert unnamed_failures(plain(result), plain(api.verify(root=self.host.root))) == []
        if result.transaction:
            self.moments[result.transaction] = dict(self.model.stack), dict(self.model.overrides)
        return result

    def write(self, name, value):
        file = "vm.dirty_ratio" if value.endswith("%") else self.spelled(KNOBS[name][0])
        assert self.kernel.accepts(file, value.removesuffix("%"))
        self.model.live[name] = value

    def follow_hint(self, result, before):
        """The undo that a command names takes back just what that command changed."""
        if not result.can_undo:
            return
        model = self.model
        hinted = self.names(each for each in result.changes if each.kind == "change")
        undone = rollback.rollback(self.context(), transaction=result.transaction)
        model.stack, model.overrides, model.standing = (
            before.stack,
            before.overrides,
            before.standing,
        )
        # What was someone else's, and was not overwritten, stays theirs.
        written = self.names(result.changes)
        theirs = [n for n in before.drifted() if n not in written and n in model.live]
        for name in theirs:
            model.original[name], model.wanted[name] = before.original[name], before.wanted[name]
        self.check(undone, model.retargeted(), is_change=False)
        reloaded = {CONNTRACK} if MODULE in hinted else set()  # it comes and goes with its module
        assert set(self.names(undone.changes)) - reloaded <= set(hinted)
        for name in before.live.keys() - before.drifted() - reloaded:
            assert model.live[name] == before.live[name], name

    @rule(values=PROFILES, regrets=st.booleans())
    def apply(self, values, regrets):
        before = copy.deepcopy(self.model)
        self.host.profile("p", text_of(values))
        self.model.stack = {"p": (dict(zip(POOLS, "32")) if TOTAL in values else {}) | values}
        result = self.check(change.apply(self.context(), ["p"]), KNOBS)
        if regrets:
            self.follow_hint(result, before)

    @rule(name=ADDED, values=PROFILES, regrets=st.booleans())
    def add(self, name, values, regrets):
        """Both added layers call their swappiness by one variable's name."""
        before = copy.deepcopy(self.model)
        values = {key: value for key, value in values.items() if key != TOTAL}
        lines = {key: "${n}" if key == SWAPPINESS else value for key, value in values.items()}
        self.host.profile(
            name,
            f"[variables]\nn = 60\n{text_of(lines)}\n[sysctl.n]\nenabled = ${{f:is_set:${{n}}}}",
        )
        context = self.context(n=values.get(SWAPPINESS, "60"))
        self.model.stack[name] = values
        names = list(self.model.stack)
        above = {key for each in names[names.index(name) + 1 :] for key in self.model.stack[each]}
        own = values.keys() - above - self.model.overrides.keys()
        result = self.check(change.apply(context, (), add=[name]), [*self.moved(before), *own])
        if regrets:
            self.follow_hint(result, before)

    @rule(name=st.sampled_from(["p", "x", "y"]), regrets=st.booleans())
    def remove(self, name, regrets):
        before = copy.deepcopy(self.model)
        self.model.stack.pop(name, None)
        result = self.check(change.apply(self.context(), (), remove=[name]), self.moved(before))
        if regrets:
            self.follow_hint(result, before)

    def moved(self, before):
        return [name for name in KNOBS if self.model.want(name) != before.want(name)]

    @rule(values=PROFILES)
    def apply_what_the_kernel_refuses(self, values):
        self.host.profile("bad", text_of(values) + "\n[sysctl.last]\nvm.vfs_cache_pressure = 7")
        self.kernel.refused = {("vfs_cache_pressure", "7")}
        assert change.apply(self.context(), ["bad"]).exit_code == 3

    @rule(assignment=ASSIGNMENTS, regrets=st.booleans())
    def set(self, assignment, regrets):
        (name, value), before = assignment, copy.deepcopy(self.model)
        if name in self.model.live:
            self.model.overrides[name] = value
            result = overrides.set_override(self.context(), self.spelled(f"{name}={value}"))
            self.check(result, [name])
            if regrets:
                self.follow_hint(result, before)

    @precondition(lambda self: self.model.overrides)
    @rule(data=st.data())
    def unset(self, data):
        name = data.draw(st.sampled_from(sorted(self.model.overrides)))
        try:
            result = overrides.unset_override(self.context(), self.spelled(name))
        except api.RefusedError:
            assert name in self.meddled
            return
        del self.model.overrides[name]
        self.check(result, [name])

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
            assert is_foreign or (name not in model.wanted and name in self.meddled)
            return
        assert not is_foreign
        model.standing.pop()
        model.overrides[name] = previous
        self.check(result, [name], is_change=False)

    @precondition(lambda self: self.moments)
    @rule(data=st.data())
    def rollback_to(self, data):
        number = data.draw(st.sampled_from(sorted(self.moments)))
        then = copy.deepcopy(self.model)
        then.stack, then.overrides = copy.deepcopy(self.moments[number])
        theirs = [n for n in then.retargeted() if then.live[n] != then.wanted.get(n, then.live[n])]
        try:
            result = rollback.rollback(self.context(), to=number)
        except api.RefusedError:
            assert self.meddled.intersection(then.retargeted())
            return
        assert all(then.live[n] == (then.want(n) or then.original[n]) for n in theirs)
        self.model = then
        self.check(result, then.retargeted())

    @precondition(lambda self: self.model.stack or self.model.overrides)
    @rule()
    def repair(self):
        self.check(repair.repair(self.context()), self.model.drifted(), is_change=False)
        assert api.verify(root=self.host.root).exit_code == 0 or LATE not in self.model.live

    @rule(regrets=st.booleans())
    def off(self, regrets):
        before = copy.deepcopy(self.model)
        self.model.stack, self.model.overrides = {}, {}
        result = self.check(change.turn_off(self.context()), KNOBS)
        if regrets:
            self.follow_hint(result, before)

    @rule(name=st.sampled_from(MEDDLED_WITH), data=st.data())
    def outside_write(self, name, data):
        if name in self.model.live:
            self.write(name, data.draw(st.sampled_from(CHOICES[name])))
            self.meddled.add(name)

    @rule()
    def rename(self):
        old, self.nic = self.nic, {"eth0": "wan0", "wan0": "eth0"}[self.nic]
        self.host.path(f"/sys/class/net/{old}").unlink()
        self.host.path(f"{PORT}/{old}").rename(self.host.path(f"{PORT}/{self.nic}"))
        self.host.link(f"/sys/class/net/{self.nic}", f"{PORT}/{self.nic}")

    @rule()
    def hotplug(self):
        if LATE in self.model.live:
            self.host.unplug("sdb")
            self.model.vanish(LATE)
            added = ()
        else:
            self.host.disk("sdb", "naa.3")
            self.model.live[LATE], added = "128", ("sdb",)
            self.meddled.add(LATE)
        result = unattended.hotplug(self.context(), added)
        self.check(result, [LATE], is_change=False, looks_at_all=False)

    @rule()
    def reboot(self):
        for name in self.model.live.keys() - {MODULE}:
            self.write(name, KNOBS[name][2][0])
            self.model.forget(name)
        self.host.reboot({})
        self.check(boot(self.context()), KNOBS, is_change=False)

    @invariant()
    def a_sealed_copy_is_the_journals_state(self):
        host = open_host(str(self.host.root))
        with store.reading(host) as journal:
            assert store.sealed_copy(host) in (None, journal and journal.state())

    @invariant()
    def the_kernel_holds_what_the_model_does(self):
        host = self.host
        live = {n: host[self.spelled(KNOBS[n][0])] for n in self.model.live if n != MODULE}
        live[MODULE] = "+r" if host.path(CONNTRACK).exists() else "unset"
        if live["vm.dirty_bytes"] == "0":
            live["vm.dirty_bytes"] = host["vm.dirty_ratio"] + "%"
        assert live == self.model.live
        # Side effects stand and go with their causes.
        assert (host["vm.min_free_kbytes"] == "9757") == (live["transparent_hugepages"] == "never")
        assert (host["/sys/block/sda/queue/nr_requests"] == "256") == (
            live["sda:elevator"] == "none"
        )


TestHistories = Histories.TestCase
# Shrinking a history takes minutes, and the first that fails is short enough to read.
TestHistories.settings = settings(max_examples=60, stateful_step_count=30, phases=[Phase.generate])


def test_the_fake_kernel_keeps_the_real_ones_contract(kernel):
    contract.check(kernel, "sda")
