CONFIG = "/etc/tuneprof/tuneprof.conf"
PROFILE = "[sysctl]\nvm.swappiness = {}\n[disk]\nreadahead = 256"


def test_boot_uses_the_stored_text_and_keeps_what_works(tuneprof, host, kernel):
    pristine = host.state()
    tuneprof.apply(PROFILE.format(1))
    tuneprof("rollback", "sda:readahead")
    host.profile("p", "broken")
    host[CONFIG] = "broken"
    host.reboot(pristine)
    kernel.refused.add(("swappiness", "1"))
    tuneprof("boot", exits=4)
    assert [host[f"/sys/block/{disk}/queue/read_ahead_kb"] for disk in ("sda", "nvme0n1")] == [
        "128",
        "256",
    ]
    host[CONFIG] = ""
    assert [each["name"] for each in tuneprof("status")["failures"]] == ["vm.swappiness"]
    assert tuneprof("rollback")["changes"][0]["undoes"] < 4


def test_the_configs_profiles_are_for_an_empty_journal_only(tuneprof, host):
    host[CONFIG] = "profiles = jvm"
    host["/proc/cmdline"] = "quiet tuneprof=off"
    assert tuneprof("boot")["changes"] == []
    host["/proc/cmdline"] = "quiet"
    assert tuneprof("boot")["profiles"] == ["jvm"]
    tuneprof("off")
    assert tuneprof("boot")["profiles"] == []
