"""What an installed host, or a daemon that was running before an upgrade, calls by name."""

from __future__ import annotations

import re
from importlib import import_module
from pathlib import Path

from tests.project.surface import Tree, offered


def installed_files(checkout: Path) -> Tree:
    """The units and the policies, each with the polkit actions that it defines."""
    return {
        path.name: offered(re.findall(r'<action id="([^"]+)"', path.read_text()))
        for path in sorted((checkout / "systemd").glob("*.*"))
    }


def programs(checkout: Path) -> Tree:
    """The modules that `python -m` runs. Those that can be loaded without running are."""
    names = []
    for path in (checkout / "tuneprof").rglob("*.py"):
        name = ".".join(path.relative_to(checkout).with_suffix("").parts)
        if '\nif __name__ == "__main__":' in path.read_text():
            import_module(name)
        elif path.stem != "__main__":
            continue
        names.append(name.removesuffix(".__main__"))
    return offered(names)
