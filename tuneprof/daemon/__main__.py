import sys

try:
    from tuneprof.daemon.service import main
except ImportError as error:
    sys.exit(f"the daemon needs dbus-python, PyGObject and systemd-python: {error}")

sys.exit(main())
