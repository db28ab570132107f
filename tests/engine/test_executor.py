import shutil

from tests.command import moves


def test_a_device_that_vanishes_in_the_middle_of_an_apply(tuneprof, host, kernel):
    def vanish():
        kernel.before_write = lambda: None
        shutil.rmtree(host.path("/sys/block/sda").resolve())
        host.unplug("sda")

    kernel.before_write = vanish
    done = tuneprof.apply("[disk]\nreadahead = 16\nelevator = mq-deadline")
    states = {each["name"]: each["state"] for each in done["changes"]}
    assert (states["sda:readahead"], states["nvme0n1:readahead"]) == ("skipped", "applied")
    assert set(moves(tuneprof("off"))) == {"nvme0n1:readahead", "nvme0n1:elevator"}
