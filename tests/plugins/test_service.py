from pathlib import Path

import pytest

from tuneprof.host.daemon_link import PUBLISHED

SOURCE = "/etc/tuneprof/profiles/limits.env"
DROP_IN = "/etc/systemd/system/app.service.d/limits.env"
PROFILE = "[service]\nservice.app = file:limits.env"


@pytest.fixture(autouse=True)
def open_folders(monkeypatch):
    """Only the file's own mode decides: pytest's folders are closed to others."""
    monkeypatch.setattr(
        "tuneprof.host.files.readable_by_all", lambda path: bool(Path(path).stat().st_mode & 0o004)
    )


@pytest.mark.parametrize("mode", [0o600, 0o644])
def test_a_drop_in_is_as_private_as_its_source(tuneprof, host, mode):
    host[SOURCE] = "Environment=KEY=hunter2"
    host.path(SOURCE).chmod(mode)
    tuneprof.apply(PROFILE)
    assert host.path(DROP_IN).stat().st_mode & 0o777 == mode
    assert ("hunter2" in host.path(PUBLISHED).read_text()) == (mode == 0o644)
    tuneprof("off")
    tuneprof("rollback", "--transaction")
    assert host.path(DROP_IN).stat().st_mode & 0o777 == mode


def test_an_edit_to_a_drop_in_goes_live_only_at_the_next_apply(tuneprof, host):
    host[SOURCE] = "Nice=1"
    tuneprof.apply(PROFILE)
    host[SOURCE] = "Nice=2"
    host.reboot({})
    tuneprof("boot")
    assert host[DROP_IN] == "Nice=1"
    assert tuneprof("status")["changed_files"] == [str(host.path(SOURCE))]
    tuneprof("apply")
    host.path(SOURCE).unlink()
    tuneprof("verify")
    assert host[DROP_IN] == "Nice=2"
