"""Where a setting's name holds the name of its device."""

import re

from tuneprof.plugins import DEVICE_IN_NAME, NOT_DEVICE_FIRST


def split_at_device(name: str) -> tuple[str, str, str]:
    """What comes before the device, the device, and what comes after."""
    if not name.startswith(NOT_DEVICE_FIRST):
        device, colon, option = name.rpartition(":")
        return ("", device, colon + option) if device and option else (name, "", "")
    match = re.fullmatch(DEVICE_IN_NAME, name)
    parts = [part for part in match.groups() if part is not None] if match else [name, "", ""]
    return parts[0], parts[1], parts[2]
