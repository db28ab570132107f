import xml.dom.minidom

import pytest

from tests.command import checked_json
from tuneprof.cli import main
from tuneprof.commands.install import unit_word
from tuneprof.errors import RefusedError


def test_install_and_uninstall_below_a_folder(tmp_path, capsys):
    assert main(["install", "--destdir", str(tmp_path), "--json"]) == 0
    placed = checked_json(capsys.readouterr().out)["files"]
    assert {
        str(path) for path in tmp_path.rglob("*") if path.is_symlink() or path.is_file()
    } == set(placed)
    unit = (tmp_path / "usr/lib/systemd/system/tuneprof.service").read_text()
    assert "/tuneprof/start.py -m tuneprof.daemon" in unit  # the target may have no -P
    assert "@PYTHON@" not in unit
    for path in (tmp_path / "usr/share").rglob("org.*"):
        assert xml.dom.minidom.parse(str(path)).documentElement.tagName.endswith("config")
    assert main(["uninstall", "--destdir", str(tmp_path)]) == 0
    assert [path for path in tmp_path.rglob("*") if path.is_symlink() or path.is_file()] == []


def test_a_path_stays_text_in_a_unit():
    assert unit_word("/opt/my 100%/python") == '"/opt/my 100%%/python"'
    with pytest.raises(RefusedError):
        unit_word("/opt/x\nExecStart=/bin/sh")
