"""Plants a secret in each private source, uses everything, and searches what others can read.

Process arguments and systemd's units are searched in the guest, by tests/vm/daemon/test_secrets.py.
"""

import hashlib
import json
import os
import re
import shlex
import stat
import time

import pytest

from tests.command import statuses
from tests.daemon.bus_stand_in import Bus
from tests.fakehost import path_of
from tests.fakesystemd import FakeSystemd
from tests.measure.recordings import recording
from tuneprof.cli import main
from tuneprof.host import observed_writes, open_host
from tuneprof.host.copier import Copier
from tuneprof.host.snapshot import SnapshotHost
from tuneprof.journal import public, store
from tuneprof.kubernetes import sync
from tuneprof.kubernetes.node import policies_on
from tuneprof.operations.table import COMMANDS

SECRET = "hunter2"
# A digest of a password lets anyone test a guess.
DIGEST = hashlib.sha256(json.dumps({"pw": SECRET}).encode()).hexdigest()[:16]
KEY, DEBUG = "net.ipv4.tcp_fastopen_key", "/sys/kernel/debug/card/key"
PROFILES, CONFIG = "/etc/tuneprof/profiles", "/etc/tuneprof/tuneprof.conf"
NOBODY = 65534
PLAIN = "[sysctl]\nvm.swappiness = 1\nvm.vfs_cache_pressure = 50\n"
CHATTY = f"""[main]\nsummary = {SECRET}\n[variables]\npw = {SECRET}\n[modules]\nnvme = key=${{pw}}
[sysctl.{SECRET}]\n# {SECRET}\nvm.swappiness = 1\nvm.vfs_cache_pressure = 50\n"""
SCRIPT = "[script]\nscript = s.sh\n"


def closed(host, name, text, mode=0o600):
    host[name] = text
    host.path(name).chmod(mode)


def agents_round(host, spec):
    tuning = {"metadata": {"uid": "1", "generation": 1}, "spec": spec}
    request = {"root": str(host.root), "allow_scripts": True, "tuning": tuning}
    return sync.answer({**request, "node": ["1", {}, False, "", [], []]})


def a_closed_profile(host):
    closed(host, f"{PROFILES}/p.conf", CHATTY + SCRIPT)


def a_profile_in_a_closed_folder(host):
    host.profile("p", CHATTY)
    host.profile(SECRET, PLAIN)
    host.path(PROFILES).chmod(0o700)


def a_closed_include(host):
    closed(host, f"{PROFILES}/base.conf", CHATTY)
    host.profile("p", "[main]\ninclude = base")


def bad_lines_of_a_closed_tuned_profile(host):
    lines = f"{PLAIN}vm.{SECRET} = 1\n[vm]\ndirty_bytes = {SECRET}\n[{SECRET}]\nx = 1"
    closed(host, "/etc/tuned/p/tuned.conf", lines)


def a_variable_for_a_script(host):
    host.profile("p", f"[variables]\npw = none\n{PLAIN}{SCRIPT}")
    return f"--var pw={SECRET}"


def a_variable_that_nothing_uses(host):
    host.profile("p", f"[variables]\npw = none\n{PLAIN}")
    return f"--var pw={SECRET}"


def a_variable_for_a_closed_setting(host):
    host.profile("p", f"[variables]\npw = none\n{PLAIN}{KEY} = ${{pw}}")
    return f"--var pw={SECRET}"


def a_variable_for_a_module(host):
    host.profile("p", f"[variables]\npw = none\n{PLAIN}[modules]\nnvme = key=${{pw}}")
    return f"--var pw={SECRET}"


def a_variable_for_one_layer(host):
    host.profile("p", f"[variables]\npw = none\n{PLAIN}[modules]\nnvme = key=${{pw}}")
    return f"--var p.pw={SECRET}"


def a_variable_from_a_closed_layer(host):
    closed(host, f"{PROFILES}/sizes.conf", f"[variables]\npw = {SECRET}")
    host.profile("p", f"[variables]\npw = none\n{PLAIN}[modules]\nnvme = key=${{pw}}\n{SCRIPT}")
    return "sizes"


def the_old_value_of_a_closed_setting(host):
    closed(host, KEY, SECRET)
    host.profile("p", f"{PLAIN}{KEY} = public")


def a_setting_in_a_closed_folder(host):
    host[DEBUG] = SECRET
    host.path("/sys/kernel/debug").chmod(0o700)
    host.profile("p", f"{PLAIN}[sysfs]\n{DEBUG} = public")


def a_closed_drop_in(host):
    closed(host, f"{PROFILES}/env", f"[Service]\nEnvironment=PW={SECRET}")
    host.profile("p", f"{PLAIN}[service]\nservice.db = file:env")


def the_output_of_a_script(host):
    host.profile("p", PLAIN + SCRIPT)


def a_closed_sysctl_file_that_wins(host):
    closed(host, "/etc/sysctl.d/99-key.conf", f"{KEY} = {SECRET}")
    host.profile("p", f"{PLAIN}{KEY} = public")
    host[CONFIG] = f"{host[CONFIG]}\nsysctl_d = wins"


def a_kubernetes_policy(host):
    host.profile("p", PLAIN)
    profile = CHATTY.partition("vm.swappiness")[0] + f"vm.dirty_ratio = 7\n{KEY} = ${{pw}}\n"
    layer = {"policy": "b", "revision": "1", "priority": 0, "variables": {"pw": f"{SECRET}x"}}
    for _ in ("apply", "confirm"):
        answer = agents_round(host, {"layers": [{**layer, "profile": profile}]})
    assert (answer["status"]["phase"], host[KEY]) == ("Tuned", f"{SECRET}x")


def free_text_alone(host):
    host.profile("p", PLAIN)


SOURCES = [
    a_closed_profile,
    a_profile_in_a_closed_folder,
    a_closed_include,
    bad_lines_of_a_closed_tuned_profile,
    a_variable_for_a_script,
    a_variable_that_nothing_uses,
    a_variable_for_a_closed_setting,
    a_variable_for_a_module,
    a_variable_for_one_layer,
    a_variable_from_a_closed_layer,
    the_old_value_of_a_closed_setting,
    a_setting_in_a_closed_folder,
    a_closed_drop_in,
    the_output_of_a_script,
    a_closed_sysctl_file_that_wins,
    a_kubernetes_policy,
    free_text_alone,
]

# V stands for the source's variables or further layers, M for a reason and OUT for a folder that
# anyone can read. A line with ! is a step of the test's own.
BENCHMARK = f"""--metric '{SECRET}=(\\d+)' --higher-is-better --prepare 'true {SECRET}' --timeout 9s
    --user root --seed 1 --restart db --check 'true {SECRET}' --check-timeout 1s --force M
    --html OUT/page.html --write OUT/winners.conf --keep"""
COMMAND = f"-- sh -c 'echo {SECRET}=$((100 - $(cat $0) + $(cat $1))) # {SECRET}' SWAP CACHE"
CHECK = f"""--check "sh -c 'echo {SECRET}; grep -vx 50 CACHE'" --check-timeout 500ms"""
TOUR = [
    "list --profile-dir OUT",
    "lint p V --strict --allow-exec --profile-dir OUT",
    "show p V --allow-exec --profile-dir OUT",
    "diff p jvm --exit-code --profile-dir OUT",
    "diff p p V",
    "plan p V --allow-exec --force --profile-dir OUT",
    "capture --from OUT/rc.local --write OUT/site.conf",
    "apply OUT/site.conf --profile-dir OUT M",
    "!bus",
    f"apply p V {CHECK} --force M",
    f"apply p V {CHECK} --one-by-one --pause 1ms --keep-going --force M",
    "!bus",
    "unset * --force",
    "apply p V --force",
    "!bus",
    "plan --add jvm --remove p --force",
    "plan --off",
    "status",
    "verify p V --strict --fail-on overrides --all --allow-exec --html OUT/verify.html",
    "verify --nagios",
    "verify site --profile-dir OUT",
    "explain vm.swappiness",
    "export --format profile",
    "inventory --all",
    "hugepages",
    "capture --all --write OUT/captured.conf",
    "snapshot OUT/snapshot",
    "recommend --write OUT/recommended.conf",
    "!drift",
    "!agent",
    "!bus",
    "drift * --since 1h --all",
    "accept * M --dry-run",
    "accept * M --until 1h --force",
    "!bus",
    "audit --since 1h --until 0s --allow-gap 1min --private --html OUT/audit.html",
    "unset * --dry-run",
    "unset * --force M",
    "repair * --dry-run",
    "repair --force M",
    "plan --add p V --while db --force",
    "plan p V --next-boot --force",
    "apply jvm --force",
    "plan --add p V --for 1h --force",
    "plan --add p V --until 06:00 --force",
    "apply --add p V --for 1h --force M",
    "!bus",
    "apply --add p V --until 06:00 --force",
    "apply --add p V --while db --force M",
    "!bus",
    "settle --starting db.service",
    "!bus",
    "settle --stopped db.service",
    "apply --remove p",
    f"run p V --force M -- sh -c 'true {SECRET}'",
    f"set {KEY}={SECRET} --for 1h --force M",
    f"set {KEY}={SECRET} --until 06:00 --force",
    "!bus",
    f"unset {KEY} --force",
    "apply --add p V --while db --force",
    "apply --add p V --next-boot --force M",
    "hugepages",
    "apply p V --next-boot --force M",
    "!bus",
    "!reboot",
    "boot",
    "boot --completed",
    "apply --add jvm --confirm-within 1h M",
    "!bus",
    "confirm --no M",
    "apply --add jvm --force",
    "apply --remove jvm M",
    f"set {KEY}={SECRET} --dry-run",
    f"set {KEY}={SECRET} --force M",
    "!agent",
    "!bus",
    "snapshot OUT/overridden",
    "diff OUT/snapshot OUT/overridden",
    "history * --since 1h --limit 99 --all",
    "show --transaction 3",
    f"rollback {KEY} --dry-run",
    "rollback --transaction --force --keep-going M",
    "rollback --to 3 --force M",
    f"bisect --good 1 --max-runs 24 {BENCHMARK} {COMMAND}",
    "repair-journal",
    "off --dry-run",
    "off --force M",
    "!bus",
    f"trial p V --together --runs 2 --warmups 0 {BENCHMARK} {COMMAND}",
    "optimize --preset disk --dry-run",
    f"""optimize --try vm.swappiness=1,60 --max-runs 16 --max-time 1h --require '{SECRET}=(\\d+)>1'
        {BENCHMARK} {COMMAND}""",
    "optimize --resume",
    "advise --load OUT/samples.json --save OUT/again.json --write OUT/a.conf --html OUT/a.html",
    "off --force",
    "migrate --yes M",
    "tuned-adm profile p",
    "!bus",
    "migrate --undo",
    "install --destdir OUT/root",
    "uninstall --destdir OUT/root",
]
ONLY_ON_A_REAL_HOST = {("advise", "--seconds")}
# These need a cluster. The tour's `!agent` is a round of the agent's work without one.
ONLY_ON_A_REAL_HOST |= {
    ("kubernetes", word) for word in "kubernetes --node --allow-scripts --interval --taint".split()
}

CALLS = {
    "List": [()],
    "Plan": [([], {}), (["p"], {}), (["jvm"], {"force": True}), ([], {"add": ["jvm"]})],
    "Verify": [([], {"fail_on": ["skipped"], "strict": True}), (["p"], {})],
    "History": [(0,)],
    "Status": [({},)],
    "Hugepages": [({},)],
    "Explain": [("*", {})],
    "Audit": [({},)],
    "Drift": [("", {"everything": True})],
    "SearchHistory": [(0, {"setting": "*"})],
    **dict.fromkeys(
        """active_profile post_loaded_profile recommend_profile is_running verify_profile profiles
        verify_profile_ignore_missing profiles2 profile_mode get_all_plugins""".split(),
        ((),),
    ),
    **dict.fromkeys(("profile_info", "get_instances"), (("",), ("p",))),
    **dict.fromkeys(
        ("instance_get_devices", "get_plugin_documentation", "get_plugin_hints"), (("sysctl",),)
    ),
    "log_capture_start": [(0, 0)],
    "log_capture_finish": [("",)],
    "instance_acquire_devices": [("", "")],
    "instance_create": [("", "", {})],
    **dict.fromkeys(("instance_destroy", "register_socket_signal_path"), (("",),)),
}
WRITING_CALLS = {
    "Apply": (["jvm"], {}),
    "Repair": ("", {}),
    "Rollback": ("", {}),
    "Confirm": (),
    "Confirm2": ({"no": True},),
    "Set": ("vm.swappiness=5", {}),
    "Unset": ("vm.swappiness", {}),
    "Accept": ("vm.swappiness", {"message": "why"}),
    "Off": ({},),
    "Lease": (["jvm"], {}),
    "Release": ({},),
    "switch_profile": ("jvm",),
    **dict.fromkeys(("auto_profile", "start", "reload", "stop", "disable"), ()),
}


@pytest.fixture
def bus(host, monkeypatch):
    return Bus(host, monkeypatch)


def words_of(line):
    return [{"M": "--message"}.get(word, word) for word in shlex.split(line)]


def test_the_tour_has_every_command_and_flag():
    toured = {(w[0], "--var" if word == "V" else word) for w in map(words_of, TOUR) for word in w}
    for command in COMMANDS.values():
        flags = (each.flag for each in command.options if each.flag.startswith("--"))
        needed = {(command.name, word) for word in (command.name, *flags)}
        assert needed - toured - ONLY_ON_A_REAL_HOST == set()


def test_the_calls_have_every_method(bus):
    assert bus.methods == {*CALLS, *WRITING_CALLS}


@pytest.mark.parametrize("method", WRITING_CALLS)
def test_a_method_that_writes_asks_polkit(tuneprof, host, bus, method):
    tuneprof.apply(PLAIN)
    host["vm.swappiness"] = 33
    bus.call(method, *WRITING_CALLS[method], uid=NOBODY)
    assert len(bus.actions) == 1 and host["vm.swappiness"] == "33"
    assert len(tuneprof("history")["transactions"]) == 1


@pytest.mark.parametrize(
    ("job", "given"), [("repair", {}), ("tuned", {"method": "stop", "arguments": []})]
)
def test_a_worker_writes_nothing_for_a_caller_whom_polkit_was_not_asked_about(
    tuneprof, host, bus, job, given
):
    tuneprof.apply(PLAIN)
    host["vm.swappiness"] = 33
    assert bus.job(job, for_root=False, **given)["error"]["code"] == "permission"
    assert (host["vm.swappiness"], host["vm.vfs_cache_pressure"]) == ("33", "50")


def test_a_secret_stays_hidden_once_its_setting_has_gone(tuneprof, host, bus):
    for name in ("net.ipv6.conf.eth0.stable_secret", "/sys/module/card/parameters/key"):
        closed(host, name, "old")
        tuneprof("set", f"{name}={SECRET}")
        host.path(name).unlink()
    assert str(bus.call("History", 0, uid=0)).count(SECRET) >= 2
    assert SECRET not in str(bus.call("History", 0, uid=NOBODY))


def test_an_audit_leaves_the_host_and_so_holds_no_secret_unless_root_asks(
    tuneprof, host, bus, open_tmp
):
    closed(host, KEY, "old")
    closed(host, f"{PROFILES}/p.conf", f"[variables]\npw = 0\n{PLAIN}{KEY} = ${{pw}}")
    tuneprof("apply", "p", "--var", f"pw={SECRET}")
    Tour(host, bus, None, "").run("!drift")
    tuneprof("set", f"{KEY}={SECRET}")
    tuneprof("set", f"{KEY}={SECRET}?", "--for", "1h", exits=2)
    audit = tuneprof("audit", exits=1)
    assert KEY in str(audit["differences"]) and KEY in str(audit["exceptions"])
    assert SECRET not in str(audit) + str(bus.call("Audit", {}, uid=0))
    assert SECRET in str(tuneprof("audit", "--private", exits=1)["differences"])


def test_a_status_on_the_bus_is_screened_for_all_but_root(tuneprof, host, bus, open_tmp):
    tuneprof("set", "vm.swappiness=7")
    host.path("vm.swappiness").chmod(0o600)
    closed(host, CONFIG, f"{SECRET} = 1")
    roots, others = (str(bus.call("Status", {}, uid=uid)) for uid in (0, NOBODY))
    assert SECRET in roots and "vm.swappiness" in roots
    assert SECRET not in others and "vm.swappiness" not in others


def test_a_snapshots_private_state_is_for_root_alone(tuneprof, host, tmp_path):
    tuneprof("set", "vm.swappiness=7", "-m", SECRET)
    tuneprof("snapshot", str(out := tmp_path / "out"))
    (private,) = (path for path in out.rglob("carried*") if SECRET in path.read_text())
    assert stat.S_IMODE(private.stat().st_mode) == 0o600


def test_a_plan_without_one_layer_does_not_show_a_closed_one_below(tuneprof, host, bus, open_tmp):
    closed(host, f"{PROFILES}/p.conf", f"[sysctl]\nkernel.core_pattern = {SECRET}")
    tuneprof("apply", "p", host.profile("top", "[sysctl]\nkernel.core_pattern = plain"))
    assert SECRET in str(bus.call("Plan", [], {"remove": ["top"]}, uid=0))
    assert SECRET not in str(bus.call("Plan", [], {"remove": ["top"]}, uid=NOBODY))


def test_a_variable_that_only_feeds_open_settings_stays_public(tuneprof, host, open_tmp):
    text = "[variables]\nswap = 1\npw = none\n[sysctl]\nvm.swappiness = ${swap}"
    tuneprof.apply(text, "--var", "swap=17", "--var", f"pw={SECRET}")
    (layer,) = json.loads(host.path("/var/lib/tuneprof/state.json").read_text())["layers"]
    assert layer["variables"] == {"swap": "17"}


@pytest.mark.parametrize("mode", [0o600, 0o644])
def test_a_programs_output_is_as_private_as_the_files_that_it_quotes(
    host, tmp_path, open_tmp, mode
):
    closed(host, "/etc/multipath.conf", SECRET, mode)
    host.facts["programs"]["multipath -t"] = SECRET
    host.save_facts()
    (out := tmp_path / "out").mkdir()
    copier = Copier(open_host(str(host.root)), str(out))
    copier.keep_output(["multipath", "-t"], quotes=["/etc/*.conf"])
    copier.finish()
    assert any(telling_files(out)) == (mode == 0o644)


def test_an_export_of_what_is_private_says_so(tuneprof, host, open_tmp):
    tuneprof.apply(PLAIN)
    assert tuneprof("export")["warnings"] == []
    host.path(f"{PROFILES}/p.conf").chmod(0o600)
    tuneprof("apply")
    assert "for root alone" in tuneprof("export")["warnings"][0]["message"]


@pytest.fixture
def as_another_user(tuneprof, host, monkeypatch):
    """A private profile is active, with an override. Only the public state is read from now on."""
    closed(host, KEY, "old")
    closed(host, f"{PROFILES}/p.conf", f"{PLAIN}{KEY} = {SECRET}")
    tuneprof("apply", "p")
    tuneprof("set", "vm.swappiness=7")
    read = store.read_state
    monkeypatch.setattr(store, "read_state", lambda host: public.for_everyone(read(host)))


def test_another_user_cannot_export_what_is_withheld(tuneprof, as_another_user):
    assert "only root" in tuneprof.error("export", exits=5)


def test_what_another_user_cannot_check_does_not_pass_for_ok(tuneprof, as_another_user):
    assert statuses(tuneprof("verify", exits=4))[KEY] == "error"
    assert f"{KEY}: only root" in tuneprof.text("verify", "--nagios", exits=3).out


def test_nor_is_an_override_judged_against_layers_that_are_withheld(tuneprof, as_another_user):
    assert [each["note"] for each in tuneprof("status")["overrides"]] == [""]


def test_the_line_for_nagios_leaves_the_host_and_so_holds_no_secret(tuneprof, host):
    closed(host, KEY, "old")
    tuneprof("set", f"{KEY}={SECRET}")
    host[KEY] = f"{SECRET}!"
    line = tuneprof.text("verify", "--nagios", exits=2).out
    assert KEY in line and SECRET not in line


class Tour:
    def __init__(self, host, bus, out, variables):
        self.host, self.bus, self.out = host, bus, out
        self.untuned = host.state()
        self.spelled = {
            "V": variables,
            "M": f"-m 'ticket {SECRET}'",
            "OUT": out,
            "SWAP": host.path("vm.swappiness"),
            "CACHE": host.path("vm.vfs_cache_pressure"),
        }

    def run(self, line):
        if line.startswith("!"):
            return getattr(self, f"_{line[1:]}")()
        (self.out / "winners.conf").unlink(missing_ok=True)
        if not self.spelled["V"].startswith("--") and self.spelled["V"]:
            line = line.replace("--add p V", "--add p --add V")
        if line.startswith("diff") and not self.spelled["V"].startswith("--"):
            line = line.replace(" V", f",{self.spelled['V']}")  # it joins its layers by commas
        words = shlex.split(re.sub(r"\b[A-Z]+\b", lambda name: str(self.spelled[name[0]]), line))
        return main([*["--root", str(self.host.root)] * ("--destdir" not in words), *words])

    def _bus(self):
        for method, calls in CALLS.items():
            for given in calls:
                assert self.bus.call(method, *given, uid=NOBODY)
        for transaction in self.bus.job("survey", after=None)["transactions"]:
            self.bus.log.transaction(transaction)
        self.bus.heard.append(self.bus.job("check", spare=[])["drifted"])

    def _agent(self):
        layer = {"policy": "a", "revision": "1", "priority": 0, "variables": {}}
        profiles = ("[main]\ninclude = p", f"[sysctl]\nvm.swappiness = 2\n{KEY} = other")
        spec = {"dryRuns": [{**layer, "profile": profile} for profile in profiles]}
        # It names the policies on the node, or the agent would remove them.
        on_node = policies_on(store.read_state(open_host(str(self.host.root)))).items()
        spec["layers"] = [{**layer, "policy": name, "revision": each} for name, each in on_node]
        self.bus.heard.append(agents_round(self.host, spec)["status"])

    def _drift(self):
        host = self.host
        writer = observed_writes.ForeignWriter(
            7, "/bin/tee", f"tee {SECRET}", "a.scope", "root", "alice"
        )
        for name, value in {"vm.swappiness": 33, KEY: f"{SECRET}!", DEBUG: f"{SECRET}!"}.items():
            if host.path(name).exists():
                host[name] = value
                seen = (name, host["kernel.random.boot_id"], time.time(), 3, path_of(name))
                row = observed_writes.ObservedWrite(*seen, str(value), 1, writer)
                with open(
                    os.open(host.path(observed_writes.PATH), os.O_CREAT | os.O_RDWR, 0o600), "a"
                ) as f:
                    f.write(json.dumps(row) + "\n")

    def _reboot(self):
        self.host.reboot(self.untuned)

    def leaks(self):
        heard, self.bus.heard = map(repr, self.bus.heard), []
        return [*filter(is_telling, heard), *telling_files(self.out.parent)]


def telling_files(folder):
    for entry in os.scandir(folder):
        mode = entry.stat(follow_symlinks=False).st_mode
        if is_telling(entry.name):
            yield entry.path
        elif stat.S_ISDIR(mode) and mode & 0o005:
            yield from telling_files(entry)
        elif stat.S_ISREG(mode) and mode & 0o004:
            with open(entry, errors="replace") as file:
                yield from [entry.path] * is_telling(file.read())


def is_telling(text):
    return SECRET in text or DIGEST in text


@pytest.mark.parametrize("source", SOURCES, ids=lambda source: source.__name__)
def test_no_other_user_can_read_it(
    source, tuneprof, host, bus, tmp_path, open_tmp, daemon_runs, monkeypatch, capsys
):
    systemd = FakeSystemd(monkeypatch)
    run, out = SnapshotHost.run, tmp_path / "out"

    def talkative(self, argv, *rest, **options):
        if argv[1:] == ["verify"] and host["vm.swappiness"] == "33":
            raise OSError(f"it printed {SECRET}")
        return run(self, argv, *rest, **options)

    monkeypatch.setattr(SnapshotHost, "run", talkative)
    systemd.running.add("db.service")
    host["/etc/systemd/system/db.service"] = "[Service]"
    out.mkdir()
    recording(out / "samples.json", {})
    closed(host, KEY, "old")
    (out / "rc.local").touch(0o700)
    (out / "rc.local").write_text(
        f"#!/bin/sh\nmysql -p{SECRET}\nsysctl -w vm.swappiness=9 # {SECRET}"
    )
    closed(host, f"{PROFILES}/s.sh", f"#!/bin/sh\n# {SECRET}", 0o700)
    host["/sys/module/nvme/initstate"] = "live"
    host["/etc/tuned/active_profile"] = "jvm"
    host[CONFIG] = "metrics_file = /var/tuneprof.prom"
    tour = Tour(host, bus, out, source(host) or "")
    assert tour.leaks() == []
    refused, leaks = {}, {}
    for line in TOUR:
        code, printed = tour.run(line), capsys.readouterr()
        if code == 2:
            refused[line] = printed.err
        leaks = dict.fromkeys(tour.leaks(), line) | leaks
    assert not leaks, leaks
    assert not refused, refused
