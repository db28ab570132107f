"""The machine, seen from a container on it."""

from tuneprof.host.node import NodeHost


def test_its_files_are_below_the_top_wherever_its_links_lead(tmp_path):
    (tmp_path / "usr/lib").mkdir(parents=True)
    (tmp_path / "etc").mkdir()
    (tmp_path / "usr/lib/os-release").write_text("ID=node")
    (tmp_path / "etc/os-release").symlink_to("/usr/lib/os-release")
    host = NodeHost(str(tmp_path))
    assert host.read("/etc/os-release") == "ID=node"
    assert not host.exists("/etc/passwd") and not host.exists("/../../etc/passwd")
    assert host.own_path(host.real("/etc/os-release")) == "/usr/lib/os-release"


def test_the_kernel_and_tuneprofs_own_folders_are_shared(tmp_path):
    host = NodeHost(str(tmp_path))
    for path in ("/proc/sys/vm", "/sys", "/var/lib/tuneprof/lock", "/run/tuneprof/way-back"):
        assert host.real(path) == path
    assert host.real("/system") == f"{tmp_path}/system"
