"""Places and removes the units, the bus policy and the polkit actions."""

from __future__ import annotations

import contextlib
import os
import re
import sys

from tuneprof import paths
from tuneprof.errors import (
    NotPermittedError,
    Problem,
    RefusedError,
    Source,
    UnavailableError,
    reason_of,
)
from tuneprof.host import Host, daemon_link, files, open_host, other_tuner
from tuneprof.plugins.bootloader.files import hook_text
from tuneprof.plugins.irq import balancer
from tuneprof.tuples import NamedTuple

PACKAGE = daemon_link.PACKAGE
UNITS = daemon_link.WANTED_BY
# These are never enabled. The boot unit starts the first, and a bound service the others.
_STARTED_BY_OTHERS = (
    "tuneprof-booted.service",
    "tuneprof-while@.service",
    "tuneprof-after@.timer",
    "tuneprof-after@.service",
)
_HOOK = "95-tuneprof.install"
_DAEMON_MODULES = {
    "dbus": "python3-dbus",
    "gi": "python3-gi",
    "pyudev": "python3-pyudev",
    "systemd.daemon": "python3-systemd",
}


class Installation(NamedTuple):
    files: tuple[str, ...]
    warnings: tuple[Problem, ...] = ()


def _places(is_packaged: bool) -> dict[str, str]:
    """Says where each file goes. A distribution's package owns /usr, and an administrator /etc."""
    units = "/usr/lib/systemd/system" if is_packaged else "/etc/systemd/system"
    bus = "/usr/share/dbus-1/system.d" if is_packaged else "/etc/dbus-1/system.d"
    return {
        **{unit: f"{units}/{unit}" for unit in (*UNITS, *_STARTED_BY_OTHERS)},
        "org.tuneprof.Manager1.conf": f"{bus}/org.tuneprof.Manager1.conf",
        # Before version 126, polkit reads actions from here only.
        "org.tuneprof.policy": "/usr/share/polkit-1/actions/org.tuneprof.policy",
        # After `off`, it keeps a new kernel from inheriting the running one's arguments.
        _HOOK: f"/usr/lib/kernel/install.d/{_HOOK}",
        # Installed for good, so that pinning interrupts at boot needs no daemon-reload.
        "irqbalance.conf": f"{units}/{balancer.DROP_IN}",
    }


def _link(unit: str) -> str:
    return f"/etc/systemd/system/{UNITS[unit]}.wants/{unit}"


def unit_word(text: str) -> str:
    """Quotes one word of a unit file, so that systemd interprets none of its characters."""
    if re.search(r"[\x00-\x1f$\\\"']", text):
        raise RefusedError(
            f"systemd cannot run a program from {text!r}", "install tuneprof elsewhere"
        )
    return '"{}"'.format(text.replace("%", "%%")) if re.search(r"[\s%]", text) else text


def _package(base: str) -> str:
    return PACKAGE.removeprefix(base) if PACKAGE.startswith(base + "/") else PACKAGE


def _python(base: str) -> list[str]:
    # What is staged may be installed beside an older Python than this one.
    return daemon_link.any_python(_package(base)) if base else daemon_link.PYTHON


def _blanks(systemd_version: int, base: str) -> dict[str, str]:
    return {
        "PYTHON": " ".join(map(unit_word, _python(base))),
        "PACKAGE": unit_word(_package(base)),
        # From version 254 the descriptor store can outlive a stop too.
        "PRESERVE": "FileDescriptorStorePreserve=yes\nRuntimeDirectoryPreserve=yes"
        if systemd_version >= 254
        else "RuntimeDirectoryPreserve=restart",
    }


def filled(name: str, systemd_version: int = 0, base: str = "") -> str:
    """Fills in the blanks of a file from systemd/. The package may be staged below `base`."""
    if name == "irqbalance.conf":
        return balancer.DROP_IN_TEXT
    if name == _HOOK:
        return hook_text(_python(base))
    blanks = _blanks(systemd_version, base)
    template = files.read_bytes(f"{PACKAGE}/systemd/{name}").decode()
    return re.sub(r"@([A-Z]+)@", lambda blank: blanks[blank[1]], template)


def enable(link: str, unit_file: str) -> None:
    """Links to the unit by a relative path, which below --destdir or --root stays there."""
    files.make_folders(os.path.dirname(link))
    files.remove(link)
    os.symlink(os.path.relpath(unit_file, os.path.dirname(link)), link)
    files.sync_folder(os.path.dirname(link))


def install(destdir: str | None, taking_over: bool = False) -> Installation:
    host = open_host()
    base = "" if destdir is None else os.path.abspath(destdir).rstrip("/")
    places = _places(is_packaged=destdir is not None)
    warnings = []
    try:
        version = 0 if destdir is not None else check_host(host)
        if destdir is None and not taking_over:
            other_tuner.require_disabled(host)
        for name, path in places.items():
            files.replace(
                base + path, filled(name, version, base), 0o755 if name == _HOOK else 0o644
            )
        for unit in UNITS:
            enable(base + _link(unit), base + places[unit])
        if destdir is None:
            if weak := files.writable_by_others(PACKAGE):
                warnings.append(
                    Problem(Source(weak), "others can write here, and root will run the code in it")
                )
            reload(host)
            _restart_daemons(host)
    except OSError as error:
        raise _explained(error) from error
    return Installation(
        tuple(base + path for path in (*places.values(), *map(_link, UNITS))), tuple(warnings)
    )


def _restart_daemons(host: Host) -> None:
    """Leaves no daemon of an earlier release running, since it would start this one's workers."""
    host.run(["systemctl", "restart", "tuneprof.service"], timeout=180)
    if host.exists(paths.MIGRATION) and host.exists(daemon_link.TUNED_PID):
        files.replace(daemon_link.TUNED_UPGRADING, "", durable=False)
        host.run(["systemctl", "try-restart", "tuned.service"], timeout=180)
        files.remove(daemon_link.TUNED_UPGRADING)  # It is still there if the unit was not running.


def uninstall(destdir: str | None) -> Installation:
    host = open_host()
    base = "" if destdir is None else os.path.abspath(destdir).rstrip("/")
    placed = [base + path for path in (*map(_link, UNITS), *_places(destdir is not None).values())]
    present = [path for path in placed if os.path.lexists(path)]
    is_live = destdir is None and bool(present) and host.exists("/run/systemd/system")
    try:
        if is_live:
            loaded = [
                unit for unit in UNITS if any(path.endswith(f"system/{unit}") for path in present)
            ]
            for unit in loaded:
                host.run(["systemctl", "stop", "--no-ask-password", unit], timeout=180)
            # From version 254 these outlive a stop. Older ones refuse, and have kept nothing.
            with contextlib.suppress(OSError):
                host.run(["systemctl", "clean", "--what=runtime,fdstore", "tuneprof.service"])
        for path in present:
            files.remove(path)
        if is_live:
            reload(host)
    except OSError as error:
        raise _explained(error) from error
    return Installation(tuple(present))


def check_host(host: Host) -> int:
    """Raises unless the daemon can run here. Returns systemd's version."""
    from importlib.util import find_spec

    if not host.is_privileged:
        raise NotPermittedError("only root may install the service", "run this with sudo")
    if not host.exists("/run/systemd/system"):
        raise RefusedError("systemd is not running here", "to stage the files, use --destdir")
    for module, package in _DAEMON_MODULES.items():
        if find_spec(module.partition(".")[0]) is None or find_spec(module) is None:
            hint = f"install {package} for {sys.executable}, or use `make install`"
            raise RefusedError(f"the daemon needs the Python module {module}", hint)
    version = re.search(r"[0-9]+", host.run(["systemctl", "--version"]))
    return int(version[0]) if version else 0


def reload(host: Host) -> None:
    host.run(["systemctl", "daemon-reload"], timeout=180)
    host.run(["systemctl", "reload", "dbus.service"], timeout=60)


def _explained(error: OSError) -> UnavailableError:
    kind = NotPermittedError if isinstance(error, PermissionError) else UnavailableError
    return kind(": ".join(filter(None, (error.filename, reason_of(error)))))
