import pytest

from tests.command import checked_json
from tuneprof.cli import main
from tuneprof.host.daemon_link import PUBLISHED
from tuneprof.journal import store


def test_an_internal_error_has_one_exit_code(tuneprof, monkeypatch):
    monkeypatch.delenv("TUNEPROF_TRACEBACK")
    monkeypatch.setattr(store, "read_state", lambda host: 1 / 0)
    assert "internal error" in tuneprof.error("status", exits=4)


def test_repair_journal_mends_a_folder_in_the_place_of_the_published_state(tuneprof, host):
    tuneprof.apply("[sysctl]\nvm.swappiness = 1")
    host.path(PUBLISHED).unlink()
    host.path(PUBLISHED).mkdir()
    repaired = tuneprof("repair-journal")
    assert (len(repaired["kept_aside"]), repaired["profiles"]) == (1, ["p"])
    assert host.path(PUBLISHED).is_file()


def test_errors_go_to_stderr_and_cannot_steer_the_terminal(tuneprof):
    printed = tuneprof.text("explain", "vm.\x1b[2Jx", exits=2)
    assert printed.out == ""
    assert printed.err.startswith("error: ")
    assert "\x1b" not in printed.err


@pytest.mark.parametrize(
    "words",
    [
        ["aply"],
        ["apply", "--nosuch"],
        ["explain"],
        [],
        ["--root", "/", "status"],
        ["--root", "/nosuch", "list"],
    ],
)
def test_bad_usage_is_json_too(words, capsys):
    assert main([*words, "--json"]) == 2
    assert checked_json(capsys.readouterr().out)["error"]["code"] == "usage"
