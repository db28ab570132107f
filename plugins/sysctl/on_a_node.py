"""The sysctls that a Kubernetes node's own programs set, and those that its pods do not get."""

from __future__ import annotations

import re
from collections.abc import Iterator

from tuneprof.plugin import Guard, Host, Knob, guards, kubelet

OF_THE_KUBELET = {
    "vm.overcommit_memory": "1",
    "vm.panic_on_oom": "0",
    "kernel.panic": "10",
    "kernel.panic_on_oops": "1",
    "kernel.keys.root_maxkeys": "1000000",
    "kernel.keys.root_maxbytes": "25000000",
}
OF_KUBE_PROXY = tuple(
    f"net.netfilter.nf_conntrack_{name}"
    for name in ("max", "buckets", "tcp_timeout_established", "tcp_timeout_close_wait")
)
# A new network or IPC namespace starts with the kernel's defaults for these.
_OF_A_NAMESPACE = (
    r"kernel\.(shm.*|msg.*|sem)|fs\.mqueue\..*|net\.core\.somaxconn|net\.unix\..*"
    r"|net\.ipv4\.(tcp_.*|ip_local_.*|ip_unprivileged_port_start|udp_.*)"
)
# It takes the first three from the host, and shares the others with it.
_REACHING = (
    r"net\.ipv4\.tcp_(rmem|wmem|congestion_control|mem|max_orphans|low_latency|allowed_.*)"
    r"|net\.ipv4\.udp_mem"
)


def guards_of(host: Host, knob: Knob, key: str) -> Iterator[Guard]:
    if key in OF_THE_KUBELET and kubelet.is_node(host):
        own = OF_THE_KUBELET[key]
        what = f"the kubelet sets it to {own} at each start, or refuses to start"
        yield guards.never(knob, lambda value: value != own, what)._replace(name="kubelet")
    if key in OF_KUBE_PROXY:
        yield from guards.against_kube_proxy(host, knob)


def misses_pods(key: str) -> bool:
    return bool(re.fullmatch(_OF_A_NAMESPACE, key)) and not re.fullmatch(_REACHING, key)
