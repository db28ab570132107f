"""What is kept of a probation, from the command that begins it to the boot that ends it."""

from __future__ import annotations

import json

from tuneprof.plugin import Host, NamedTuple, paths
from tuneprof.plugins.bootloader.files import block


class Probation(NamedTuple):
    words: str  # what one boot gets
    fallback: str  # what the boot loader's usual files hold meanwhile, for every other boot
    extra: str  # what marks that one boot, and makes it reset after a panic
    loader: str
    token: str  # it differs each time, so that the loader can remember that it has tried this one
    boot_id: str  # of the boot in which it began

    @property
    def arguments(self) -> str:
        """All that the one boot gets, with a space before it."""
        return f"{block(self.words)} {self.extra}"

    @property
    def text(self) -> str:
        return json.dumps(self._asdict()) + "\n"


def read(host: Host) -> Probation | None:
    """Give None for a damaged file too. The usual files then lack the words, which is drift."""
    try:
        probation = Probation(**json.loads(host.read(paths.BOOT_PROBATION)))
    except (OSError, ValueError, TypeError):
        return None
    return probation if all(isinstance(field, str) for field in probation) else None
