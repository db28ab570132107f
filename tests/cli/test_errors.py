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
