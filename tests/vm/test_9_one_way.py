"""Last, because these settings stay until the guest is shut down."""

ONE_WAY = {
    "kernel.kexec_load_disabled": "1",
    "kernel.yama.ptrace_scope": "3",
    "kernel.unprivileged_bpf_disabled": "1",
    "kernel.modules_disabled": "1",
}


def test_one_way_sysctls_are_flagged_written_last_and_reported(guest):
    text = "[sysctl]\n" + "".join(f"{key} = {value}\n" for key, value in ONE_WAY.items())
    guest.apply(text + "vm.swappiness = 999", exits=3)
    assert [key for key, value in ONE_WAY.items() if guest[key] == value] == []
    changes = guest.apply(text + "vm.swappiness = 1")["changes"]
    assert [(each["name"], each["hard_to_undo"]) for each in changes] == [
        ("vm.swappiness", False),
        *((key, True) for key in ONE_WAY),
    ]
    left = guest.tuneprof("off", exits=4)["skipped"]
    assert {each["name"]: each["found"] for each in left} == ONE_WAY
    assert guest["vm.swappiness"] == "60"
    for key in ONE_WAY:
        guest.sh(f"sysctl -w {key}=0", exits=None)
        assert guest[key] == ONE_WAY[key]
    guest.baseline = None
