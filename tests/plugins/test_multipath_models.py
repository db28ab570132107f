"""The keywords that hold for a whole model of array."""

import json
import re

import pytest

from tests.command import moves, statuses
from tests.plugins.test_multipath import answer, configure
from tuneprof.host.snapshot import SnapshotHost
from tuneprof.plugins.multipath import live
from tuneprof.plugins.multipath.formats import Model, entries_of, parse_config, render_drop_in
from tuneprof.plugins.multipath.knobs import DROP_IN, Keyword

DEFAULTS = """defaults {
\tpolling_interval 5
\tpath_checker "tur"
\tprio "const"
\tfast_io_fail_tmo 5
\tdetect_prio "yes"
\tdetect_checker "yes"
\tflush_on_last_del "no"
}
"""
FIBRE = "/sys/devices/pci0000:00/host7/rport-7:0-1"
PORT = f"{FIBRE}/fc_remote_ports/rport-7:0-1"
ISCSI = "/sys/devices/platform/host8/session2"


class Arrays:
    def __init__(self, host):
        self.host, self.maps = host, []
        host["/run/multipathd.pid"] = 5
        host["/proc/5/comm"] = host["/usr/sbin/multipathd"] = "multipathd"
        host[f"{PORT}/dev_loss_tmo"], host[f"{PORT}/fast_io_fail_tmo"] = 30, 5
        host[f"{PORT}/port_state"] = "Online"
        host.link("/sys/class/fc_remote_ports/rport-7:0-1", PORT)
        host[f"{ISCSI}/iscsi_session/session2/recovery_tmo"] = 5
        self.configure("")

    def configure(self, text):
        answer(self.host, live.SHOW_CONFIG, DEFAULTS + text)

    def add(self, label, vendor, product, port=FIBRE, handler="1 alua", state="ready"):
        host, number = self.host, len(self.maps) + 1
        path = f"sdq{'abcdef'[number]}"
        folder = f"{port}/target7:0:1/7:0:1:{number}/block/{path}"
        host[f"{folder}/device/vendor"], host[f"{folder}/device/model"] = f"{vendor:8}", product
        for listing in ("/sys/block", "/sys/class/block"):
            host.link(f"{listing}/{path}", folder)
        host.mapped(f"dm-{number + 4}", label, f"mpath-3{number}", path)
        paths = [{"dev": path, "dev_t": "8:1", "checker": "tur", "chk_st": state}]
        self.maps.append(
            {"name": label, "uuid": f"3{number}", "vend": vendor, "prod": product}
            | {"hwhandler": handler, "queueing": "-"}
            | {"path_groups": [{"selector": "service-time 0", "paths": paths}]}
        )
        answer(host, live.SHOW_MAPS, json.dumps({"maps": self.maps}))
        answer(host, live.SHOW_TABLES, "")


@pytest.fixture
def arrays(host):
    arrays = Arrays(host)
    arrays.add("data", "ACME", "Flash (2)")
    arrays.add("logs", "ACME", "Flash (2)")
    arrays.add("backup", "OTHER", "Box", ISCSI, handler="0")
    return arrays


def stanza(*lines, vendor="ACME"):
    return "\n".join(["[multipath]", f"vendor = {vendor}", *lines])


def section(name, *lines):
    return "\n".join([f"{name} {{", *lines, "}\n"])


def refusal(tuneprof, text):
    return tuneprof.apply(text, exits=2)["error"]["message"]


def test_a_vendors_stanza_reaches_the_model_and_its_maps(tuneprof, host, arrays):
    text = stanza('product = "Flash.*"', "fast_io_fail_tmo = 10", "dev_loss_tmo = infinity")
    done = tuneprof.apply(text + "\nfailback = immediate\nno_path_retry = 0\nfeatures = 0")
    assert moves(done) == {
        "ACME,Flash (2):fast_io_fail_tmo": ("5", "10"),
        "ACME,Flash (2):dev_loss_tmo": ("30", "4294967295"),
        **{f"{name}:failback": ("manual", "immediate") for name in ("data", "logs")},
        **{f"{name}:no_path_retry": ("fail", "fail") for name in ("data", "logs")},
    }
    assert "holds for every LUN of this model, now data, logs" in done["changes"][0]["note"]
    assert [each["status"] for each in done["skipped"]] == ["unsupported"]
    assert (
        '\tdevice {\n\t\tvendor "^ACME *$"\n\t\tproduct "^Flash \\(2\\) *$"\n'
        '\t\tdev_loss_tmo "infinity"\n\t\tfast_io_fail_tmo "10"\n\t}\n'
    ) in host.path(DROP_IN).read_text()
    tuneprof("rollback", "logs:dev_loss_tmo")
    assert "dev_loss" not in host[DROP_IN] and "fast_io" in host[DROP_IN]
    tuneprof("off")
    assert not host.path(DROP_IN).exists()


def test_two_ways_to_select_a_model_meet_at_one_setting(tuneprof, arrays):
    text = stanza("product = *", "dev_loss_tmo = 60", vendor="^AC")
    text += "\n[multipath.one]\ndevices = logs\ndev_loss_tmo = 2min"
    assert tuneprof.targets(text) == {"ACME,Flash (2):dev_loss_tmo": "120"}


def test_the_entry_goes_although_the_array_has(tuneprof, host, arrays):
    tuneprof.apply(stanza("flush_on_last_del = on"))
    host.unplug("dm-5")
    host.unplug("dm-6")
    host.reboot({})
    tuneprof("off")
    assert not host.path(DROP_IN).exists()


def test_a_map_that_has_lost_every_path_keeps_its_policy(tuneprof, host, arrays):
    tuneprof.apply(stanza("no_path_retry = queue"))
    host.path("/sys/block/dm-5/slaves/sdqb").unlink()
    assert tuneprof("apply")["changes"] == []
    assert host.path(DROP_IN).read_text().count("no_path_retry") == 2


@pytest.mark.parametrize("name", ["a.b", "x\\", "[a] (b) {1} ^$|*+? #!", "S/390 DASD, ECKD"])
def test_a_models_entry_matches_it_alone_and_reads_back(name):
    entries = {Model("V", name): {"prio": "alua"}}
    sections = parse_config(render_drop_in(entries))
    assert entries_of(sections) == entries
    regex = sections[-1][1]["product"]
    others = (f"{name}x", f"x{name}", "aXb")
    assert re.search(regex, f"{name}  ") and not any(re.search(regex, each) for each in others)


def test_a_device_cannot_write_into_the_drop_in(tuneprof, host, arrays):
    arrays.add("odd", "EVIL", 'a" }', "/sys/devices/pci0000:00/host9")
    assert tuneprof.apply(stanza("prio = alua", vendor="EVIL"))["changes"] == []


@pytest.mark.parametrize(
    ("vendor", "line", "why"),
    [
        ("OTHER", "dev_loss_tmo = 60", "only paths over Fibre Channel"),
        ("OTHER", "fast_io_fail_tmo = off", "iSCSI"),
        ("LOCAL", "fast_io_fail_tmo = 9", "Fibre Channel and iSCSI"),
        ("ACME", "detect_pgpolicy = no", "0.9.6"),
        ("ACME", "hardware_handler = 1 alua", "removes the map"),
    ],
)
def test_what_the_host_lacks_is_unsupported(tuneprof, host, arrays, vendor, line, why):
    arrays.add("local", "LOCAL", "Disk", "/sys/devices/pci0000:00/host9")
    (skipped,) = tuneprof.apply(stanza(line, vendor=vendor))["skipped"]
    assert (skipped["status"], why in skipped["note"]) == ("unsupported", True)
    assert not host.path(DROP_IN).exists()


NEWER = section("defaults", "flush_on_last_del unused", "detect_pgpolicy yes")
RETRY = section("device", 'vendor "ACME"', 'product ".*"', "no_path_retry 30")


@pytest.mark.parametrize(
    ("config", "lines", "said"),
    [
        (RETRY, ["dev_loss_tmo = 60"], "raise dev_loss_tmo to 150 s"),
        (RETRY, ["dev_loss_tmo = 60", "no_path_retry = 12"], ""),
        (NEWER, ["dev_loss_tmo = 60", "no_path_retry = 12"], "raise dev_loss_tmo to 66 s"),
        (NEWER, ["fast_io_fail_tmo = 15", "no_path_retry = 2"], "turn fast_io_fail_tmo off"),
        ("", ["fast_io_fail_tmo = 15", "no_path_retry = 2"], ""),
        ("", ["dev_loss_tmo = 60", "no_path_retry = queue"], "raise dev_loss_tmo to infinity"),
        ("", ["dev_loss_tmo = 20", "fast_io_fail_tmo = 20"], "turn fast_io_fail_tmo off"),
        ("", ["dev_loss_tmo = 601", "fast_io_fail_tmo = off"], "limited to 600 s"),
        ("", ["dev_loss_tmo = 600", "fast_io_fail_tmo = off"], ""),
        (section("overrides", "dev_loss_tmo 99"), ["dev_loss_tmo = 60"], "`overrides` section"),
        (section("overrides", "dev_loss_tmo 60"), ["dev_loss_tmo = 60"], ""),
        (section("protocol", "type scsi:fcp", "dev_loss_tmo 99"), ["dev_loss_tmo = 60"], "fcp"),
        (section("protocol", "type scsi:iscsi", "dev_loss_tmo 99"), ["dev_loss_tmo = 60"], ""),
        ("", ["path_checker = directio"], "add detect_checker = no"),
        ("", ["path_checker = tur", "prio = alua", "detect_prio = yes"], ""),
        ("", ["prio = const"], "add detect_prio = no"),
    ],
)
def test_what_multipathd_would_overrule_is_refused(tuneprof, arrays, config, lines, said):
    arrays.configure(config)
    done = tuneprof.apply(stanza(*lines), "--force", exits=2 if said else 0)
    assert said in done["error"]["message"] if said else done["changes"]


def test_a_retry_that_would_raise_the_time_out_in_force_is_refused(tuneprof, arrays):
    tuneprof.apply(stanza("dev_loss_tmo = 60"))
    assert "raise dev_loss_tmo" in tuneprof.error("set", "data:no_path_retry=13")
    tuneprof("set", "data:no_path_retry=12")


def test_two_models_on_one_port_need_one_value(tuneprof, arrays):
    arrays.add("old", "ACME", "Disk")
    assert "also carry ACME,Disk" in refusal(
        tuneprof, stanza("product = Fl", "fast_io_fail_tmo = 9")
    )
    assert len(tuneprof.targets(stanza("fast_io_fail_tmo = 9"))) == 2


@pytest.mark.parametrize(
    ("vendor", "lines", "said"),
    [
        ("ACME", ["dev_loss_tmo = 9"], "delete its paths"),
        ("ACME", ["fast_io_fail_tmo = 0"], "fail its paths"),
        ("ACME", ["detect_checker = no", "path_checker = directio"], "fail every path"),
        ("OTHER", ["path_checker = rdac"], "fail every path"),
        ("OTHER", ["path_checker = none"], "never notice"),
        ("ACME", ["detect_prio = no"], "standby"),
        ("OTHER", ["prio = alua"], "standby"),
    ],
)
def test_what_could_drop_paths_needs_force(tuneprof, host, arrays, vendor, lines, said):
    message = refusal(tuneprof, stanza(*lines, vendor=vendor))
    assert said in message and "--force" in message
    assert not host.path(DROP_IN).exists()
    tuneprof("apply", "p", "--force")
    tuneprof("off")


def test_what_suits_the_array_needs_no_force(tuneprof, arrays):
    assert tuneprof.targets(stanza("path_checker = directio", vendor="OTHER"))
    assert tuneprof.targets(stanza("detect_prio = no", "prio = sysfs"))
    arrays.configure(section("device", "vendor OTHER", "product Box", "path_checker rdac"))
    assert tuneprof.targets(stanza("path_checker = rdac", vendor="OTHER"))
    arrays.add("passive", "TWO", "Heads", ISCSI, handler="0", state="ghost")
    assert "--force" in refusal(tuneprof, stanza("path_checker = directio", vendor="TWO"))


def test_an_undo_does_not_leave_an_array_with_no_ranking(tuneprof, host, arrays):
    tuneprof.apply(stanza("detect_prio = no", "prio = alua"))
    assert "standby" in tuneprof.error("rollback", "data:prio")
    tuneprof("rollback", "data:detect_prio")
    tuneprof("rollback", "data:prio")
    assert not host.path(DROP_IN).exists()


def test_detection_can_be_turned_off_in_the_same_profile(tuneprof, arrays):
    arrays.configure(section("defaults", "detect_pgpolicy yes"))
    text = stanza("path_grouping_policy = failover")
    assert "add detect_pgpolicy = no" in refusal(tuneprof, text)
    assert len(tuneprof.targets(text + "\ndetect_pgpolicy = no")) == 3


def test_its_own_lost_entry_is_no_unread_edit(tuneprof, host, arrays):
    tuneprof.apply(stanza("dev_loss_tmo = 60"))
    loaded = DEFAULTS + host.path(DROP_IN).read_text()
    host.path(DROP_IN).unlink()
    configure(host, loaded, DEFAULTS)
    tuneprof("repair")
    assert host.path(DROP_IN).exists()


@pytest.mark.parametrize(
    "line", ["product = (", "dev_loss_tmo = 0", "dev_loss_tmo = >60", "fast_io_fail_tmo = -1"]
)
def test_mistakes(tuneprof, host, arrays, line):
    assert "p.conf:3" in refusal(tuneprof, stanza(line, "failback = 5"))
    assert not host.path(DROP_IN).exists()


BY_HAND = "[sysfs]\n/sys/class/fc_remote_ports/*/dev_loss_tmo = "


def test_a_sysfs_line_for_a_port_has_the_same_type_and_guard(tuneprof, host, arrays):
    assert "delete its paths" in refusal(tuneprof, BY_HAND + "3")
    (change,) = tuneprof.apply(BY_HAND + "2min")["changes"]
    assert (change["setting"], host[f"{PORT}/dev_loss_tmo"]) == (
        f"sysfs:{PORT}/dev_loss_tmo",
        "120",
    )
    tuneprof("off")
    assert host[f"{PORT}/dev_loss_tmo"] == "30"


def test_a_ports_pair_is_written_in_an_order_that_the_kernel_takes(tuneprof, kernel, arrays):
    tuneprof.apply(f"[sysfs]\n{PORT}/fast_io_fail_tmo = 40\n{PORT}/dev_loss_tmo = 90")
    tuneprof("off")
    assert [str(value) for _, value in kernel.writes] == ["90", "40", "5", "30"]


def test_a_sysfs_line_yields_to_what_multipathd_is_told(tuneprof, host, arrays):
    tuneprof.apply(stanza("dev_loss_tmo = 60") + f"\n{BY_HAND}90")
    assert sorted(statuses(tuneprof("verify")).values()) == ["ok", "unsupported"]
    assert host[f"{PORT}/dev_loss_tmo"] == "30"


def test_a_repair_does_not_give_a_port_its_drifted_value_back(tuneprof, host, arrays, monkeypatch):
    def reconfigure(knob, values):
        write_batch(knob, values)
        host[f"{PORT}/fast_io_fail_tmo"] = knob.read().replace("unset", "5")
        arrays.configure(host.path(DROP_IN).read_text() if host.path(DROP_IN).exists() else "")

    write_batch = Keyword.write_batch
    monkeypatch.setattr(Keyword, "write_batch", reconfigure)
    host[f"{PORT}/fast_io_fail_tmo"] = 4
    tuneprof.apply(stanza("fast_io_fail_tmo = 7"))
    host[f"{PORT}/fast_io_fail_tmo"] = 9
    tuneprof.apply(stanza("fast_io_fail_tmo = 8"))
    assert host[f"{PORT}/fast_io_fail_tmo"] == "8"
    tuneprof("off")
    assert host[f"{PORT}/fast_io_fail_tmo"] == "4"


def test_a_capture_applies_as_it_is(tuneprof, host, arrays):
    arrays.configure(section("device", "vendor ACME", "product .*", "dev_loss_tmo 30", "prio alua"))
    text = tuneprof.text("capture").out
    assert {
        name: value for name, value in tuneprof.targets(text).items() if name.startswith("ACME")
    } == {"ACME,Flash (2):dev_loss_tmo": "30", "ACME,Flash (2):prio": "alua"}


def test_after_a_reboot_off_gives_a_port_its_adapters_default(tuneprof, host, arrays, monkeypatch):
    host["/sys/class/fc_host/host7/dev_loss_tmo"] = 45
    tuneprof.apply(stanza("dev_loss_tmo = 77"))
    host.reboot({f"{PORT}/dev_loss_tmo": "77"})
    # multipathd now answers as it does once the entry has gone, and leaves the port alone.
    monkeypatch.setattr(SnapshotHost, "runs_programs", True)
    monkeypatch.setattr(SnapshotHost, "run", lambda *_, **__: "ok")
    answers = host.facts["programs"]
    monkeypatch.setattr(SnapshotHost, "query", lambda _, argv: answers.get(" ".join(argv), ""))
    tuneprof("off")
    assert (host[f"{PORT}/dev_loss_tmo"], host.path(DROP_IN).exists()) == ("45", False)
