"""The `tuneprof` program."""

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
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except (AttributeError, OSError):  # it was closed
            continue
    os._exit(code)


if __name__ == "__main__":
    run()
