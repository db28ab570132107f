"""For plugins that place threads."""

from tuneprof.host.threads import POLICIES, Thread

__all__ = ["POLICIES", "Thread"]
