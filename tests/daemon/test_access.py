def test_the_bus_takes_no_paths_and_shows_no_secrets(tuneprof, host, job):
    for name in ("/etc/shadow", "../x", "x.conf"):
        assert job("plan", profiles=[name])["error"]["code"] == "usage"
    host["net.ipv4.tcp_fastopen_key"] = "old-secret"
    host.path("net.ipv4.tcp_fastopen_key").chmod(0o600)
    host.profile("closed", "secret line")
    host.path("/etc/tuneprof/profiles/closed.conf").chmod(0o600)
    tuneprof("set", "net.ipv4.tcp_fastopen_key=new-secret")
    asked = {"history": {"limit": 0}, "verify": {"profiles": []}, "plan": {"profiles": ["closed"]}}
    for name, arguments in asked.items():
        assert "secret" in str(job(name, **arguments)).replace("no_secrets", "")
        assert "secret" not in str(job(name, for_root=False, **arguments)).replace("no_secrets", "")
    assert "secret" not in host["/var/lib/tuneprof/state.json"]
