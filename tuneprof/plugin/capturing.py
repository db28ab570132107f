"""What plugins share in turning live settings into sections."""

from collections.abc import Mapping

from tuneprof.plugin.base import Sections
from tuneprof.plugin.knob import Knob, Unsupported


def values_of(knobs: Mapping[str, Knob]) -> dict[str, str]:
    """By key, the value in force of each knob that has one."""
    values = {}
    for key, knob in knobs.items():
        try:
            if not knob.action and not knob.is_private():
                values[key] = knob.effective() or knob.read()
        except (Unsupported, OSError):
            continue
    return values


def by_likeness(plugin: str, selector: str, devices: Mapping[str, dict[str, str]]) -> Sections:
    """One section for each set of devices with the same values."""
    alike: dict[tuple[tuple[str, str], ...], list[str]] = {}
    for device, values in devices.items():
        if values:
            alike.setdefault(tuple(values.items()), []).append(device)
    return {
        f"{plugin}.{number}": {selector: " ".join(names), **dict(values)}
        for number, (values, names) in enumerate(alike.items(), 1)
    }
