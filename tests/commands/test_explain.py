def test_explain_gives_every_wish(tuneprof, host):
    host["/etc/sysctl.conf"] = "vm.dirty_ratio = 5"
    tuneprof("apply", "postgresql")
    tuneprof("set", "vm.dirty_ratio=30")
    (found,) = tuneprof("explain", "dirty_bytes")["settings"]
    assert (found["found"], found["original"], found["status"]) == ("30%", "20%", "ok")
    assert [(w["value"], w["wins"]) for w in found["wishes"]] == [
        ("40%", False),
        ("536870912", False),
        ("30%", True),
    ]
    assert found["wishes"][0]["reason"].startswith("judgement: ")
    assert found["competing"][0]["source"] == "/etc/sysctl.conf:1"
