"""The machine that tuneprof runs on, seen from a container on it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tuneprof.host import container, programs
from tuneprof.host.live import LiveHost


class NodeHost(LiveHost):
    has_name_service = False  # The container's is not the machine's.

    def __init__(self, top: str = container.TOP) -> None:
        super().__init__()
        self._top = top

    def real(self, path: str) -> str:
        return container.real(path, self._top)

    def resolve(self, path: str) -> str:
        return container.Chroot(self._top).resolve(path)

    def own_path(self, real: str) -> str:
        return real[len(self._top) :] if real.startswith(f"{self._top}/") else real

    def distrusts(self, *paths: str) -> str:
        return super().distrusts(*map(self._local, paths))

    def run(
        self,
        argv: Sequence[str],
        timeout: float = 30,
        *,
        unconfined: bool = False,
        variables: Mapping[str, str] | None = None,
        folder: str = "/",
    ) -> str:
        # What a program leaves running must not end with the container.
        run = programs.run_as_unit if unconfined and self.runs_systemd else programs.run
        return programs.output_of(argv[0], run(argv, variables or {}, folder, timeout))
