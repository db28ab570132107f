"""The work grows in step with the host and the profile. Calls are counted, and nothing is timed."""

import cProfile
import difflib
import gc
import pstats

import pytest

from tests import large_hosts
from tests.fakehost import FakeHost
from tuneprof import api
from tuneprof.cli import main
from tuneprof.host.daemon_link import PACKAGE

WHOLE_LIFE = ("apply p", "verify", "rollback --transaction", "apply p", "off")
LEGACY = ("inventory", f"capture --from ROOT{large_hosts.LUN_RULES}")


@pytest.fixture(autouse=True)
def without_collections():
    """They call whatever has asked to hear of them."""
    gc.disable()
    yield
    gc.enable()


def is_ours(file):
    return file.startswith(PACKAGE)


def calls(folder, build, count, commands, exits=0):
    host = FakeHost(folder / str(count))
    host.profile("p", build(host, count))
    profiler = cProfile.Profile()
    for command in commands:
        words = f"--root ROOT {command}".replace("ROOT", str(host.root)).split()
        assert profiler.runcall(main, words) == exits
    # Only our own: what libraries do depends on their caches, and so on earlier tests.
    callers = (row[-1] for row in pstats.Stats(profiler).stats.values())
    return sum(n for each in callers for (file, *_), (n, *_) in each.items() if is_ours(file))


@pytest.mark.parametrize(
    ("shape", "commands", "most"),
    [
        ("disks_by_name", WHOLE_LIFE, 2.03),
        ("disks_by_mount", WHOLE_LIFE, 2.03),
        ("disks_in_one_list_of_mounts", WHOLE_LIFE, 2.03),
        ("nfs_mounts", WHOLE_LIFE, 2.03),
        ("maps_by_name", WHOLE_LIFE, 2.03),
        ("maps_by_mount", WHOLE_LIFE, 2.03),
        ("nics_by_name", WHOLE_LIFE, 2.03),
        ("sysctl_globs", WHOLE_LIFE, 2.03),
        ("sysctl_exclusions", WHOLE_LIFE, 2.03),
        ("users_with_limits", WHOLE_LIFE, 2.03),
        ("mount_options", WHOLE_LIFE, 2.03),
        ("volumes_on_eight_disks", WHOLE_LIFE, 2.03),
        ("partitioned_disks", WHOLE_LIFE, 2.03),
        ("nodes_with_huge_pages", WHOLE_LIFE, 2.03),
        ("rules_for_luns", LEGACY, 2.03),
        ("rules_by_attribute", LEGACY, 2.03),
        ("rules_that_run", LEGACY, 2.03),
        ("disks_by_udev", WHOLE_LIFE, 2.1),  # each regex must be tried on each disk
        ("rules_with_globs", LEGACY, 2.1),  # and so must each glob
    ],
)
def test_to_double_the_size_doubles_the_added_work(tmp_path, shape, commands, most):
    """From 16 to 32 adds twice what 8 to 16 does, or four times if the growth is quadratic."""
    build = getattr(large_hosts, shape)
    _, small, middle, large = (calls(tmp_path, build, n, commands) for n in (2, 8, 16, 32))
    assert 1.9 < (large - middle) / (middle - small) < most


@pytest.mark.parametrize("setting", ["vm.swappiness", "vm.vfs_cache_pressure", "vm.*"])
def test_the_newest_change_of_a_setting_costs_the_same_after_any_history(tmp_path, setting):
    def with_history(host, count):
        for number in range(count):
            name = ("vm.swappiness", "vm.vfs_cache_pressure")[number % 2]
            api.set(f"{name}={number + 1}", root=host.root)
        return ""

    command = [f"history {setting} --limit 1"]
    _, short, long = (calls(tmp_path, with_history, n, command) for n in (2, 20, 40))
    assert short == long


@pytest.mark.parametrize(
    "section",
    [
        "[sysctl]\nvm.swap{n} = 1",
        "[sysctl]\nvn{n}.swappiness = 1",
        "[sysfs]\n/sys/kernel/mm/transparent_hugepage/enable{n} = 1",
        "[vm]\ntransparent{n} = 1",
        "[sysctl]\n-a.k{n} = ${{w{n}}}\n[variables]\nv{n} = 1",
    ],
)
@pytest.mark.parametrize(("command", "exits"), [("plan p", 2), ("lint p", 1)])
def test_only_the_first_misspelt_words_are_compared_with_all_known_ones(
    tmp_path, monkeypatch, section, command, exits
):
    def searches(count):
        sizes.clear()
        calls(tmp_path, lambda host, n: large_hosts.each(n, section), count, [command], exits)
        return sum(size > 3 for size in sizes)

    def counted(word, known, *more, search=difflib.get_close_matches, **options):
        sizes.append(len(known := list(known)))
        return search(word, known, *more, **options)

    sizes = []
    monkeypatch.setattr(difflib, "get_close_matches", counted)
    assert 0 < searches(40) == searches(80)
