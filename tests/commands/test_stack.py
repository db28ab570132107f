"""apply --add and --remove."""

import io
import re
import shlex

import pytest

from tests.command import moves
from tuneprof import api
from tuneprof.cli.terminal import Terminal

POOL = "/sys/devices/system/node/node0/hugepages/hugepages-2048kB/nr_hugepages"


@pytest.fixture(autouse=True)
def database(tuneprof, host):
    host.numa()
    host.profile("extra", "[variables]\nn = 50\n[sysctl]\nvm.vfs_cache_pressure = ${n}")
    tuneprof("apply", "postgresql", "--var", "shared_memory=1G")
    assert host[POOL] == "288"


def test_add_and_remove_keep_the_other_layers_and_their_variables(tuneprof, host):
    before = host.state()
    words = ("--add", "extra", "--var", "n=7")
    planned = moves(tuneprof("plan", *words))
    assert moves(tuneprof("apply", *words)) == planned == {"vm.vfs_cache_pressure": ("100", "7")}
    assert tuneprof("apply", "--remove", "extra")["profiles"] == ["postgresql"]
    assert (host.state(), tuneprof("status")["variables"]) == (before, {"shared_memory": "1G"})
    assert tuneprof("apply", "--remove", "postgresql")["profiles"] == []
    assert host[POOL] == "0"


def test_a_bare_variable_reaches_only_the_added_layer(tuneprof):
    message = tuneprof.error("plan", "--add", "extra", "--var", "shared_memory=2G")
    assert "--var postgresql.shared_memory=" in message
    done = tuneprof("apply", "--add", "extra", "--var", "postgresql.shared_memory=2G")
    assert done["variables"] == {"shared_memory": "2G"}


def test_adding_a_layer_does_not_make_an_edit_to_another_go_live(tuneprof, host):
    tuneprof("apply", "--add", "extra")
    host.profile("extra", "[sysctl]\nvm.vfs_cache_pressure = 1")
    (warning,) = tuneprof("apply", "--add", "redis")["warnings"]
    assert "stored text is kept" in warning["message"]
    assert api.apply(remove=[], root=host.root).changes == ()
    assert host["vm.vfs_cache_pressure"] == "50"
    assert tuneprof("apply", "--add", "extra")["profiles"] == ["postgresql", "extra", "redis"]
    assert host["vm.vfs_cache_pressure"] == "1"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--add", "nosuch"], "no profile 'nosuch'"),
        (["--remove", "postgres"], "did you mean postgresql?"),
        (["jvm", "--add", "extra"], "no other names"),
        (["--add", "extra", "--var", "nosuch=1"], "no variable nosuch"),
    ],
)
def test_a_bad_name_writes_nothing(tuneprof, words, cause):
    assert cause in tuneprof.error("apply", *words)
    assert len(tuneprof("history")["transactions"]) == 1


def test_the_warning_of_a_dropped_variable_gives_the_command_that_keeps_it(tuneprof, host):
    (warning,) = tuneprof("apply", "postgresql", "extra", "--force")["warnings"]
    words = shlex.split(re.search("`tuneprof (.*)`", warning["hint"])[1])
    assert words == ["apply", "postgresql", "extra", "--var", "shared_memory=1G"]
    tuneprof(*words)
    assert host[POOL] == "288"


@pytest.mark.parametrize(("answer", "exits", "pages"), [("\n", 2, "288"), ("y\n", 0, "0")])
def test_a_terminal_is_asked_before_a_pool_is_freed(
    tuneprof, host, monkeypatch, answer, exits, pages
):
    monkeypatch.setattr(Terminal, "can_ask", lambda terminal: True)
    monkeypatch.setattr("sys.stdin", io.StringIO(answer))
    assert "Go on?" in tuneprof.text("apply", "postgresql", "extra", exits=exits).err
    assert host[POOL] == pages


@pytest.mark.parametrize("command", ["plan", "apply"])
def test_with_nobody_to_ask_a_forgotten_variable_frees_no_pool(tuneprof, host, command):
    message = tuneprof.error(command, "postgresql")
    assert all(part in message for part in ("shared_memory was '1G'", "hugepages-2M", "--force"))
    assert host[POOL] == "288"
    assert tuneprof(command, "postgresql", "--force")["changes"]
