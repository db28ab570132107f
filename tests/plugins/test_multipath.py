import json
import random
from collections import Counter

import pytest

from tests.command import moves, statuses
from tuneprof.plugins.multipath import live
from tuneprof.plugins.multipath.formats import Group, parse_table
from tuneprof.plugins.multipath.knobs import DROP_IN

TABLE = "0 2097152 multipath 1 queue_if_no_path 1 alua 2 1"
TABLE += " service-time 0 1 2 8:48 1 1 service-time 0 1 2 8:64 1 1"
CONFIG = """
defaults {
\tfailback "manual"
}
devices {
\tdevice {
\t\tvendor "^ACME"
\t\tproduct "Array"
\t\tpath_grouping_policy "group_by_prio"
\t\tfailback 15
\t}
}
"""


@pytest.fixture
def san(host):
    host.mapped("dm-1", "mpatha", "mpath-35", "sda")
    host["/run/multipathd.pid"] = 5
    host["/proc/5/comm"] = host["/usr/sbin/multipathd"] = "multipathd"
    host["/lib/modules/6.12.0/modules.dep"] = "kernel/drivers/md/dm-queue-length.ko.xz:"
    facts = {
        "name": "mpatha",
        "uuid": "35",
        "failback": "-",
        "queueing": "12 chk",
        "vend": "ACME",
        "prod": "Array",
    }
    answers = {
        live.SHOW_MAPS: json.dumps({"maps": [facts]}),
        live.SHOW_CONFIG: CONFIG,
        live.SHOW_TABLES: f"mpatha: {TABLE}",
    }
    host.facts["programs"] = {" ".join(argv): answer for argv, answer in answers.items()}
    host.save_facts()


def test_a_table_is_read_by_its_counts():
    table = parse_table(TABLE)
    assert table == (
        ("queue_if_no_path",),
        (Group("service-time", ("8:48",)), Group("service-time", ("8:64",))),
    )


def test_a_table_that_is_cut_short_is_an_os_error():
    words = TABLE.split()
    assert len(parse_table(TABLE).groups) == 2
    for length in range(len(words)):
        with pytest.raises(OSError, match="table"):
            parse_table(" ".join(words[:length]))


def test_a_damaged_table_is_read_or_is_an_os_error():
    chance, read = random.Random(1), 0
    pieces = [*TABLE.split(), "-1", "99999999999999999999", "0x", "1.5", "\u00b2", "\u0663"]
    for _ in range(2000):
        words = TABLE.split()
        for index in chance.sample(range(len(words)), chance.choice([1, 1, 1, 2, 3])):
            words[index] = chance.choice(pieces)
        try:
            table = parse_table(" ".join(words))
        except OSError as error:
            assert "table" in str(error)
        else:
            read += 1
            taken = [word for group in table.groups for word in (group.selector, *group.paths)]
            assert not Counter(taken) - Counter(words)
    assert 1000 < read < 1800


def test_the_plan_starts_from_what_is_in_force(tuneprof, host, san):
    text = """
        [multipath]
        devices = mpatha
        path_grouping_policy = multibus
        path_selector = historical-service-time|queue-length 0
        failback = immediate
        no_path_retry = fail
        rr_min_io_rq = 100
    """
    assert moves(tuneprof.apply(text)) == {
        "mpatha:path_grouping_policy": ("group_by_prio", "multibus"),
        "mpatha:path_selector": ("service-time", "queue-length"),
        "mpatha:failback": ("15", "immediate"),
        "mpatha:no_path_retry": ("12", "fail"),
    }
    assert 'path_selector "queue-length 0"' in host[DROP_IN]
    assert statuses(tuneprof("verify"))["multipath:rr_min_io_rq"] == "unsupported"


def test_the_drop_in_goes_after_a_reboot_even_without_its_map(tuneprof, host, san):
    tuneprof.apply("[multipath]\nfailback = 5")
    assert 'failback "5"' in host[DROP_IN]
    host.unplug("dm-1")
    host.reboot({})
    tuneprof("off")
    assert not host.path(DROP_IN).exists()


def test_a_stopped_daemon_is_named_and_costs_no_policy(tuneprof, host, san):
    tuneprof.apply("[multipath]\nfailback = 5")
    host.path("/proc/5/comm").unlink()
    assert [each["note"] for each in tuneprof("apply")["skipped"]] == ["multipathd is not running"]
    assert host.path(DROP_IN).exists()


def test_an_absent_daemon_is_named(tuneprof):
    assert (
        tuneprof.plan("[multipath]\nfailback = 5")["skipped"][0]["note"]
        == "multipathd is not installed"
    )


@pytest.mark.parametrize(
    "line",
    ["path_selector = fastest", "failback = 0", 'no_path_retry = 1"\n  }', "max_sectors_kb = 512"],
)
def test_mistakes(tuneprof, host, san, line):
    assert "p.conf:2" in tuneprof.apply(f"[multipath]\n{line}", exits=2)["error"]["message"]
    assert not host.path(DROP_IN).exists()


def answer(host, argv, text):
    host.facts["programs"][" ".join(argv)] = text
    host.save_facts()


@pytest.mark.parametrize(
    ("more", "policy", "kept"),
    [
        ("", "multibus", "group_by_prio"),
        ("", "group_by_prio", ""),
        ("detect_pgpolicy_use_tpg yes", "group_by_prio", "group_by_tpg"),
        ("detect_pgpolicy no", "multibus", ""),
        ("detect_prio no", "multibus", ""),
    ],
)
def test_a_policy_that_alua_would_overrule_is_refused(tuneprof, host, san, more, policy, kept):
    config = f'{CONFIG}defaults {{\ndetect_pgpolicy "yes"\n}}\noverrides {{\n{more}\n}}'
    answer(host, live.SHOW_CONFIG, config)
    done = tuneprof.plan(f"[multipath]\npath_grouping_policy = {policy}", exits=2 if kept else 0)
    assert (f"would keep {kept};" in str(done)) == bool(kept)


def test_a_daemon_that_answers_only_root_is_named(tuneprof, host, san):
    answer(host, live.SHOW_MAPS, "permission deny: need to be root")
    assert (
        "answers only root" in tuneprof.plan("[multipath]\nfailback = 5", 4)["skipped"][0]["note"]
    )


@pytest.mark.parametrize("is_honoured", [True, False])
def test_the_drop_in_follows_config_dir(tuneprof, host, san, is_honoured):
    host["/etc/multipath.conf"] = moved = 'defaults {\n\tconfig_dir "/etc/mp.d"\n}\n'
    answer(host, live.SHOW_CONFIG, CONFIG + moved * is_honoured)
    paths = [host.path("/etc/mp.d/zz-tuneprof.conf"), host.path(DROP_IN)]
    tuneprof.apply("[multipath]\nfailback = 5")
    assert [path.exists() for path in paths] == [is_honoured, not is_honoured]
    tuneprof("off")
    assert not any(path.exists() for path in paths)


def add_subsystem(host, number, nqn):
    folder = f"/sys/class/nvme-subsystem/nvme-subsys{number}"
    host[f"{folder}/subsysnqn"], host[f"{folder}/iopolicy"] = nqn, "numa"
    host.disk(f"nvme{number}n1", f"eui.{nqn}")
    host.link(f"{folder}/nvme{number}n1", f"/sys/block/nvme{number}n1")
    for controller in (1, 2):
        host.disk(f"nvme{number}c{controller}n1", f"eui.{nqn}", slot=controller)
        host[f"/sys/block/nvme{number}c{controller}n1/device/state"] = "live"


@pytest.mark.parametrize(
    "selector", ["devices = nqn.b", "devices = nvme-subsys2", "devices = nvme2n1", "mount = /srv"]
)
def test_iopolicy_is_set_for_the_chosen_subsystem(tuneprof, host, selector):
    add_subsystem(host, 1, "nqn.a")
    add_subsystem(host, 2, "nqn.b")
    host.mount("/srv", "nvme2n1")
    (change,) = tuneprof.apply(f"[multipath]\n{selector}\niopolicy = round-robin")["changes"]
    assert change["setting"] == "multipath:nqn.b:iopolicy"
    assert host["/sys/class/nvme-subsystem/nvme-subsys2/iopolicy"] == "round-robin"
    tuneprof("rollback", "nvme2n1:iopolicy")
    assert host["/sys/class/nvme-subsystem/nvme-subsys2/iopolicy"] == "numa"


@pytest.mark.parametrize(
    ("file", "text"), [("device/state", "connecting"), ("ana_state", "inaccessible")]
)
def test_min_paths_checks_and_never_writes(tuneprof, host, kernel, file, text):
    add_subsystem(host, 1, "nqn.a")
    tuneprof.apply("[multipath]\nmin_paths = 2")
    assert statuses(tuneprof("verify")) == {"nvme1n1:min_paths": "ok"}
    host[f"/sys/block/nvme1c2n1/{file}"] = text
    (found,) = tuneprof("verify", exits=1)["settings"]
    assert (found["status"], found["found"], "nvme1c2n1" in found["note"]) == ("drift", "1", True)
    assert "To repair" not in tuneprof.text("verify", exits=1).out
    for command, exits in (("apply", 0), ("repair", 4), ("boot", 0)):
        assert tuneprof(command, exits=exits)["skipped"][0]["name"] == "nvme1n1:min_paths"
    tuneprof("set", "nvme1n1:min_paths=1", exits=2)
    tuneprof("off")
    assert kernel.writes == []


def test_min_paths_counts_what_multipathd_has_failed(tuneprof, host, san):
    paths = [{"dev": "sda", "dev_t": "8:1", "dm_st": "active", "chk_st": "ready"}]
    facts = {"name": "mpatha", "uuid": "35", "path_groups": [{"paths": paths}]}
    answer(host, live.SHOW_MAPS, json.dumps({"maps": [facts]}))
    tuneprof.apply("[multipath]\nmin_paths = 1")
    tuneprof("verify")
    paths[0]["dm_st"] = "failed"
    answer(host, live.SHOW_MAPS, json.dumps({"maps": [facts]}))
    assert statuses(tuneprof("verify", exits=1)) == {"mpatha:min_paths": "drift"}


LOADED = 'defaults {\n\tforce_sync "no"\n\tfailback "manual"\n}\nblacklist {\n\tdevnode "a"\n}\n'
OWN_ENTRY = 'multipaths {\n\tmultipath {\n\t\twwid "35"\n\t\tfailback 5\n\t}\n}\n'


def configure(host, loaded, in_files):
    answer(host, ("multipathd", "show", "config"), loaded)
    answer(host, ("multipath", "-t"), in_files.replace('sync "no"', 'sync "yes"'))


@pytest.mark.parametrize(
    ("in_files", "named"),
    [
        (LOADED.replace("manual", "immediate"), "failback in defaults"),
        (LOADED.replace('devnode "a"', 'devnode "b"\n\tdevnode "a"'), "devnode in blacklist"),
        (LOADED.replace('\tdevnode "a"\n', ""), "devnode in blacklist"),
        (LOADED + OWN_ENTRY.replace("35", "36"), "failback in multipath 36"),
    ],
)
def test_an_edit_that_multipathd_has_not_read_needs_force(tuneprof, host, san, in_files, named):
    configure(host, LOADED, in_files)
    refusal = tuneprof.apply("[multipath]\nfailback = 5", exits=2)["error"]["message"]
    assert named in refusal and "--force" in refusal
    assert not host.path(DROP_IN).exists()
    tuneprof("apply", "p", "--force")
    assert host.path(DROP_IN).exists()


def test_off_does_the_rest_and_finishes_once_the_edit_is_read(tuneprof, host, san):
    configure(host, LOADED, LOADED)
    tuneprof.apply("[multipath]\nfailback = 5\n[sysctl]\nvm.swappiness = 1")
    edited = LOADED.replace("manual", "immediate") + OWN_ENTRY
    configure(host, LOADED + OWN_ENTRY, edited)
    assert "has not read" in tuneprof("off", exits=4)["skipped"][0]["note"]
    assert (host["vm.swappiness"], host.path(DROP_IN).exists()) == ("60", True)
    configure(host, edited, edited)
    tuneprof("off")
    assert not host.path(DROP_IN).exists()


def test_its_own_lost_drop_in_is_no_such_edit(tuneprof, host, san):
    tuneprof.apply("[multipath]\nfailback = 5")
    host.path(DROP_IN).unlink()
    configure(host, LOADED + OWN_ENTRY, LOADED)
    tuneprof("repair")
    assert host.path(DROP_IN).exists()


@pytest.mark.parametrize(
    ("groups", "is_moved"),
    [
        ([(50, "active"), (10, "enabled")], False),
        ([(50, "enabled"), (10, "active")], True),
        ([(1, "enabled"), (1, "active")], True),
        ([(0, "enabled"), (10, "active")], False),
    ],
)
def test_the_plan_says_that_maps_return_to_their_best_group(tuneprof, host, san, groups, is_moved):
    listed = [{"pri": pri, "dm_st": state, "paths": []} for pri, state in groups]
    maps = [
        {"name": "mpatha", "uuid": "35"},
        {"name": "other", "uuid": "36", "path_groups": listed},
    ]
    answer(host, live.SHOW_MAPS, json.dumps({"maps": maps}))
    (change,) = tuneprof.plan("[multipath]\nfailback = 5")["changes"]
    assert "best path group" in change["note"]
    assert ("other" in change["note"]) == is_moved


@pytest.mark.parametrize(
    ("handler", "keywords", "why"),
    [
        ("0", "detect_prio yes\ndetect_pgpolicy no", "ALUA"),
        ("1 alua", "detect_prio no\ndetect_pgpolicy no", "ALUA"),
        ("1 alua", "detect_prio yes", "0.9.6"),
        ("1 alua", "detect_prio yes\ndetect_pgpolicy no", ""),
        ("0", "prio alua\ndetect_pgpolicy no", ""),
    ],
)
def test_grouping_by_port_group_needs_alua(tuneprof, host, san, handler, keywords, why):
    answer(host, live.SHOW_TABLES, f"mpatha: {TABLE.replace('1 alua', handler)}")
    answer(host, live.SHOW_CONFIG, f"{CONFIG}defaults {{\n{keywords}\n}}")
    tuneprof.apply("[multipath]\npath_grouping_policy = group_by_tpg")
    (setting,) = tuneprof("verify")["settings"]
    assert (setting["status"], why in setting["note"]) == ("unsupported" if why else "ok", True)
    assert host.path(DROP_IN).exists() == (not why)
