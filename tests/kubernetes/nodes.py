"""What a kubelet leaves on its node."""

PODS = "/sys/fs/cgroup/kubepods.slice"
POD = f"{PODS}/kubepods-burstable.slice/kubepods-burstable-pod0a1b2c3d_1.slice"


def make_a_node(host):
    host.numa()
    host["/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages"] = 0
    host["vm.overcommit_memory"], host["vm.overcommit_ratio"] = 1, 95
    for cgroup in (PODS, f"{PODS}/kubepods-burstable.slice"):
        host[f"{cgroup}/hugetlb.2MB.max"] = 1 << 62
    host[f"{POD}/hugetlb.2MB.max"] = 0
