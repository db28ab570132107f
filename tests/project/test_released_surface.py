"""Whatever was written against a release still works. `surface/__main__.py` records one."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.command import moves
from tests.project.surface import breaks

HERE = Path(__file__).parent


@pytest.fixture(params=sorted(HERE.glob("released/*.json")), ids=lambda path: path.stem)
def release(request):
    return json.loads(request.param.read_text())


@pytest.fixture(scope="module")
def today():
    # In a process of its own, because it puts stand-ins in place of D-Bus and Ansible.
    argv = [sys.executable, "-m", "tests.project.surface", "."]
    return json.loads(subprocess.check_output(argv, cwd=HERE.parent.parent))


def test_nothing_released_is_gone_or_incompatible(release, today):
    found = list(breaks(release["surface"], today["surface"]))
    assert not found, "\n".join(found)


def test_the_plugin_that_the_release_documented_works(
    release, tuneprof, host, tmp_path, monkeypatch
):
    (tmp_path / "released_ksm.py").write_text(release["example plugin"])
    metadata = tmp_path / "released_ksm-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: released-ksm\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[tuneprof.plugins]\nksm = released_ksm:KsmPlugin\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "released_ksm", raising=False)
    run, sleep = "/sys/kernel/mm/ksm/run", "/sys/kernel/mm/ksm/sleep_millisecs"
    host[run], host[sleep] = 0, 20

    assert "p.conf:2" in tuneprof.error("plan", host.profile("p", "[ksm]\nrun = perhaps"))
    tuneprof.apply("[ksm]\nrun = yes\nsleep = 1s")
    assert (host[run], host[sleep]) == ("1", "1000")
    assert "Pause" in tuneprof.text("explain", "ksm:sleep").out
    assert moves(tuneprof("set", "ksm:sleep=2s")) == {"ksm:sleep": ("1000", "2000")}
    assert moves(tuneprof("rollback")) == {"ksm:sleep": ("2000", "1000")}
    tuneprof("snapshot", str(tmp_path / "copy"))
    assert (tmp_path / "copy" / sleep[1:]).read_text().strip() == "1000"
    host[run] = 0
    tuneprof("verify", exits=1)
    tuneprof("off")
    assert (host[run], host[sleep]) == ("0", "20")
