import pytest

from tests.command import moves
from tests.engine.knobs import fresh
from tests.journal.rows import override, record, state
from tuneprof.engine import naming
from tuneprof.host import open_host
from tuneprof.journal.state import Temporary
from tuneprof.plugin.registry import Registry


def test_a_setting_answers_to_its_id_and_to_no_id_that_is_spelt_otherwise(tuneprof, host):
    (change,) = tuneprof.plan("[disk]\ndevices = sda\nreadahead = 8")["changes"]
    assert moves(tuneprof("set", f"{change['setting']}=8")) == {"sda:readahead": ("128", "8")}
    for wrong in ("nosuch:sda", "disk:nosuch"):
        assert "no setting" in tuneprof.error("explain", wrong)


@pytest.mark.parametrize(
    ("setting", "hint"),
    [
        ("readahead", "did you mean '*:readahead'?"),
        ("cpu:readahead", "did you mean '*:readahead'?"),
        ("sdz:readahead", "did you mean sda:readahead?"),
        ("vm.swapiness", "did you mean vm.swappiness?"),
        ("old:readahaed", "did you mean old:readahead?"),
    ],
)
def test_a_name_that_fits_nothing_gets_a_hint(host, setting, hint):
    registry = Registry(open_host(str(host.root)))
    assert naming.no_such_setting(setting, registry, {"id": "old:readahead"}).hint == hint


@pytest.mark.parametrize(
    ("setting", "names"),
    [
        ("*:readahead", ["nvme0n1:readahead", "sda:readahead", "sdb:readahead", "sdc:readahead"]),
        ("sdb:*ahead", ["sdb:readahead"]),
        ("gone:b", ["sdb:readahead"]),
        ("gone:c", ["sdc:readahead"]),
    ],
)
def test_the_journal_adds_the_settings_whose_devices_have_gone(host, setting, names):
    timed = Temporary(overrides={"gone:c": override("8", "sdc:readahead")})
    known = state(records={"gone:b": record(name="sdb:readahead")}, temporary=timed)
    knobs = naming.knobs_named(fresh(setting), Registry(open_host(str(host.root))), known)
    assert sorted(knob.name for knob in knobs) == names
