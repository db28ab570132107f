"""What `capture --from` makes of the host's own files, and which of their lines it lets go."""

import time

import pytest

from tests.commands.test_capture_files import FILES, RA, SH, SWAP
from tests.engine.test_growth import calls
from tests.fakehost import THP

pytestmark = pytest.mark.usefixtures("open_tmp")

RC = "/etc/rc.local"
SITE, VENDOR = "/etc/sysctl.d/99-site.conf", "/usr/lib/sysctl.d/10-os.conf"
UNIT = "/etc/systemd/system/tune.service"
RULES = "/etc/udev/rules.d/60-io.rules"
WANTED = "/etc/systemd/system/multi-user.target.wants"
SEVEN = f"{SH}echo 7 > {SWAP}"
ONESHOT = "[Service]\nType=oneshot\nExecStart=/sbin/sysctl vm.swappiness=7"


@pytest.fixture
def capture(tuneprof, host):
    """Captures files that are in their places. `others` are there too, but are not named."""
    host["vm.swappiness"] = 7
    host[f"{WANTED}/tune.service"] = host[f"{WANTED}/cron.service"] = ""

    def run(files, others={}, has_booted=False):  # noqa: B006
        for path, text in (files | others).items():
            host[path] = text
            host.path(path).chmod(0o755)
        if has_booted:
            host["/proc/stat"] = f"btime {int(time.time()) + 60}"
        result = tuneprof("capture", "--from", *(str(host.path(path)) for path in files))
        result["going"] = {
            each["file"].removeprefix(str(host.root)): each["whole"] or each["lines"]
            for each in result["removable"]
        }
        result["sets"] = [
            line.partition("#")[0].strip()
            for line in result["text"].splitlines()[2:]
            if line[:1] not in ("", "#", "[")
        ]
        return result

    return run


def test_lines_go_only_once_the_host_is_seen_to_have_their_values(tuneprof, host, capture):
    folders = {"rules.d": "/etc/udev/", "limits.d": "/etc/security/"}
    files = {folders.get(name.split("/")[0], "/etc/") + name: text for name, text in FILES.items()}
    before = capture(files)
    assert list(before["going"]) == ["/etc/security/limits.d/oracle.conf"]
    host["vm.swappiness"], host["net.core.somaxconn"] = 10, 8192
    host[f"{THP}/enabled"] = "always madvise [never]"
    host["/sys/block/sda/queue/scheduler"] = "none [mq-deadline]"
    host[f"/sys/block/sda/{RA}"] = host[f"/sys/block/nvme0n1/{RA}"] = 512
    after = capture(files)
    assert after["going"] == {
        "/etc/sysctl.d/db.conf": True,
        RULES: [2, 3],
        "/etc/tmpfiles.d/thp.conf": True,
        "/etc/security/limits.d/oracle.conf": True,
        RC: [2, 3, 4, 6],
    }
    assert after["warnings"] == after["staying"] == [] and after["sets"] == before["sets"]
    assert "db.conf: the whole file\n" in after["text"]


def test_files_count_in_the_order_of_the_boot_and_not_of_the_arguments(capture):
    limits = {
        "/etc/security/limits.d/a.conf": "db hard nofile 9000",
        "/etc/security/limits.conf": "db hard nofile 2000",
    }
    found = capture({SITE: "vm.swappiness = 7", VENDOR: "vm.swappiness = 80", **limits})
    assert found["sets"] == ["vm.swappiness = 7", "users = db", "hard_nofile = 9000"]
    assert found["going"] == {
        SITE: True,
        "/etc/security/limits.d/a.conf": True,
        "/etc/security/limits.conf": [1],
    }


def test_the_main_sysctl_file_counts_only_through_a_link(host, capture):
    files = {SITE: "vm.swappiness = 7", "/etc/sysctl.conf": "vm.swappiness = 80"}
    found = capture(files)
    assert (found["sets"], found["going"]) == (["vm.swappiness = 7"], {SITE: True})
    host.link("/etc/sysctl.d/99-sysctl.conf", "/etc/sysctl.conf")
    assert capture(files)["sets"] == ["vm.swappiness = 80"]


@pytest.mark.parametrize(
    ("files", "others", "why"),
    [
        ({VENDOR: "vm.swappiness = 80"}, {SITE: "vm.swappiness = 7"}, "sets it later"),
        ({VENDOR: "vm.swappiness = 80"}, {SITE: 'vm.swappiness = "7"'}, "replaces it"),
        ({SITE: "vm.swappiness = 80"}, {RC: SEVEN}, "sets it later"),
        ({VENDOR: "vm.swappiness = 80"}, {"/etc/sysctl.d/10-os.conf": ""}, "hides it"),
        ({"/etc/sysctl.d/a.conf.old": "vm.swappiness = 80"}, {}, "does not end in .conf"),
        ({UNIT: ONESHOT}, {f"{UNIT}.d/a.conf": "[Service]\nExecStart="}, "cancels it"),
        ({"/etc/cron.d/a.b": f"@reboot root echo 7 > {SWAP}"}, {"/etc/debian_version": 12}, "dot"),
        ({"/opt/t": SEVEN}, {RC: f"{SH}pgrep x && /opt/t"}, "not sure"),
        (
            {"/etc/modprobe.d/a.conf": "options nvme x=1"},
            {"/etc/modprobe.d/b.conf": "options nvme x=2", "/sys/module/nvme/refcnt": 1},
            "sets it later",
        ),
    ],
)
def test_a_line_that_does_not_count_at_boot_is_left_out(capture, files, others, why):
    found = capture(files, others)
    assert found["sets"] == [] and found["going"] == {} and why in found["warnings"][0]["message"]


def test_cronie_runs_a_file_with_a_dot(capture):
    assert capture({"/etc/cron.d/a.b": f"@reboot root echo 7 > {SWAP}"})["going"]


def test_a_value_that_the_host_lacks_is_in_doubt_or_if_it_booted_so_left_out(capture):
    files = {SITE: "vm.swappiness = 7", RC: f"{SH}echo 9 > {SWAP}"}
    edited = capture(files)
    assert (edited["sets"], edited["going"]) == (["vm.swappiness = 9"], {})
    assert "vm.swappiness is 7 now" in edited["warnings"][0]["message"]
    booted = capture(files, has_booted=True)
    assert (booted["sets"], booted["going"]) == (["vm.swappiness = 7"], {SITE: True})


def test_a_value_that_tuneprof_has_replaced_still_counts(tuneprof, capture):
    tuneprof.apply("[sysctl]\nvm.swappiness = 1")
    assert capture({SITE: "vm.swappiness = 7"}, has_booted=True)["going"] == {SITE: True}


@pytest.mark.parametrize(
    "others",
    [
        {UNIT: ONESHOT.replace("7", "9")},
        {"/etc/systemd/system/not-enabled.service": ONESHOT.replace("7", "9")},
        {UNIT: f"[Service]\nExecStart=/bin/sh -c 'echo $(cat /x) > {SWAP}'"},
        {UNIT: "[Service]\nExecStart=/sbin/sysctl --system", VENDOR: "vm.swappiness = 80"},
        {UNIT: "[Service]\nExecStart=/opt/t", "/opt/t": f"{SH}f={SWAP}\nread f\necho 1 > $f"},
        {UNIT: "[Service]\nExecStart=/opt/t", "/opt/t": f"{SH}echo 'it\necho 1 > {SWAP}"},
        {
            "/usr/lib/systemd/system/b.service": ONESHOT.replace("7", "9"),
            UNIT: "[Unit]\nWants=b.service",
        },
        {
            RULES: 'KERNEL=="x", RUN+="/sbin/sysctl --pattern ^vm --system"',
            VENDOR: "vm.swappiness = 9",
        },
        {RULES: 'PROGRAM="/bin/x", SYSCTL{vm.swappiness}="9"'},
        {SITE: "vm.swappiness = 9", "/etc/tuneprof/tuneprof.conf": "sysctl_d = wins"},
    ],
)
def test_a_line_stays_if_its_removal_might_uncover_another(capture, others):
    found = capture({RC: SEVEN}, others)
    assert found["sets"] == ["vm.swappiness = 7"] and found["going"] == {}
    assert "might decide the setting; mend or remove that line" in found["staying"][0]["reason"]


@pytest.mark.parametrize(
    "others",
    [
        {SITE: "vm.swappiness = 9"},
        {UNIT: ONESHOT},
        {"/usr/lib/systemd/system/shipped.service": ONESHOT.replace("7", "9")},
        {
            RULES: 'KERNEL=="sunrpc", RUN+="/sbin/sysctl -q --pattern ^fs.n[sl]m.(a|b) --system"',
            VENDOR: "vm.swappiness = 9",
        },
        {UNIT: "[Service]\nExecStart=/bin/sh -c 'echo $(cat /x) > /proc/sys/vm/dirty_ratio'"},
        {"/etc/cron.d/a": "0 2 * * * root sysctl vm.swappiness=9"},
    ],
)
def test_it_goes_if_tuneprof_beats_the_other_or_nothing_changes(capture, others):
    assert capture({RC: SEVEN}, others)["going"] == {RC: True}


def test_a_line_that_must_stay_keeps_the_one_that_hides_it(capture):
    unit = f"[Service]\nExecStart=/bin/sh -c 'echo 9 > {SWAP}; /opt/x'"
    assert capture({UNIT: unit, RC: SEVEN})["going"] == {}


def test_a_write_stays_if_it_resets_what_another_line_sets(host, capture):
    host["/sys/block/sda/queue/scheduler"] = "none [mq-deadline]"
    script = f"{SH}echo mq-deadline > /sys/block/sda/queue/scheduler"
    assert capture({RC: script})["going"] == {RC: True}
    rule = 'KERNEL=="sda", ATTR{queue/nr_requests}="64"'
    assert capture({RC: script}, {RULES: rule})["going"] == {}


DROP_IN = f"{UNIT}.d/a.conf"
MAIN = {UNIT: "[Service]\nExecStart=/opt/db"}
PRE = "[Service]\nExecStartPre=/sbin/sysctl vm.swappiness=7"


@pytest.mark.parametrize(
    ("files", "others", "going"),
    [
        ({DROP_IN: PRE}, MAIN, True),
        ({DROP_IN: f"[Unit]\nRequires=a.mount\n{PRE}"}, MAIN, [4]),
        ({DROP_IN: f"[Unit]\nAfter=a.mount\n{PRE}"}, MAIN, [4]),
        ({UNIT: ONESHOT}, {}, True),
        ({UNIT: f"[Unit]\nWants=a.service\n{ONESHOT}"}, {}, None),
        (
            {UNIT: ONESHOT},
            {"/etc/systemd/system/db.service": "[Unit]\nRequires=tune.service"},
            None,
        ),
        ({UNIT: ONESHOT}, {"/usr/lib/systemd/system/tune.service": ""}, None),
        ({SITE: "vm.swappiness = 7"}, {"/usr/lib/sysctl.d/99-site.conf": "fs.x = 1"}, None),
        ({VENDOR: "vm.swappiness = 7"}, {}, None),
        ({SITE: "vm.swappiness = 7"}, {RC: f"{SH}sysctl -p {SITE}"}, [1]),
        ({"/opt/t": SEVEN}, {RC: f"{SH}/opt/t"}, [2]),
        ({"/opt/t": SEVEN}, {}, None),
        ({RC: f"{SH}sysctl net.ipv4.conf.eth0.rp_filter=0"}, {}, None),
        ({SITE: "net.ipv4.conf.eth0.rp_filter = 0"}, {}, True),
        ({SITE: "net.core.default_qdisc = fq"}, {"net.core.default_qdisc": "fq"}, None),
        ({RC: f"{SH}V=7; echo $V > {SWAP}\n/opt/x $V"}, {}, None),
        ({"/etc/security/limits.d/a.conf": "@a - nofile 9000\n@b - nofile 2000"}, {}, None),
    ],
)
def test_only_what_nothing_else_needs_goes(capture, files, others, going):
    found = capture(files, others)
    assert found["sets"] and list(found["going"].values()) == ([going] if going else [])
    assert going or found["staying"]


@pytest.mark.parametrize(
    ("files", "others"),
    [
        ({"/etc/cron.daily/a": SEVEN}, {}),
        ({"/opt/t": SEVEN}, {"/etc/cron.d/a": "0 2 * * * root /opt/t"}),
        ({"/etc/systemd/system/a.service": ONESHOT}, {f"{WANTED}/a.timer": ""}),
        (
            {"/etc/systemd/system/a.service": ONESHOT},
            {f"{WANTED}/b.timer": "", "/etc/systemd/system/b.timer": "[Timer]\nUnit=a.service"},
        ),
    ],
)
def test_a_timed_job_is_warned_of_and_stays(capture, files, others):
    found = capture(files, others)
    assert found["going"] == {} and "timed job" in found["warnings"][0]["message"]


def a_rule_for_each_disk(host, count):
    for n in range(count):
        host.disk(f"sd{n}", f"naa.6{n}", slot=3)
        host.facts["udev"][f"block/sd{n}"] = {"ID_SERIAL": f"36{n}"}
    host.save_facts()
    rule = 'KERNEL=="sd*", ENV{{ID_SERIAL}}=="36{}", ATTR{{queue/read_ahead_kb}}="128"'
    host[RULES] = "\n".join(map(rule.format, range(count)))
    return ""


def unknown_keys(host, count):
    host[SITE] = "\n".join(f"vm.key{n} = 1" for n in range(20 * count))
    return ""


@pytest.mark.parametrize("command", ["inventory", "capture --from"])
def test_to_double_the_rules_and_disks_doubles_the_added_work(tmp_path, monkeypatch, command):
    def work(count):
        words = f"{command} {tmp_path}/{count}{RULES}" if "from" in command else command
        return calls(tmp_path, a_rule_for_each_disk, count, [words])

    _, small, middle, large = map(work, (2, 8, 16, 32))
    assert 1.9 < (large - middle) / (middle - small) < 2.05


@pytest.mark.parametrize("command", ["inventory", "capture --from"])
def test_an_unknown_key_costs_little(tmp_path, command):
    _, small, large = (calls(tmp_path, unknown_keys, n, [command]) for n in (2, 3, 6))
    assert (large - small) / 60 < 500  # calls; a search for similar keys takes thousands
