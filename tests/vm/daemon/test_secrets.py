"""What another user can learn from processes, units and the bus while the daemon runs a script."""

import pytest

from tests.vm.daemon.talk import BUS, call, wait_until_idle
from tests.vm.guest_host import NOBODY

SCRIPT = "/etc/tuneprof/profiles/s.sh"
# Each of these means something in a file of systemd's.
PASSWORD = "hunter2 \"$HOME\" 'a' `b` \\n %h"
LOOK = """ps -eww -o args; cat /proc/[0-9]*/environ; systemctl show 'run-*'
    grep -r '' /run/systemd/transient /run/tuneprof /var/lib/tuneprof -D skip"""


@pytest.mark.every_suite
def test_a_private_variable_and_a_scripts_output_are_for_root_alone(guest):
    guest.afterwards("rm -f /run/seen /run/given /run/broken")
    guest.put("/run/look", LOOK)
    guest.put(SCRIPT, f"""
        #!/bin/sh
        case $1 in
        start) printf %s "$TUNED_pw" > /run/given
            env -i PATH=$PATH {NOBODY} sh /run/look > /run/seen 2>&1; true ;;
        verify) test ! -e /run/broken || {{ printf %s "$TUNED_pw" >&2; exit 1; }} ;;
        esac
    """)  # fmt: skip
    guest.profile("p", f"[variables]\npw = {PASSWORD}\n[script]\nscript = s.sh")
    guest.sh(f"chmod 700 {SCRIPT} /etc/tuneprof/profiles/p.conf")
    call(guest, "Apply 'asa{sv}' 1 p 0")
    wait_until_idle(guest)
    assert guest.sh("cat /run/given") == PASSWORD
    seen = guest.sh("cat /run/seen")
    assert "systemd-run" in seen and "ExecStart=" in seen and "hunter2" not in seen
    guest.sh("touch /run/broken")
    assert "hunter2" in str(call(guest, "Verify 'asa{sv}' 0 0"))
    is_clean, rows = call(guest, "Verify 'asa{sv}' 0 0", NOBODY)
    assert not is_clean and "hunter2" not in str(rows)
    assert "hunter2" not in guest.sh(f"{NOBODY} busctl introspect {BUS}; {NOBODY} tuneprof status")
