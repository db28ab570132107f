"""Random histories of a stack whose layers have bounds, needs and a shared base."""

import contextlib
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from tests.fakehost import FakeHost
from tuneprof import api
from tuneprof.kubernetes.node import TunedNode

NAMES = st.sampled_from("abc")
BACKLOG, CACHE, POOL = "net.core.somaxconn", "vm.vfs_cache_pressure", "vm.nr_hugepages"
UNTUNED = {BACKLOG: 4096, CACHE: 100, POOL: 0}
BASE = f"""[variables]\nbacklog = >1\npages = 0
[sysctl]\n{BACKLOG} = ${{backlog}}\n{CACHE} = 50\n[hugepages]\nneed = ${{pages}}"""
GIVEN = st.fixed_dictionaries(
    {
        "backlog": st.sampled_from([">1024", ">8192", ">65535", "2048", "20000"]),
        "pages": st.sampled_from(["0", "3", "8"]),
    }
)


def expected(stack):
    """It shares no code with the engine. The layer c has a cache line of its own."""
    backlog = UNTUNED[BACKLOG]
    for given in stack.values():
        number = int(given["backlog"].lstrip(">"))
        is_floor = given["backlog"].startswith(">")
        backlog = max(backlog, number) if is_floor else number
    cache = 70 if "c" in stack else 50 if stack else UNTUNED[CACHE]
    return {BACKLOG: backlog, CACHE: cache, POOL: sum(int(e["pages"]) for e in stack.values())}


class Stacks(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.patch = pytest.MonkeyPatch()
        self.patch.setattr("os.fsync", lambda descriptor: None)
        self.host = FakeHost(Path(tempfile.mkdtemp()))
        self.host.numa()
        self.root = self.host.root
        self.host.profile("base", BASE)
        for name in "abc":
            own = f"[sysctl]\n{CACHE} = 70" if name == "c" else ""
            self.host.profile(name, f"[main]\ninclude = base\n{own}")
        self.stack = {}  # each layer's variables, lowest first
        self.policy = {}  # the same of a layer that the Kubernetes agent owns, which lies on top
        self.moments, self.additions = {}, {}  # by transaction

    def teardown(self):
        self.patch.undo()
        shutil.rmtree(self.root)

    def apply(self, **options):
        planned = api.plan(root=self.root, **options)
        result = api.apply(root=self.root, **options)
        assert [c[:4] for c in planned.changes] == [c[:4] for c in result.changes]
        if result.transaction:
            self.moments[result.transaction] = dict(self.stack), self.policy
        return result

    @rule(stack=st.dictionaries(NAMES, GIVEN, min_size=1))
    def name_them_all(self, stack):
        self.stack, self.additions = dict(stack), {}
        variables = {
            f"{n}.{key}": value for n, given in stack.items() for key, value in given.items()
        }
        self.apply(profiles=list(stack), variables=variables)

    @rule(name=NAMES, given=GIVEN)
    def add(self, name, given):
        is_new = name not in self.stack
        self.stack[name] = given
        result = self.apply(add=name, variables=given)
        if is_new:
            self.additions[result.transaction] = name, given
        assert api.apply(add=name, variables=given, root=self.root).transaction is None

    @rule(name=NAMES)
    def remove(self, name):
        self.stack.pop(name, None)
        self.apply(remove=name)

    @rule(given=st.none() | GIVEN)
    def give_or_take_the_policy(self, given):
        layer = {"policy": "p", "revision": str(given or ""), "priority": 0, "variables": given}
        node = TunedNode(str(self.root), allows_scripts=False)
        node.change("apply", {**layer, "profile": "[main]\ninclude = base"}, {})
        self.policy = {"policy.p": given} if given else {}

    @precondition(lambda self: self.additions)
    @rule(data=st.data())
    def undo_an_addition(self, data):
        number = data.draw(st.sampled_from(sorted(self.additions)))
        name, given = self.additions.pop(number)
        if self.stack.get(name) == given:
            api.rollback(transaction=number, root=self.root)
            del self.stack[name]
        else:
            with pytest.raises(api.RefusedError):
                api.rollback(transaction=number, root=self.root)

    @precondition(lambda self: self.moments)
    @rule(data=st.data())
    def rollback_to(self, data):
        number = data.draw(st.sampled_from(sorted(self.moments)))
        api.rollback(to=number, root=self.root)
        stack, self.policy = self.moments[number]
        self.stack, self.additions = dict(stack), {}

    @precondition(lambda self: self.stack and not self.policy)
    @rule()
    def give_the_shown_variables_again(self):
        shown = api.plan(root=self.root)
        again = api.plan(shown.profiles, variables=shown.variables, root=self.root)
        assert (again.changes, again.changes_layers) == ((), False)

    @invariant()
    def the_host_has_what_the_stack_comes_to(self):
        stack = self.stack | self.policy
        assert {name: int(self.host[name]) for name in UNTUNED} == expected(stack)
        accounts = api.hugepages(root=self.root).pools
        assert sum(pool.needed for pool in accounts) == expected(stack)[POOL]
        with contextlib.suppress(api.UsageError):  # if nothing is active
            verified = api.verify(root=self.root)
            assert (verified.exit_code, verified.overrides) == (0, ())
            assert list(verified.profiles) == list(stack)


TestStacks = Stacks.TestCase
TestStacks.settings = settings(max_examples=30, stateful_step_count=20, phases=[Phase.generate])
