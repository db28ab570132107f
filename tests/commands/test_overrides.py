from tests.command import moves, statuses


def test_set_beats_every_layer_and_takes_globs_and_units(tuneprof, host):
    assert moves(tuneprof("set", "*:readahead=1M")) == {
        "nvme0n1:readahead": ("128", "1024"), "sda:readahead": ("128", "1024"),
    }  # fmt: skip
    tuneprof("apply", "jvm")
    assert host["/sys/block/sda/queue/read_ahead_kb"] == "1024"
    assert len(tuneprof("unset", "*:readahead")["changes"]) == 2
    assert "did you mean vm.swappiness?" in tuneprof.error("set", "vm.swapiness=1")
    assert "SETTING=VALUE" in tuneprof.error("set", "vm.swappiness")
    tuneprof("set", "vm.swappiness=999", exits=3)
    assert tuneprof("status")["overrides"] == []


def test_a_knob_id_names_a_setting(tuneprof):
    (change,) = tuneprof("set", "sda:readahead=64")["changes"]
    assert moves(tuneprof("rollback", change["setting"])) == {"sda:readahead": ("64", "128")}


def test_an_override_follows_its_disk_to_a_new_name(tuneprof, host):
    tuneprof.apply("[disk]\nreadahead = 256")
    tuneprof("rollback", "sda:readahead")
    host.unplug("sda")
    host.disk("sdb", "naa.1")
    host.disk("sda", "naa.9", slot=2)
    assert list(moves(tuneprof("apply"))) == ["sda:readahead"]
    assert statuses(tuneprof("verify"))["sdb:readahead"] == "held"
