"""Events, from sightings such as the daemon leaves. The daemon itself runs only in the guest."""

import json
import time

import pytest

from tests.fakehost import path_of
from tuneprof import paths, times
from tuneprof.daemon.observed_file import ObservedFile
from tuneprof.daemon.worker import answer
from tuneprof.engine.context import Context
from tuneprof.host import observed_writes, open_host
from tuneprof.host.observed_writes import ForeignWriter, ObservedWrite
from tuneprof.journal import drift_log

ALICE = ForeignWriter(7, "/usr/bin/tee", "tee --secret=hunter2", "session-3.scope", "root", "alice")
UDEV = ForeignWriter(8, "/usr/bin/udevadm", "", "systemd-udevd.service", "root", None)
SDA = "/sys/block/sda/queue"


@pytest.fixture
def write(tuneprof, host):
    tuneprof.apply("[sysctl]\nvm.swappiness = 1\nvm.dirty_bytes = 64M\n[disk]\nnr_requests = 64")

    def seen(name, value, writer=ALICE, **fields):
        host[name] = value
        path = "/" + str(host.path(path_of(name)).resolve().relative_to(host.root.resolve()))
        after = len(tuneprof("history")["transactions"])
        boot_id, id = host["kernel.random.boot_id"], str(time.time_ns())
        row = ObservedWrite(
            id, boot_id, time.time(), after, path, f"{value}\n", 1, writer
        )._replace(**fields)
        with host.path(observed_writes.PATH).open("a") as file:
            file.write(json.dumps(row) + "\n")

    return seen


def events(tuneprof, *words):
    found = tuneprof("drift", *words)["events"]
    return [(e["name"], e["old"], e["new"], e["writer"] and e["writer"]["pid"]) for e in found]


def test_a_change_that_was_put_back_is_listed_once_and_for_good(tuneprof, host, write):
    write("vm.swappiness", 44)
    write("vm.swappiness", 1, UDEV)
    both = [("vm.swappiness", "1", "44", 7), ("vm.swappiness", "44", "1", 8)]
    assert events(tuneprof) == events(tuneprof) == both
    host.path(observed_writes.PATH).unlink()
    host.reboot({"vm.swappiness": "60"})
    tuneprof("boot")
    assert events(tuneprof) == both


def test_a_difference_with_no_sighting_has_no_writer_but_an_interval(tuneprof, host, write):
    write("vm.swappiness", 44)
    assert len(events(tuneprof)) == 1
    host["vm.swappiness"] = 45
    assert tuneprof("verify", exits=1)["settings"][0]["writer"] is None
    assert events(tuneprof)[1:] == events(tuneprof)[1:] == [("vm.swappiness", "44", "45", None)]
    last = tuneprof("drift")["events"][-1]
    assert last["since"] <= last["time"]
    assert "an unknown writer, between 20" in tuneprof.text("drift").out


def test_an_earlier_writer_is_not_blamed_for_the_same_value_after_a_repair(tuneprof, host, write):
    write("vm.swappiness", 44)
    tuneprof("repair")
    assert events(tuneprof) == [("vm.swappiness", "1", "44", 7)]
    host["vm.swappiness"] = 44
    assert tuneprof("verify", exits=1)["settings"][0]["writer"] is None
    assert events(tuneprof)[1:] == [("vm.swappiness", "1", "44", None)]


def test_our_own_changes_are_no_events(tuneprof, write):
    tuneprof("set", "vm.swappiness=5")
    tuneprof("rollback")
    assert events(tuneprof, "--all") == []


def test_verify_explain_and_the_daemon_name_the_writer_but_not_its_command(tuneprof, host, write):
    write("vm.swappiness", 44)
    checked = answer(
        Context(open_host(str(host.root))), "check", {"spare": [], "after_writes": True}
    )
    for text in (
        tuneprof.text("verify", exits=1).out,
        tuneprof.text("verify", "--nagios", exits=2).out,
        tuneprof.text("explain", "vm.swappiness").out,
        checked["drifted"][0]["note"],
        host.path(paths.DRIFT_PUBLIC).read_text(),
    ):
        assert "/usr/bin/tee" in text and "alice" in text and "hunter2" not in text
    assert "hunter2" in tuneprof.text("drift").out
    assert host.path(paths.DRIFT_PRIVATE).stat().st_mode & 0o077 == 0


def test_unmanaged_tunables_need_all_and_no_full_check(tuneprof, host, write):
    write("net.core.somaxconn", 9)
    checked = answer(
        Context(open_host(str(host.root))), "check", {"spare": [], "after_writes": True}
    )
    assert (checked["drifted"], checked["idle_paths"]) == (None, ["/proc/sys/net/core/somaxconn"])
    write("net.core.somaxconn", 10, is_unmanaged=True)
    assert events(tuneprof) == []
    assert [each[1:3] for each in events(tuneprof, "--all", "net.*")] == [(None, "9"), ("9", "10")]
    assert events(tuneprof, "--all", "vm.swappiness") == []


def test_a_file_that_is_managed_by_now_is_not_called_idle(tuneprof, host, write):
    write("net.core.somaxconn", 9000, is_unmanaged=True)
    tuneprof("set", "net.core.somaxconn=8000")
    checked = answer(
        Context(open_host(str(host.root))), "check", {"spare": [], "after_writes": True}
    )
    assert checked["idle_paths"] == [] and events(tuneprof) == []


def test_a_twin_and_a_side_effect_are_their_causes_writers(tuneprof, host, write):
    host["vm.dirty_bytes"] = 0
    write("vm.dirty_ratio", 30)
    host[f"{SDA}/nr_requests"] = 256
    write(f"{SDA}/scheduler", "none [mq-deadline]")
    assert events(tuneprof) == [
        ("vm.dirty_bytes", "67108864", "30%", 7),
        ("sda:nr_requests", "64", "256", 7),
    ]


@pytest.mark.parametrize(
    ("writer", "path", "text"),
    [
        (UDEV, "/etc/udev/rules.d/1.rules", 'KERNEL=="sda", ATTR{queue/nr_requests}="32"'),
        (
            UDEV._replace(program="/bin/systemd-tmpfiles"),
            "/etc/tmpfiles.d/a.conf",
            f"w {SDA}/nr_requests - - - - 32",
        ),
        (
            ALICE._replace(started_by=("/usr/sbin/crond",)),
            "/etc/cron.d/a",
            f"* * * * * root echo 32 >{SDA}/nr_requests",
        ),
    ],
)
def test_the_line_that_holds_the_value_is_named_only_for_its_reader(
    tuneprof, host, write, writer, path, text
):
    host[path] = f"# tuning\n{text}"
    for each, value in ((writer, 32), (writer, 16), (ALICE, 32)):
        write(f"{SDA}/nr_requests", value, each)
    assert [each["origin"] for each in tuneprof("drift")["events"]] == [f"{path}:2", None, None]


def test_a_storm_cannot_push_other_events_out(tuneprof, host, write):
    write("vm.swappiness", 44)
    write(f"{SDA}/nr_requests", 32)
    row = host.path(observed_writes.PATH).read_text().splitlines()[-1]
    with host.path(observed_writes.PATH).open("a") as file:
        file.write(f"{row}\n" * 300 + row[:40])
    names = [each[0] for each in events(tuneprof)]
    assert (names[0], len(names)) == ("vm.swappiness", 1 + drift_log.MOST_OF_ONE)


def test_a_damaged_log_is_reported_and_verify_goes_on(tuneprof, host, write):
    host[paths.DRIFT_PRIVATE] = "[1, [["
    write("vm.swappiness", 44)
    assert "tee" in tuneprof("verify", exits=1)["settings"][0]["writer"]
    assert "cannot be read" in tuneprof("drift")["warnings"][0]["message"]


def test_since_and_bad_input(tuneprof, write):
    write("vm.swappiness", 44, time=time.time() - 7200)
    assert len(events(tuneprof, "--since", "3h ago")) == 1
    assert events(tuneprof, "--since", "1h ago") == []
    assert "did you mean vm.swappiness" in tuneprof.error("drift", "vm.swapiness")


@pytest.mark.parametrize(("boot_id", "is_kept"), [("boot-0", 0), ("boot-1", 1), ("boot-2", 0)])
def test_the_values_last_seen_count_for_one_boot(tuneprof, host, write, boot_id, is_kept):
    write("vm.swappiness", 5)
    tuneprof("drift")
    host["kernel.random.boot_id"] = boot_id
    log = drift_log.read(open_host(str(host.root)))
    assert (len(log.events), len(log.seen)) == (1, is_kept)


@pytest.fixture
def noted(host):
    return ObservedFile(lambda reason: None, str(host.path(observed_writes.PATH)))


def gaps(tuneprof, *words):
    return [tuple(gap.values()) for gap in tuneprof("drift", *words)["gaps"]]


def test_a_storm_of_losses_is_one_gap_that_is_kept_and_public(tuneprof, host, write, noted):
    start = time.time() - 7200
    for second in range(3):
        noted.lose(start + second, start + second + 1, "it overflowed")
    one = [(times.stored(start), times.stored(start + 3), "it overflowed")]
    assert gaps(tuneprof) == gaps(tuneprof) == one
    host.path(observed_writes.PATH).unlink()
    host.path(paths.DRIFT_PRIVATE).unlink()
    host.reboot({})
    assert (gaps(tuneprof, "--since", "3h"), gaps(tuneprof, "--since", "1h")) == (one, [])
    printed = tuneprof.text("drift", "vm.swappiness").out
    assert "it overflowed, so events may be missing" in printed and "and 1 gap." in printed


def test_a_writer_is_not_blamed_for_a_value_read_while_writes_were_lost(tuneprof, write, noted):
    start = time.time() - 1
    write("vm.swappiness", 44)
    noted.lose(start, time.time(), "it overflowed")
    assert events(tuneprof) == [
        ("vm.swappiness", "1", None, 7),
        ("vm.swappiness", None, "44", None),
    ]
    assert tuneprof("verify", exits=1)["settings"][0]["writer"] is None


def test_writes_for_which_there_was_no_room_become_a_gap(tuneprof, host, write, noted, monkeypatch):
    now = time.time()
    seen = ObservedWrite("a", "boot-1", now, 1, "/proc/sys/net/core/somaxconn", "9\n", 1, ALICE)
    monkeypatch.setattr(observed_writes, "LARGEST", 10)
    noted.add([seen], now - 9)
    noted.add([seen._replace(id="b")], now - 5)
    noted.add([seen._replace(id="c")], now - 1)
    noted.forget_up_to("a")
    ((since, _, reason),) = gaps(tuneprof)
    assert since == times.stored(now - 5) and "no room" in reason


def test_too_many_gaps_are_joined_and_none_is_forgotten():
    kept = ()
    for second in range(0, 4000, 4):
        gap = drift_log.Gap(times.stored(second), times.stored(second + 1), "why")
        kept = drift_log.with_gap(kept, gap)
    assert (len(kept), kept[0].since, kept[-1]) == (drift_log.MOST_GAPS, times.stored(0), gap)


def test_a_log_of_format_1_opens_and_gains_gaps(tuneprof, host, write, noted):
    event = ["2026-03-01T14:05:11Z", "sysctl:vm.swappiness", "vm.swappiness", "1", "4", "1", "4"]
    host[paths.DRIFT_PRIVATE] = json.dumps([1, [[*event, True, None]], "boot-0", {}, ""])
    noted.lose(1, 2, "why")
    assert (len(gaps(tuneprof)), events(tuneprof)) == (1, [("vm.swappiness", "1", "4", None)])


def test_a_write_that_was_accepted_before_the_daemon_looked_keeps_its_old_value(tuneprof, write):
    write("vm.swappiness", 44)
    tuneprof("accept", "vm.swappiness", "-m", "why")
    assert events(tuneprof) == [("vm.swappiness", "1", "44", 7)]
