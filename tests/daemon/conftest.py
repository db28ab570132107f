"""What the daemon's workers do, on a snapshot. The daemon itself runs only in the guest."""

import pytest

from tuneprof.daemon.worker import answer
from tuneprof.engine.context import Context
from tuneprof.host import open_host


@pytest.fixture
def job(host):
    def run(name, for_root=True, **arguments):
        return answer(Context(open_host(str(host.root)), for_root=for_root), name, arguments)

    return run
