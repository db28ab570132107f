"""A snapshot says what its host would do, after git or tar too."""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from tests.command import Tuneprof, moves
from tests.fakehost import FakeHost
from tests.fakesystemd import FakeSystemd
from tests.manual import pages
from tuneprof.host.copier import Copier
from tuneprof.journal import carried
from tuneprof.profile.library import BUILT_IN_FOLDER

FIXTURES = Path(__file__).parent.parent / "fixtures"
SECRET, CLOSED = "hunter2", "vm.mmap_rnd_bits"
PROFILES = "/etc/tuneprof/profiles"
pytestmark = pytest.mark.usefixtures("open_tmp")


@pytest.fixture(autouse=True)
def server(host):
    host["/proc/1/mountinfo"] = "20 1 8:1 / / rw - ext4 /dev/sda rw"
    host.path("/var/lib/postgresql/16/main/base").mkdir(parents=True)
    host.path("/var/lib/postgresql/16/main").chmod(0o700)
    for folder in ("/var/lib/postgresql", "/var/lib/postgresql/16"):
        host.facts.setdefault("listed", []).append(folder)
    host.save_facts()
    host[CLOSED] = 28
    host.path(CLOSED).chmod(0o600)


def on(tuneprof, root):
    copy = FakeHost.__new__(FakeHost)
    copy.root = root
    return Tuneprof(copy, tuneprof.capsys)


@pytest.fixture
def taken(tuneprof, tmp_path):
    def take(name="db1"):
        tuneprof("snapshot", str(tmp_path / "repo" / name))
        return on(tuneprof, tmp_path / "repo" / name)

    return take


def git(folder, *words):
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.org", "-c", "core.autocrlf=true"]
    subprocess.run(["git", *identity, *words], cwd=folder, check=True, capture_output=True)


@pytest.fixture
def cloned(tuneprof, taken, tmp_path):
    def clone(*flags):
        taken()
        (tmp_path / "repo/.gitignore").write_text("var/\nlib/\n*.json\n")
        for words in (["init"], ["add", *flags, "."], ["commit", "-m", "db1"]):
            git(tmp_path / "repo", *words)
        git(tmp_path, "clone", "repo", "clone")
        return on(tuneprof, tmp_path / "clone/db1")

    return clone


def outcome(tuneprof, *words):
    document = tuneprof(*words) | {"time": ""}
    return json.loads(json.dumps(document).replace(str(tuneprof.host.root), ""))


def tune(tuneprof, host):
    host["/srv/site/base.conf"] = "[sysctl]\nvm.vfs_cache_pressure = 70"
    host["/srv/site/side.conf"] = "[sysctl]\nvm.dirty_expire_centisecs = 700"
    host["/sys/devices/card/depth"] = 1
    host["/srv/site/orders.conf"] = """[main]\ninclude = side, /srv/site/base.conf
[sysfs]\n/sys/devices/card/depth = 4\n[sysctl]\nnet.core.somaxconn = 9000"""
    tuneprof("apply", "postgresql", "jvm", str(host.path("/srv/site/orders.conf")))
    tuneprof("set", "vm.swappiness=7", "-m", "a ticket")


@pytest.mark.parametrize("way", ["taken", "cloned"])
def test_each_preview_of_a_tuned_host_is_the_hosts(tuneprof, host, way, request):
    tune(tuneprof, host)
    copy = request.getfixturevalue(way)()
    for line in (
        "plan postgresql",
        "plan",
        "plan --add redis",
        "plan --remove orders",
        "plan --off",
    ):
        theirs, ours = outcome(tuneprof, *line.split()), outcome(copy, *line.split())
        for row in theirs["overrides"] if way == "cloned" else ():
            row.update(reason="", user="")
        assert ours == theirs
    assert moves(copy("plan", "postgresql"))["/sys/devices/card/depth"] == ("4", "1")
    assert copy("status")["changed_files"] == []
    assert copy("verify")["digest"] == tuneprof("verify")["digest"]


def test_a_clone_can_be_tuned_and_goes_back_to_the_hosts_originals(tuneprof, host, cloned):
    tune(tuneprof, host)
    copy = cloned()
    assert copy("off")["warnings"] == []
    assert (copy.host["vm.swappiness"], copy.host["/sys/devices/card/depth"]) == ("60", "1")
    assert copy("status")["profiles"] == []


def test_the_built_in_profiles_may_be_installed_elsewhere(tuneprof, host, taken, monkeypatch):
    tuneprof("apply", "postgresql")
    copy, elsewhere = taken(), "/usr/lib/python3/dist-packages/tuneprof/profiles"
    state = carried.encoding.from_json(copy.host.path(carried.PUBLIC).read_bytes(), "")
    text = json.dumps(carried.encoding.named(state)).replace(BUILT_IN_FOLDER, elsewhere)
    copy.host[carried.PUBLIC] = json.dumps({"format": carried.encoding.FORMAT, **json.loads(text)})
    monkeypatch.setattr(carried.encoding, "_checked", lambda fields, data, path: fields)
    facts = copy.host.path("/tuneprof-snapshot.json")
    facts.write_text(facts.read_text().replace(BUILT_IN_FOLDER, elsewhere))
    on_copy = outcome(copy, "plan", "--add", "redis")
    monkeypatch.undo()
    assert on_copy == outcome(tuneprof, "plan", "--add", "redis")


def test_scripts_and_drop_ins_are_not_planned_again(tuneprof, host, taken, monkeypatch):
    host[f"{PROFILES}/s.sh"] = "#!/bin/sh"
    host[f"{PROFILES}/env"] = "[Service]\nEnvironment=A=1"
    with monkeypatch.context() as patch:
        FakeSystemd(patch)
        tuneprof.apply("[script]\nscript = s.sh\n[service]\nservice.db = start, file:env")
        copy = taken()
    planned = copy("plan")
    assert (moves(planned), planned["skipped"], planned["changes_layers"]) == ({}, [], False)
    assert moves(copy("plan", "--off"))["db.service:running"] == ("started", "stopped")


def test_git_keeps_modes_and_empty_folders(tuneprof, host, cloned):
    host["kernel.osrelease"] = "6.12"
    host.path("kernel.osrelease").chmod(0o444)
    host.path("/sys/module/loop").mkdir(parents=True)
    copy = cloned()
    text = """[disk]\nmount = /var/lib/postgresql/16/main\nreadahead = 1M
[sysctl]\nvm.drop_caches = 3\nkernel.osrelease = 7\n[modules]\nloop = max_loop=9"""
    for each in (tuneprof, copy):
        each.host.profile("p", text)
    assert outcome(copy, "plan", "p") == outcome(tuneprof, "plan", "p")
    assert "sda:readahead" in moves(copy("plan", "p"))
    assert copy("lint", "p", "--strict")["findings"] == []
    copy.host.path(f"{PROFILES}/p.conf").unlink()
    original = copy.host.root.parent.parent / "repo/db1"
    assert copy("diff", str(original), str(copy.host.root), "--exit-code")["same"] > 20


def holding(folder, word):
    paths = (Path(top, name) for top, _, names in os.walk(folder) for name in names)
    stored = (path for path in paths if not path.is_symlink() and ".git" not in path.parts)
    return [path for path in stored if word in path.name or word.encode() in path.read_bytes()]


@pytest.mark.parametrize("closed", [f"{PROFILES}/{SECRET} [1].conf", PROFILES])
def test_git_takes_nothing_that_only_root_could_read(tuneprof, host, cloned, tmp_path, closed):
    name = "p" if closed != PROFILES else SECRET
    closed = closed.replace(SECRET, "a")
    host[f"{PROFILES}/a [1].conf"] = f"# {SECRET}\n[sysctl]\nvm.swappiness = 3"
    host.profile(name, "[main]\ninclude = ./a [1].conf")
    host.path(closed).chmod(0o700)
    host.profile("p", "[main]\ninclude = ./a [1].conf")
    tuneprof("apply", "p", "-m", SECRET)
    tuneprof("set", f"{CLOSED}=31")
    copy = cloned()
    assert holding(tmp_path / "repo", SECRET) and holding(tmp_path / "clone", SECRET) == []
    assert "only root" in copy.error("plan", exits=5)
    assert "only root" in copy.error("plan", "p")
    assert "only root" in copy.error("off", exits=5)


def test_a_clone_does_not_guess_at_what_it_lacks(tuneprof, host, cloned):
    host["/etc/sysctl.d/99.conf"] = "vm.swappiness = 9"
    host.path("/etc/sysctl.d/99.conf").chmod(0o600)
    host.profile("p", f"[sysctl]\n{CLOSED} = 30\nvm.swappiness = 1")
    planned = cloned()("plan", "p", exits=4)
    assert [(row["name"], row["status"]) for row in planned["skipped"]] == [(CLOSED, "error")]
    assert "/etc/sysctl.d/99.conf" in str(planned["warnings"])


def test_a_private_repository_can_hold_it_all(tuneprof, host, cloned):
    tuneprof.apply(f"[sysctl]\n{CLOSED} = 30")
    assert moves(cloned("--force")("plan", "--off")) == {CLOSED: ("30", "28")}


def test_an_archive_that_was_cut_anywhere_is_refused(tuneprof, host, taken, tmp_path):
    tune(tuneprof, host)
    root = taken().host.root
    with tarfile.open(tmp_path / "db1.tar", "w") as archive:
        archive.add(root, ".")
    with tarfile.open(tmp_path / "db1.tar") as archive:
        last = [member for member in archive if member.isfile()][-1]
    whole = (tmp_path / "db1.tar").read_bytes()
    for end in (*range(2048, last.offset, len(whole) // 12), last.offset_data, len(whole)):
        (out := tmp_path / f"cut{end}").mkdir()
        subprocess.run(["tar", "x"], cwd=out, input=whole[:end], capture_output=True)
        on(tuneprof, out)("status", exits=0 if end == len(whole) else 2)


@pytest.mark.parametrize(
    ("path", "text", "message"),
    [
        ("/proc/sys/vm/swappiness", None, "proc/sys/vm/swappiness is missing"),
        ("/proc/meminfo", "MemTotal: 83", "proc/meminfo was cut short"),
        ("/sys/block/sda", "../devices/sda", "sys/block/sda is no longer a link"),
        ("/tuneprof-snapshot.json", '{"format": 2, "ent', "was cut short"),
        ("/tuneprof-snapshot.json", '{"entries": {"/a": 1}}', "is damaged"),
        ("/tuneprof-snapshot.json", '{"format": 3}', "newer"),
        ("/tuneprof-snapshot.json", None, "was cut short"),
    ],
)
def test_damage_is_named(tuneprof, taken, path, text, message):
    copy = taken()
    copy.host.path(path).unlink()
    if text:
        copy.host.path(path).write_text(text)
    assert message in copy.error("plan", "jvm")
    assert message in tuneprof.error("diff", str(tuneprof.host.root), str(copy.host.root))


def test_a_value_may_be_edited(taken):
    copy = taken()
    copy.host["vm.swappiness"] = 5
    assert copy.targets("[sysctl]\nvm.swappiness = 5") == {}


def test_a_snapshot_that_fails_leaves_its_folder_empty(tuneprof, tmp_path, monkeypatch):
    def full(copier):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Copier, "finish", full)
    assert "No space" in tuneprof.error("snapshot", str(tmp_path / "out"), exits=5)
    assert os.listdir(tmp_path / "out") == []


@pytest.mark.parametrize(
    ("folder", "note"),
    [
        ("/var/lib/postgresql/typo", "no such folder"),
        ("/var/lib/postgresql/16/mian", "no such folder"),
        ("/var/lib/postgresql/16/main/base", "unknown"),
    ],
)
@pytest.mark.parametrize("way", ["taken", "cloned"])
def test_a_folder_is_never_taken_for_the_one_above(request, way, folder, note):
    planned = request.getfixturevalue(way)().plan(f"[disk]\nmount = {folder}\nreadahead = 1M")
    assert moves(planned) == {} and note in planned["skipped"][0]["note"]


def test_a_folder_that_the_layers_name_is_known_however_deep(tuneprof, cloned):
    tuneprof.apply("[disk]\nmount = /var/lib/postgresql/16/main/base\nreadahead = 1M")
    planned = cloned()("plan")
    assert (moves(planned), planned["skipped"], planned["unchanged"]) == ({}, [], 1)


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_the_snapshots_of_earlier_releases_open(tuneprof, host, tmp_path, taken, release):
    shutil.rmtree(host.root)
    with tarfile.open(FIXTURES / f"snapshot-{release}.tar.gz") as archive:
        archive.extractall(host.root, filter="fully_trusted")
    expected = {"vm.swappiness": ("60", "1"), "sda:readahead": ("128", "1024")}
    assert moves(tuneprof("plan", "orders")) == expected
    assert tuneprof("diff", str(host.root), str(taken().host.root))["differences"] == []
    tuneprof("apply", "orders")
    tuneprof("verify")


def test_the_manuals_pipeline_previews_a_change_and_stops_a_typo(tuneprof, cloned):
    page = (pages.CHECKOUT / "docs/guides/pipelines.md").read_text()
    (job,) = (block.text for block in pages.blocks(page) if block.language == "yaml")
    tuneprof.apply("[sysctl]\nvm.swappiness = 1")
    root = cloned().host.root
    for folder in ("hosts", "profiles"):
        (root.parent / folder).mkdir()
    root.rename(root.parent / "hosts/db1")
    environment = {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin"}
    for key, code, shown in (("swappiness", 0, r"1\W+5"), ("swapiness", 1, "vm.swappiness")):
        (root.parent / "profiles/p.conf").write_text(f"[sysctl]\nvm.{key} = 5")
        argv = ["sh"]
        script = job.partition("- |\n")[2]
        done = subprocess.run(
            argv, input=script, cwd=root.parent, env=environment, capture_output=True, text=True
        )
        assert done.returncode == code and re.search(shown, done.stdout), done


def test_it_knows_which_services_run(tuneprof, host, cloned):
    host["/sys/fs/cgroup/cgroup.controllers"] = "memory"
    host["/sys/fs/cgroup/system.slice/memory.low"] = 4096
    for name, key in (("db", "vm.swappiness"), ("web", "vm.vfs_cache_pressure")):
        host[f"/usr/lib/systemd/system/{name}.service"] = "[Service]\nExecStart=/bin/true"
        host.path(f"/sys/fs/cgroup/system.slice/{name}.service").mkdir()
        host.profile(name, f"[sysctl]\n{key} = 5")
    tuneprof("apply", "--add", "db", "--while", "db")
    copy = cloned()
    for line in ("plan --off", "plan --add web --while web"):
        assert outcome(copy, *line.split()) == outcome(tuneprof, *line.split())
    assert "vm.vfs_cache_pressure" in moves(copy(*line.split()))
    assert copy.host["/sys/fs/cgroup/system.slice/memory.low"] == "4096"


def test_it_holds_the_settings_of_newer_kernels(host, taken):
    cpu = "/sys/devices/system/cpu"
    files = {
        "/sys/module/zswap/parameters/enabled": "N",
        "/sys/kernel/mm/lru_gen/min_ttl_ms": "0",
        "/sys/kernel/mm/ksm/run": "0",
        "/sys/devices/system/clocksource/clocksource0/current_clocksource": "tsc",
        f"{cpu}/smt/control": "on",
        f"{cpu}/intel_pstate/status": "active",
        f"{cpu}/amd_pstate/status": "guided",
        "/sys/kernel/debug/sched/preempt": "none (voluntary) full",
        "/sys/devices/virtual/workqueue/cpumask": "ff",
        "/sys/fs/cgroup/system.slice/memory.min": "0",
        "/sys/class/fc_remote_ports/rport-1:0-0/dev_loss_tmo": "30",
    }
    for path, text in files.items():
        host[path] = text
    copy = taken().host
    assert {path: copy[path] for path in files} == files


def test_it_knows_that_the_boot_unit_is_enabled(tuneprof, host, taken):
    unit = "/etc/systemd/system/tuneprof-boot.service"
    host[unit] = "[Service]"
    host.link("/etc/systemd/system/basic.target.wants/tuneprof-boot.service", unit)
    tuneprof("apply", "redis")
    assert taken()("status")["warnings"] == tuneprof("status")["warnings"] == []


@pytest.mark.parametrize("command", ["audit", "drift"])
def test_a_command_that_only_reads_leaves_nothing_in_a_checkout(tuneprof, taken, command):
    tuneprof("apply", "redis")
    copy = taken()
    before = set(copy.host.root.rglob("*"))
    copy(command, exits=int(command == "audit"))
    assert set(copy.host.root.rglob("*")) == before
