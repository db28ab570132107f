"""Notes in a snapshot which folders for data the host has, so that `mount =` can be judged."""

from __future__ import annotations

from tuneprof.host import Host, mounts
from tuneprof.host.copier import Copier
from tuneprof.host.files import down_to
from tuneprof.host.mounts import LISTED_FOLDERS

_LEVELS = 2  # below a folder such as /var/lib/postgresql, which reaches its 16/main
_MOST_NAMES, _MOST_FOLDERS = 100, 2000
_SYSTEM = {
    *(f"/{name}" for name in "boot dev etc home proc root run sys tmp usr".split()),
    *(f"/var/{name}" for name in "cache log mail spool tmp".split()),
    *LISTED_FOLDERS,
}


def copy_folders(copier: Copier) -> None:
    host = copier.host
    tops = [path for top in LISTED_FOLDERS for path in _folders_in(host, top)]
    for path in tops:
        copier.copy_one(path)
    points = (point for point, mount in host.once(mounts.by_point).items() if _is_local(mount))
    level, listed, room = [*points, *tops], set[str](), _MOST_FOLDERS
    for _ in range(_LEVELS):
        parents, level = dict.fromkeys(map(host.resolve, level)), []
        for parent in parents:
            if room > 0 and parent not in listed and _may_list(host, parent, copier.folder):
                copier.copy_one(parent)
                for path in (folders := _folders_in(host, parent)):
                    copier.copy_one(path)
                listed.add(parent)
                level += folders
                room -= len(folders)
    copier.facts["listed"] = sorted(listed)


def _folders_in(host: Host, parent: str) -> list[str]:
    return list(filter(host.is_folder, host.glob(f"{parent}/*")))


def _is_local(mount: mounts.Mount) -> bool:
    return mount.device.startswith("/dev/") or mount.filesystem == "zfs"


def _may_list(host: Host, folder: str, own: str) -> bool:
    """A server's filesystem may hang, and what is in a closed folder is nobody's business."""
    tops = down_to(folder)
    if folder in ("/", *_SYSTEM) or not _SYSTEM.difference(LISTED_FOLDERS).isdisjoint(tops):
        return False
    known = host.once(mounts.by_point)
    holder = next((known[top] for top in reversed(tops) if top in known), None)
    return (
        (holder is None or _is_local(holder))
        and host.lists(folder)
        and not f"{host.real(folder)}/".startswith(f"{own}/")
        and all((host.mode(top) or 0) & 0o005 == 0o005 for top in tops)
        and len(host.names_in(folder)) <= _MOST_NAMES
    )
