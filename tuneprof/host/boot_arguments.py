"""tuneprof's part of a kernel command line.

Two marker words enclose it, wherever it is kept. That lets it be taken out exactly, and tells it
from the administrator's arguments in /proc/cmdline. The kernel ignores unknown words with a dot.
"""

import re

from tuneprof.host.base import Host

BEGIN, END = "tuneprof.begin", "tuneprof.end"
BLOCK = r" ?tuneprof\.begin ([^\r\n]*?) tuneprof\.end"


def own_words(text: str) -> list[str]:
    found = re.search(BLOCK, text)
    return found[1].split() if found else []


def booted_with(host: Host) -> list[str]:
    return own_words(host.read_or("/proc/cmdline"))


def of_others(host: Host) -> str:
    return re.sub(BLOCK, "", host.read_or("/proc/cmdline"))
