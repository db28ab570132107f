import pytest


@pytest.fixture
def adm(tuneprof, host):
    host.profile(
        "pg",
        "[main]\nsummary=PostgreSQL host\ninclude=balanced\n[sysctl]\nvm.swappiness=1",
        tuned=True,
    )
    host.profile("post", "[sysctl]\nvm.max_map_count=70000", tuned=True)
    host.profile(
        "balanced", "[sysctl]\nvm.vfs_cache_pressure=50", tuned=True, folder="/usr/lib/tuned"
    )
    host["/etc/tuned/active_profile"] = "pg"
    host["/etc/tuned/profile_mode"] = "manual"
    host["/etc/tuned/post_loaded_profile"] = "post"

    def run(*words, exits=0):
        from tuneprof.cli import main

        code = main(["--root", str(host.root), "tuned-adm", *words])
        printed = "".join(tuneprof.capsys.readouterr())
        assert code == exits, printed
        return printed

    return run
