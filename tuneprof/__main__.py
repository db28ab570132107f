"""The `tuneprof` program."""

import contextlib
import gc
import os
import sys


def run() -> None:
    # A command is short and makes few cycles, so collecting them and tidying up at exit are waste.
    # Only these run for long.
    if {"trial", "bisect", "optimize", "kubernetes"}.isdisjoint(sys.argv):
        gc.disable()
    from tuneprof.cli import main

    code = main()
    with contextlib.suppress(AttributeError, OSError):  # nothing could tell of this failure
        sys.stderr.flush()
    if code < 0:  # `run` ends as its command did, or a shell's loop would go on after Ctrl-C.
        import resource
        import signal

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with contextlib.suppress(OSError):
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    os._exit(128 - code if code < 0 else code)


if __name__ == "__main__":
    run()
