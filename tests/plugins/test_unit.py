import pytest

from tuneprof.plugins.unit.files import SHOW_LIMITS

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


@pytest.mark.parametrize(
    ("files", "shown", "floor", "is_raised"),
    [
        ({}, "", "4M", False),
        ({}, "DefaultLimitMEMLOCK=65536\nDefaultLimitMEMLOCKSoft=65536", "4M", True),
        ({}, "DefaultLimitMEMLOCK=infinity\nDefaultLimitMEMLOCKSoft=infinity", "1G", False),
        ({"/usr/lib/systemd/system.conf.d/a.conf": "2G"}, "", "1G", False),
        ({"/run/systemd/system.conf.d/a.conf": "2G"}, "", "1G", False),
        (
            {
                "/usr/lib/systemd/system.conf.d/a.conf": "2G",
                "/etc/systemd/system.conf.d/a.conf": "1M",
            },
            "",
            "1G",
            True,
        ),
    ],
)
def test_a_floor_never_lowers_systemds_default(tuneprof, host, files, shown, floor, is_raised):
    host["/usr/lib/systemd/system/app.service"] = "[Service]"
    for path, limit in files.items():
        host[path] = f"[Manager]\nDefaultLimitMEMLOCK={limit}"
    host.facts["programs"][" ".join(SHOW_LIMITS)] = shown
    host.save_facts()
    assert bool(tuneprof.targets(f"[unit]\nname = app\nmemlock = >{floor}")) == is_raised
