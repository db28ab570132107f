"""The CPUs that irqbalance keeps free, and the arguments that the host gives it."""

import pytest

from tests.command import statuses
from tests.plugins.test_irq import CPU, add_nic
from tuneprof.host.snapshot import SnapshotHost

VARIABLES = "/etc/tuneprof/irqbalance.env"
DROP_INS = "/etc/systemd/system/irqbalance.service.d"
BANS = "/run/tuneprof/irqbalance.env"
MASK, LIST = "IRQBALANCE_BANNED_CPUS", "IRQBALANCE_BANNED_CPULIST"


@pytest.fixture(autouse=True)
def isolated(host):
    host[f"{CPU}/online"] = host[f"{CPU}/present"] = "0-39"
    host[f"{CPU}/isolated"], host[f"{CPU}/nohz_full"] = "4-7", "(null)"


def variables(host):
    return dict(line.split("=") for line in host.path(VARIABLES).read_text().splitlines()[1:])


def note(tuneprof, name, status):
    (setting,) = (s for s in tuneprof("verify", exits=1)["settings"] if s["name"] == name)
    assert setting["status"] == status
    return setting["note"]


@pytest.mark.parametrize(
    ("value", "is_tuned", "listed", "mask"),
    [
        ("10", False, "4-7,10", "000004f0"),
        ("33", False, "4-7,33", "00000002,000000f0"),
        ("none", False, "", "00000000"),
        ("10", True, "10", "00000400"),
    ],
)
def test_both_of_its_spellings_get_the_cpus(tuneprof, host, value, is_tuned, listed, mask):
    tuneprof("apply", host.profile("p", f"[irqbalance]\nbanned_cpus = {value}", tuned=is_tuned))
    assert variables(host) == {MASK: mask, LIST: listed}
    assert tuneprof("verify")["settings"][0]["found"] == (listed or "none")
    tuneprof("off")
    assert not host.path(VARIABLES).exists()


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (f"{CPU}/nohz_full", "2"),
        ("/etc/sysconfig/irqbalance", f"{LIST}=2"),
        (f"{DROP_INS}/override.conf", f'[Service]\nEnvironment=A=b "{MASK}=4"'),
    ],
)
def test_what_was_kept_free_stays_so(tuneprof, host, path, text):
    host[path] = text
    tuneprof("set", "irqbalance:banned_cpus=10")
    assert variables(host)[LIST] == "2,4-7,10"


@pytest.mark.parametrize("layers", [("ban", "isolate"), ("isolate", "ban")])
def test_the_list_and_the_isolated_cores_of_another_layer_add_up(tuneprof, host, layers):
    host["/proc/77/comm"] = "irqbalance"
    host.profile("ban", "[irqbalance]\nbanned_cpus = 10")
    host.profile("isolate", "[scheduler]\nisolated_cores = 12")
    tuneprof("apply", *layers)
    assert variables(host)[LIST] == "4-7,10,12"


@pytest.mark.parametrize(("program", "exits"), [(MASK, 1), (f"{MASK} {LIST}", 0)])
def test_a_list_without_a_mask_is_drift_for_a_version_that_reads_none(
    tuneprof, host, program, exits
):
    tuneprof.apply("[irqbalance]\nbanned_cpus = 10")
    host[VARIABLES], host["/usr/sbin/irqbalance"] = f"{MASK}=\n{LIST}=4-7,10", program
    tuneprof("verify", exits=exits)
    tuneprof("repair")
    tuneprof("verify")


def test_a_lost_drop_in_is_drift(tuneprof, host):
    tuneprof.apply("[irqbalance]\nbanned_cpus = 10")
    host.path(f"{DROP_INS}/zz-tuneprof-cpus.conf").unlink()
    assert "zz-tuneprof-cpus.conf" in note(tuneprof, "irqbalance:banned_cpus", "drift")
    tuneprof("repair")
    tuneprof("verify")


@pytest.mark.parametrize(
    ("cgroup", "status"), [("system.slice/irqbalance.service", "drift"), ("user.slice", "pending")]
)
def test_the_running_daemon_must_have_them(tuneprof, host, monkeypatch, cgroup, status):
    tuneprof.apply("[irqbalance]\nbanned_cpus = 10")
    monkeypatch.setattr(SnapshotHost, "runs_programs", True)
    host["/proc/77/comm"], host["/proc/77/cgroup"] = "irqbalance", f"0::/{cgroup}"
    host["/proc/77/environ"] = "A=b\0"
    assert statuses(tuneprof("verify", exits=1)) == {"irqbalance:banned_cpus": status}
    host["/proc/77/environ"] = f"A=b\0{MASK}=000004f0\0"
    tuneprof("verify")


@pytest.mark.parametrize(
    "files",
    [
        {"/etc/default/irqbalance": 'IRQBALANCE_ARGS="-t 5"'},
        {f"{DROP_INS}/override.conf": '[Service]\nEnvironment="IRQBALANCE_ARGS=-t 5"'},
        {f"{DROP_INS}/10-site.conf": "EnvironmentFile=-/etc/a", "/etc/a": "IRQBALANCE_ARGS=-t 5"},
    ],
)
def test_an_edit_of_its_arguments_is_not_masked_by_the_bans(tuneprof, host, files):
    host.numa()
    add_nic(host, "eth1", 5, 40, 1)
    host["/proc/77/comm"] = "irqbalance"
    tuneprof.apply("[irq]\ndevices = irq40\naffinity = 1")
    for path, text in files.items():
        host[path] = text
    assert "IRQBALANCE_ARGS" in note(tuneprof, "irqbalance:banned", "drift")
    tuneprof("repair")
    assert host[BANS].endswith('IRQBALANCE_ARGS="-t 5 --banirq=040"')
    tuneprof("verify")
