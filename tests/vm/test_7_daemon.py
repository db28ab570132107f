"""The service, under real systemd, udev, dbus-daemon and polkit."""

import json
import shutil
import time

import pytest

from tests.command import statuses
from tests.fakehost import THP
from tests.vm.guest_host import LUN_WWID, NOBODY, differences
from tests.vm.lab.deploy import deploy
from tests.vm.lab.image import GUEST_FILES

BUS = "org.tuneprof.Manager1 /org/tuneprof/Manager1 org.tuneprof.Manager1"
POOL = "/sys/devices/system/node/node1/hugepages/hugepages-2048kB/nr_hugepages"
GOVERNORS = "/sys/devices/system/cpu/cpufreq/policy[02]/scaling_governor"
LATENCY = "od -An -td4 -N4 /dev/cpu_dma_latency"
SERVER = """
    [sysctl]
    vm.swappiness = 1
    vm.vfs_cache_pressure = 50
    [vm]
    transparent_hugepages = never
    [hugepages]
    node1 = 20
    [cpu]
    governor = performance
    force_latency = 7
    [irq]
    of = net:e*
    affinity = node1
    [multipath]
    path_selector = queue-length
    [disk]
    kind = hdd, multipath
    readahead = 16
"""


@pytest.fixture(scope="module", autouse=True)
def installed(booted):
    booted.sh("echo manual > /etc/tuned/profile_mode; : > /etc/tuned/active_profile")
    booted.sh("systemctl start tuned")
    assert "tuneprof migrate" in booted.tuneprof("install", exits=2)["error"]["message"]
    booted.sh("systemctl stop tuned; make -C /usr/src/tuneprof install")
    booted.baseline = None
    yield
    booted.sh("make -C /usr/src/tuneprof uninstall; rm -rf /var/lib/tuneprof")
    assert booted.sh("systemctl list-unit-files --no-legend 'tuneprof*'", exits=None) == ""
    booted.baseline = None
    deploy(booted.machine)


def call(guest, words, prefix="", exits=0):
    output = guest.sh(f"{prefix} busctl --json=short --timeout=120 call {BUS} {words}", exits)
    return json.loads(output)["data"] if output and not exits else output


def bus_property(guest, name):
    return json.loads(guest.sh(f"busctl --json=short get-property {BUS} {name}"))["data"]


def configure(guest, text):
    guest.afterwards("systemctl reload tuneprof")
    guest.put("/etc/tuneprof/tuneprof.conf", text)
    guest.sh("systemctl reload tuneprof")


def main_pid(guest):
    return guest.sh("systemctl show -P MainPID tuneprof")


def wait_until_idle(guest):
    """No worker, three times running."""
    busy = "for n in 1 2 3; do pgrep -f 'daemon.[w]orker' && exit; sleep 0.7; done"
    guest.wait_for(lambda: guest.sh(busy) == "")


def records(guest, match):
    lines = guest.sh(f"journalctl --sync; journalctl -q -o json -u tuneprof {match}").splitlines()
    return [json.loads(line) for line in lines]


def test_the_units_are_clean(guest):
    assert guest.sh("systemd-analyze verify tuneprof.service tuneprof-boot.service") == ""
    assert guest.sh("systemctl is-enabled tuneprof tuneprof-boot").split() == ["enabled"] * 2


def test_the_daemon_sees_the_command_and_its_restarts_write_nothing(guest):
    guest.apply(SERVER)
    assert (bus_property(guest, "Profiles"), guest.sh(LATENCY)) == (["p"], "7")
    wait_until_idle(guest)
    assert guest.sh("systemctl show -P StatusText tuneprof") == "Active: p"
    (logged,) = records(guest, "TUNEPROF_NAME=vm.vfs_cache_pressure")
    assert (logged["TUNEPROF_BEFORE"], logged["TUNEPROF_AFTER"]) == ("100", "50")

    guest["vm.swappiness"] = 60  # drift, which a restart must not repair
    guest.afterwards("systemctl stop trace; rm /tmp/trace")
    guest.sh("systemd-run -q -u trace strace -f -qq -y -e trace=write -o /tmp/trace -p 1; sleep 2")
    guest.sh("systemctl restart tuneprof")
    assert guest.sh(LATENCY) == "7"
    killed = main_pid(guest)
    assert guest.sh(f"kill -KILL {killed}; sleep 0.05; {LATENCY}") == "7"
    guest.wait_for(
        lambda: (
            guest.sh("systemctl is-active tuneprof", None) == "active" and main_pid(guest) != killed
        )
    )
    assert guest.sh(LATENCY) == "7"
    guest.sh("systemctl stop tuneprof")
    assert statuses(guest.tuneprof("verify", exits=1))["cpu:force_latency"] == "pending"
    guest.sh("systemctl start tuneprof; systemctl stop trace")
    traced = guest.sh("cat /tmp/trace")
    assert "cpu_dma_latency" in traced  # the trace does see the daemon
    written = [
        line
        for line in traced.splitlines()
        if "</sys/" in line or "</proc/sys/" in line or "</proc/irq/" in line
    ]
    assert [line for line in written if "/sys/fs/cgroup" not in line] == []
    assert (guest.sh(LATENCY), guest["vm.swappiness"]) == ("7", "60")
    guest.tuneprof("off")
    assert guest.sh(LATENCY) == "2000000000"


@pytest.mark.exhaustive
def test_idle_it_does_not_wake(guest):
    guest.tuneprof("apply", "postgresql")
    wait_until_idle(guest)
    count = (
        f"awk '/ctxt_switches/ {{n += $2}} END {{print n}}' /proc/{main_pid(guest)}/task/*/status"
    )
    before, after = guest.sh(f"{count}; sleep 30; {count}").split()
    print("context switches in 30 s:", int(after) - int(before))
    assert int(after) - int(before) <= 4


@pytest.mark.exhaustive
def test_fifty_disks_a_late_mount_and_lost_events(guest):
    guest.afterwards("umount /mnt; udevadm settle; modprobe -r scsi_debug null_blk; udevadm settle")
    guest.apply("""
        [disk]
        devices = sd* nullb*
        readahead = 64
        [disk.late]
        mount = /mnt
        kind = ssd
        nomerges = 2
    """)
    wait_until_idle(guest)
    guest.sh("modprobe scsi_debug max_luns=50 dev_size_mb=8")
    added = "/sys/bus/pseudo/devices/*/host*/target*/*/block/*"
    guest.wait_for(lambda: guest[f"{added}/queue/read_ahead_kb"].split() == ["64"] * 50)
    disk = guest.sh(f"udevadm settle; ls -d {added} | head -1 | xargs basename")
    guest.sh(f"mkfs.ext4 -q /dev/{disk}; udevadm settle")
    wait_until_idle(guest)
    guest.sh(f"mount /dev/{disk} /mnt")
    guest.wait_for(lambda: guest.queue(disk, "nomerges") == "2")

    # While the daemon is frozen, its socket fills before the disks that matter arrive.
    wait_until_idle(guest)
    pid = main_pid(guest)
    shutil.copy(GUEST_FILES / "squeeze.py", guest.machine.io)
    print("the socket held", guest.sh(f"python3 /io/squeeze.py {pid}"))
    guest.afterwards("systemctl restart tuneprof")
    flood = "for n in $(seq 60); do echo change > /sys/devices/system/cpu/cpu0/uevent; done"
    guest.sh(f"kill -STOP {pid}; {flood}; udevadm settle")
    guest.sh(f"modprobe null_blk nr_devices=2; udevadm settle; kill -CONT {pid}")
    guest.wait_for(lambda: guest["/sys/block/nullb?/queue/read_ahead_kb"] == "64 64")
    assert records(guest, "-g 'events were lost'")
    assert main_pid(guest) == pid


def swap_interrupt_numbers(guest):
    """Rebind the NIC and the NVMe controller in the other order."""
    nic, nvme = (
        guest.sh(f"basename $(realpath {path})")
        for path in (f"/sys/class/net/{guest.nic}/device/..", "/sys/class/nvme/nvme0/device")
    )
    before = list(guest.nic_affinities())
    drivers = [("virtio-pci", nic), ("nvme", nvme)]
    for order in (drivers, drivers[::-1]):
        for verb in ("unbind", "bind"):
            for driver, address in order:
                guest.sh(f"echo {address} > /sys/bus/pci/drivers/{driver}/{verb}; udevadm settle")
        if list(guest.nic_affinities()) != before:
            break
    assert list(guest.nic_affinities()) != before
    guest.baseline = None


@pytest.mark.exhaustive
def test_paths_cpus_and_nics_that_come_back_are_tuned(guest):
    guest.apply(SERVER + "    queue_depth = 8")
    guest.machine.qmp("device_del", id="lun1")
    slaves = f"/sys/block/{guest.map}/slaves/*/device/queue_depth"
    guest.wait_for(lambda: guest.sh(f"dmsetup deps {LUN_WWID}").startswith("1 "))
    path = {"bus": "hba1.0", "drive": "path1", "serial": "LUN1", "wwn": "0x5000c50000000001"}
    assert "return" in guest.machine.qmp("device_add", driver="scsi-hd", id="lun1", **path)
    guest.wait_for(
        lambda: (
            guest.sh(f"cat {slaves} /sys/block/{guest.map}/queue/read_ahead_kb", None).split()
            == ["8", "8", "16"]
        )
    )

    guest.sh("chcpu -d 2,3")
    guest.apply(SERVER.replace("performance", "powersave"))
    guest.sh("chcpu -e 2,3")
    guest.wait_for(lambda: guest[GOVERNORS] == "powersave powersave")
    guest.wait_for(lambda: set(guest.nic_affinities().values()) == {"2-3"})

    swap_interrupt_numbers(guest)
    guest.wait_for(lambda: set(guest.nic_affinities().values()) == {"2-3"})
    wait_until_idle(guest)
    guest.tuneprof("verify")
    guest.tuneprof("off")
    assert (set(guest.nic_affinities().values()), guest[GOVERNORS]) == (
        {"0-3"},
        "schedutil schedutil",
    )
    guest.find_devices()


def test_anyone_may_read_and_polkit_says_who_may_write(guest):
    guest.profile("p", "[sysctl]\nvm.swappiness = 1")
    assert ["p", "", False] in call(guest, "List", NOBODY)[0]
    assert call(guest, "Plan 'asa{sv}' 1 p 0", NOBODY)[0][0][3:6] == ["vm.swappiness", "60", "1"]
    assert call(guest, "Verify 'asa{sv}' 1 p 0", NOBODY)[0] is False
    assert "only root" in call(guest, "Apply 'asa{sv}' 1 p 0", NOBODY, exits=1)
    assert "not a profile name" in call(
        guest, "Apply 'asa{sv}' 1 /etc/tuneprof/profiles/p.conf 0", exits=1
    )
    assert "not an option" in call(guest, "Off 'a{sv}' 1 x b true", exits=1)
    assert guest["vm.swappiness"] == "60"

    guest.afterwards("systemctl unmask --runtime polkit; systemctl stop polkit")
    guest.put("/etc/polkit-1/rules.d/10-test.rules", """
        polkit.addRule(function (action, subject) {
            if (action.id == "org.tuneprof.off") polkit.spawn(["sleep", "9"]);
            if (action.id == "org.tuneprof.apply" && subject.user == "nobody") return "yes";
        });
    """)  # fmt: skip
    guest.sh("systemctl restart polkit")
    call(guest, "Apply 'asa{sv}' 1 p 0", NOBODY)
    assert guest["vm.swappiness"] == "1"
    assert call(guest, "History u 1", NOBODY)[0][0][2:4] == ["nobody by D-Bus", "apply p"]
    # While polkit ponders one caller, and an apply waits for the lock, others are still served.
    guest.sh(f"""
        {NOBODY} busctl call {BUS} Off 'a{{sv}}' 0 &>/dev/null & undecided=$!
        flock /var/lib/tuneprof/lock sleep 9 & sleep 0.5
        busctl call {BUS} Apply 'asa{{sv}}' 1 p 0 &>/dev/null & slow=$!
        sleep 0.5; busctl call {BUS} List >/dev/null &&
            kill -0 $undecided && kill -0 $slow && ! wait $undecided && wait $slow
    """)
    guest.sh("systemctl mask -q --runtime --now polkit")
    assert "could not be checked" in call(guest, "Apply 'asa{sv}' 1 p 0", NOBODY, exits=1)
    call(guest, "Rollback 'sa{sv}' '' 0")
    assert (guest["vm.swappiness"], bus_property(guest, "Overrides")) == (
        "60",
        {"vm.swappiness": ""},
    )
    assert ".Profiles" in guest.sh(f"busctl introspect {BUS}")


def test_the_bus_aims_an_undo_and_repairs(guest):
    guest.profile("b", "[sysctl]\nvm.vfs_cache_pressure = 50")
    guest.profile("a", "")
    guest.sh(r"printf '[sysctl]\nkernel.core_pattern = \351' > /etc/tuneprof/profiles/a.conf")
    first = guest.tuneprof("apply", "a")["transaction"]
    call(guest, "Apply 'asa{sv}' 0 1 add as 1 b")
    assert guest["vm.vfs_cache_pressure"] == "50"
    changes, _ = call(guest, f"Rollback 'sa{{sv}}' '' 2 to s {first} dry_run b true")
    assert ([each[3] for each in changes], guest["vm.vfs_cache_pressure"]) == (
        ["vm.vfs_cache_pressure"],
        "50",
    )
    call(guest, f"Rollback 'sa{{sv}}' {first + 1} 1 transaction b true")
    guest["kernel.core_pattern"] = "other"
    call(guest, "Repair 'sa{sv}' '' 0", NOBODY, exits=1)
    ((change,), _) = call(guest, "Repair 'sa{sv}' '' 0")
    assert (change[4:6], guest["vm.vfs_cache_pressure"]) == (["other", "\\xe9"], "100")
    (found,) = call(guest, "SearchHistory 'ua{sv}' 2 1 setting s kernel.core_pattern", NOBODY)
    assert [each[3] for each in found] == ["apply a", "repair"]
    assert call(guest, "Verify 'asa{sv}' 0 1 fail_on as 1 overrides")[0] is True


@pytest.mark.exhaustive
def test_drift_is_reported_once_and_repaired_on_request(guest):
    guest.afterwards("systemctl stop listen; rm /tmp/signals /var/tmp/tuneprof.prom")
    monitor = "dbus-monitor --system member=DriftDetected"
    guest.sh(f"systemd-run -q -u listen -p StandardOutput=file:/tmp/signals {monitor}")
    guest.apply("[sysctl]\nvm.swappiness = 1")
    configure(guest, "drift_interval = 1s\nmetrics_file = /var/tmp/tuneprof.prom")
    guest["vm.swappiness"] = 44
    guest.wait_for(lambda: bus_property(guest, "DriftedSettings") == ["vm.swappiness"])
    time.sleep(8)
    assert len(records(guest, "TUNEPROF_FOUND=44")) == 1
    assert (guest.sh("grep -c '\"44\"' /tmp/signals"), guest["vm.swappiness"]) == ("1", "44")
    assert 'tuneprof_settings{status="drift"} 1' in guest.sh("cat /var/tmp/tuneprof.prom")
    assert guest.sh("promtool check metrics < /var/tmp/tuneprof.prom") == ""
    configure(guest, "drift_interval = 1s\nrepair = true")
    for _ in range(2):
        guest["vm.swappiness"] = 45
        guest.wait_for(lambda: guest["vm.swappiness"] == "1")
    guest.wait_for(lambda: guest.sh("journalctl -q -u tuneprof -g 'backs off'", None))


@pytest.mark.exhaustive
def test_an_unconfirmed_apply_reverts_even_across_a_restart(guest):
    guest.apply("[sysctl]\nvm.swappiness = 1", "--confirm-within", "60s")
    call(guest, "Confirm")
    guest.apply("[sysctl]\nvm.swappiness = 2", "--confirm-within", "12s")
    assert (guest["vm.swappiness"], bus_property(guest, "AwaitingConfirmation")) == ("2", True)
    guest.sh("systemctl restart tuneprof")
    guest.wait_for(lambda: guest["vm.swappiness"] == "1")
    guest.sh("systemctl stop tuneprof")
    guest.tuneprof("apply", "jvm", "--confirm-within", "60s", exits=2)
    guest.sh("systemctl start tuneprof")


def test_later_processes_get_their_group_and_timestamping_is_held(guest):
    guest.afterwards("systemctl stop later")
    guest.apply("[scheduler]\ngroup.db = 0:f:10:2:^sleep 4242\n[rtentsk]")
    assert guest.sh("systemctl show -P NFileDescriptorStore tuneprof") == "1"
    wait_until_idle(guest)
    guest.sh("systemd-run -q -u later env sleep 4242")
    placement = "pid=$(systemctl show -P MainPID later); ps -o cls=,rtprio= $pid; taskset -cp $pid"
    guest.wait_for(lambda: guest.sh(placement).split()[:2] == ["FF", "10"])
    assert guest.sh(placement).endswith(": 1")
    guest.tuneprof("verify")
    guest.tuneprof("off")
    after = guest.sh(placement).split()
    assert (after[0], after[-1]) == ("TS", "0-3")


@pytest.mark.exhaustive
def test_twenty_commands_race_with_the_daemon(guest):
    guest.profile("a", "[sysctl]\nvm.swappiness = 1\n[disk]\nreadahead = 16")
    guest.profile("b", "[sysctl]\nvm.swappiness = 2\n[disk]\nreadahead = 32")
    codes = guest.sh(f"""
        for n in 1 2 3 4; do
            for words in 'apply a' 'apply b' off 'set vm.swappiness=3' rollback; do
                (tuneprof $words &>/dev/null; echo $?) &
            done
            echo add > /sys/block/{guest.hdd}/uevent
        done
        busctl --timeout=200 call {BUS} Apply 'asa{{sv}}' 1 a 0 >/dev/null; wait
    """).split()
    print("exit codes:", *sorted(codes))
    assert len(codes) == 20
    assert set(codes) <= {"0", "2", "5"}  # done, nothing to roll back, or busy
    wait_until_idle(guest)
    guest.tuneprof("apply", "b")
    guest.tuneprof("verify")


@pytest.mark.exhaustive
def test_reboots(guest):
    guest.put("/etc/systemd/system/witness.service", f"""
        [Service]
        Type=oneshot
        ExecStart=cat /proc/sys/vm/swappiness {POOL} {THP}/enabled
        StandardOutput=truncate:/run/witness
        [Install]
        WantedBy=multi-user.target
    """)  # fmt: skip
    guest.afterwards("systemctl disable -q witness")
    guest.sh("systemctl enable -q witness")
    guest.apply(SERVER)
    guest.tuneprof("rollback", "vm.vfs_cache_pressure")
    guest.tuneprof("set", f"{guest.hdd}:readahead=32")

    def check_tuned():
        print("the NIC's interrupts:", *guest.nic_affinities())
        print("the boot unit:", guest.sh("systemd-analyze blame | grep tuneprof-boot"))
        assert guest.sh("cat /run/witness").split() == ["1", "20", "always", "madvise", "[never]"]
        assert set(guest.nic_affinities().values()) == {"2-3"}
        assert [guest.queue(disk, "read_ahead_kb") for disk in (guest.hdd, guest.map)] == [
            "32",
            "16",
        ]
        assert (guest["vm.vfs_cache_pressure"], guest.sh(LATENCY)) == ("100", "7")
        assert "queue-length" in guest.sh("dmsetup table")
        guest.tuneprof("verify")

    print("the NIC's interrupts:", *guest.nic_affinities())
    guest.restart(guest.machine.reboot)
    check_tuned()
    guest.sh("sync")
    guest.tuneprof("apply", "jvm", "--confirm-within", "1h")
    guest.restart(guest.machine.powercut)
    check_tuned()
    guest.tuneprof("rollback", "vm.swappiness")
    assert guest["vm.swappiness"] == "60"
    guest.tuneprof("off")
    after_off = guest.state()

    guest.tuneprof("apply", "postgresql")
    guest.restart(lambda: guest.machine.reboot("tuneprof=off"))
    assert guest["vm.swappiness"] == "60"
    # An untuned boot is what `off` had given back, apart from names and numbers that move.
    moving = (
        "/sys/block/sd",
        "/proc/irq/",
        "/proc/sys/kernel/threads-max",
        "/proc/sys/user/",
        "/proc/sys/fs/",
        "/proc/sys/net/",
        "/proc/sys/vm/",
    )
    assert {
        name for name in differences(after_off, guest.state()) if not name.startswith(moving)
    } == set()
    assert after_off["/proc/sys/vm/min_free_kbytes"] == guest["vm.min_free_kbytes"]


def seconds_until_back(guest, apply, key):
    """From the apply's end, timed from outside: in the guest not even `cat` may be able to run."""

    def read():
        return guest.machine.ask(f"cat /proc/sys/{key}")

    before = read()
    guest.sh(f"{apply} &>/tmp/said", exits=None)
    start = time.monotonic()
    assert read() != before, guest.sh("cat /tmp/said")
    guest.wait_for(lambda: read() == before)
    return time.monotonic() - start


def is_sheltered(guest):
    process = f"/proc/{main_pid(guest)}"
    locked = int(guest.sh(f"grep VmLck {process}/status").split()[1])
    return locked > 0, guest[f"{process}/oom_score_adj"]


def test_a_host_that_can_start_no_program_is_reverted_at_the_deadline(guest):
    guest.apply("[sysctl]\nvm.swappiness = 1")
    guest.profile("bad", "[sysctl]\nvm.swappiness = 2\nvm.max_map_count = 10")
    guest.tuneprof("apply", "bad", "--confirm-within", "10s", exits=2)
    apply = "tuneprof apply bad --force --confirm-within 10s"
    seconds = seconds_until_back(guest, apply, "vm/max_map_count")
    print(f"reverted after {seconds:.1f} s, with 10 s to confirm")
    assert (seconds < 15, guest["vm.swappiness"]) == (True, "1")
    guest.wait_for(lambda: guest.tuneprof("status")["profiles"] == ["p"])
    guest.tuneprof("verify")
    assert is_sheltered(guest) == (False, "0")


@pytest.mark.exhaustive
def test_a_confirmed_apply_stays_and_a_killed_one_is_reverted(guest):
    guest.apply("[sysctl]\nvm.swappiness = 1", "--confirm-within", "30s")
    assert is_sheltered(guest) == (True, "-1000")
    guest.tuneprof("confirm")
    time.sleep(30)
    assert (guest["vm.swappiness"], is_sheltered(guest)) == ("1", (False, "0"))
    guest.profile("q", "[sysctl]\nvm.max_map_count = 70000\nvm.vfs_cache_pressure = 50")
    kill = "strace -qq -o /dev/null -P /proc/sys/vm/vfs_cache_pressure -e inject=write:signal=KILL"
    apply = f"{kill} tuneprof apply q --confirm-within 10s"
    assert seconds_until_back(guest, apply, "vm/max_map_count") < 15
    guest.wait_for(lambda: guest.tuneprof("status")["unfinished"] is None)
    guest.tuneprof("verify")


@pytest.mark.exhaustive
def test_a_host_that_is_starved_of_memory_is_reverted_at_the_deadline(guest):
    """The watcher may be killed for its memory, so the daemon's own record gives the time."""
    reserve = guest["vm.min_free_kbytes"]
    guest.profile("bad", "[sysctl]\nvm.min_free_kbytes = 5800M")
    guest.tuneprof("apply", "bad", exits=2)
    guest.sh("systemd-run --unit=starve tuneprof apply bad --force --confirm-within 20s")
    time.sleep(45)
    guest.wait_for(guest.machine.answers, 240)
    assert guest["vm.min_free_kbytes"] == reserve
    guest.wait_for(lambda: not guest.sh("tuneprof status | grep -E 'bad|Unfinished'", exits=None))
    record = guest.sh("journalctl -b -u tuneprof -o cat | grep 'put back at once' | tail -n 1")
    print(record, guest.sh("dmesg | grep -c 'Out of memory'", exits=None), "kills")
    assert float(record.partition(" s late")[0].split()[-1]) < 10
    guest.restart(guest.machine.reboot)


def test_no_user_can_crowd_root_out_and_jobs_end_with_their_caller(guest):
    guest.put("/tmp/flood.py", """
        import dbus, dbus.lowlevel, time
        bus, name = dbus.SystemBus(), "org.tuneprof.Manager1"
        for _ in range(100):
            call = dbus.lowlevel.MethodCallMessage(name, "/org/tuneprof/Manager1", name, "History")
            call.append(0, signature="u")
            bus.send_message(call)
        bus.flush()
        print(flush=True)
        time.sleep(300)
    """)  # fmt: skip
    guest.sh(f"""
        exec 3< <(exec {NOBODY} python3 /tmp/flood.py); flood=$!; read -u 3
        busctl --timeout=120 call {BUS} List >/dev/null; listed=$?
        kill $flood; sleep 4; ! pgrep -f 'tuneprof.daemon.worke[r]' && exit $listed
    """)


@pytest.mark.exhaustive
def test_tuning_that_stops_the_boot_is_left_out_after_resets_alone(guest):
    machine = guest.machine
    guest.apply("[sysctl]\nvm.swappiness = 1")
    guest.restart(machine.reboot)
    guest.wait_for(
        lambda: guest.sh("systemctl is-active tuneprof-booted", exits=None) == "inactive"
    )
    guest.profile("bad", "[sysctl]\nvm.max_map_count = 10")
    guest.sh("sync; tuneprof apply bad --force; echo 65530 > /proc/sys/vm/max_map_count; sync")
    assert guest.tuneprof("status")["profiles"] == ["bad"]
    for _ in range(2):
        # The last unit of a boot. The target before it is reached though nothing could start.
        machine.powercut_until_console_says("Record Runlevel Change in UTMP")
        assert not machine.answers()
    guest.restart(machine.powercut)
    assert (guest["vm.max_map_count"], guest["vm.swappiness"]) == ("65530", "1")
    assert "did not complete" in guest.tuneprof("status")["fallback"]
    assert guest.tuneprof("verify", exits=1)["failed_on"] == ["fallback"]
    guest.wait_for(lambda: "fell back" in guest.sh("journalctl -b -u tuneprof -p err"))
