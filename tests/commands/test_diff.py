import shutil

from tests.fakehost import FakeHost


def differing(found):
    return {
        each["name"]: tuple(side and side["value"] for side in (each["a"], each["b"]))
        for each in found["differences"]
    }


def test_diff_of_layers(tuneprof, host):
    host.profile("a", "[sysctl]\nvm.dirty_bytes = 1G\nvm.swappiness = 1")
    host.profile(
        "b", "[variables]\nx = 0\n[vm]\ndirty_bytes = 1024M\n[sysctl]\nkernel.shmmax = ${x}"
    )
    assert differing(tuneprof("diff", "a", "b", "--var", "x=5")) == {
        "vm.swappiness": ("1", None),
        "kernel.shmmax": (None, "5"),
    }
    assert "0 differences" in tuneprof.text("diff", "a,b", "b,a").out


def test_diff_of_snapshots(tuneprof, host, tmp_path):
    other = FakeHost(tmp_path / "other")
    other["/sys/block/sda/device/wwid"] = "naa.9"
    other["/sys/block/sda/queue/read_ahead_kb"] = 16
    other.path("/sys/block/sda/device/wwid").chmod(0o444)
    host.path("/sys/block/sda/device/wwid").chmod(0o444)
    other["vm.swappiness"] = 1
    assert differing(tuneprof("diff", str(host.root), str(other.root))) == {
        "vm.swappiness": ("60", "1"),
        "sda:readahead": ("128", "16"),
    }
    shutil.rmtree(other.root)
    assert "only one" in tuneprof.error("diff", str(host.root), "jvm")


def test_only_exit_code_makes_a_difference_fail(tuneprof):
    tuneprof("diff", "jvm", "redis")
    tuneprof("diff", "jvm", "jvm", "--exit-code")
    tuneprof.text("diff", "jvm", "redis", "--exit-code", exits=1)


def test_diff_compares_all_that_a_snapshot_holds(tuneprof, host, tmp_path, open_tmp):
    files = {
        "/sys/kernel/mm/ksm/run": ("0", "1"),
        "/sys/module/zswap/parameters/enabled": ("N", "Y"),
        "/sys/kernel/mm/lru_gen/min_ttl_ms": ("0", "1000"),
        "/sys/devices/virtual/workqueue/cpumask": ("ff", "03"),
        "/sys/module/nvme_core/parameters/io_timeout": ("30", "255"),
        "/sys/module/card/parameters/resets": ("0", "77"),
        "/etc/sysctl.d/99.conf": ("# one", "# two"),
        "/proc/cmdline": ("ro", "ro nosmt"),
    }
    host.profile("p", "[variables]\nx = 1\n[sysctl]\nvm.swappiness = 1\nkernel.shmmax = ${x}G")
    for side in (0, 1):
        for path, values in files.items():
            host[path] = values[side]
        host.path("/sys/module/card/parameters/resets").chmod(0o444)
        host["vm.swappiness"] = 60 + side
        tuneprof("apply", "p", "--var", ("x=1", "x=1.0")[side])
        if side:
            tuneprof("set", "vm.vfs_cache_pressure=100")
        tuneprof("snapshot", str(tmp_path / str(side)))
        tuneprof("off")
        host.reboot(host.state())
        host.path("/sys/module/card/parameters/resets").chmod(0o644)
    names = differing(tuneprof("diff", str(tmp_path / "0"), str(tmp_path / "1")))
    words = (
        "ksm.run",
        "zswap",
        "min_ttl_ms",
        "workqueue",
        "io_timeout",
        "99.conf",
        "boot arguments",
    )
    words += ("variable p.x", "override of vm.vfs_cache_pressure", "original of vm.swappiness")
    matches = [[name for name in names if word in name.replace("/", ".")] for word in words]
    assert list(map(len, matches)) == [1] * len(words) == [1] * len(names), names
