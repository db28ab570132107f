"""SMT and the P-state driver's mode, where they meet the settings of single CPUs."""

import itertools

import pytest

from tests import fakesysfs
from tests.command import moves, statuses, unnamed_failures
from tests.fakecpufreq import CPU, POLICIES, PREFERENCE, Switchable, Threads
from tests.fakekernel import Killed
from tests.fakesysfs import WORKQUEUES
from tests.plugins.test_scheduler import thread
from tuneprof import cpulist
from tuneprof.host.snapshot import SnapshotHost

NO_SMT, FAST = "[cpu]\nsmt = off\n", "[cpu.g]\ngovernor = performance\n"
PINNED = "[irq]\ndevices = irq41\naffinity = 3\n"
PASSIVE = "[cpu]\npstate_mode = passive\n"


@pytest.fixture
def threads(kernel):
    fakesysfs.install(kernel)
    return Threads(kernel)


@pytest.fixture
def driver(kernel):
    return Switchable(kernel)


def governors(host, count=8):
    return [host[f"{CPU}/cpufreq/policy{number}/scaling_governor"] for number in range(count)]


def skipped(document):
    return {each["name"]: each["status"] for each in document["skipped"]}


def reachable(host, kernel):
    """The state, without what it says of offline CPUs."""
    state = {k: v for k, v in host.state().items() if k.rpartition("/")[0] not in kernel.busy}
    online = cpulist.parse(state[f"{CPU}/online"])
    return state | {irq: cpulist.parse(state[irq]) & online for irq in Threads.IRQS if irq in state}


def check_histories(tuneprof, host, kernel, texts):
    """Each profile ends the same after any other, `verify` agrees, and `off` restores it all."""
    untuned, alone = host.state(), {}
    for first, second in [(text, text) for text in texts] + list(itertools.permutations(texts, 2)):
        tuneprof.apply(first)
        result = tuneprof.apply(second)
        assert unnamed_failures(result, tuneprof("verify")) == []
        assert reachable(host, kernel) == alone.setdefault(second, reachable(host, kernel)), first
        tuneprof("off")
        assert host.state() == untuned, (first, second)


def test_no_history_of_smt_matters(tuneprof, host, kernel, threads):
    check_histories(tuneprof, host, kernel, [NO_SMT, FAST + PINNED, NO_SMT + FAST + PINNED])


def test_no_history_of_modes_matters(tuneprof, host, kernel, driver):
    texts = [
        PASSIVE,
        PASSIVE + FAST + "max_freq = 2GHz",
        f"[cpu]\n{PREFERENCE} = power\nmax_perf_pct = 80",
        FAST,
    ]
    check_histories(tuneprof, host, kernel, texts)


def test_cpus_stop_last_and_start_first(tuneprof, kernel, threads):
    planned, applied = tuneprof.plan(NO_SMT + FAST), tuneprof.apply(NO_SMT + FAST)
    assert (moves(planned), skipped(planned)) == (moves(applied), skipped(applied))
    assert list(moves(applied)) == [*(f"policy{n}:governor" for n in (0, 2, 4, 6)), "cpu:smt"]
    assert applied["changes"][-1]["hard_to_undo"]
    tuneprof("set", "vm.swappiness=1")
    assert skipped(tuneprof("set", "cpu:smt=on", "--dry-run"))["policy1:governor"] == "pending"
    kernel.writes.clear()
    assert tuneprof("off")["skipped"] == []
    assert kernel.writes[0] == ("control", "on")


@pytest.mark.parametrize("undo", [("rollback",), ("rollback", "--transaction")])
def test_cpus_get_their_originals_back_before_they_stop(tuneprof, host, threads, undo):
    tuneprof.apply(FAST)
    tuneprof("set", "cpu:smt=off")
    assert governors(host) == ["performance", "powersave"] * 4
    tuneprof(*undo)
    assert governors(host) == ["performance"] * 8
    tuneprof("verify")


@pytest.mark.parametrize("undo", [("unset", "cpu:smt"), ("rollback", "cpu:smt")])
def test_cpus_that_start_get_the_settings_that_they_missed(tuneprof, host, threads, undo):
    tuneprof("set", "cpu:smt=off")
    applied = tuneprof.apply(FAST + PINNED + "[scheduler]\nworkqueue_cpus = 5")
    assert {"policy1:governor", "irq41:affinity", "scheduler:workqueue_cpus"} < {*skipped(applied)}
    tuneprof(*undo)
    assert governors(host) == ["performance"] * 8
    assert [host[path] for path in (*threads.IRQS, WORKQUEUES)] == ["1", "3", "20"]


def test_cpus_that_start_get_the_originals_that_they_are_owed(tuneprof, host, kernel, threads):
    tuneprof.apply(FAST)
    kernel.accepts(threads.CONTROL, "off")
    tuneprof.apply("[sysctl]\nvm.swappiness = 1", exits=4)
    tuneprof("set", "cpu:smt=on")
    assert governors(host) == ["powersave"] * 8


@pytest.mark.parametrize(
    ("cpu", "is_early", "online"), [(3, True, "0-2,4-7"), (2, False, "0-1,3-7")]
)
def test_a_cpu_that_someone_has_stopped_stays_so(
    tuneprof, host, kernel, threads, cpu, is_early, online
):
    kernel.accepts(f"{CPU}/cpu{cpu}/online", int(not is_early))
    tuneprof.apply(NO_SMT)
    kernel.accepts(f"{CPU}/cpu{cpu}/online", 0)
    tuneprof("off")
    assert host[f"{CPU}/online"] == online


def test_an_interrupt_that_its_driver_spreads_anew_comes_back(tuneprof, host, kernel, threads):
    host[threads.IRQS[1]] = "2"
    kernel.resets["control"] = {threads.IRQS[1]: "0-7"}
    tuneprof.apply(NO_SMT)
    tuneprof("off")
    assert host[threads.IRQS[1]] == "2"


def test_a_crash_after_smt_went_off_is_undone(tuneprof, host, kernel, threads):
    untuned = host.state()

    def kill(path, text):
        if path == threads.CONTROL and text == "off":
            host[path] = text
            raise Killed

    kernel.reactions.append(kill)
    with pytest.raises(Killed):
        tuneprof.apply(NO_SMT + FAST + PINNED)
    tuneprof("off")
    assert host.state() == untuned


@pytest.mark.parametrize(
    ("line", "said"),
    [("isolated_cores = 0,2,4,6", "only isolated CPUs"), ("workqueue_cpus = 1,3", "workqueues")],
)
def test_smt_must_leave_a_cpu_for_the_housekeeping(tuneprof, kernel, threads, line, said):
    assert said in tuneprof.apply(f"{NO_SMT}[scheduler]\n{line}", exits=2)["error"]["message"]
    assert kernel.writes == []
    tuneprof.apply(f"[scheduler]\n{line}")
    assert "--force" in tuneprof.error("set", "cpu:smt=off")


def test_isolation_gives_the_workqueues_a_cpu_that_runs(tuneprof, host, kernel, threads):
    host[WORKQUEUES] = "03"
    kernel.accepts(threads.CONTROL, "off")
    tuneprof.apply("[scheduler]\nisolated_cores = 0")
    assert host[WORKQUEUES] == "fe"


@pytest.mark.parametrize(
    ("live", "value", "status", "said"),
    [
        ("notsupported", "off", "unsupported", "no SMT"),
        ("notimplemented", "on", "unsupported", "cannot switch"),
        ("forceoff", "on", "unsupported", "forced off"),
        ("forceoff", "off", "ok", ""),
        ("on", "4", "unsupported", "only 2 threads"),
    ],
)
def test_smt_that_cannot_be_switched(tuneprof, host, kernel, threads, live, value, status, said):
    host[threads.CONTROL] = live
    tuneprof.apply(f"[cpu]\nsmt = {value}")
    (setting,) = tuneprof("verify")["settings"]
    assert (setting["status"], said in setting["note"], kernel.writes) == (status, True, [])


@pytest.mark.parametrize("is_trimmed", [False, True])
def test_threads_are_not_left_on_the_cpus_that_ran_without_smt(
    tuneprof, host, threads, monkeypatch, is_trimmed
):
    """A cpuset trims a thread's mask when CPUs stop. Otherwise only the system call hides them."""
    masks = {1: set(range(8))}

    def survey(self):
        online = self.cpus()
        host["/proc/1/status"] = "Cpus_allowed_list:\t" + ",".join(map(str, masks[1]))
        return [thread(1, cpulist.pack(masks[1] & online))]

    def place(self, moved, attribute, value):
        masks[1] = set(cpulist.parse(value))

    monkeypatch.setattr(SnapshotHost, "threads", survey)
    monkeypatch.setattr(SnapshotHost, "place_thread", place)
    steps = [("set", "scheduler:isolated_cores=6-7"), ("set", "cpu:smt=off")]
    for words in steps if is_trimmed else reversed(steps):
        tuneprof(*words)
    if is_trimmed:
        masks[1] &= {0, 2, 4, 6}
    tuneprof("verify")
    tuneprof("unset", "scheduler:isolated_cores")
    assert masks[1] == set(range(8))


def test_the_plan_has_the_governor_of_the_coming_mode(tuneprof, host, driver):
    choice = "[cpu.g]\ngovernor = schedutil|performance\n"
    tuneprof.apply(choice)
    assert governors(host, 2) == ["performance"] * 2
    planned = tuneprof.plan(PASSIVE + choice)
    assert list(moves(planned).items())[:2] == [
        ("cpu:pstate_mode", ("active", "passive")),
        ("policy0:governor", ("performance", "schedutil")),
    ]
    assert moves(tuneprof.apply(PASSIVE + choice)) == moves(planned)
    tuneprof("rollback", "cpu:pstate_mode")
    assert governors(host, 2) == ["performance"] * 2
    tuneprof("verify")


def test_a_governor_that_the_coming_mode_lacks_is_unsupported(tuneprof, host, kernel, driver):
    kernel.accepts(driver.STATUS, "passive")
    text = "[cpu]\npstate_mode = active\ngovernor = schedutil"
    assert skipped(tuneprof.plan(text)) == skipped(tuneprof.apply(text))
    assert statuses(tuneprof("verify"))["policy0:governor"] == "unsupported"


def test_a_preference_that_the_coming_mode_brings_is_set(tuneprof, host, kernel, driver):
    kernel.accepts(driver.STATUS, "passive")
    text = f"[cpu]\npstate_mode = active\n{PREFERENCE} = power\n"
    assert "refuses" in tuneprof.apply(text + FAST, exits=2)["error"]["message"]
    tuneprof.apply(text)
    assert host[f"{POLICIES[1]}/{PREFERENCE}"] == "power"
    tuneprof("off")
    assert (host[driver.STATUS], governors(host, 2)) == ("passive", ["schedutil"] * 2)


@pytest.mark.parametrize("fails", [False, True])
def test_what_a_change_of_mode_resets_comes_back(tuneprof, host, kernel, driver, fails):
    host[f"{CPU}/intel_pstate/no_turbo"], host[f"{POLICIES[0]}/scaling_max_freq"] = 1, 2000000
    host[f"{POLICIES[0]}/{PREFERENCE}"] = "power"
    kernel.accepts(f"{POLICIES[1]}/scaling_governor", "performance")
    untuned = host.state()
    kernel.refused = {("max_perf_pct", "50")} if fails else set()
    tuneprof.apply(PASSIVE + "max_perf_pct = 50", exits=3 * fails)
    assert (host.state() == untuned) == fails
    tuneprof("off")
    assert host.state() == untuned


def test_modes_that_the_driver_lacks_or_that_stop_it(tuneprof, host, driver):
    assert tuneprof.targets("[cpu]\npstate_mode = guided|passive") == {"cpu:pstate_mode": "passive"}
    assert "--force" in tuneprof.error("set", f"{driver.STATUS}=off")
    host.path(driver.STATUS).unlink()
    assert "no intel_pstate or amd-pstate" in tuneprof.plan(PASSIVE)["skipped"][0]["note"]
    host[f"{CPU}/amd_pstate/status"] = "active"
    tuneprof.apply("[cpu]\npstate_mode = guided|passive")
    assert host[f"{CPU}/amd_pstate/status"] == "guided"


@pytest.mark.parametrize(("cpus", "code"), [("3", 2), ("2-3", 0)])
def test_smt_must_leave_a_pinned_service_a_cpu(tuneprof, host, kernel, threads, cpus, code):
    host["/usr/lib/systemd/system/db.service"] = "[Service]"
    pinned = f"[unit]\nname = db\ncpus = {cpus}\n"
    tuneprof.plan(pinned + NO_SMT, exits=code)
    tuneprof.apply(pinned)
    result = tuneprof("apply", "--add", host.profile("one", NO_SMT), exits=code)
    assert ("no CPU of db.service would run" in str(result)) == bool(code)
