"""Each catalogued number, at the extremes that the kernel takes."""

import shutil
from collections import Counter

import pytest

from tests.vm.lab.image import GUEST_FILES

SERVER = """
import socket
listener = socket.create_server(("127.0.0.1", 9777))
while True:
    with listener.accept()[0] as link:
        link.sendall(b"welcome\\n")
"""


@pytest.mark.exhaustive
def test_each_extreme_is_refused_or_leaves_a_login_and_off_working(guest):
    shutil.copy(GUEST_FILES / "sweep.py", guest.machine.io)
    (guest.machine.io / "server.py").write_text(SERVER)
    guest.sh("systemd-run --unit=welcome python3 /io/server.py")
    _, output = guest.machine.ask(f"python3 /io/sweep.py {guest.hdd} | tee /io/sweep.log", 3600)
    print(output)
    rows = [line.split() for line in output.splitlines()]
    print(len(rows) // 2, "settings:", Counter(row[-1] for row in rows))
    # The kernel remembers that some were written, so the tests after this need a new boot.
    guest.restart(guest.machine.reboot)
    assert [row for row in rows if row[-1] not in ("guarded", "harmless", "kernel")] == []
    assert len(rows) > 200
