from tests.command import moves


def test_a_setting_answers_to_its_id_and_to_no_id_that_is_spelt_otherwise(tuneprof, host):
    (change,) = tuneprof.plan("[disk]\ndevices = sda\nreadahead = 8")["changes"]
    assert moves(tuneprof("set", f"{change['setting']}=8")) == {"sda:readahead": ("128", "8")}
    for wrong in ("nosuch:sda", "disk:nosuch"):
        assert "no setting" in tuneprof.error("explain", wrong)
