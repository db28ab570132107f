import gc
import sys

gc.disable()  # the imports make much, and little waste
try:
    from tuneprof.daemon.service import main
except ImportError as error:
    sys.exit(f"the daemon needs dbus-python, PyGObject and systemd-python: {error}")
gc.enable()

sys.exit(main())
