"""A real kubelet runs the image in the guest, on a node that has no tuneprof of its own."""

import pytest

from tests.cluster import in_the_guest, lab
from tests.cluster.in_the_guest import NAME

pytestmark = pytest.mark.exhaustive
PATIENCE = 600
PROFILE = """[main]
include = postgresql
[disk]
readahead = 1M
[unit]
name = cron
cpu_weight = 77
"""
WEIGHT = "/sys/fs/cgroup/system.slice/cron.service/cpu.weight"


@pytest.fixture
def cluster(tmp_path):
    with in_the_guest.cluster(tmp_path) as (guest, plane):
        yield guest, plane
        print(guest.sh("cat /var/log/pods/*/agent/*"))


def huge_page_pod(amount):
    resources = {"limits": {"hugepages-2Mi": amount, "memory": "100Mi"}}
    container = {"name": "db", "image": "localhost/tuneprof:pause", "resources": resources}
    spec = {"containers": [container], "hostNetwork": True, "terminationGracePeriodSeconds": 1}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "db"}, "spec": spec}


def test_the_nodes_kernel_is_tuned_verified_and_restored(cluster):
    guest, plane = cluster

    def reaches(phase):
        return plane.wait_for_phase("nodetuning", NAME, phase, PATIENCE)

    def set_policy(profile, **options):
        plane.policy("orders", profile, variables={"shared_memory": "256M"}, **options)

    def values():
        files = ("vm.swappiness", "vm.nr_hugepages", "/sys/kernel/mm/transparent_hugepage/enabled")
        return [*map(guest.__getitem__, files), guest.queue(guest.hdd, "read_ahead_kb")]

    reaches("Untuned")
    guest.sh("systemctl start cron; ! command -v tuneprof")
    untuned = values()
    set_policy(PROFILE, soak="10s")
    plane.wait_for_phase("tuningpolicy", "orders", "Complete", PATIENCE)
    tuned = ["1", "168", "never", "1024"]
    assert (values(), guest[WEIGHT]) == (tuned, "77")
    assert reaches("Tuned")["pending"][0].startswith("a kubelet restart is due")

    guest.sh("systemd-run --unit=rival --wait sh -c 'sysctl vm.swappiness=9'")
    lab.wait_for(lambda: "rival.service" in reaches("Drifted")["drift"][0].get("writer", ""), 200)
    guest["vm.swappiness"] = 1
    guest.sh("modprobe scsi_debug; udevadm settle")
    new_disk = "/sys/bus/pseudo/drivers/scsi_debug/*/host*/target*/*/block/*/queue/read_ahead_kb"
    guest.wait_for(lambda: guest[new_disk] == "1024")

    reaches("Tuned")
    set_policy(PROFILE + "[sysctl]\nvm.swappiness = 2", soak="30s", grace="20s")
    guest.wait_for(lambda: guest["vm.swappiness"] == "2")
    guest.sh(f"ip link set {guest.e1000e} down")
    guest.wait_for(lambda: guest["vm.swappiness"] == "1")
    guest.sh(f"ip link set {guest.e1000e} up")
    assert "cut off" in reaches("Failed")["message"]
    set_policy(PROFILE)

    guest.restart(guest.machine.reboot)
    in_the_guest.connect(guest, plane)
    assert values() == untuned
    guest.sh("systemctl start cron containerd kubelet")
    guest.wait_for(lambda: values() == tuned, PATIENCE)
    guest.sh("systemctl restart kubelet")
    plane.apply(huge_page_pod("100Mi"))
    plane.kubectl("wait", "pod/db", "--for=condition=Ready", f"--timeout={PATIENCE}s")
    lab.wait_for(lambda: reaches("Tuned")["pendingCount"] == 0, 200)
    plane.kubectl("delete", "pod", "-lapp.kubernetes.io/name=tuneprof-agent")
    assert values() == tuned

    plane.kubectl("delete", "tuningpolicy", "orders")
    assert "promised 50 pages to pods" in reaches("Failed")["message"]
    plane.kubectl("delete", "pod", "db")
    reaches("Untuned")
    assert (values(), guest[WEIGHT]) == (untuned, "100")
    assert guest.sh("find /etc -name '*tuneprof*'") == ""
