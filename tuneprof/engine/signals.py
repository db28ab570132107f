"""Holds Ctrl-C and its kin until the executor is between two writes."""

import contextlib
import errno
import signal
from collections.abc import Callable, Iterator

from tuneprof.host import Host

INTERRUPTED = "interrupted by a signal"


@contextlib.contextmanager
def deferred(
    host: Host, heartbeat: Callable[[], None] = lambda: None
) -> Iterator[Callable[[], bool]]:
    """Yields a test for "has a signal come?". The first progress report after one raises.

    `heartbeat` is called at each test and each report.
    """
    received: list[int] = []
    report = host.progress
    raised = False

    def progress(message: str) -> None:
        nonlocal raised
        heartbeat()
        if received and not raised:
            raised = True
            raise InterruptedError(errno.EINTR, "interrupted")
        with contextlib.suppress(OSError):  # a lost terminal must not fail a write
            report(message)

    def was_interrupted() -> bool:
        nonlocal raised
        heartbeat()
        raised |= bool(received)  # the caller knows now, and its put-back must run to the end
        return bool(received)

    previous = {}
    with contextlib.suppress(ValueError):  # only the main thread gets signals
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            # A signal that the caller ignores or handles stays the caller's business.
            if signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler):
                previous[number] = signal.signal(number, lambda n, _: received.append(n))
    host.progress = progress
    try:
        yield was_interrupted
    finally:
        host.progress = report
        for number, handler in previous.items():
            signal.signal(number, handler)
