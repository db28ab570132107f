SWAP = "[sysctl]\nvm.swappiness = {}\n"


def test_the_config_chooses_the_folders(tuneprof, host):
    host.profile("mine", SWAP.format(1), folder="/srv/profiles")
    host["/etc/tuned/tuned-main.conf"] = "daemon = 1"
    assert "tuned-main" not in [each["name"] for each in tuneprof("list")["profiles"]]
    host["/etc/tuneprof/tuneprof.conf"] = "profile_dirs = /srv/profiles"
    assert [each["name"] for each in tuneprof("list")["profiles"]] == ["mine"]
    host["/etc/tuneprof/tuneprof.conf"] = "profile_dir = /srv"
    assert "tuneprof.conf:1: profile_dir: " in tuneprof.error("list")
