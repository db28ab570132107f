"""What any command knows of a host that runs a kubelet."""

import pytest

from tests.kubernetes.nodes import POD, PODS, make_a_node
from tuneprof.host import kubelet
from tuneprof.host.snapshot import SnapshotHost

CONNTRACK, HASH = "net.netfilter.nf_conntrack_max", "/sys/module/nf_conntrack/parameters/hashsize"


def refusal(tuneprof, text):
    return tuneprof.apply(text, exits=2)["error"]["message"]


def test_the_kubelets_sysctls_take_only_its_values(tuneprof, host):
    host["kernel.panic"] = 0
    assert tuneprof.targets("[sysctl]\nkernel.panic = 5") == {"kernel.panic": "5"}
    make_a_node(host)
    assert "the kubelet sets it to 10" in refusal(tuneprof, "[sysctl]\nkernel.panic = 5")
    assert "the kubelet" in tuneprof.error("set", "kernel.panic=5")
    tuneprof.apply("[sysctl]\nkernel.panic = 10")
    tuneprof("off")
    assert host["kernel.panic"] == "0"


@pytest.mark.parametrize(
    "text",
    [
        f"[sysctl]\n{CONNTRACK} = 500000",
        "[net]\nnf_conntrack_hashsize = 4096",
        f"[sysfs]\n{HASH} = 4096",
    ],
)
def test_kube_proxys_are_refused_while_it_runs_also_on_a_snapshot(tuneprof, host, text, tmp_path):
    make_a_node(host)
    host[CONNTRACK] = host[HASH] = 131072
    assert tuneprof.targets(text)
    host["/proc/77/comm"] = "kube-proxy"
    assert "kube-proxy sets it" in refusal(tuneprof, text)
    tuneprof("snapshot", str(tmp_path / "copy"))
    assert kubelet.runs_kube_proxy(SnapshotHost(str(tmp_path / "copy")))


def test_a_sysctl_that_pods_do_not_get_is_warned_of(tuneprof, host):
    text = "[sysctl]\nnet.core.somaxconn = 8192\nnet.ipv4.conf.all.rp_filter = 1\nvm.swappiness = 1"
    assert tuneprof.plan(text)["warnings"] == []
    make_a_node(host)
    (warning,) = tuneprof.apply(text)["warnings"]
    assert (warning["code"], warning["source"][-8:]) == ("not-for-pods", "p.conf:2")
    assert tuneprof("verify")["warnings"] == []


def test_a_pool_shrinks_only_down_to_what_pods_were_promised(tuneprof, host):
    make_a_node(host)
    tuneprof.apply("[hugepages]\ntotal = 100")
    host[f"{POD}/hugetlb.2MB.max"] = 40 << 21
    host[f"{PODS}/kubepods-pod99999999_2.slice/hugetlb.2MB.max"] = 20 << 21
    host[f"{POD}/cri-containerd-1.scope/hugetlb.2MB.max"] = 40 << 21
    assert "promised 60 pages" in refusal(tuneprof, "[hugepages]\ntotal = 58")
    tuneprof.apply("[hugepages]\ntotal = 60")


@pytest.mark.parametrize(
    "file",
    [
        "/sys/fs/cgroup/kubepods/burstable/pod0a1b2c3d-1/hugetlb.1GB.max",
        "/sys/fs/cgroup/hugetlb/kubepods/pod0a1b2c3d-1/hugetlb.1GB.limit_in_bytes",
    ],
)
def test_each_layout_of_cgroups_is_read_and_copied(tuneprof, host, file, tmp_path):
    host[file] = 3 << 30
    tuneprof("snapshot", str(tmp_path / "copy"))
    copy = SnapshotHost(str(tmp_path / "copy"))
    assert [kubelet.promised_pages(copy, kib) for kib in (2048, 1 << 20)] == [0, 3]
