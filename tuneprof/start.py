"""`python PATH/start.py -m MODULE` is `python -P -m MODULE` for the package that holds this file.

It works on every Python: -P is from 3.11, and on RHEL -I also hides what pip has installed.
"""

import os
import sys


def main() -> None:
    # Python has put this file's folder first, where `profile` and `systemd` hide their namesakes.
    if not (sys.flags.isolated or getattr(sys.flags, "safe_path", False)):
        del sys.path[0]
    if len(sys.argv) < 3 or sys.argv[1] != "-m":
        sys.exit("usage: start.py -m MODULE [ARGUMENT...]")
    parent = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    sys.path.insert(0, parent)
    __import__("tuneprof")
    del sys.path[0]
    if parent not in sys.path:  # its libraries and plugins may lie beside it
        sys.path.append(parent)

    import runpy

    del sys.argv[:2]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
