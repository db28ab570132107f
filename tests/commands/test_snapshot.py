from tests.command import checked_json
from tuneprof import api
from tuneprof.cli import main


def test_a_snapshot_of_this_machine_can_be_tuned(tmp_path, capsys):
    root = str(tmp_path / "copy")
    assert main(["snapshot", root, "--json"]) == 0
    assert checked_json(capsys.readouterr().out)["files"] > 100
    assert main(["snapshot", root]) == 2
    for link in (path for path in (tmp_path / "copy").rglob("*") if path.is_symlink()):
        assert link.resolve().is_relative_to(root)
    api.apply("throughput-performance", root=root)
    assert (tmp_path / "copy/proc/sys/vm/swappiness").read_text() == "10\n"
