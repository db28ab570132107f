"""A policy's layer beside the node's own tuning, commands and boots."""

import json
import shutil
from pathlib import Path

import pytest

from tests.kubernetes.nodes import POD, make_a_node
from tests.test_planted_secrets import telling_files
from tuneprof import paths
from tuneprof.kubernetes.objects import notice_of
from tuneprof.profile.library import short

SWAP = "[sysctl]\nvm.swappiness = {}\n"
OWN = "[variables]\nn = 7\n[sysctl]\nvm.swappiness = 30\nvm.vfs_cache_pressure = ${n}"


def errors(node):
    return "\n".join(each["message"] for each in node.status.get("errors", ()))


@pytest.mark.parametrize(
    "words",
    [
        "apply own",
        "apply own --var n=8",
        "apply --add own",
        "apply --add own --var n=8",
        "apply own; apply; apply --var n=8; lint; export; verify --fail-on changed-files",
        "apply own --var n=8; apply own; rollback --transaction",
        "apply own --next-boot; REBOOT",
    ],
)
def test_the_nodes_own_commands_leave_it_on_top_and_as_it_is(cluster, node, words):
    node.host.profile("own", OWN)
    for command in words.split("; "):
        if command == "REBOOT":
            node.host.reboot(node.untuned)
        printed = node.tuneprof.text(*command.replace("REBOOT", "boot").split())
        assert "apply own policy.a" not in printed.err
    status = node.tuneprof("status")
    assert (status["profiles"], status["changed_files"]) == (["own", "policy.a"], [])
    assert (node["vm.swappiness"], node["vm.vfs_cache_pressure"] in "78") == ("1", True)
    cluster.settle()
    assert node.status["phase"] == "Tuned"
    assert "policy.a n=1 belongs to kubernetes, revision" in node.tuneprof.text("status").out


@pytest.mark.parametrize(
    "words", ["--add policy.a", "--var policy.a.n=9", "--add policy.a --for 1h"]
)
def test_only_its_owner_edits_it(node, words, daemon_runs):
    assert "policy.a belongs to kubernetes" in node.tuneprof.error("apply", *words.split())


def test_a_switch_for_the_next_boot_does_not_bring_back_a_policy_that_has_gone(cluster, node):
    node.tuneprof("apply", node.host.profile("own", OWN), "--next-boot")
    cluster.policies.clear()
    cluster.settle()
    node.host.reboot(node.untuned)
    cluster.settle()
    assert (node.status["layerNames"], node["vm.swappiness"]) == ("own", "30")


def test_a_snapshot_of_the_node_has_it(node, tmp_path, capsys):
    node.tuneprof("snapshot", str(tmp_path / "copy"))
    node.host.root = tmp_path / "copy"
    assert node.tuneprof("verify")["profiles"] == ["policy.a"]


@pytest.mark.parametrize("words", ["off", "rollback --transaction", "apply --remove policy.a"])
def test_what_is_undone_on_the_node_stays_so_until_the_cluster_asks_again(cluster, node, words):
    node.tuneprof(*words.split())
    cluster.policy("b", "[sysctl]\nvm.vfs_cache_pressure = 50")
    cluster.settle(3600)
    assert (node.status["phase"], node.status["layerNames"]) == ("Overridden", "policy.b")
    assert cluster.status("a")["message"] == "n0: someone on the node has changed or removed a"
    node.tuning = None
    cluster.settle()
    assert (node.status["phase"], node["vm.swappiness"]) == ("Tuned", "1")


@pytest.mark.parametrize("lost", ["object", "notes"])
def test_an_undo_is_respected_though_the_agent_has_started_afresh(cluster, node, lost):
    if lost == "object":
        node.tuning = None
    else:
        node.host.path(paths.AGENT_NOTES).unlink()
    cluster.settle()
    node.tuneprof("off")
    cluster.settle(3600)
    assert (node.status["phase"], node["vm.swappiness"]) == ("Overridden", "60")


@pytest.mark.parametrize("words", ["set vm.swappiness=5", "rollback vm.swappiness"])
def test_an_override_on_the_node_is_seen_from_the_cluster(cluster, node, words):
    node.tuneprof(*words.split())
    cluster.settle()
    assert node.status["overrides"] == ["vm.swappiness"]
    assert node.status["message"] == "an override on the node decides vm.swappiness"
    node.tuneprof("unset", "vm.swappiness")
    cluster.settle()
    assert {"overrides", "message"}.isdisjoint(node.status)


@pytest.mark.parametrize("section", ["net]\nmtu = 1400", "disk]\nreadahead = 8"])
def test_a_dry_run_names_a_device_that_the_node_lacks(cluster, node, section):
    cluster.policy("b", f"[{section}\ndevices = absent0", dryRun=True)
    cluster.settle()
    assert node.status["plans"][0]["warnings"][0].startswith("TuningPolicy/b:")


def test_a_refusal_offers_no_flag_that_a_policy_lacks(cluster, node):
    cluster.policy("b", "[sysctl]\nvm.max_map_count = 10", dryRun=True)
    cluster.policy("c", "[sysctl]\nvm.max_map_count = 10")
    cluster.settle()
    said = json.dumps(node.status)
    assert (said.count("none would start"), "--force" in said) == (3, False)


def test_the_agents_built_ins_are_called_so_by_the_nodes_own_tuneprof():
    source = "/usr/lib/python3/dist-packages/tuneprof/profiles/postgresql.conf:12"
    assert short(f"as {source} says") == "as built-in/postgresql.conf:12 says"


def test_an_administrators_unconfirmed_apply_is_neither_confirmed_nor_reverted(
    cluster, node, daemon_runs
):
    node.tuneprof("apply", node.host.profile("own", OWN), "--confirm-within", "1m")
    cluster.policy("a", SWAP.format(2))
    cluster.settle()
    assert (node.status["phase"], node["vm.swappiness"]) == ("Waiting", "1")
    cluster.settle(61)
    assert (node.status["layerNames"], node["vm.swappiness"]) == ("policy.a", "2")


def test_a_reboot_in_the_soak_stops_the_roll_out(cluster, node):
    cluster.policy("a", SWAP.format(2), soak="5m")
    cluster.settle()
    node.host.reboot(node.untuned)
    cluster.settle()
    assert (node["vm.swappiness"], cluster.status("a")["phase"]) == ("1", "Stopped")


@pytest.mark.parametrize(("is_ready", "phase"), [(True, "Tuned"), (False, "Overridden")])
def test_boots_that_never_become_ready_fall_back_and_that_is_respected(
    cluster, node, is_ready, phase
):
    node.change(is_ready=is_ready)
    for _ in range(3):
        node.host.reboot(node.untuned)
        cluster.settle()
    node.change(is_ready=True)
    cluster.settle(3600)
    assert (node.status["phase"], node["vm.swappiness"]) == (phase, "1" if is_ready else "60")
    assert ("fell back" in node.status.get("message", "")) != is_ready
    cluster.policy("a", SWAP.format(2))
    cluster.settle()
    assert (node.status["phase"], node["vm.swappiness"]) == ("Tuned", "2")


def test_a_boot_with_tuneprof_off_is_left_alone(cluster, node):
    node.host.reboot(node.untuned)
    node.host["/proc/cmdline"] = "quiet tuneprof=off"
    cluster.policy("a", SWAP.format(2))
    cluster.settle()
    assert (node.status["phase"], node["vm.swappiness"]) == ("Waiting", "60")


def test_the_journal_of_an_older_tuneprof_on_the_node_is_not_upgraded(cluster, tmp_path):
    node = cluster.join()
    node.host["/etc/systemd/system/tuneprof-boot.service"] = ""
    shutil.unpack_archive(Path(__file__).parents[1] / "fixtures/format-3.tar.gz", tmp_path / "old")
    (stored,) = (tmp_path / "old").rglob("journal.db")
    shutil.copytree(stored.parent, node.host.path(paths.STATE))
    cluster.policy("a", SWAP.format(2))
    cluster.settle()
    assert "own tuneprof is older" in node.status["message"]
    assert node.host.path(paths.JOURNAL).read_bytes() == stored.read_bytes()


@pytest.mark.parametrize(
    ("profile", "complaint"),
    [
        ("[script]\nscript = /etc/run.sh", "a:2: /etc/run.sh: scripts are off"),
        ("[disk]\nreadahead = 8\nscript_pre = /etc/run.sh", "scripts are off"),
        ("[sysctl]\nvm.swappiness = ${f:exec:/bin/echo:2}", "allowScripts"),
        ("[main]\ninclude = ${f:exec:/bin/echo:jvm}", "allowScripts"),
        ("[bootloader]\ncmdline = quiet", "a:2: bootloader:cmdline: the agent cannot see a boot"),
        ("[cpu]\nforce_latency = 5", "it would end with the agent"),
        ("[sysctl]\nvm.max_map_count = 10", "a:2: vm.max_map_count: "),
        ("[sysctl]\nvm.swappiness = 2\0", "a:2: there is a control character"),
    ],
)
def test_what_it_may_not_or_cannot_do_is_refused_with_the_line(cluster, node, profile, complaint):
    node.host["/etc/run.sh"] = "#!/bin/sh"
    node.host["/dev/cpu_dma_latency"] = ""
    before = node.host.state()
    cluster.policy("a", profile)
    cluster.settle()
    assert complaint in errors(node)
    assert (node.host.state(), cluster.status("a")["phase"]) == (before, "Stopped")


def test_a_misspelt_variable_is_named(cluster, node):
    cluster.policy("a", "[main]\ninclude = postgresql", variables={"shared_memroy": "1G"})
    cluster.settle()
    assert errors(node).startswith("spec.variables: ") and "shared_memory?" in errors(node)


def test_a_profile_as_people_paste_it_reads_like_a_clean_one(cluster, node):
    cluster.policy("a", "\ufeff[sysctl]\r\nvm.swappiness\u00a0=\u00a02 \r\n")
    cluster.settle()
    assert node["vm.swappiness"] == "2"


def test_the_nodes_private_values_reach_no_object(cluster, node):
    secret = "planted-51d2c7"
    node.host["kernel.secret"] = "none"
    node.host.path("kernel.secret").chmod(0o600)
    own = f"[sysctl]\nkernel.secret = {secret}\nvm.vfs_cache_pressure = >70\n# {secret}"
    node.host.profile("own", own)
    node.host.path(f"{paths.LOCAL_PROFILES}/own.conf").chmod(0o600)
    node.host.profile("broken", f"[sysctl]\nvm.swappiness = {secret}")
    node.host.path(f"{paths.LOCAL_PROFILES}/broken.conf").chmod(0o600)
    node.tuneprof("apply", "own")
    node.host["kernel.secret"] = f"{secret}-drifted"
    node.host[f"kernel.{secret}"] = "none"
    node.host.path(f"kernel.{secret}").chmod(0o600)
    node.tuneprof("set", f"kernel.{secret}=1")
    cluster.policy("b", "[main]\ninclude = broken")
    cluster.policy("c", "[sysctl]\nkernel.secret = other", dryRun=True)
    cluster.policy("d", "[main]\ninclude = broken", dryRun=True)
    cluster.settle()
    assert [each["setting"] for each in node.status["drift"]] == ["kernel.secret"]
    assert (len(node.status["plans"]), "digest" in node.status) == (2, False)
    assert secret not in json.dumps([node.tuning, cluster.policies])
    notes = node.host.path(paths.AGENT_NOTES)
    assert (secret in notes.read_text(), notes.stat().st_mode & 0o777) == (True, 0o600)


def test_what_like_devices_lack_is_said_once(cluster, node):
    for name in ("sdb", "sdc", "sdd", "sde"):
        node.host.disk(name)
    cluster.policy("a", "[disk]\ndevices = sd[b-e]\nwbt_lat_usec = 0")
    for name in ("sdb", "sdc", "sdd", "sde"):
        node.host.path(f"/sys/block/{name}/queue/wbt_lat_usec").unlink(missing_ok=True)
    cluster.settle()
    (warning,) = node.status["warnings"]
    assert warning.startswith("TuningPolicy/a:3: sdb..sde:wbt_lat_usec (4 devices): ")


def test_a_policy_is_closed_to_the_nodes_users_and_not_to_the_cluster(cluster, node):
    node.host["/sys/module/nvme/initstate"] = "live"
    profile = "[variables]\npw = 0\n[modules]\nnvme = key=${pw}\n[sysctl]\n# hunter2\n"
    cluster.policy("b", profile, variables={"pw": "hunter2"})
    cluster.policy("c", "[sysctl]\nvm.dirty_ratio = many", dryRun=True)
    cluster.policy("d", "[sysctl]\nvm.swappiness = 3", dryRun=True)
    cluster.settle()
    assert list(telling_files(node.host.root)) == []
    assert (node.status["layerNames"], len(node.status["digest"]) > 9) == (
        "policy.a policy.b",
        True,
    )
    broken, fine = node.status["plans"]
    assert "many" in broken["errors"][0] and fine["changes"] == ["vm.swappiness: 1 -> 3"]


def test_a_profile_that_includes_a_policy_is_as_closed_as_the_policy(cluster, node):
    cluster.policy("a", "[sysctl]\nvm.swappiness = 2\n# hunter2")
    cluster.settle()
    node.tuneprof("apply", "--add", node.host.profile("own", "[main]\ninclude = policy.a"))
    cluster.policies.clear()
    cluster.settle()
    assert (node.status["layerNames"], list(telling_files(node.host.root))) == ("own", [])


def test_a_revision_is_no_means_to_test_a_guess_at_the_text(cluster):
    for name in "ab":
        cluster.policy(name, "[sysctl]\nvm.swappiness = 2")
    cluster.settle()
    assert cluster.status("a")["revision"] != cluster.status("b")["revision"]


def test_neither_an_event_nor_a_log_quotes_a_policy(cluster, node):
    cluster.policy("a", "[sysctl]\nvm.swappiness = hunter2")
    cluster.settle()
    assert "hunter2" in node.status["message"] and "hunter2" in cluster.status("a")["message"]
    assert notice_of(node.status) == "see its status"
    assert notice_of(cluster.status("a")) == "see its status, about n0"


def test_a_pool_that_pods_were_promised_stays_until_they_have_gone(cluster):
    node = cluster.join()
    make_a_node(node.host)
    cluster.policy("a", "[main]\ninclude = postgresql", variables={"shared_memory": "1G"})
    cluster.settle()
    pages = node["vm.nr_hugepages"]
    node.host[f"{POD}/hugetlb.2MB.max"] = 100 << 21
    cluster.policies.clear()
    cluster.settle()
    assert "has promised 100 pages to pods" in errors(node)
    assert node["vm.nr_hugepages"] == pages != "0"
    node.host[f"{POD}/hugetlb.2MB.max"] = 0
    cluster.settle(60)
    assert (node.status["phase"], node["vm.nr_hugepages"]) == ("Untuned", "0")
