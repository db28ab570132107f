"""The packages, manuals and collection, under their own tools. `make test-package` runs it."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from scripts import manuals
from tests.fakehost import FakeHost
from tuneprof import __version__, api, paths, times
from tuneprof.host.watch_log import Watch, line_of
from tuneprof.journal.state import boot_clock

CHECKOUT = Path(__file__).resolve().parents[2]
BIN = Path(sys.executable).parent
ENVIRONMENT = {
    **os.environ,
    "PATH": f"{BIN}:{os.environ['PATH']}",
    "ANSIBLE_COLLECTIONS_PATH": str(CHECKOUT / "ansible"),
    "LC_ALL": "C.UTF-8",
}


def run(*argv, cwd=None, exits=0):
    done = subprocess.run(
        [str(word) for word in argv],
        cwd=cwd,
        env=ENVIRONMENT,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == exits, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manuals")
    for name, text in manuals.files().items():
        (folder / name).write_text(text)
    return folder


def test_the_package_is_lintian_clean():
    package = CHECKOUT / f"dist/tuneprof_{__version__}_all.deb"
    assert run("lintian", "--fail-on", "error,warning", package).stdout == ""


def test_rpmlint_objects_only_to_the_licence():
    packages = sorted(CHECKOUT.glob(f"dist/tuneprof-{__version__}-1*.rpm"))
    assert [path.name.split(".")[-2] for path in packages] == ["noarch", "src"]
    argv = ["rpmlint", "--rpmlintrc", CHECKOUT / "rpm/tuneprof.rpmlintrc", *packages]
    report = subprocess.run(argv, capture_output=True, text=True, check=False).stdout
    assert "2 packages" in report
    errors = [line for line in report.splitlines() if ": E: " in line]
    assert [line for line in errors if "licen" not in line] == []


@pytest.mark.parametrize(("version", "is_kept"), [("252 (252.39)", False), ("254 (254)", True)])
def test_the_descriptor_store_outlives_a_stop_where_systemd_can(tmp_path, version, is_kept):
    (tmp_path / "systemctl").write_text(f"#!/bin/sh\necho 'systemd {version}'")
    (tmp_path / "systemctl").chmod(0o755)
    fit = ["env", f"DPKG_ROOT={tmp_path}", f"PATH={tmp_path}:/usr/bin", "scripts/fit-systemd"]
    run(*fit, cwd=CHECKOUT)
    texts = [path.read_text() for path in tmp_path.rglob("tuneprof.service.d/*.conf")]
    assert ("FileDescriptorStorePreserve=yes" in "".join(texts)) == is_kept
    run(*fit, "remove", cwd=CHECKOUT)
    assert not list(tmp_path.rglob("tuneprof.service.d"))


@pytest.mark.parametrize(
    ("page", "word"),
    [
        ("tuneprof.8", "--confirm-within"),
        ("tuneprof-profile.5", "isolated_cores"),
        ("tuneprof.conf.5", "drift_interval"),
    ],
)
def test_man_pages(generated, page, word):
    shown = run("man", "--warnings", "-l", generated / page)
    assert (shown.stderr, word in shown.stdout) == ("", True)


@pytest.mark.parametrize(
    ("typed", "in_bash", "in_zsh"),
    [
        ("rollb", "rollback", "rollback"),
        ("apply postg", "postgresql", "postgresql"),
        ("apply jvm --var heap_h", "heap_headroom=", "heap_headroom="),
        ("apply --kee", "--keep-going", "--keep-going"),
        ("set vm.swap", "vm.swappiness=", "vm.swappiness="),
        ("explain sda:reada", "readahead", "sda:readahead"),
    ],
)
def test_completion(generated, host, typed, in_bash, in_zsh):
    line = f"tuneprof --root {host.root} {typed}"
    bash = (
        '. "$0"; COMP_LINE=$1 COMP_POINT=${#1} COMP_WORDBREAKS=:; _tuneprof; echo "${COMPREPLY[@]}"'
    )
    assert run("bash", "-c", bash, generated / "tuneprof", line).stdout.strip() == in_bash
    zsh = "compadd() { print -- ${(P)@[-1]} }; words=(${=2}); CURRENT=$#words; . $1"
    assert run("zsh", "-fc", zsh, "zsh", generated / "_tuneprof", line).stdout.strip() == in_zsh


def test_ansible_lint(tmp_path):
    copy = tmp_path / "ansible_collections/tuneprof/linux"
    shutil.copytree(CHECKOUT / "ansible/ansible_collections/tuneprof/linux", copy)
    run(BIN / "ansible-lint", "--offline", "--strict", cwd=copy)
    run(
        BIN / "ansible-doc",
        *(f"tuneprof.linux.{name}" for name in ("layers", "facts", "audit_period")),
    )


def inventory(tmp_path, roots):
    lines = (
        f"{root.name} tuneprof_root={root} ansible_connection=local"
        f" ansible_python_interpreter={sys.executable}"
        for root in roots
    )
    (tmp_path / "hosts").write_text("\n".join(lines))
    return tmp_path / "hosts"


def test_changed_is_exact(host, tmp_path):
    def play(arguments, *flags):
        words = ["-i", inventory(tmp_path, [host.root]), "all", "-m", "tuneprof.linux.layers"]
        return run(BIN / "ansible", *words, "-a", f"root={host.root} {arguments}", *flags).stdout

    host.profile("p", "[sysctl]\nvm.swappiness = 1")
    assert "+vm.swappiness = 1" in play("names=p", "--check", "--diff")
    assert not host.path("/var/lib").exists()
    assert ["CHANGED" in play("names=p") for _ in range(2)] == [True, False]
    host.profile("p", "[sysctl]\nvm.swappiness = 1 # only the text differs")
    assert "CHANGED" in play("names=p", "--check")
    host.profile("q", "[sysctl]\nvm.vfs_cache_pressure = 50")
    for arguments, value in [
        ("state=added names=q", "50"),
        ("state=removed names=q", "100"),
        ("state=rolled_back to=2", "50"),
    ]:
        assert ["CHANGED" in play(arguments) for _ in range(2)] == [True, False]
        assert (host["vm.swappiness"], host["vm.vfs_cache_pressure"]) == ("1", value)
    assert "CHANGED" not in play("state=removed names=redis")
    with pytest.raises(AssertionError, match="the layers are p, q"):
        play("state=added names=q variables=r.n=1")
    check = f"check=grep,-x,50,{host.path('vm.vfs_cache_pressure')} check_timeout=1"
    with pytest.raises(AssertionError, match="failed after the changes"):
        play(f"state=removed names=q {check}")
    host["vm.swappiness"] = 33
    assert "CHANGED" not in play("state=added names=q")  # other drift is left alone
    assert ["CHANGED" in play("state=repaired", *flags) for flags in (["--check"], [], [])] == [
        True,
        True,
        False,
    ]
    words = ["-i", inventory(tmp_path, [host.root]), "all", "-m", "tuneprof.linux.facts", "-a"]
    audited = run(BIN / "ansible", *words, f"root={host.root} fail_on=changed-files").stdout
    assert '"matches": false' in audited
    assert "+vm.swappiness = 60" in play("state=absent", "--check", "--diff")
    assert ["CHANGED" in play("state=absent") for _ in range(2)] == [True, False]


def test_the_audit_names_the_drifted_host_and_the_one_that_failed(tmp_path):
    hosts = [FakeHost(tmp_path / f"db{number}") for number in range(3)]
    for host in hosts:
        api.apply("jvm", root=host.root)
    hosts[1]["vm.swappiness"] = 33
    listed = inventory(tmp_path, [*(host.root for host in hosts), tmp_path / "gone"])
    table = run(BIN / "ansible-playbook", "-i", listed, "tuneprof.linux.audit").stdout.partition(
        "HOST"
    )[2]
    assert "db1   drift    vm.swappiness  1       33" in table
    assert "gone  unknown" in table
    assert "2 of 4 hosts match" in table
    assert re.search(r"Configuration [0-9a-f]{12} \(.*\): db0, db1, db2", table)


def test_the_audit_of_a_period_fails_the_hosts_that_drifted_or_went_unobserved(tmp_path):
    hosts = [FakeHost(tmp_path / f"db{number}") for number in range(3)]
    for host in hosts:
        api.apply("jvm", root=host.root)
    for host in hosts[:2]:
        uptime = boot_clock()
        watch = Watch(host["kernel.random.boot_id"], 0, time.time() - uptime, "watching", 300)
        host[paths.WATCH_LOG], host[paths.WAKE] = line_of(watch), ""
    time.sleep(1)
    since, hosts[1]["vm.swappiness"] = times.now(), 33
    listed = inventory(tmp_path, [*(host.root for host in hosts), tmp_path / "gone"])
    given = f"tuneprof_since={since} tuneprof_allow_gap=0.1s tuneprof_reports={tmp_path}"
    words = ("-i", listed, "tuneprof.linux.audit", "-e", given)
    table = run(BIN / "ansible-playbook", *words, exits=2).stdout.rpartition("HOST ")[2]
    assert re.search(r"db0 +passes", table) and re.search(r"gone +unknown", table)
    assert re.search(r"db1 +fails .* drifted, unobserved: vm.swappiness", table)
    assert re.search(r"db2 +fails .* 0:00:[0-9]+ .* unobserved", table)
    assert "1 of 4 hosts pass" in table
    assert json.loads((tmp_path / "db1.json").read_text())["differences"][0]["found"] == "33"


def test_the_module_gives_lifetimes(host, tmp_path):
    def is_changed(arguments):
        words = ["-i", inventory(tmp_path, [host.root]), "all", "-m", "tuneprof.linux.layers"]
        return (
            "CHANGED" in run(BIN / "ansible", *words, "-a", f"root={host.root} {arguments}").stdout
        )

    host["/usr/lib/systemd/system/db.service"] = "[Service]"
    host.profile("p", "[sysctl]\nvm.swappiness = 1")
    for arguments in ("names=p state=added while=db", "names=jvm next_boot=true", "state=absent"):
        assert [is_changed(arguments) for _ in range(2)] == [True, False]
        assert host["vm.swappiness"] == "60"
    with pytest.raises(AssertionError, match="no daemon"):
        is_changed("names=p state=added for=1h")
