DROP_IN = "/etc/systemd/system/db.service.d/zz-tuneprof.conf"


def test_a_unit_drop_in_comes_and_goes(tuneprof, host):
    host["/usr/lib/systemd/system/db.service"] = "[Service]\nLimitNOFILE=200000"
    tuneprof.apply("[unit]\nname = db\nnice = -5\ncpus = 2-3\nnofile = >100000")
    text = host.path(DROP_IN).read_text()
    assert text.endswith("[Service]\nAllowedCPUs=\nAllowedCPUs=2-3\nNice=-5\n")
    tuneprof("rollback", "db:nice")
    assert "Nice" not in host.path(DROP_IN).read_text()
    tuneprof("off")
    assert not host.path(DROP_IN).parent.exists()
