"""kubernetes: runs the agent or the controller until it is told to stop."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import os
import signal
from collections.abc import Awaitable, Callable

from tuneprof import paths
from tuneprof.engine.context import Context
from tuneprof.errors import EXIT_OK, RefusedError, UsageError, quoted, suggest_or_list
from tuneprof.host import container
from tuneprof.tuples import NamedTuple

_ROLES = ("agent", "controller")
_CHART = "the DaemonSet in kubernetes/chart shows what it needs"


class Stopped(NamedTuple):
    exit_code: int = EXIT_OK


def run(
    context: Context,
    role: str,
    node: str = "",
    allow_scripts: bool = False,
    interval: float | None = None,
    taint: str = "",
) -> Stopped:
    if role not in _ROLES:
        raise UsageError(f"there is no role {quoted(role)}", suggest_or_list(role, _ROLES))
    if role == "controller" and (node or allow_scripts or interval is not None):
        raise UsageError("--node, --allow-scripts and --interval are for the agent")
    if role == "agent" and (taint or not node):
        raise UsageError("the agent takes --node, and no --taint")
    if interval is not None and interval < 1:
        raise UsageError("--interval takes a second or more")
    if role == "agent" and context.host.root is None:
        _require_the_node()
    try:
        from tuneprof.kubernetes.cluster import Cluster
    except ImportError as error:
        hint = "in a clone, with Python 3.10 or later, run `pip install '.[kubernetes]'`"
        raise UsageError(f"this needs {error.name}", hint) from error
    from tuneprof.kubernetes.agent import Agent
    from tuneprof.kubernetes.controller import Controller

    def work() -> Awaitable[None]:
        if role == "controller":
            return Controller(Cluster(), taint).run()
        return Agent(Cluster(), context.host, node, allow_scripts, interval or 60).run()

    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("tuneprof").setLevel(logging.INFO)
    asyncio.run(_until_a_signal(work))
    return Stopped()


async def _until_a_signal(work: Callable[[], Awaitable[None]]) -> None:
    task = asyncio.ensure_future(work())
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    with contextlib.suppress(asyncio.CancelledError):
        await task


def _require_the_node() -> None:
    """Refuses to tune a container that it would take for the node."""
    if not container.TOP:
        raise RefusedError("the agent needs the node's files, or --root", _CHART)
    pairs = {f"/proc/self/ns/{kind}": f"/proc/1/ns/{kind}" for kind in ("pid", "net", "ipc")}
    resolve = container.Chroot(container.TOP).resolve
    pairs |= {folder: resolve(folder) for folder in (paths.STATE, paths.RUNTIME, "/sys/kernel")}
    for own, nodes in pairs.items():
        with contextlib.suppress(OSError):
            if os.path.samefile(own, container.TOP + nodes):
                continue
        raise RefusedError(f"{own} is not the node's", _CHART)
