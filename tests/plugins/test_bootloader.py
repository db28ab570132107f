import pytest

from tests.command import statuses

POOLS = "hugepagesz=1G hugepages=4 hugepagesz=2M hugepages=4"


@pytest.fixture(autouse=True)
def loader(host):
    host.numa()
    host["/etc/kernel/cmdline"] = "root=/dev/sda1"


@pytest.mark.parametrize(
    ("wanted", "booted", "status"),
    [
        (POOLS, f"quiet {POOLS} ro", "ok"),
        (POOLS, "hugepagesz=1G quiet hugepages=4 hugepagesz=2M hugepages=4", "ok"),
        (POOLS, "hugepagesz=1G hugepagesz=2M hugepages=4 hugepages=4", "pending"),
        (POOLS, "hugepagesz=1G hugepagesz=2M hugepages=4", "pending"),
        (POOLS, "hugepagesz=1G hugepagesz=64K hugepages=4 hugepagesz=2M hugepages=4", "pending"),
        ("console=tty0 console=ttyS0", "console=ttyS0 console=tty0", "pending"),
    ],
)
def test_the_order_and_the_repeats_of_arguments_count(tuneprof, host, wanted, booted, status):
    assert tuneprof.apply(f"[bootloader]\ncmdline = {wanted}")["warnings"] == []
    host["/proc/cmdline"] = booted
    verified = tuneprof("verify", exits=int(status != "ok"))
    assert statuses(verified) == {"bootloader:cmdline": status}


@pytest.mark.parametrize("word", ["hugepagesz=16G", "default_hugepagesz=2", "hugepagesz=big"])
def test_a_page_size_that_the_host_lacks_gets_a_warning(tuneprof, word):
    (warning,) = tuneprof.plan(f"[bootloader]\ncmdline = {word}")["warnings"]
    assert (warning["source"][-8:], warning["hint"]) == ("p.conf:2", "its sizes are 2M, 1G")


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


def test_a_lone_command_line_file_is_said_to_need_a_reinstall(tuneprof):
    assert "install the kernel again" in tuneprof.text("set", "bootloader:cmdline=a=1").out
