import signal

import pytest

from tests.command import moves, statuses
from tests.fakehost import THP

TWO = "[sysctl]\nvm.swappiness = {}\nvm.vfs_cache_pressure = {}"


def test_plan_writes_nothing_and_is_what_apply_does(tuneprof, host, kernel):
    plan = tuneprof("plan", "postgresql")
    assert not kernel.writes
    assert not host.path("/var/lib/tuneprof").exists()
    assert moves(tuneprof("apply", "postgresql")) == moves(plan) != {}


def test_only_differences_are_written(tuneprof, kernel):
    tuneprof.apply(TWO.format(1, 50))
    kernel.writes.clear()
    tuneprof.apply(TWO.format(2, 50))
    assert tuneprof("apply")["transaction"] is None
    assert kernel.writes == [("swappiness", "2")]


@pytest.mark.parametrize("first", ["postgresql", "jvm", "throughput-performance"])
def test_history_does_not_matter_and_off_restores(tuneprof, host, kernel, first):
    host["vm.min_free_kbytes"] = 20000
    original = host.state()
    tuneprof("apply", "throughput-performance")
    fresh = host.state()
    assert fresh != original
    tuneprof("apply", first)
    assert (host.state() == fresh) == (first == "throughput-performance")
    tuneprof("apply", "throughput-performance")
    assert host.state() == fresh
    tuneprof("off")
    assert host.state() == original
    assert tuneprof("status")["profiles"] == []


def test_a_refused_value_undoes_the_whole_command(tuneprof, host, kernel):
    tuneprof.apply(TWO.format(1, 50))
    before = host.state()
    bad = host.profile("bad", "[vm]\ntransparent_hugepages = never\n" + TWO.format(999, 10))
    failed = tuneprof("apply", bad, exits=3)
    assert "bad.conf:4: vm.swappiness: could not set it to 999" in failed["error"]["message"]
    assert host.state() == before
    assert tuneprof("verify")["profiles"] == ["p"]


def test_a_write_that_is_ignored_is_a_failure(tuneprof, kernel):
    kernel.ignored.add(("swappiness", "1"))
    assert "it reads 60" in tuneprof.apply(TWO.format(1, 50), exits=3)["error"]["message"]


def test_keep_going_keeps_what_worked_and_status_shows_the_rest(tuneprof, host):
    tuneprof.apply(TWO.format(999, 50), "--keep-going", exits=4)
    assert (host["vm.swappiness"], host["vm.vfs_cache_pressure"]) == ("60", "50")
    assert [each["name"] for each in tuneprof("status")["failures"]] == ["vm.swappiness"]
    tuneprof.apply(TWO.format(1, 50))
    assert tuneprof("status")["failures"] == []


def test_a_knob_that_will_not_go_back_keeps_its_original(tuneprof, host, kernel):
    kernel.refused |= {("vfs_cache_pressure", "50"), ("swappiness", "60")}
    failed = tuneprof.apply(TWO.format(1, 50), exits=4)
    assert [each["state"] for each in failed["changes"]] == ["stuck", "failed"]
    tuneprof("off", exits=4)
    kernel.refused.clear()
    assert moves(tuneprof("off")) == {"vm.swappiness": ("1", "60")}


def test_a_signal_undoes_the_command(tuneprof, host, kernel):
    before = host.state()
    kernel.before_write = lambda: signal.raise_signal(signal.SIGINT)
    assert "interrupted" in tuneprof.apply(TWO.format(1, 50), exits=3)["error"]["message"]
    assert kernel.writes == [("swappiness", "1"), ("swappiness", "60")]
    assert host.state() == before


def test_rounding_is_recorded_and_not_written_again(tuneprof, kernel):
    (change,) = tuneprof.apply("[disk]\ndevices = sda\nreadahead = 6")["changes"]
    assert (change["asked"], change["after"]) == ("6", "4")
    assert statuses(tuneprof("verify")) == {"sda:readahead": "ok"}
    tuneprof("apply")
    assert len(kernel.writes) == 1


def test_a_bound_never_lowers_but_a_switch_may(tuneprof, host):
    bound = "[sysctl]\nkernel.shmmax = >50%\nvm.max_map_count = >{}"
    assert moves(tuneprof.apply(bound.format(300000))) == {"vm.max_map_count": ("65530", "300000")}
    assert moves(tuneprof.apply(bound.format(1000))) == {"vm.max_map_count": ("300000", "65530")}
    host["vm.max_map_count"] = 5000
    assert moves(tuneprof.apply(bound.format(2000))) == {}
    tuneprof("verify")
    host["vm.max_map_count"] = 10
    tuneprof("verify", exits=1)
    assert moves(tuneprof("apply")) == {"vm.max_map_count": ("10", "2000")}
    assert moves(tuneprof("apply")) == {}


def test_an_original_is_taken_even_if_nothing_is_written(tuneprof, host):
    tuneprof.apply(TWO.format(60, 100))
    host["vm.swappiness"] = 5
    tuneprof.apply(TWO.format(7, 100))
    tuneprof("off")
    assert host["vm.swappiness"] == "60"


def test_off_leaves_and_lists_someone_elses_value(tuneprof, host):
    tuneprof.apply(TWO.format(1, 50))
    host["vm.swappiness"] = 33
    (left,) = tuneprof("off")["skipped"]
    assert (left["name"], left["status"], left["found"]) == ("vm.swappiness", "foreign", "33")
    assert (host["vm.swappiness"], host["vm.vfs_cache_pressure"]) == ("33", "100")


def test_originals_end_with_their_boot(tuneprof, host):
    pristine = host.state()
    tuneprof.apply(TWO.format(1, 50))
    host.reboot(pristine | {"/proc/sys/vm/swappiness": "30"})
    tuneprof("verify", exits=1)
    tuneprof("apply")
    tuneprof("off")
    assert host["vm.swappiness"] == "30"


def test_a_side_effect_stands_and_goes_with_its_cause(tuneprof, host, kernel):
    host["vm.min_free_kbytes"] = 20000
    (change,) = tuneprof.apply("[vm]\ntransparent_hugepages = never")["changes"]
    assert [(e["before"], e["after"]) for e in change["side_effects"]] == [("20000", "9757")]
    tuneprof("rollback")
    assert (host[f"{THP}/enabled"], host["vm.min_free_kbytes"]) == ("always", "20000")


def test_a_wanted_knob_is_written_after_its_cause_and_kept_when_that_changes(
    tuneprof, host, kernel
):
    text = "[sysctl]\nvm.min_free_kbytes = 50000\n[vm]\ntransparent_hugepages = {}"
    tuneprof.apply(text.format("never"))
    assert kernel.writes == [("enabled", "never"), ("min_free_kbytes", "50000")]
    assert list(moves(tuneprof.apply(text.format("madvise")))) == ["transparent_hugepages"]
    assert host["vm.min_free_kbytes"] == "50000"
    tuneprof.apply(text.format("never"))
    tuneprof.apply("[vm]\ntransparent_hugepages = never")
    assert host["vm.min_free_kbytes"] == "9757"
    tuneprof("off")
    assert host["vm.min_free_kbytes"] == "90112"


def test_a_repair_takes_back_the_side_effect_of_the_write_that_it_mends(tuneprof, host, kernel):
    tuneprof.apply("[disk]\ndevices = sda\nelevator = mq-deadline")
    assert kernel.accepts("/sys/block/sda/queue/scheduler", "none")
    assert host["/sys/block/sda/queue/nr_requests"] == "256"
    (change,) = tuneprof("repair")["changes"]
    assert [(each["before"], each["after"]) for each in change["side_effects"]] == [("256", "64")]
    assert host["/sys/block/sda/queue/nr_requests"] == "64"
    tuneprof("off")
    assert host["/sys/block/sda/queue/nr_requests"] == "256"


def test_off_keeps_someone_elses_value_from_a_side_effect(tuneprof, host, kernel):
    tuneprof.apply("[disk]\ndevices = sda\nelevator = mq-deadline")
    assert host["/sys/block/sda/queue/nr_requests"] == "64"
    host["/sys/block/sda/queue/nr_requests"] = 32
    assert moves(tuneprof("off")) == {"sda:elevator": ("mq-deadline", "none")}
    assert host["/sys/block/sda/queue/nr_requests"] == "32"
    assert tuneprof("off")["transaction"] is None


def test_what_cannot_be_undone_runs_last_and_once(tuneprof, host, kernel):
    text = "[sysctl]\nvm.drop_caches = 3\nkernel.modules_disabled = 1\nvm.swappiness = 1"
    assert [each["hard_to_undo"] for each in tuneprof.apply(text)["changes"]] == [False, True, True]
    tuneprof("apply")
    tuneprof("verify")
    assert [name for name, _ in kernel.writes] == ["swappiness", "drop_caches", "modules_disabled"]
    assert list(moves(tuneprof("rollback"))) == ["vm.swappiness"]
    assert "until reboot" in tuneprof.error("off", exits=4)


def test_an_edit_goes_live_only_at_the_next_apply(tuneprof, host):
    tuneprof.apply(TWO.format(1, 50))
    host.profile("p", TWO.format(2, 50))
    tuneprof("verify")
    assert tuneprof("status")["changed_files"] == [str(host.path("/etc/tuneprof/profiles/p.conf"))]
    assert moves(tuneprof("apply")) == {"vm.swappiness": ("1", "2")}
    assert tuneprof("status")["changed_files"] == []


def test_apply_does_not_fight_tuned(tuneprof, host):
    host["/run/tuned/tuned.pid"] = 9
    host["/proc/9/comm"] = host["/etc/tuned/active_profile"] = "tuned"
    assert "systemctl disable --now tuned" in tuneprof.error("apply", "jvm")
    assert host["vm.swappiness"] == "60"
    tuneprof("apply", "jvm", "--force")
    assert host["vm.swappiness"] == "1"
