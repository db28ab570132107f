#!/usr/bin/python3
import sys

sys.path.insert(0, "/usr/share/tuneprof")

from tuneprof.__main__ import run

run()
