"""`capture --from`, and the readers of other programs' files."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.fakehost import THP
from tuneprof.commands.inventory import BOOT_ORDER, formats
from tuneprof.host import open_host

pytestmark = pytest.mark.usefixtures("open_tmp")

SWAP = "/proc/sys/vm/swappiness"
SH = "#!/bin/sh\n"
RA, SLAVES = "queue/read_ahead_kb", "/sys/class/net/bond0/bonding/slaves"
LRU = "/sys/kernel/mm/lru_gen/enabled"
INIT_SCRIPT = f"""{SH}case $1 in
  start)
    if [ -d {THP} ]; then
      thp={THP}
    elif [ -d /sys/kernel/mm/redhat_transparent_hugepage ]; then
      thp=/sys/kernel/mm/redhat_transparent_hugepage
    else
      return 0
    fi
    echo 'never' | tee ${{thp}}/enabled > /dev/null
    ;;
  stop) echo always > {THP}/enabled ;;
esac
"""
FILES = {
    "sysctl.d/db.conf": "vm.swappiness = 5\nnet.core.somaxconn = 8192\n",
    "rules.d/60-io.rules": (
        '# disks\nACTION=="add|change", KERNEL=="sd[a-z]", ATTR{queue/rotational}=="1", \\\n'
        '  ATTR{queue/scheduler}="mq-deadline", ATTR{queue/read_ahead_kb}="4096"\n'
        'KERNEL=="sda", SYMLINK+="data"\n'
    ),
    "tmpfiles.d/thp.conf": f"w {THP}/enabled - - - - never\n",
    "limits.d/oracle.conf": "oracle soft nofile 1024\noracle - memlock unlimited\n",
    "rc.local": (
        f'{SH}for d in /sys/block/*; do\n  echo 512 > "$d/queue/read_ahead_kb"\ndone\n'
        "mount /data\nsysctl -w vm.swappiness=10\nexit 0\n"
    ),
}


@pytest.fixture
def capture(tuneprof, tmp_path):
    def run(files, encode=str.encode):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(encode(text))
        return tuneprof("capture", "--from", *(str(tmp_path / name) for name in files))

    return run


@pytest.mark.parametrize(
    "encode",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.rstrip("\n").encode("utf-16"),
    ],
)
def test_several_formats_become_one_profile_in_which_the_last_at_boot_wins(
    tuneprof, capture, encode
):
    found = capture(dict(reversed(FILES.items())), encode)
    assert tuneprof.targets(found["text"]) == {
        "vm.swappiness": "10",
        "net.core.somaxconn": "8192",
        "sda:elevator": "mq-deadline",
        "sda:readahead": "512",
        "nvme0n1:readahead": "512",
        "transparent_hugepages": "never",
        "oracle:soft_nofile": "1024",
        "oracle:soft_memlock": "infinity",
        "oracle:hard_memlock": "infinity",
    }
    assert "mount /data # it is not translated" in found["text"] and "kind = hdd" in found["text"]
    assert found["removable"] == [] and len(found["staying"]) == len(FILES)
    assert found["warnings"] == []


@pytest.mark.parametrize("name", FILES)
def test_a_format_is_known_by_its_lines_too(tuneprof, capture, name):
    texts = (capture({each: FILES[name]})["text"] for each in (name, "unnamed.txt"))
    named, unnamed = map(tuneprof.targets, texts)
    assert named == unnamed != {}


@pytest.mark.parametrize(
    "text",
    [
        "shared_buffers = 8GB\nauto_explain.log_min_duration = 5\n",
        "[mysqld]\nvm.swappiness = 1\n",
        "#!/usr/bin/python3\nvm.swappiness = 1\n",
        "spring.datasource.url=jdbc:x\nserver.port=80\n",
    ],
)
def test_an_unknown_format_is_named_and_never_read_as_sysctls(capture, text):
    found = capture({"app.conf": text, "sysctl.d/a.conf": "vm.swappiness = 5"})
    assert [each["outcome"] for each in found["keys"]] == ["kept", "left-out"]
    assert "format is unknown" in found["warnings"][0]["message"]


@pytest.mark.parametrize(
    ("name", "text", "targets"),
    [
        ("s", f'{SH}V=7; echo -n "$V">{SWAP} 2>/dev/null || true # why', {"vm.swappiness": "7"}),
        ("s", f"{SH}printf '%s\\n' 7 | sudo tee {SWAP} >/dev/null", {"vm.swappiness": "7"}),
        ("s", f"{SH}if test -f {SWAP}; then\n echo 7 > {SWAP}\nfi", {"vm.swappiness": "7"}),
        ("s", f"{SH}[ -w {SWAP} ] && \\\n echo 7 > {SWAP}", {"vm.swappiness": "7"}),
        ("s", f"{SH}echo 'it\nis\necho 7 > {SWAP}", {}),
        ("s", f"{SH}echo 7 > {SWAP}\necho 'it\nis", {"vm.swappiness": "7"}),
        (
            "s",
            f"{SH}for d in sda; do blockdev --setra 64 /dev/${{d}}; done",
            {"sda:readahead": "32"},
        ),
        ("s", f"{SH}echo 10 > /proc/sys/vm/dirty_ratio", {"vm.dirty_ratio": "10%"}),
        ("s", f"{SH}if grep -q x /etc/y; then echo 7 > {SWAP}; fi", {}),
        ("s", f"{SH}if [ -f {SWAP} ]; then :; else echo 7 > {SWAP}; fi", {}),
        ("s", f"{SH}pgrep x && echo 7 > {SWAP}", {}),
        ("s", f"{SH}pgrep x || exit 0\necho 7 > {SWAP}", {}),
        (
            "s",
            f"{SH}tune() {{\n echo 7 > {SWAP}\n}}\nsysctl vm.dirty_ratio=9",
            {"vm.dirty_ratio": "9%"},
        ),
        ("s", f"{SH}case $(hostname) in\n db) echo 7 > {SWAP};;\nesac", {}),
        ("s", f"{SH}exit 0\necho 7 > {SWAP}", {}),
        ("s", f"{SH}cat > /etc/x <<END\necho 7 > {SWAP}\nEND", {}),
        ("s", f"{SH}echo 7>{SWAP}", {}),
        ("s", f"{SH}for v in 7; do\n[ $v = 7 ] && continue\necho $v > {SWAP}\ndone", {}),
        ("s", f"{SH}echo 7 > {SWAP}\n/usr/bin/backup\necho 9 > {SWAP}", {}),
        ("s", f"{SH}echo 1 > /sys/block/sdz/device/delete\nsysctl vm.compact_memory=1", {}),
        ("s", f"{SH}cd /proc/sys/vm\necho 7 > swappiness", {"vm.swappiness": "7"}),
        ("s", INIT_SCRIPT, {"transparent_hugepages": "never"}),
        ("a.service", "[Unit]\nConditionHost=b\n[Service]\nExecStart=sysctl vm.swappiness=7", {}),
        ("a.service", "[Service]\nUser=db\nExecStartPre=-sysctl vm.swappiness=7", {}),
        ("cron.d/a", "@reboot bob sysctl -w vm.swappiness=7", {}),
        ("a.rules", 'KERNEL=="sd*", ENV{ID_VENDOR}=="PURE", ATTR{device/timeout}="60"', {}),
        ("s", f"{SH}V=7\nread V\necho $V > {SWAP}", {}),
        ("s", f"{SH}echo $(nproc) > {SWAP}", {}),
        ("s", f"{SH}echo 3 > /proc/sys/vm/drop_caches", {}),
        ("s", f"{SH}echo 'echo 7 > {SWAP}'", {}),
        (
            "a.service",
            f'[Service]\nExecStart=-/bin/bash -c "echo 7 > {SWAP}"',
            {"vm.swappiness": "7"},
        ),
        ("a.service", f"[Service]\nExecStart=/bin/echo 7 > {SWAP}", {}),
        ("a.service", "[Service]\nExecStop=/sbin/sysctl vm.swappiness=7", {}),
        ("cron.d/a", "MAILTO=x\n@reboot root sysctl -w vm.swappiness=7", {"vm.swappiness": "7"}),
        ("cron.d/a", f"0 8 * * * root echo 7 > {SWAP}\n0 20 * * * root echo 9 > {SWAP}", {}),
        ("tmpfiles.d/a.conf", f"w {SWAP} - - - - 7\nw {SWAP} - - - - 9", {"vm.swappiness": "7"}),
        ("sysfs.conf", "mode a = 0600\nblock/sda/queue/read_ahead_kb = 8", {"sda:readahead": "8"}),
        (
            "a.rules",
            'SUBSYSTEM=="block", KERNEL=="nvme*", RUN+="/sbin/blockdev --setra 16 /dev/%k"',
            {"nvme0n1:readahead": "8"},
        ),
        (
            "a.rules",
            'KERNEL!="sd*", GOTO="end"\nATTR{queue/read_ahead_kb}="8"\nLABEL="end"',
            {"sda:readahead": "8"},
        ),
        (
            "a.rules",
            'SUBSYSTEM=="block", ATTRS{queue/rotational}=="1", ATTR{queue/read_ahead_kb}="8"',
            {},
        ),
        ("a.rules", 'KERNEL=="sd*", PROGRAM="/bin/x", ATTR{queue/read_ahead_kb}="8"', {}),
        ("s", f"{SH}blockdev --setra 64 /dev/sda1", {"sda:readahead": "32"}),
        ("s", f"{SH}blockdev --setra 64 /dev/disk/by-id/x-part1", {"sda:readahead": "32"}),
        ("s", f"{SH}for d in /dev/sd*1; do blockdev --setra 64 $d; done", {}),
        (
            "s",
            f"{SH}if [ -d /sys/absent ]; then d=/sys/absent; else d={THP}; fi\n"
            "echo never > $d/enabled",
            {"transparent_hugepages": "never"},
        ),
        ("s", f"{SH}if [ -d /opt ]; then d=/sys/x; else d={THP}; fi; echo never > $d/enabled", {}),
        ("s", f"{SH}[ -e /sys/absent ] && echo 7 > {SWAP}", {}),
        (
            "s",
            f"{SH}for d in $(ls /sys/block | grep -v sdq); do echo 8 > /sys/block/$d/{RA}; done",
            {},
        ),
        ("s", f"{SH}for d in `ls /sys/block`; do echo 8 > /sys/block/$d/{RA}; done", {}),
        (
            "s",
            f"{SH}for d in /sys/block/*; do [ -e $d/device/queue_depth ] && echo 8 > $d/{RA}; done",
            {},
        ),
        ("s", f"{SH}ls /sys/block | while read d; do echo 8 > /sys/block/sda/{RA}; done", {}),
        ("s", f"{SH}echo +a > {SLAVES}; echo +b > {SLAVES}", {}),
        ("s", f"{SH}echo a > {SLAVES}\necho b > {SLAVES}", {}),
        ("s", f"#!/bin/bash\necho 10>{SWAP}", {}),
        ("s", f"#!/bin/bash\necho 7 > {SWAP} &>/dev/null", {}),
        ("s", f"{SH}echo cfq > /sys/block/sda/queue/scheduler", {}),
        (
            "s",
            f"{SH}echo deadline > /sys/block/sda/queue/scheduler",
            {"sda:elevator": "mq-deadline"},
        ),
        ("s", f"{SH}echo 1M > /sys/block/sda/{RA}", {}),
        ("s", f"{SH}echo 'never|madvise' > {THP}/enabled", {}),
        ("s", f"{SH}echo y > {LRU}", {LRU: "0x0007"}),
        ("s", f"{SH}sysctl -w vm.max_map_count=10 kernel.modules_disabled=1", {}),
        ("sysctl.conf", "kernel.sched_migration_cost_ns = 5000000", {}),
        ("sysctl.conf", 'vm.swappiness = "7"\nnet.core.somaxconn = >9000\nvm.dirty_bytes = 1G', {}),
        ("sysctl.conf", 'kernel.core_pattern = "x"\nvm.swappiness = 7#x', {}),
        ("tmpfiles.d/a.conf", f"f {THP}/enabled - - - - never", {}),
        ("tmpfiles.d/a.conf", f'w {THP}/enabled - - - - "never"', {}),
        ("cron.d/a.cron", "@reboot root sysctl -w vm.swappiness=7", {}),
        ("a.service", "[Service]\nExecStart=sysctl vm.swappiness=7\nExecStart=", {}),
        ("a.service", "[Unit]\nExecStart=sysctl vm.swappiness=7\n[Service]", {}),
        (
            "a.service",
            "[Service]\nExecStart=sysctl vm.swappiness=7\nExecStartPre=sysctl vm.swappiness=9",
            {"vm.swappiness": "7"},
        ),
        ("a.rules", f'KERNEL=="sd*[^0-9]", ATTR{{{RA}}}="8"', {"sda:readahead": "8"}),
        ("a.rules", f'SUBSYSTEM!="block", KERNEL=="sda", ATTR{{{RA}}}="8"', {}),
        ("a.rules", f'KERNEL=="sda", IMPORT{{program}}="/bin/x", ATTR{{{RA}}}="8"', {}),
        ("a.rules", f'KERNEL=="sda|sdz", ATTR{{{RA}}}="8"', {"sda:readahead": "8"}),
        ("a.rules", 'ACTION=="remove", KERNEL=="sd*", ATTR{queue/read_ahead_kb}="8"', {}),
    ],
)
def test_a_line_is_captured_only_if_its_effect_is_sure(
    tuneprof, host, capture, name, text, targets
):
    host.partition("sda", "sda1")
    host["/dev/sda1"] = ""
    host.link("/dev/disk/by-id/x-part1", "/dev/sda1")
    host["/sys/block/sda/queue/scheduler"] = "[none] mq-deadline bfq"
    host["/sys/kernel/debug/sched/migration_cost_ns"] = 500000
    host[SLAVES], host[LRU], host["/etc/debian_version"] = "", "0x0000", 12
    found = capture({name: text})
    assert tuneprof.targets(found["text"]) == targets
    assert targets or "left out" in found["text"] or "ExecStop" in text


def test_a_rule_keeps_its_selector_for_disks_that_come_later(tuneprof, host, capture):
    host.facts["udev"] = {"block/sda": {"ID_VENDOR": "PURE"}, "block/sdb": {"ID_VENDOR": "PURE"}}
    host.save_facts()
    rule = 'KERNEL=="sd*", ENV{ID_VENDOR}=="PU*", ATTR{queue/nr_requests}="64"'
    text = capture({"a.rules": rule})["text"]
    for name in ("sdb", "sdc"):
        host.disk(name, f"naa.{name}")
    assert tuneprof.targets(text) == {"sda:nr_requests": "64", "sdb:nr_requests": "64"}


def test_a_unit_that_is_not_enabled_is_left_out_and_warned_of(tuneprof, host):
    files = {
        "/etc/sysctl.d/a.conf": "vm.swappiness = 5",
        "/etc/systemd/system/old.service": "[Service]\nExecStart=/sbin/sysctl vm.swappiness=99",
    }
    for path, text in files.items():
        host[path] = text
    found = tuneprof("capture", "--from", *(str(host.path(path)) for path in files))
    assert tuneprof.targets(found["text"]) == {"vm.swappiness": "5"}
    assert (
        "not enabled" in found["warnings"][0]["message"]
        and "99" not in found["text"].split("# left")[0]
    )


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("cron.d/a", "0 2 * * 0 root sysctl -w vm.swappiness=100"),
        ("a.rules", 'KERNEL=="sd*", ATTR{queue/nr_requests}=="256", ATTR{queue/read_ahead_kb}="8"'),
    ],
)
def test_what_means_a_little_more_in_a_profile_is_warned_of_and_stays(
    tuneprof, capture, name, text
):
    found = capture({name: text})
    assert tuneprof.targets(found["text"]) and found["warnings"] and found["removable"] == []


def test_boot_arguments_may_repeat_and_an_assignment_replaces_the_one_before(tuneprof, capture):
    words = "hugepagesz=1G hugepages=4 hugepagesz=2M hugepages=4"
    grub = f'GRUB_CMDLINE_LINUX="nosmt"\nGRUB_CMDLINE_LINUX="{words}"'
    found = capture({"default/grub": grub, "kernel/cmdline": f"ro {words}"})
    assert f"\ncmdline = {words}  #" in found["text"] and found["removable"] == []


@pytest.mark.parametrize(
    "text", [f"tune() {{ echo 7 > {SWAP}; }}\ntune", "mount -o remount,noatime /data"]
)
def test_what_is_not_understood_is_not_said_to_tune_nothing(capture, text):
    found = capture({"s": SH + text})
    assert "not translated" in found["warnings"][-1]["message"]
    assert "tunes nothing" not in found["text"]


def test_module_options_add_up(tuneprof, host, capture):
    host["/sys/module/nvme/refcnt"] = 1
    found = capture({"modprobe.d/a.conf": "options nvme a=1\nblacklist x\noptions nvme \\\n b=2"})
    assert tuneprof.targets(found["text"]) == {"nvme:parameters": "a=1 b=2"}


def test_an_unreadable_file_among_others_costs_only_itself(tuneprof, capture):
    found = capture(
        {"a.rules": "\1", "big": "#" * (1 << 20) + "\n", "sysctl.conf": "vm.swappiness=5"}
    )
    assert tuneprof.targets(found["text"]) == {"vm.swappiness": "5"}
    assert len(found["warnings"]) == 2


def test_a_script_that_doubles_a_variable_is_bounded(capture):
    found = capture({"s": SH + "A=12345678\n" + "A=$A$A\n" * 60 + f"echo $A > {SWAP}"})
    assert "only known when it runs" in found["text"]


PIECES = [
    *" ".join(FILES.values()).split(" "),
    *"\n ; && | ( ) { } ' \" ` $( ${ \\ % < << >".split(" "),
    *"for in do done if then else fi case esac exit options".split(),
    *'sh -c tee GOTO="a" LABEL="a" RUN+="sysctl ExecStart= @reboot = [ ] ip link set'.split(),
    *(SWAP, "/sys/block/sda/../..", "/proc/irq/1/x", "cpupower", "\udce9", "é", "SYSCTL{vm.a}"),
]
TEXTS = st.lists(
    st.tuples(st.sampled_from(PIECES), st.sampled_from(["", " ", " ", "\n"])), max_size=30
)


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(TEXTS)
def test_no_text_breaks_a_reader(host, pieces):
    text = "".join(word + gap for word, gap in pieces)
    for kind in set(BOOT_ORDER) - {"saptune", "TuneD"}:
        for each in formats.read(kind, text, "f", open_host(str(host.root))):
            assert 1 <= each.source.line <= text.count("\n") + 2


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(TEXTS, st.sampled_from(list(FILES)))
def test_whatever_is_captured_loads(tuneprof, capture, pieces, name):
    text = FILES[name] + "".join(word + gap for word, gap in pieces)
    found = capture({name: text}, lambda each: each.encode(errors="surrogateescape"))
    path = tuneprof.host.root / "captured.conf"
    path.write_text(found["text"], errors="surrogateescape")
    tuneprof("plan", str(path), "--force")
