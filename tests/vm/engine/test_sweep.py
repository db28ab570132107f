"""Each catalogued number, at the extremes that the kernel takes."""

import shutil
from collections import Counter

import pytest

from tests.vm.lab.image import GUEST_FILES
from tests.vm.plugins.test_multipath_models import attach

SERVER = """
import socket
listener = socket.create_server(("127.0.0.1", 9777))
while True:
    with listener.accept()[0] as link:
        link.sendall(b"welcome\\n")
"""


def swept(guest, argument):
    """Give a row for each try: the setting, the value and the outcome."""
    shutil.copy(GUEST_FILES / "sweep.py", guest.machine.io)
    (guest.machine.io / "server.py").write_text(SERVER)
    guest.sh("systemd-run --unit=welcome python3 /io/server.py")
    _, output = guest.machine.ask(f"python3 /io/sweep.py {argument} | tee /io/sweep.log", 3600)
    print(output)
    rows = [line.split() for line in output.splitlines()]
    print(len({row[0] for row in rows}), "settings:", Counter(row[-1] for row in rows))
    # The kernel remembers that some were written, so the tests after this need a new boot.
    guest.restart(guest.machine.reboot)
    assert [row for row in rows if row[-1] not in ("guarded", "harmless", "kernel")] == []
    return rows


@pytest.mark.exhaustive
def test_each_extreme_is_refused_or_leaves_a_login_and_off_working(guest):
    assert len(swept(guest, guest.hdd)) > 200


@pytest.mark.exhaustive
def test_so_does_each_extreme_and_word_of_the_named_files(guest):
    guest.sh("modprobe -r labfreq && modprobe labfreq modes=1")
    rows = swept(guest, "--named")
    guarded = {name for name, _, outcome in rows if outcome == "guarded"}
    assert guarded == {"zswap.max_pool_percent", "lru_gen.min_ttl_ms", "cpu:smt", "cpu:pstate_mode"}
    untaken = {row[0] for row in rows} - {row[0] for row in rows if row[-1] == "harmless"}
    assert (untaken, len({row[0] for row in rows})) == (set(), 13)


@pytest.mark.exhaustive
def test_so_does_each_extreme_of_a_services_limits_and_an_arrays_time_outs(guest):
    attach(guest, "Fibre")
    rows = swept(guest, "--service")
    assert len(rows) == 22 and "kernel" not in {outcome for _, _, outcome in rows}
    unguarded = {row[0] for row in rows} - {row[0] for row in rows if row[-1] == "guarded"}
    expected = {f"welcome:{option}" for option in ("memory_low", "memory_swap_max", "cpu_weight")}
    assert unguarded == expected | {"LIO-ORG,Fibre:dev_loss_tmo"}
