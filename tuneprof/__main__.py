"""The `tuneprof` program."""

import contextlib
import gc
import os
import sys


def run() -> None:
    # A command is short and makes few cycles, so collecting them and tidying up at exit are waste.
    # Only those that measure run for long.
    if {"trial", "bisect", "optimize"}.isdisjoint(sys.argv):
        gc.disable()
    from tuneprof.cli import main

    code = main()
    with contextlib.suppress(AttributeError, OSError):  # nothing could tell of this failure
        sys.stderr.flush()
    os._exit(code)


if __name__ == "__main__":
    run()
