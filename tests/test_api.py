import pytest

from tuneprof import api


def test_the_api(host):
    assert api.plan("jvm", root=host.root).changes[0].state == "planned"
    applied = api.apply(["jvm"], root=host.root)
    host["vm.swappiness"] = 5
    assert [s.name for s in api.verify(root=host.root).settings if s.status == "drift"] == [
        "vm.swappiness"
    ]
    assert api.rollback(root=host.root).changes[0].undoes == applied.changes[-1].id
    assert [each.command for each in api.history(root=host.root).transactions] == [
        "apply jvm",
        "rollback",
    ]
    with pytest.raises(api.ProfileError):
        api.apply("nosuch", root=host.root)
    with pytest.raises(api.ChangeError, match="999") as failed:
        api.apply(host.profile("bad", "[sysctl]\nvm.swappiness = 999"), root=host.root)
    assert failed.value.exit_code == 3
    assert api.off(root=host.root).profiles == ()
