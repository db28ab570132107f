"""The command line, the API and D-Bus are made from one table, and so agree."""

import inspect
import json
import re
from pathlib import Path

import pytest

from tests.command import checked_json
from tests.daemon.bus_stand_in import Bus
from tuneprof import api
from tuneprof.daemon import bus_types, jobs
from tuneprof.engine.results import plain
from tuneprof.operations import Access, resolve
from tuneprof.operations.table import OPERATIONS

SWAP, NOBODY = "vm.swappiness", 65534
SHARED = [name for name, operation in OPERATIONS.items() if operation.access]


@pytest.fixture
def bus(host, monkeypatch):
    return Bus(host, monkeypatch)


def answer(bus, method, *arguments, uid=0):
    """The reply's values, or the error's name."""
    (values,) = bus.call(method, *arguments, uid=uid)
    return values[0].args[0] if values and isinstance(values[0], Exception) else values


@pytest.mark.parametrize("name", OPERATIONS)
def test_a_function_takes_each_option_of_its_row(name):
    operation = OPERATIONS[name]
    names = {option.name for option in operation.options if not option.is_for_output}
    signature = inspect.signature(resolve(operation.function))
    names |= {"command"} if operation.takes_command else set()
    signature.bind("context", **dict.fromkeys(names - {"variables", "message", "profile_dirs"}))
    for path in (operation.printer, operation.outputs, (operation.access or Access()).screen):
        assert not path or callable(resolve(path))


@pytest.mark.parametrize("name", SHARED)
def test_each_face_has_each_option_but_for_what_would_run_or_read_as_root(name):
    operation = OPERATIONS[name]
    options = {option.name for option in operation.options if not option.is_for_output}
    assert name == "release" or inspect.signature(getattr(api, name)).parameters.keys() == {
        *options,
        "root",
    }
    on_the_bus = {
        key
        for m in operation.methods
        for key in (*m.arguments, *bus_types.options_of(operation, m))
    }
    local = {"variables", "allow_exec", "check", "check_timeout", "one_by_one", "pause"}
    assert on_the_bus == options - local - {"profile_dirs", "private"}


def test_an_override_comes_and_goes_by_the_api(tuneprof, host):
    api.apply("jvm", root=host.root)
    assert api.set(f"{SWAP}=7", root=host.root, message="why").changes[0].after == host[SWAP] == "7"
    assert [(o.name, o.reason) for o in api.status(root=host.root).overrides] == [(SWAP, "why")]
    assert api.unset(SWAP, root=host.root).changes[0].after == "1"
    host[SWAP] = 33
    assert [event.new for event in api.drift(SWAP, root=host.root).events] == ["33"]
    api.accept(SWAP, root=host.root, message="test")
    assert (
        plain(api.explain(SWAP, root=host.root))["settings"]
        == tuneprof("explain", SWAP)["settings"]
    )
    assert api.verify(root=host.root).exit_code == 0


def test_and_by_the_bus(tuneprof, host, bus):
    answer(bus, "Apply", ["jvm"], {})
    assert answer(bus, "Set", f"{SWAP}=7", {})[0][0][5] == host[SWAP] == "7"
    for method, arguments in (("Status", ()), ("Explain", (SWAP,)), ("Drift", (SWAP,))):
        document = checked_json(*answer(bus, method, *arguments, {}))
        assert document == tuneprof(method.lower(), *arguments)
    assert answer(bus, "Unset", SWAP, {})[0][0][5] == "1"
    host[SWAP] = 33
    assert answer(bus, "Accept", SWAP, {"message": "test"}) == ([], [])
    assert tuneprof("status")["overrides"][0]["value"] == "33"


BAD = {
    "usage": ("set nonsense", ["nonsense"], {}),
    "profile": ("apply nosuch", [["nosuch"]], {}),
    "refused": (f"unset {SWAP}", [SWAP], {}),
    "failed": ("apply bad", [["bad"]], {}),
    "partial": ("apply bad --keep-going", [["bad"]], {"keep_going": True}),
}


@pytest.mark.parametrize("code", BAD)
def test_an_error_has_one_code(tuneprof, host, bus, code):
    line, arguments, options = BAD[code]
    host.profile("bad", f"[sysctl]\n{SWAP} = 999")
    name = line.split()[0]
    with pytest.raises(api.TuneprofError) as raised:
        getattr(api, name)(*arguments, **options, root=host.root)
    error = tuneprof(*line.split(), exits=raised.value.exit_code)["error"]
    assert (error["code"], raised.value.code) == (code, code)
    assert answer(bus, name.title(), *arguments, options) == f"org.tuneprof.Error.{code.title()}"


@pytest.mark.parametrize(
    ("method", "arguments"),
    [
        ("Set", ["/sys/kernel/mm/ksm/run=1", {}]),
        ("Set", ["sysfs:/sys/kernel/mm/ksm/run=1", {}]),
        ("Explain", ["/sys/kernel/mm/ksm/run", {}]),
        ("Plan", [["jvm"], {"variables": ["heap=1G"]}]),
        ("Plan", [["jvm"], {"allow_exec": True}]),
        ("Apply", [["jvm"], {"check": "true"}]),
        ("Apply", [["jvm"], {"force": "yes"}]),
        ("Rollback", ["", {"to": ""}]),
    ],
)
def test_the_bus_takes_no_path_variable_or_program(tuneprof, host, bus, method, arguments):
    host["/sys/kernel/mm/ksm/run"] = 0
    tuneprof("set", f"{SWAP}=7")
    assert answer(bus, method, *arguments) == "org.tuneprof.Error.Usage"
    assert len(tuneprof("history")["transactions"]) == 1


def test_nor_does_a_worker(bus):
    assert bus.job("plan", profiles=["jvm"], allow_exec=True)["error"]["code"] == "usage"


@pytest.mark.parametrize("name", sorted(OPERATIONS.keys() - {*SHARED, *jobs.OWN}))
def test_an_operation_that_names_no_caller_is_for_nobody(bus, name):
    assert (OPERATIONS[name].methods, hasattr(api, name)) == ((), False)
    assert bus.job(name)["error"]["code"] == "permission"


@pytest.mark.parametrize(
    ("method", "arguments", "action"),
    [
        ("Set", [f"{SWAP}=7", {}], "set"),
        ("Unset", [SWAP, {}], "set"),
        ("Accept", [SWAP, {}], "set"),
        ("Explain", [SWAP, {}], "audit"),
        ("Drift", ["", {}], "audit"),
    ],
)
def test_these_have_actions_of_their_own(bus, method, arguments, action):
    assert answer(bus, method, *arguments, uid=NOBODY) == "org.tuneprof.Error.NotAuthorized"
    assert bus.actions == [f"org.tuneprof.{action}"]
    assert bus.job(method.lower(), for_root=False)["error"]["code"] == "permission"


def test_by_default_polkit_gives_each_action_to_administrators_alone():
    policy = (Path(api.__file__).parent / "systemd/org.tuneprof.policy").read_text()
    actions = {OPERATIONS[name].access.action for name in SHARED} - {""}
    assert set(re.findall(r'<action id="(.*)"', policy)) == actions
    assert set(re.findall(r"<allow_\w+>(\w+)<", policy)) == {"auth_admin", "auth_admin_keep"}


def test_anyone_may_ask_for_the_status_but_gets_no_reason(tuneprof, bus, open_tmp):
    tuneprof("apply", "jvm", "-m", "a ticket")
    status = json.loads(*answer(bus, "Status", {}, uid=NOBODY))
    assert (status["profiles"], status["reason"], bus.actions) == (["jvm"], "", [])


def test_importing_all_of_the_api_leaves_pythons_own_names():
    names = {}
    exec("from tuneprof.api import *", names)
    assert "apply" in names and not names.keys() & {"set", "list"}
