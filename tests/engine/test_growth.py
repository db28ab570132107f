"""The work grows in step with the host and the profile. Calls are counted, and nothing is timed."""

import cProfile
import gc
import pstats

import pytest

from tests import large_hosts
from tests.fakehost import FakeHost
from tuneprof.cli import main
from tuneprof.host.daemon_link import PACKAGE

WHOLE_LIFE = ("apply p", "verify", "rollback --transaction", "apply p", "off")


@pytest.fixture(autouse=True)
def without_collections():
    """They call whatever has asked to hear of them."""
    gc.disable()
    yield
    gc.enable()


def is_ours(file):
    return file.startswith(PACKAGE)


def calls(folder, build, count, commands):
    host = FakeHost(folder / str(count))
    host.profile("p", build(host, count))
    profiler = cProfile.Profile()
    for command in commands:
        assert profiler.runcall(main, ["--root", str(host.root), *command.split()]) == 0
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
        ("mount_options", ["plan p"], 2.03),  # after each remount the table is read again
        ("disks_by_udev", WHOLE_LIFE, 2.1),  # each regex must be tried on each disk
        ("nodes_with_huge_pages", ["plan p"], 4),  # each pool is judged beside all the others
    ],
)
def test_to_double_the_size_doubles_the_added_work(tmp_path, shape, commands, most):
    """From 16 to 32 adds twice what 8 to 16 does, or four times if the growth is quadratic."""
    build = getattr(large_hosts, shape)
    _, small, middle, large = (calls(tmp_path, build, n, commands) for n in (2, 8, 16, 32))
    assert 1.9 < (large - middle) / (middle - small) < most
