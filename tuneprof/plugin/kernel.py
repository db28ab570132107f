"""What plugins know of the kernel itself: its version, and how it lists choices."""

import re

from tuneprof.host import Host
from tuneprof.values import choice_marks

__all__ = ["choice_marks", "version"]


def version(host: Host) -> tuple[int, ...]:
    """Such as (6, 12). It is for behaviour that no file shows."""
    return tuple(map(int, re.findall(r"[0-9]+", host.uname[2])[:2]))
