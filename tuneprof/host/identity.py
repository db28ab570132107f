"""What kind of host this is, from local files."""

from __future__ import annotations

import re

from tuneprof.host.base import Host

OS_RELEASE = ("/etc/os-release", "/usr/lib/os-release")
DMI = ("/sys/class/dmi/id/sys_vendor", "/sys/class/dmi/id/product_name")


def distribution(host: Host) -> tuple[str, str]:
    """Give ID and VERSION_ID. The second file counts only where the first is missing."""
    text = host.read_or(next(filter(host.exists, OS_RELEASE), OS_RELEASE[0]))
    fields = dict(re.findall(r"""(?m)^\s*(ID|VERSION_ID)=["']?([^\s"']*)""", text))
    return fields.get("ID", ""), fields.get("VERSION_ID", "")


def maker(host: Host) -> tuple[str, str]:
    """Give the vendor and the product, which are empty on a machine without DMI."""
    return host.read_or(DMI[0]), host.read_or(DMI[1])
