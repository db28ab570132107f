"""What a host shows of being a Kubernetes node. Nothing here asks the cluster."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tuneprof.host.base import Host

if TYPE_CHECKING:
    from tuneprof.host.copier import Copier

# Every kubelet makes one of these, whatever its distribution calls the program. The last is v1's.
_PODS = ("/sys/fs/cgroup/kubepods*", "/sys/fs/cgroup/hugetlb/kubepods*")
# A guaranteed pod lies at the top, and the others in the cgroup of their class.
_POD = ("*pod" + "[0-9a-f]" * 8 + "*", "*/*pod" + "[0-9a-f]" * 8 + "*")
_WITH_KUBE_PROXY = ("kube-proxy", "k3s-server", "k3s-agent", "kubelite")
_NO_LIMIT = 1 << 60


def _tops(host: Host) -> list[str]:
    return [folder for pattern in _PODS for folder in host.glob(pattern)]


def is_node(host: Host) -> bool:
    return bool(host.once(_tops))


def _proxies(host: Host) -> list[str]:
    names = (f"{folder}/comm" for folder in (host.processes() if is_node(host) else ()))
    return [path for path in names if host.read_or(path) in _WITH_KUBE_PROXY]


def runs_kube_proxy(host: Host) -> bool:
    return bool(host.once(_proxies))


def _limit_files(host: Host, size: str) -> list[str]:
    pods = (pod for top in host.once(_tops) for glob in _POD for pod in host.glob(f"{top}/{glob}"))
    names = (f"hugetlb.{size}.max", f"hugetlb.{size}.limit_in_bytes")
    return [
        path for pod in sorted(set(pods)) for name in names for path in host.glob(f"{pod}/{name}")
    ]


def promised_pages(host: Host, kib: int) -> int:
    """Count the huge pages that pods have been given, whether or not they use them yet.

    A pod's request for huge pages equals its limit, which the kubelet writes to the pod's cgroup.
    """
    units = ((1 << 20, "GB"), (1 << 10, "MB"), (1, "KB"))
    size = next(f"{kib // scale}{unit}" for scale, unit in units if kib >= scale)
    limits = (int(text) for text in map(host.read_or, _limit_files(host, size)) if text.isdigit())
    return sum(limit for limit in limits if limit < _NO_LIMIT) // (kib << 10)


def copy_signs(copier: Copier) -> None:
    host = copier.host
    for path in (*host.once(_tops), *host.once(_proxies), *_limit_files(host, "*B")):
        copier.copy_one(path)
