import pytest

from tests.command import moves


@pytest.mark.parametrize("original", ["|/bin/dump  %p", "|/bin/dump\t%p", "core "])
@pytest.mark.parametrize("undo", ["off", "rollback"])
def test_an_original_goes_back_byte_for_byte(tuneprof, host, original, undo):
    host["kernel.core_pattern"] = original
    tuneprof.apply("[sysctl]\nkernel.core_pattern = other")
    assert host["kernel.core_pattern"] == "other"
    tuneprof(undo)
    assert host.path("kernel.core_pattern").read_text() == original + "\n"


def test_spacing_alone_is_no_difference(tuneprof, host):
    host["kernel.words"] = "a\tb"
    assert moves(tuneprof.apply("[sysctl]\nkernel.words = a b")) == {}
    tuneprof("verify")


ALL, ETH0 = "net.ipv4.conf.all.rp_filter", "net.ipv4.conf.eth0.rp_filter"
SHIPPED = f"net.ipv4.conf.*.rp_filter = 2\n-{ALL}"


@pytest.mark.parametrize("order", ["loses", "wins"])
def test_a_key_that_sysctl_d_excludes_from_its_glob_does_not_compete(tuneprof, host, order):
    host["/etc/tuneprof/tuneprof.conf"] = f"sysctl_d = {order}"
    host["/etc/sysctl.d/50-default.conf"] = SHIPPED
    (warning,) = tuneprof.apply(f"[sysctl]\n{ALL} = 1\n{ETH0} = 1")["warnings"]
    assert warning["message"].startswith(ETH0)
    assert (host[ALL], host[ETH0]) == ("1", "2" if order == "wins" else "1")


def test_an_exclusion_replaces_an_earlier_assignment_and_yields_to_a_later_one(tuneprof, host):
    host["/etc/sysctl.d/10-a.conf"] = f"{ALL} = 2\n-{ETH0}"
    host["/etc/sysctl.d/20-b.conf"] = f"-{ALL}\n{ETH0} = 2"
    (warning,) = tuneprof.plan(f"[sysctl]\n{ALL} = 1\n{ETH0} = 1")["warnings"]
    assert warning["message"].startswith(ETH0)


def test_capture_keeps_an_exclusion(tuneprof, host):
    host["/usr/lib/sysctl.d/50-default.conf"] = SHIPPED
    captured = tuneprof("capture", "--from")
    assert [each["outcome"] for each in captured["keys"]] == ["kept", "excluded"]
    tuneprof.apply(captured["text"])
    assert (host[ALL], host[ETH0]) == ("0", "2")


def test_sysctl_spellings_units_and_text(tuneprof):
    assert tuneprof.targets("""
        [sysctl]
        vm/swappiness = 010
        net/ipv4/conf/eth0.100/rp_filter = 1
        kernel.shmall = 50%
        vm.dirty_expire_centisecs = 5s
        kernel.core_pattern = "|/bin/dump %p"
        kernel.sem = >250 2000000000
    """) == {
        "vm.swappiness": "8",
        "net.ipv4.conf.eth0/100.rp_filter": "1",
        "kernel.shmall": "1048576",
        "vm.dirty_expire_centisecs": "500",
        "kernel.core_pattern": "|/bin/dump %p",
        "kernel.sem": "32000 2000000000 500 32000",
    }


def test_a_name_beats_a_glob_in_its_file_but_not_in_a_later_one(tuneprof, host):
    glob = "net.ipv4.conf.*.rp_filter = 2"
    host.profile("base", f"[sysctl]\nnet.ipv4.conf.eth0.rp_filter = 1\n{glob}")
    assert list(tuneprof.targets("[main]\ninclude = base").values()) == ["1", "2", "2"]
    assert set(tuneprof.targets(f"[main]\ninclude = base\n[sysctl]\n{glob}").values()) == {"2"}


def test_a_glob_sets_off_no_action(tuneprof):
    assert tuneprof.targets("[sysctl]\nvm.dr* = 3") == {}


@pytest.mark.parametrize(
    "lines", ["vm.dirty_bytes = 1M\nvm.dirty_ratio = 0", "vm.dirty_ratio = 0\nvm.dirty_bytes = 1M"]
)
def test_a_zero_ratio_beside_bytes_means_bytes(tuneprof, host, lines):
    tuneprof.apply(f"[sysctl]\n{lines}")
    assert (host["vm.dirty_bytes"], host["vm.dirty_ratio"]) == ("1048576", "0")
    tuneprof("off")
    assert (host["vm.dirty_bytes"], host["vm.dirty_ratio"]) == ("0", "20")


def test_competing_files_are_named_and_can_be_made_to_win(tuneprof, host):
    host["/usr/lib/sysctl.d/10-a.conf"] = "vm.max_map_count = 9\nvm.dirty_ratio = 5"
    host["/usr/lib/sysctl.d/50-x.conf"] = "vm.vfs_cache_pressure = 9"
    host["/etc/sysctl.d/50-x.conf"] = "; note\r\nvm/swappiness=77\r\nnot a line"
    text = "[sysctl]\nvm.swappiness = 1\nvm.max_map_count = 2000\nvm.vfs_cache_pressure = 3"
    text += "\n[vm]\ndirty_bytes = 1G"
    assert [each["message"] for each in tuneprof.apply(text)["warnings"]] == [
        "vm.swappiness is also set to 77 by /etc/sysctl.d/50-x.conf:2",
        "vm.max_map_count is also set to 9 by /usr/lib/sysctl.d/10-a.conf:1",
        "vm.dirty_bytes is also set to 5% by /usr/lib/sysctl.d/10-a.conf:2",
    ]
    assert tuneprof("verify")["settings"][0]["competing"] == "/etc/sysctl.d/50-x.conf:2"
    host["/etc/tuneprof/tuneprof.conf"] = "sysctl_d = wins"
    assert moves(tuneprof("apply")) == {"vm.swappiness": ("1", "77")}


def test_a_misspelt_folder_is_an_error_however_many_absent_ones_come_first(tuneprof, host):
    host["net.ipv4.conf.all.rp_filter"] = 0
    absent = "".join(f"net.other{n}.unlike_any = 1\n" for n in range(25))
    refused = tuneprof.plan(f"[sysctl]\n{absent}net.ipvv4.conf.all.rp_filte = 1", exits=2)
    assert "did you mean net.ipv4.conf.all.rp_filter?" in refused["error"]["message"]
