def test_scripts_accumulate_and_hooks_surround_their_section(tuneprof, host):
    for name in ("a/a.sh", "b/b.sh", "b/hook.sh"):
        host[f"/etc/tuned/{name}"] = "#!/bin/sh"
    host.profile("a", "[script]\nscript=${i:PROFILE_DIR}/a.sh", tuned=True)
    hooks = "script_post=hook.sh\nscript_pre=hook.sh\ndevices=sda\nreadahead=16"
    host.profile("b", f"[main]\ninclude=a\n[script]\nscript=b.sh\n[disk]\n{hooks}", tuned=True)
    changes = tuneprof("plan", "b")["changes"]
    assert [each["name"].rpartition("/")[2] for each in changes] == [
        "sda:script_pre", "sda:readahead", "sda:script_post", "a.sh", "b.sh",
    ]  # fmt: skip
    assert "opaque" in changes[-1]["note"]
