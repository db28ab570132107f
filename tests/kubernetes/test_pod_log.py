"""What the daemon's classes may say in the agent's log, which more people read than the node's."""

import logging

import pytest

from tuneprof.daemon.published import Published
from tuneprof.kubernetes.stand_in import PodLog

SECRET = "hunter2"


@pytest.mark.usefixtures("open_tmp")
@pytest.mark.parametrize("is_private", [False, True])
def test_only_a_node_with_nothing_private_has_its_errors_there(tuneprof, host, caplog, is_private):
    host.profile("p", "[sysctl]\nvm.swappiness = 1")
    host.path("/etc/tuneprof/profiles/p.conf").chmod(0o600 if is_private else 0o644)
    tuneprof("apply", "p")
    caplog.set_level(logging.INFO)
    log = PodLog(Published(root=str(host.root)))
    log.warning("udev events were lost")
    log.error(f"hotplug: {SECRET}")
    log.problems([{"source": "p.conf:2", "message": SECRET, "hint": ""}])
    log.send(f"vm.swappiness: 60 -> {SECRET}", setting="sysctl:vm.swappiness")
    closed = ["a job has failed; run `tuneprof verify` here"]
    shown = [f"hotplug: {SECRET}", f"p.conf:2: {SECRET}"]
    assert caplog.messages == ["udev events were lost", *(closed if is_private else shown)]
