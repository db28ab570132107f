import pytest

from tests.command import moves


def test_a_captured_host_can_be_put_back(tuneprof, host, tmp_path):
    host.numa()
    tuneprof("apply", "postgresql", "--var", "shared_memory=1G")
    tuned, path = host.state(), str(tmp_path / "captured.conf")
    tuneprof("capture", "--all", "--write", path)
    assert "exists" in tuneprof.error("capture", "--write", path)
    assert tuneprof("plan", path)["changes"] == []
    tuneprof("off")
    assert host.state() != tuned
    tuneprof("apply", path)
    assert host.state() == tuned


def test_capture_accounts_for_every_line_of_a_sysctl_file(tuneprof, host, tmp_path):
    source = tmp_path / "99-db.conf"
    lines = [
        "\ufeff# comment", "vm.swappiness=5", "  vm/swappiness = 6 ; later", "vm.swapiness = 1",
        "kernel.core_pattern = |/bin/x ${p}", "kernel.sem = 250\t32000 100 128", "nonsense",
        "kernel.shmmax = lots", "-net.bridge.x = 1",
    ]  # fmt: skip
    source.write_text("\r\n".join(lines))
    found = tuneprof("capture", "--from", str(source))
    outcomes = "replaced kept optional kept kept left-out left-out optional".split()
    assert [each["outcome"] for each in found["keys"]] == outcomes
    assert {name: after for name, (_, after) in moves(tuneprof.plan(found["text"])).items()} == {
        "vm.swappiness": "6",
        "kernel.core_pattern": "|/bin/x ${p}",
        "kernel.sem": "250 32000 100 128",
    }
    assert "No such file" in tuneprof.error("capture", "--from", str(tmp_path / "nosuch"))


@pytest.mark.parametrize("words", [("--all",), ("--from", "old.conf")])
@pytest.mark.usefixtures("open_tmp")
def test_an_obsolete_sysctl_becomes_a_comment(tuneprof, host, tmp_path, monkeypatch, words):
    monkeypatch.chdir(tmp_path)
    host["net.ipv4.tcp_low_latency"] = 1
    lines = ["vm.swappiness = 60", "net.ipv4.tcp_low_latency = 1", "net/ipv4/tcp_tw_recycle = 1"]
    (tmp_path / "old.conf").write_text("\n".join(lines))
    captured = tuneprof("capture", *words, "--write", "new.conf")
    (key,) = (each for each in captured["keys"] if each["key"] == "net.ipv4.tcp_low_latency")
    assert (key["outcome"], key["note"]) == ("left-out", "it has had no effect since Linux 4.14")
    assert "net.ipv4.tcp_low_latency = 1" in captured["text"]
    assert tuneprof("lint", "--strict", "./new.conf")["findings"] == []
