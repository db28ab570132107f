"""What verify and lint can be told to fail on, and that nothing is dropped in silence."""

import pytest

from tests.command import statuses

ONE = "[sysctl]\nvm.swappiness = 1"


@pytest.mark.parametrize(
    ("text", "name", "why"),
    [
        (f"[bootloader]\ncmdline = {'a' * 1600}", "cmdline", "over the limit"),
        ("[vm]\nnosuch = 1", "nosuch", "no such option"),
        ("\n[nosuch]\na = 1", "line 4", "no section type"),
        ("[disk]\ndevices =\nreadahead = 8", "devices", "this is empty"),
        ("[hugepages]\nnodes = 1", "nodes", "sets nothing"),
    ],
)
def test_a_skipped_line_is_listed_and_fails_a_strict_verify(tuneprof, host, text, name, why):
    tuneprof("apply", host.profile("t", f"{ONE}\n{text}", tuned=True))
    (line,) = tuneprof("verify")["skipped"]
    assert (line["status"], line["name"], line["source"][-12:]) == ("skipped", name, "tuned.conf:4")
    assert why in line["note"]
    assert why in tuneprof.text("verify").out
    assert tuneprof("verify", "--strict", exits=1)["failed_on"] == ["skipped"]


@pytest.mark.parametrize("word", ["block:nvme*", "block:nvme0n1"])
def test_a_selected_device_with_nothing_to_set_is_unsupported(tuneprof, word):
    tuneprof.apply(f"[irq]\nof = {word}\naffinity = 1")
    verified = tuneprof("verify", "--strict", exits=1)
    assert statuses(verified) == {"block:nvme0n1:affinity": "unsupported"}
    assert "no interrupts" in verified["settings"][0]["note"]


def test_an_option_that_no_selected_device_has_is_unsupported(tuneprof, host):
    host["/sys/class/drm/card0/dev"] = "226:0"
    tuneprof.apply("[video]\npanel_power_savings = 1")
    assert statuses(tuneprof("verify")) == {"video:panel_power_savings": "unsupported"}


def test_a_glob_or_kind_that_matches_no_device_is_fine(tuneprof):
    tuneprof.apply("[irq]\nof = block:vd*\naffinity = 1\n[disk]\nkind = multipath\nreadahead = 8")
    assert tuneprof("verify", "--strict")["settings"] == []


CAUSES = {
    "overrides": lambda tuneprof, host: tuneprof("set", "vm.swappiness=2"),
    "unsupported": lambda tuneprof, host: tuneprof.apply(f"{ONE}\n-vm.nosuch = 1"),
    "skipped": lambda tuneprof, host: tuneprof.apply(f"{ONE}\n[disk]\ndevices =\nreadahead = 8"),
    "changed-files": lambda tuneprof, host: host.profile("p", f"{ONE}0"),
}


@pytest.mark.parametrize("remark", CAUSES)
def test_verify_fails_on_just_the_remarks_that_are_named(tuneprof, host, remark):
    tuneprof.apply(ONE)
    tuneprof("verify", "--fail-on", ",".join(CAUSES))
    CAUSES[remark](tuneprof, host)
    tuneprof("verify", "--fail-on", ",".join(CAUSES.keys() - {remark}))
    assert f"Failed on: {remark}." in tuneprof.text("verify", "--fail-on", remark, exits=1).out


def test_an_unknown_remark_is_refused(tuneprof):
    assert "did you mean overrides?" in tuneprof.error("verify", "--fail-on", "override")


def test_a_strict_lint_fails_on_warnings(tuneprof, host):
    tuneprof("lint", host.profile("p", ONE), "--strict")
    tuneprof("lint", host.profile("p", f"{ONE}\n[variables]\nunused = 1"))
    tuneprof("lint", "p", "--strict", exits=1)


TWO = "[sysctl]\nvm.swappiness = {}\nvm.vfs_cache_pressure = {}"


def test_verify_gives_each_setting_a_status(tuneprof, host):
    tuneprof.apply(
        TWO.format(1, 50)
        + "\n-vm.nosuch = 1\nvm.max_map_count = 7000\n[disk]\ndevices = sdz, sdy*\nreadahead = 8"
    )
    tuneprof("rollback")
    host["vm.swappiness"] = 2
    report = tuneprof("verify", exits=1)
    assert statuses(report) == {
        "vm.swappiness": "drift", "vm.vfs_cache_pressure": "ok", "vm.nosuch": "unsupported",
        "vm.max_map_count": "held", "sdz": "unmatched",
    }  # fmt: skip
    drift = report["settings"][0]
    assert (drift["wanted"], drift["found"], drift["source"][-8:]) == ("1", "2", "p.conf:2")


def test_unsupported_fails_only_a_strict_verify(tuneprof):
    tuneprof.apply(
        "[sysctl]\nkernel.sched_latency_ns = 1ms\nnet.bridge.bridge-nf-call-iptables = 1"
    )
    assert set(statuses(tuneprof("verify")).values()) == {"unsupported"}
    tuneprof("verify", "--strict", exits=1)


def test_nothing_to_verify(tuneprof):
    assert "nothing to verify" in tuneprof.error("verify")
