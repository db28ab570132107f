"""The plugins that keep their settings in files: unit, bootloader and modules."""

import pytest

from tests.command import statuses

DROP_IN = "/etc/systemd/system/db.service.d/zz-tuneprof.conf"


def test_a_unit_drop_in_comes_and_goes(tuneprof, host):
    host["/usr/lib/systemd/system/db.service"] = "[Service]\nLimitNOFILE=200000"
    tuneprof.apply("[unit]\nname = db\nnice = -5\ncpus = 2-3\nnofile = >100000")
    text = host.path(DROP_IN).read_text()
    assert text.endswith("[Service]\nAllowedCPUs=\nAllowedCPUs=2-3\nNice=-5\n")
    tuneprof("rollback", "db:nice")
    assert "Nice" not in host.path(DROP_IN).read_text()
    tuneprof("off")
    assert not host.path(DROP_IN).parent.exists()


@pytest.mark.parametrize(
    "text",
    [
        "[unit]\nname = ../x\nnice = 1",
        "[unit]\nname = db\nnice = 1\n  ExecStart",
        "[unit]\nnice = 1",
        "[bootloader]\ncmdline = a=$(reboot)",
        '[bootloader]\ncmdline = a" b',
        "[modules]\nloop = a=1;`reboot`",
        "[mounts]\nmount = /\noptions = rw",
    ],
)
def test_text_cannot_become_a_directive_or_a_command(text, tuneprof):
    assert ".conf:" in tuneprof.apply(text, exits=2)["error"]["message"]


def test_boot_arguments_are_pending_and_are_undone_exactly(tuneprof, host):
    files = {
        "/boot/loader/entries/a.conf": "title A\r\noptions root=/dev/sda1  quiet -- single\r\n",
        "/boot/loader/entries/0-rescue.conf": "options root=/dev/sda1\n",
        "/etc/kernel/cmdline": "root=/dev/sda1 quiet",
    }
    for name, text in files.items():
        host[name] = ""
        host.path(name).write_bytes(text.encode())
    tuneprof.apply(
        "[bootloader]\ncmdline = hugepagesz=1G quiet\ncmdline_b = hugepages=2\ncmdline_c = -quiet"
    )
    assert "hugepagesz=1G hugepages=2 tuneprof.end -- single" in host["/boot/loader/entries/a.conf"]
    assert "huge" not in host["/boot/loader/entries/0-rescue.conf"]
    assert statuses(tuneprof("verify", exits=1)) == {"bootloader:cmdline": "pending"}
    host["/proc/cmdline"] = host["/etc/kernel/cmdline"]
    host.reboot({})
    tuneprof("verify")
    tuneprof("off")
    assert {name: host.path(name).read_bytes().decode() for name in files} == files


def test_module_parameters(tuneprof, host):
    host["/sys/module/loop/parameters/max_part"] = 0
    tuneprof.apply("[modules]\nloop = max_part=8\nnosuch = a=1")
    assert host["/etc/modprobe.d/zz-tuneprof.conf"].endswith("options loop max_part=8")
    tuneprof("off")
    assert not host.path("/etc/modprobe.d/zz-tuneprof.conf").exists()
