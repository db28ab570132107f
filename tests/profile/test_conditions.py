"""if_os, if_kernel and their kin."""

import pytest

from tests.command import moves, statuses
from tuneprof.host import open_host, virtual

SWAP, CACHE = "vm.swappiness", "vm.vfs_cache_pressure"
VENDOR, PRODUCT = "/sys/class/dmi/id/sys_vendor", "/sys/class/dmi/id/product_name"
GUEST = {"/proc/cpuinfo": "flags\t: fpu hypervisor"}


def upgrade(host, release):
    host.facts["uname"][2] = release
    host.save_facts()


@pytest.fixture(autouse=True)
def server(host):
    host["/etc/os-release"] = 'NAME="RHEL"\nID="rhel"\nID_LIKE="fedora"\nVERSION_ID="9.4"'
    host[VENDOR], host[PRODUCT] = "VMware, Inc.", "VMware7,1"
    upgrade(host, "5.14.0-427.13.1.el9_4.x86_64")


HOLDING = """if_os = rhel | if_os = RHEL 9 | if_os = rhel 9.4 | if_os = debian 12,rhel >= 9.2
| if_os = rhel >= 8 < 10 | if_os = rhel <= 9 | if_os = !debian | if_os = rh* | if_os = rhel, !rhel 8
| if_kernel = 5.14 | if_kernel = >= 5.9 | if_kernel = >=5.14 <6.6 | if_kernel = >= 5.14.0-400
| if_kernel = 6.1,5.14 | if_kernel = <= 5.14 | if_kernel = < 5.15, >= 6.6 | if_arch = amd64
| if_arch = aarch64, x86_64 | if_hypervisor = vmware | if_hypervisor = !none
| if_vendor = VMware, Inc. | if_vendor = "VMware, Inc.", HPE | if_vendor = Dell*, vmware*
| if_product = VMware7,1"""
FAILING = """if_os = fedora | if_os = rhel 8 | if_os = rhel > 9 | if_os = rhel 9.40
| if_os = !rhel 9 | if_kernel = 5.1 | if_kernel = > 5.14 | if_kernel = < 5.9
| if_kernel = >= 5.14.0-503 | if_arch = arm64
| if_hypervisor = none, kvm | if_vendor = !VMware, Inc.
| if_vendor = Dell, Inc. | if_product = VMware"""


@pytest.mark.parametrize(
    ("line", "holds"),
    [(line.strip(), text == HOLDING) for text in (HOLDING, FAILING) for line in text.split("|")],
)
def test_a_condition(tuneprof, line, holds):
    assert tuneprof.targets(f"[sysctl]\n{line}\n{SWAP} = 1") == ({SWAP: "1"} if holds else {})


@pytest.mark.parametrize(
    ("line", "hint"),
    [
        ("if_kernal = 6.1", "if_kernel"),
        ("if_kernel >= 6.6", "write if_kernel = >= 6.6"),
        ("if_kernel = >= 5.14, < 6.6", "leave the comma out"),
        ("if_kernel = 6.1 6.6", "commas"),
        ("if_kernel = new", "not a version"),
        ("if_kernel =", "no value"),
        ("if_kernel = ${version}", "no variable"),
        ("if_os = debian twelve", "not a version"),
        ("if_os = redhat 9", "write rhel"),
        ("if_os = debain 12", "did you mean debian"),
        ("if_os = rhel9", "write rhel 9"),
        ("if_os = rhel >= 8, < 10", "names no distribution"),
        ("if_arch = x86_64, arch64", "aarch64"),
        ("if_hypervisor = vmwar", "vmware"),
    ],
)
def test_a_bad_condition_is_refused_on_every_host(tuneprof, line, hint):
    error = tuneprof.plan(f"[sysctl]\nif_product = none\n{line}\n{SWAP} = 1", exits=2)["error"]
    assert hint in str(error) and "p.conf:3" in str(error)


@pytest.mark.parametrize(
    ("files", "name"),
    [
        ({}, "none"),
        (GUEST, "other"),
        ({**GUEST, VENDOR: "QEMU"}, "kvm"),
        ({**GUEST, VENDOR: "Amazon EC2", PRODUCT: "m7i.large"}, "amazon"),
        ({VENDOR: "Amazon EC2", PRODUCT: "m7i.metal-24xl"}, "none"),
        ({"/proc/cpuinfo": "Features: fp", VENDOR: "Amazon EC2", PRODUCT: "m7g.large"}, "amazon"),
        ({"/proc/cpuinfo": "Features: fp", VENDOR: "Amazon EC2", PRODUCT: "m7g.metal"}, "none"),
        ({VENDOR: "Microsoft Corporation", PRODUCT: "Virtual Machine"}, "microsoft"),
        ({VENDOR: "Microsoft Corporation", PRODUCT: "Surface Pro"}, "none"),
        ({"/sys/hypervisor/type": "xen"}, "xen"),
        ({"/sys/hypervisor/type": "xen", "/proc/xen/capabilities": "control_d"}, "none"),
        ({"/proc/device-tree/ibm,partition-name": "lpar1"}, "powervm"),
        ({"/proc/device-tree/fw-cfg@9020000/name": "fw-cfg"}, "kvm"),
        ({"/proc/sysinfo": "VM00 Name: A\nVM00 Control Program: z/VM    7.3.0"}, "zvm"),
    ],
)
def test_the_hypervisor_of_a_host_and_of_its_snapshot(tuneprof, host, tmp_path, files, name):
    for path, text in {VENDOR: "Dell Inc.", PRODUCT: "PowerEdge R760", **files}.items():
        host[path] = text
    tuneprof("snapshot", str(tmp_path / "copy"))
    roots = (host.root, tmp_path / "copy")
    assert [virtual.hypervisor(open_host(str(root))) for root in roots] == [name, name]


def test_a_condition_covers_only_the_lines_under_its_header(tuneprof, host):
    host.profile("base", f"[sysctl]\n{SWAP} = 10\n{CACHE} = 50\n[vm]\nif_os = sles\nreplace = true")
    planned = tuneprof.plan(f"""
        [main]
        include = base
        [sysctl]
        net.core.somaxconn = 5000
        [sysctl]
        if_os = debian
        drop = {CACHE}
        {SWAP} = 1
        [sysctl]
        if_os = rhel
        net.core.somaxconn = 9000
        [vm]
        transparent_hugepages = never
    """)
    assert [after for _, after in moves(planned).values()] == ["10", "50", "9000", "never"]
    assert planned["warnings"] == []


def test_a_default_that_comes_last_is_warned_of(tuneprof):
    planned = tuneprof.plan(f"[sysctl]\nif_os = rhel\n{SWAP} = 1\n[sysctl]\n{SWAP} = 2")
    assert "line 5 replaces line 3" in planned["warnings"][0]["message"]


@pytest.mark.parametrize(("os", "disks"), [("rhel", {"sda:readahead": "2048"}), ("sles", {})])
def test_an_amendment_goes_with_the_section_that_it_amends(tuneprof, host, os, disks):
    host.profile("base", f"[disk.slow]\nif_os = {os}\ndevices = sda\nreadahead = 1M")
    assert tuneprof.targets("[main]\ninclude = base\n[disk.slow]\nreadahead = 2M") == disks


def test_all_conditions_must_hold_and_so_must_a_regex(tuneprof):
    text = f"[DEFAULT]\nif_os = rhel\n[sysctl]\nif_arch = x86_64\nuname_regex = el9\n{SWAP} = 1"
    assert tuneprof.targets(text) == {SWAP: "1"}
    for old, new in (("rhel", "sles"), ("x86_64", "s390x"), ("el9", "el8")):
        assert tuneprof.targets(text.replace(old, new)) == {}


def test_variables_can_differ_but_need_a_default(tuneprof):
    lines = f"[variables]\nif_os = rhel\nswap = 5\n[sysctl]\n{SWAP} = ${{swap}}"
    text = f"[variables]\nswap = 9\nif_name = eth0\n{lines}"
    assert tuneprof.targets(text) == {SWAP: "5"}
    assert tuneprof.targets(text.replace("rhel", "sles")) == {SWAP: "9"}
    assert "no value on other hosts" in str(tuneprof.plan(lines, exits=2))


def test_an_include_cannot_have_a_condition(tuneprof):
    assert "[DEFAULT]" in str(tuneprof.plan("[main]\nif_os = rhel\ninclude = jvm", exits=2))


def test_lint_and_show_see_the_lines_for_other_hosts(tuneprof, host):
    text = "[variables]\nsize = 1M\n[disk]\nif_os = sles\nreadahead = ${size}"
    assert tuneprof("lint", host.profile("p", text), "--strict")["findings"] == []
    assert "not applied: if_os = sles, and this host has rhel 9.4" in tuneprof.text("show", "p").out
    host.profile("p", text.replace("readahead", "readahed"))
    (finding,) = tuneprof("lint", "p", "--strict", exits=1)["findings"]
    assert "readahead" in finding["fix"]


def test_a_stored_layer_follows_a_kernel_upgrade(tuneprof, host):
    untuned, options = host.state(), host.path("/etc/modprobe.d/zz-tuneprof.conf")
    host["/sys/module/nvme/initstate"] = "live"
    tuneprof.apply(f"""
        [sysctl]
        if_kernel = < 6.6
        {SWAP} = 1
        [modules]
        if_kernel = < 6.6
        nvme = poll_queues=2
        [sysctl]
        if_kernel = >= 6.6
        {CACHE} = 50
    """)
    digest = tuneprof("verify")["digest"]
    assert options.exists() and (host[SWAP], host[CACHE]) == ("1", "100")
    assert "this host has 5.14" in tuneprof("explain", CACHE)["settings"][0]["note"]
    host.path("/etc/tuneprof/profiles/p.conf").unlink()
    host.reboot(untuned)
    upgrade(host, "6.12.0")
    tuneprof("boot")
    assert not options.exists() and (host[SWAP], host[CACHE]) == ("60", "50")
    verified = tuneprof("verify", "--strict")
    assert (statuses(verified), verified["digest"]) == ({CACHE: "ok"}, digest)
    tuneprof("off")
    assert host[CACHE] == "100"


def test_an_old_snapshot_is_not_taken_for_another_distribution(tuneprof, host):
    host.path("/etc/os-release").unlink()
    assert "take a new one" in str(tuneprof.plan(f"[sysctl]\nif_os = !rhel\n{SWAP} = 1", exits=2))


def test_an_export_names_the_sections_that_depend_on_the_host(tuneprof):
    lines = f"[sysctl]\nif_os = rhel\n{SWAP} = 1\n[sysctl]\nif_os = sles\n{CACHE} = 50"
    tuneprof.apply(f"{lines}\n[disk]\nif_os = sles\nreadahead = 1M")
    text = tuneprof("export")["text"]
    assert f"{SWAP} = 1" in text and CACHE not in text and "readahead" not in text
    assert "p.conf:1: [sysctl] depends on the host, and is exported without its condition" in text
    assert "p.conf:4: [sysctl] depends on the host, and is left out: if_os = sles" in text


def test_a_later_layers_condition_brings_back_no_line_that_an_earlier_one_dropped(tuneprof, host):
    host.profile("base", f"[sysctl]\n{SWAP} = 1")
    host.profile("a", f"[main]\ninclude = base\n[sysctl]\ndrop = {SWAP}")
    host.profile("b", f"[main]\ninclude = base\n[sysctl]\nif_os = rhel\n{CACHE} = 50")
    assert list(moves(tuneprof("plan", "a", "b"))) == [CACHE]


def test_explain_names_a_line_that_is_left_out_beside_the_one_that_wins(tuneprof):
    tuneprof.apply(f"[sysctl]\n{SWAP} = 10\n[sysctl]\nif_os = debian\n{SWAP} = 30")
    assert "p.conf:5 is not applied: if_os = debian" in tuneprof.text("explain", SWAP).out
