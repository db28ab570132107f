"""Whatever the input, only the product's own errors come out.

Each test counts how many of its inputs get past the parser, since those that do not test little.
"""

import random
import tracemalloc

import pytest

from tests.fakehost import THP
from tuneprof import api, cpulist
from tuneprof.host import open_host
from tuneprof.plugin.registry import Registry
from tuneprof.plugins import BUILT_IN
from tuneprof.profile.arithmetic import evaluate
from tuneprof.profile.functions import FUNCTIONS

PIECES = """0 1 -1 08 0x 0xff 1.5
    1e9 99999999999999999999999 2G 50% 3s - + * / ( ) , ,, ^ ! : \\: | > <
    = & ${ } ${x} ${f: node0 node9
    all local sda sd* [ ] .. . " ' \\ min max ceil memory
    never true cstate.id:1 net:* name: +r \u00b2 \u0663 \u00e9""".split()
COMMON_KEYS = "type enabled priority drop replace uname_regex include x".split()
FREE_KEYS = (
    "vm.swappiness vm.dirty_bytes kernel.sem vm.nr_hugepages net.* /sys/block/*/queue/*".split()
)
# By section and key: values that it takes. `#` stands for any number from 1 to 40.
SOUND = {
    "sysctl": {
        "vm.swappiness": "#, >#, <#, 0x#, ${f:calc:# * 2}",
        "vm/dirty_ratio": "1#, >#",
        "vm.dirty_expire_centisecs": "#s, #00",
        "vm.min_free_kbytes": "#M, >#M, 1%",
        "kernel.sem": "#00 #000, >#0 # #0 #",
        "kernel.shmmax": "#G, <#%",
        "kernel.core_pattern": '"|/bin/dump %p #", core.#',
        "net.ipv4.conf.*.rp_filter": "1, 2",
        "-vm.nosuch": "#",
    },
    "vm": {
        "transparent_hugepages": "never, madvise, always",
        "transparent_hugepage.defrag": "defer, never",
        "dirty_bytes": "#00M, #G",
        "dirty_background_ratio": "#",
    },
    "disk": {
        "devices": "sda, nvme*, !sda, sdz",
        "readahead": "#, ># M, #0 s",
        "elevator": "mq-deadline, none, bfq|mq-deadline",
        "nr_requests": "#4",
    },
    "hugepages": {"node0": "#, >#", "node1": "#0M", "total": "#, #%"},
    "sysfs": {"/sys/block/*/queue/read_ahead_kb": "#, >#0", f"{THP}/enabled": "never, madvise"},
    "net": {"mtu": "#00, 9000", "txqueuelen": "#00"},
    "bootloader": {"cmdline": "quiet, a=#", "cmdline_b": "+b=#, -quiet"},
    "modules": {"loop": "max_part=#"},
}


def keys_by_section():
    registry = Registry(open_host())
    found = dict.fromkeys(("main", "variables"), COMMON_KEYS)
    for name in BUILT_IN:
        options = (*registry[name].options, *registry[name].selectors)
        found[name] = [each.name.replace("*", "0") for each in options] or FREE_KEYS
    return found


def phrase(chance):
    return "".join(chance.choices([*PIECES, " ", "\n "], k=chance.randint(0, 4)))


def sound_section(chance):
    (name,) = chance.choices(list(SOUND), [len(keys) for keys in SOUND.values()])
    lines = [f"[{name}]"]
    for key in chance.sample(list(SOUND[name]), min(chance.randint(1, 3), len(SOUND[name]))):
        value = chance.choice(SOUND[name][key].split(", "))
        lines.append(f"{key} = {value.replace('#', str(chance.randint(1, 40)))}")
    return "\n".join(lines)


def wild_section(chance, keys):
    """Any option of any plugin, with nonsense for its value."""
    name = chance.choice(list(keys))
    lines = [f"[{name}]"]
    for _ in range(chance.randint(1, 3)):
        key = chance.choice(chance.choice([keys[name]] * 4 + [COMMON_KEYS, [phrase(chance)]]))
        call = f"${{f:{chance.choice(sorted(FUNCTIONS))}:{phrase(chance)}}}"
        lines.append(f"{key} = {chance.choice([phrase(chance), phrase(chance), call])}")
    return "\n".join(lines)


def unless_refused(action, *arguments, **options):
    try:
        return action(*arguments, **options)
    except api.TuneprofError:
        return None


@pytest.fixture
def equipped(host):
    host.numa()
    host["/sys/class/net/eth0/mtu"], host["/sys/class/net/eth0/tx_queue_len"] = 1500, 1000
    host["/sys/module/loop/parameters/max_part"] = 0
    host["/etc/kernel/cmdline"] = "ro"


@pytest.mark.parametrize("tuned", [False, True])
def test_profiles(host, equipped, tuned):
    chance, keys, before = random.Random(int(tuned)), keys_by_section(), host.state()
    plans = []
    for _ in range(700):
        sections = [sound_section(chance) for _ in range(chance.randint(1, 3))]
        if chance.random() < 0.4:
            sections.insert(chance.randint(0, len(sections)), wild_section(chance, keys))
        name = host.profile("p", "\n".join(sections), tuned)
        plans.append(unless_refused(api.plan, name, root=host.root))
    changing = [plan for plan in plans if plan and plan.changes]
    assert len(changing) > len(plans) / 2
    assert plans.count(None) > len(plans) / (40 if tuned else 4)  # tuned.conf skips most faults
    assert host.state() == before


def test_bytes(host):
    text = "# A note on the caf\u00e9's server, and why it is tuned in just this way.\n" * 3
    text += "[sysctl]\nvm.swappiness = 10  # so that it seldom swaps\n"
    chance, path, plans = random.Random(1), host.path("/bytes.conf"), []
    for _ in range(300):
        data = bytearray(text.encode(chance.choice(["utf-8", "utf-8-sig", "utf-16", "latin-1"])))
        at = chance.randrange(len(data))
        data[at : at + chance.randint(0, 2)] = chance.randbytes(chance.choice([1, 2, 2, 2, 8]))
        path.write_bytes(data)
        plans.append(unless_refused(api.plan, path, root=host.root))
    changed = [[each.name for each in plan.changes] for plan in plans if plan]
    assert changed.count(["vm.swappiness"]) > len(plans) / 2
    assert plans.count(None) > len(plans) / 10


def spoiled(chance, words):
    """One time in three, with nonsense in the place of some of them."""
    if chance.random() < 1 / 3:
        at = chance.randrange(len(words))
        words[at : at + chance.randint(0, 3)] = chance.choices(PIECES, k=chance.randint(1, 4))
    return "".join(words)


def test_expressions(host):
    chance, snapshot, values = random.Random(1), open_host(str(host.root)), []
    operands = "1 7 1.5 2G 512M memory (3+4) min(2,memory) max(1,2) ceil(7/2)".split()
    for _ in range(1500):
        words = [chance.choice(operands)]
        for _ in range(chance.randint(0, 3)):
            words += [chance.choice("+-*/"), chance.choice(operands)]
        values.append(unless_refused(evaluate, spoiled(chance, words), snapshot))
    assert all(abs(value) < 2**64 for value in values if value is not None)
    assert len(values) / 10 < values.count(None) < len(values) / 2


def test_cpu_lists():
    chance, lists = random.Random(1), []
    for _ in range(1500):
        items = chance.choices("0 5 2-9 ^3 !4-5 65535 0xf0".split(), k=chance.randint(1, 4))
        lists.append(unless_refused(cpulist.parse, spoiled(chance, list(",".join(items)))))
    assert all(0 <= cpu <= 65535 for cpus in lists for cpu in cpus or ())
    assert len(lists) / 10 < lists.count(None) < len(lists) / 2


@pytest.mark.parametrize("tuned", [False, True])
@pytest.mark.parametrize(
    "text",
    [
        "[variables]\nv0 = xx\n" + "".join(f"v{n + 1} = ${{v{n}}}${{v{n}}}\n" for n in range(60)),
        "[variables]\na = " + "x" * 60000 + "\nb = " + "${a}" * 15000,
        "[variables]\na = " + "${f:cpulist_unpack:0-65535}" * 2000,
        "[variables]\n" + "".join(f"v{n} = ${{f:cpulist_unpack:0-65535}}\n" for n in range(9000)),
        "#" * (2**20 + 1),
    ],
    ids=["doubling", "wide", "functions", "many", "large"],
)
def test_input_past_the_limits_is_refused_in_little_memory(text, tuned, tuneprof, host):
    name = host.profile("p", text, tuned)
    tracemalloc.start()
    try:
        assert "over the limit" in tuneprof.error("plan", name)
        assert tracemalloc.get_traced_memory()[1] < 100 << 20
    finally:
        tracemalloc.stop()
