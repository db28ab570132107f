import shutil


def test_migrate_previews_adopts_and_hands_back(adm, tuneprof, host):
    host["/etc/sysctl.d/50-own.conf"] = "vm.swappiness = 7"
    host["/etc/tuned/tuned-main.conf"] = "dynamic_tuning = 1"
    host["/etc/tuneprof/tuneprof.conf"] = "repair = true"
    original = host.state()
    assert "dynamic tuning is left out" in tuneprof.text("migrate").err
    assert (host.state(), host.path("/var").exists()) == (original, False)
    assert tuneprof("migrate", "--yes")["profiles"] == ["pg", "post"]
    assert "already" in tuneprof.error("migrate", "--yes")
    assert [host[f"vm.{k}"] for k in ("swappiness", "vfs_cache_pressure", "max_map_count")] == [
        "7",
        "50",
        "70000",
    ]
    shutil.move(host.path("/usr/lib/tuned"), host.path("/removed"))
    assert tuneprof("apply")["changes"] == []
    shutil.move(host.path("/removed"), host.path("/usr/lib/tuned"))
    adm("profile", "jvm")
    tuneprof("migrate", "--undo")
    assert host.state() == original
    assert (host["/etc/tuneprof/tuneprof.conf"], host["/etc/tuned/active_profile"]) == (
        "repair = true",
        "pg",
    )
    assert not [
        path for path in host.root.rglob("*tune*.service") if path.is_file() or path.is_symlink()
    ]


def test_a_profile_that_cannot_load_stops_the_move(adm, tuneprof, host):
    host.profile("post", "[script]\nscript=gone.sh", tuned=True)
    assert "post/gone.sh: No such file" in tuneprof.error("migrate", "--yes")
    assert not host.path("/var").exists()
