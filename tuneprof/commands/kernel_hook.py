"""Run by kernel-install once it has made or removed a kernel's entry.

It takes no lock, since a [script] that holds the lock may be what installs the kernel.
"""

import sys

from tuneprof.errors import TuneprofError, reason_of
from tuneprof.host import Host, open_host
from tuneprof.journal import store
from tuneprof.plugin import UNSET
from tuneprof.plugins.bootloader.knob import Arguments


def carry_over(host: Host) -> None:
    """Give the new entry the wanted arguments, in place of those copied from /proc/cmdline."""
    record = store.read_state(host).records.get(Arguments.id)
    Arguments(host).write_for_new_kernel(record.read_back if record and record.read_back else UNSET)


if __name__ == "__main__":
    try:
        carry_over(open_host())
    except (OSError, TuneprofError) as error:
        sys.exit(f"tuneprof: {reason_of(error)}")
