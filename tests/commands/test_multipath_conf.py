"""multipath.conf, as `inventory` and `capture --from` read it."""

import pytest

from tests.plugins.test_multipath_models import arrays, section  # noqa: F401

MAIN = "/etc/multipath.conf"
CONF = """\
multipaths {
    multipath {
        failback 15            # before its wwid
        wwid 31
        prio alua
    }
}
devices {
    device {
        vendor "ACME"
        product "*"
        failback immediate
        dev_loss_tmo 60
        fast_io_fail_tmo 7     ! replaced below
        hardware_handler "1 alua"
    }
}
overrides {
    fast_io_fail_tmo 9
}
defaults {
    no_path_retry 5
    user_friendly_names yes
}
blacklist {
    device {
        vendor "OTHER"
    }
}
"""


@pytest.fixture(autouse=True)
def conf(host, arrays):  # noqa: F811
    host[MAIN] = CONF
    arrays.configure(section("device", "vendor OTHER", "product Box", "no_path_retry queue"))


def test_the_profile_gives_each_map_the_line_that_wins_there(tuneprof, host):
    captured = tuneprof("capture", "--from", str(host.path(MAIN)))
    assert tuneprof.targets(captured["text"]) == {
        "data:failback": "15",
        "logs:failback": "immediate",
        "ACME,Flash (2):dev_loss_tmo": "60",
        "ACME,Flash (2):fast_io_fail_tmo": "9",
        "OTHER,Box:fast_io_fail_tmo": "9",
        "data:no_path_retry": "5",
        "logs:no_path_retry": "5",
    }
    assert "only for a whole model" in str(captured["warnings"])
    tuneprof("apply", "p")
    assert tuneprof("capture", "--from", str(host.path(MAIN)))["removable"] == []


def test_a_copy_is_known_by_its_lines(tuneprof, tmp_path):
    copy = tmp_path / "from-the-vendor.txt"
    copy.write_bytes(b"\xef\xbb\xbf" + CONF.replace("\n", "\r\n").encode())
    assert len(tuneprof.targets(tuneprof("capture", "--from", str(copy))["text"])) == 7


def test_inventory_says_who_wins(tuneprof, host):
    host["/etc/multipath/conf.d/a.conf"] = "overrides {\nfailback manual\nwhat\n}"
    tuneprof.apply(
        "[multipath]\nvendor = ACME\nfailback = 15\ndev_loss_tmo = 90\nfast_io_fail_tmo = 8"
    )
    found = tuneprof("inventory")
    items = {
        (each["source"].rpartition("/")[2], each["name"]): (each["relation"], each["at_boot"])
        for each in found["items"]
    }
    assert items == {
        ("multipath.conf:3", "data:failback"): ("agrees", None),
        ("multipath.conf:5", None): ("unclear", None),
        ("multipath.conf:12", None): ("inactive", None),
        ("multipath.conf:13", "ACME,Flash (2):dev_loss_tmo"): ("fights", "tuneprof"),
        ("multipath.conf:14", None): ("inactive", None),
        ("multipath.conf:19", "ACME,Flash (2):fast_io_fail_tmo"): ("fights", "this"),
        ("multipath.conf:19", "OTHER,Box:fast_io_fail_tmo"): ("unmanaged", None),
        ("multipath.conf:22", "data:no_path_retry"): ("unmanaged", None),
        ("multipath.conf:22", "logs:no_path_retry"): ("unmanaged", None),
        ("a.conf:2", "logs:failback"): ("fights", "tuneprof"),
        ("a.conf:2", "backup:failback"): ("unmanaged", None),
    }
    assert "a.conf:3" in str(found["warnings"])
