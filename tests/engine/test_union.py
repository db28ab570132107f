"""Two layers that name different settings and share no file plan what each plans alone."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.fakehost import FakeHost
from tests.large_hosts import add_maps
from tests.plugins.test_irq import add_nic
from tests.plugins.test_power_and_devices import CASES
from tuneprof import api
from tuneprof.plugins import BUILT_IN

CPU, PROFILES = "/sys/devices/system/cpu", "/etc/tuneprof/profiles"
# No two name one setting. `{n}` is a number that each layer has under the same variable's name.
SECTIONS = [
    "[sysctl]\nvm.swappiness = {n}",
    "[sysctl]\nnet.core.somaxconn = >{n}000",
    "[sysctl]\nnet.ipv4.conf.*.rp_filter = 2\nexclude = net.ipv4.conf.all.rp_filter",
    "[sysctl]\nnet.ipv4.conf.all.rp_filter = 1",
    "[vm]\ndirty_bytes = {n}M",
    "[vm]\ntransparent_hugepage.defrag = defer",
    "[hugepages]\nneed = {n}",
    "[hugepages]\nsize = 1G\nnode1 = 1",
    "[disk]\ndevices = nvme0n1\nreadahead = {n}0",
    "[disk]\ndevices = sda\nnr_requests = {n}",
    "[disk]\nkind = nvme\nmax_sectors_kb = {n}0",
    "[multipath]\ndevices = lun0\nfailback = {n}",
    "[multipath]\ndevices = lun1\nno_path_retry = {n}",
    "[cpu]\ncpus = 0\ngovernor = performance",
    "[cpu]\ncpus = 1\ngovernor = schedutil",
    "[irq]\nof = net:eth1\naffinity = 1",
    "[irq]\nof = net:eth2\naffinity = 2-3",
    "[sysfs]\n/sys/kernel/mm/ksm/sleep_millisecs = {n}",
    "[sysfs]\n/sys/kernel/mm/ksm/pages_to_scan = {n}",
    "[unit]\nname = a\nnofile = >{n}00000",
    "[unit]\nname = b\nnice = {n}",
    "[bootloader]\ncmdline = log_buf_len={n}M",
    "[modules]\nloop = max_loop={n}",
    "[modules]\nnbd = nbds_max={n}",
    "[mounts]\nmount = /srv/d0\noptions = noatime",
    "[mounts]\nmount = /srv/d1\noptions = lazytime",
    "[net]\ndevices = eth1\nmtu = {n}000",
    "[net]\ndevices = eth2\nmtu = 2{n}00",
    "[scheduler]\nsched_nr_migrate = {n}",
    "[script]\nscript = one.sh",
    "[script]\nscript = two.sh",
    "[service]\nservice.a = enable",
    "[systemd]\ncpu_affinity = 0-{n}",
    "[irqbalance]\nbanned_cpus = {n}",
    "[usb]\nautosuspend = false",
    "[rtentsk]\nenabled = true",
    "[limits]\nusers = root\nnofile = {n}000",
    "[limits]\nusers = *\nnproc = {n}000",
]
SECTIONS += {
    text.partition("]")[0]: text
    for text in CASES
    if not any(each.startswith(text.partition("]")[0]) for each in SECTIONS)
}.values()
CONDITIONS = ["", "", "", "priority = 3", "uname_regex = x86", "uname_regex = s390"]


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    host = FakeHost(tmp_path_factory.mktemp("host"))
    host.numa()
    add_maps(host, 2)
    add_nic(host, "eth1", 5, 40)
    add_nic(host, "eth2", 6, 50)
    for cpu in range(2):
        policy = f"{CPU}/cpufreq/policy{cpu}"
        host[f"{policy}/scaling_available_governors"] = "performance powersave schedutil"
        host[f"{policy}/scaling_governor"] = "powersave"
        host.link(f"{CPU}/cpu{cpu}/cpufreq", policy)
    files = {path: values[0] for case in CASES.values() for path, values in case.items()}
    files |= {f"/sys/kernel/mm/ksm/{name}": 100 for name in ("sleep_millisecs", "pages_to_scan")}
    files |= {f"/usr/lib/systemd/system/{unit}.service": "[Service]" for unit in "ab"}
    files |= {f"{PROFILES}/{name}.sh": "#!/bin/sh" for name in ("one", "two")}
    files |= {"/sys/bus/usb/devices/1-1/power/autosuspend": 2, "/etc/kernel/cmdline": "ro"}
    files |= {"kernel.sched_nr_migrate": 32, "/etc/passwd": "root:x:0:0::/root:/bin/sh"}
    files |= {"/lib/modules/6.12.0/modules.dep": "kernel/loop.ko:\nkernel/nbd.ko:"}
    for path, value in files.items():
        host[path] = value
    return host


def planned(host, *names):
    result = api.plan(names, root=host.root)
    rows = [(each.setting, each.after, each.source) for each in result.changes]
    rows += [(each.id, each.wanted, each.source) for each in result.skipped]
    # A companion serves other settings, and follows from all of them.
    return {row for row in rows if row[2].startswith(str(host.root))}


def text_of(sections, number):
    """Sections of one type have the same names in both layers, as they do in real profiles."""
    lines, types = [f"[variables]\nn = {number}"], []
    for section, condition in sections:
        header, _, body = section.partition("]")
        name = f"{header}.{types.count(header)}" if header in types else header
        types.append(header)
        lines.append(f"{name}]{body.replace('{n}', '${n}')}\n{condition}")
    return "\n".join([*lines, "[sysctl.n]\nenabled = ${f:is_set:${n}}\nexclude ="])


def test_every_plugin_is_there_and_each_section_plans_something(host):
    assert {text[1:].partition("]")[0] for text in SECTIONS} == set(BUILT_IN)
    for section in SECTIONS:
        assert planned(host, host.profile("a", text_of([(section, "")], 5))), section


@settings(max_examples=40, suppress_health_check=list(HealthCheck))
@given(
    st.permutations(SECTIONS),
    st.lists(st.sampled_from(CONDITIONS), min_size=len(SECTIONS), max_size=len(SECTIONS)),
    st.integers(1, len(SECTIONS) - 1),
)
def test_a_stacks_plan_is_the_union_of_its_layers_plans(host, sections, conditions, cut):
    pairs = list(zip(sections, conditions))
    host.profile("a", text_of(pairs[:cut], 5))
    host.profile("b", text_of(pairs[cut:], 7))
    union = planned(host, "a") | planned(host, "b")
    assert planned(host, "a", "b") == planned(host, "b", "a") == union
