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
