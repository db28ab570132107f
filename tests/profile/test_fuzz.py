"""Whatever the input, only the product's own errors come out."""

import contextlib
import tracemalloc

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.fakehost import FakeHost
from tuneprof import api, cpulist
from tuneprof.host import open_host
from tuneprof.plugin.registry import Registry
from tuneprof.plugins import BUILT_IN
from tuneprof.plugins.multipath.formats import parse_table
from tuneprof.profile.arithmetic import evaluate
from tuneprof.profile.functions import FUNCTIONS

PIECES = """0 1 -1 08 0x 0xff 1.5
    1e9 99999999999999999999999 2G 50% 3s - + * / ( ) , ,, ^ ! : \\: | > <
    = & ${ } ${x} ${f: node0 node9
    all local sda sd* [ ] .. . " ' \\ min max ceil memory
    never true cstate.id:1 net:* name: +r \u00b2 \u0663 \u00e9""".split()
PHRASES = st.lists(st.sampled_from([*PIECES, " ", "\n "]), max_size=5).map("".join)
CALLS = st.builds("${{f:{}:{}}}".format, st.sampled_from(sorted(FUNCTIONS)), PHRASES)
COMMON_KEYS = "type enabled priority drop replace uname_regex include x".split()
FREE_KEYS = (
    "vm.swappiness vm.dirty_bytes kernel.sem vm.nr_hugepages net.* /sys/block/*/queue/*".split()
)


def keys_of(plugin):
    named = [each.name.replace("*", "0") for each in (*plugin.options, *plugin.selectors)]
    return st.sampled_from([*(named or FREE_KEYS), *COMMON_KEYS]) | PHRASES


REGISTRY = Registry(open_host())
SECTIONS = st.one_of(
    st.tuples(st.just(name), st.lists(st.tuples(keys, PHRASES | CALLS), max_size=3))
    for name, keys in [
        *((name, keys_of(REGISTRY[name])) for name in BUILT_IN),
        *((name, st.sampled_from(COMMON_KEYS)) for name in ("main", "variables")),
    ]
)


@pytest.fixture(scope="module")
def shared_host(tmp_path_factory):
    host = FakeHost(tmp_path_factory.mktemp("fuzz"))
    host.numa()
    return host


@settings(max_examples=800, suppress_health_check=list(HealthCheck))
@given(st.lists(SECTIONS, max_size=2), st.booleans())
def test_profiles(shared_host, sections, tuned):
    text = "".join(
        f"[{name}]\n" + "".join(f"{k} = {v}\n" for k, v in lines) for name, lines in sections
    )
    with contextlib.suppress(api.TuneprofError):
        api.plan(shared_host.profile(f"p{tuned}", text, tuned), root=shared_host.root)


@given(st.binary(max_size=30), st.sampled_from([b"", b"\xff\xfe", b"[sysctl]\nvm.swappiness="]))
def test_bytes(shared_host, data, start):
    shared_host.path("/bytes.conf").write_bytes(start + data)
    with contextlib.suppress(api.TuneprofError):
        api.plan(shared_host.path("/bytes.conf"), root=shared_host.root)


@settings(max_examples=500)
@given(st.lists(st.sampled_from(PIECES), max_size=9).map("".join))
def test_expressions_and_cpu_lists(shared_host, text):
    with contextlib.suppress(api.TuneprofError):
        assert abs(evaluate(text, open_host(str(shared_host.root)))) < 2**64
    with contextlib.suppress(api.TuneprofError):
        assert max(cpulist.parse(text), default=0) <= 65535


@settings(max_examples=300)
@given(st.dictionaries(st.integers(0, 17), st.sampled_from(PIECES), max_size=3), st.integers(0, 18))
def test_device_mapper_tables(edits, length):
    words = "0 8 multipath 1 queue_if_no_path 0 1 1 service-time 0 2 1 8:0 1 8:16 1".split()
    with contextlib.suppress(OSError):
        table = parse_table(" ".join(edits.get(i, word) for i, word in enumerate(words[:length])))
        assert sum(len(group.paths) for group in table.groups) < len(words)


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
