"""What tuneprof takes over from TuneD's configuration, and what would then differ."""

from __future__ import annotations

import re
import shutil
from typing import Literal

from tuneprof.commands import change
from tuneprof.engine.context import Context
from tuneprof.engine.results import INCOMPLETE, Result, Setting
from tuneprof.errors import Problem, RefusedError, Source
from tuneprof.host import Host
from tuneprof.journal.history import Change
from tuneprof.journal.state import Failure
from tuneprof.profile import tuned_copy
from tuneprof.profile.library import BUILT_IN, DEFAULT_FOLDERS, TUNED_FOLDERS
from tuneprof.tuned import rules, tuned_files
from tuneprof.tuned.tuned_files import AUTO, ActiveProfile
from tuneprof.tuples import NamedTuple

_TRUE = ("1", "true", "yes", "y", "t")
_ARGUMENTS = "bootloader:cmdline"
_BOOT_FILE = f"{tuned_files.FOLDER}/bootcmdline"  # what TuneD has given the boot loader


Stage = Literal["previewed", "migrated", "undone"]


class Migration(NamedTuple):
    exit_code: int
    outcome: Stage
    profiles: tuple[str, ...]
    mode: str
    changes: tuple[Change, ...] = ()  # in a preview: where TuneD has left another value
    skipped: tuple[Setting, ...] = ()
    failures: tuple[Failure, ...] = ()
    warnings: tuple[Problem, ...] = ()


def reported(outcome: Stage, choice: ActiveProfile, result: Result) -> Migration:
    parts = result.changes, result.skipped, result.failures, result.warnings
    return Migration(result.exit_code, outcome, tuple(choice.layers), choice.mode, *parts)


def chosen(host: Host) -> ActiveProfile:
    choice = tuned_files.read(host)
    is_open = choice.mode == AUTO and not choice.active
    return choice._replace(active=rules.recommended(host)) if is_open else choice


def _is_on(host: Host, key: str, default: str = "0") -> bool:
    return tuned_files.main_setting(host, key, default).lower() in _TRUE


def settings(host: Host, shipped: str) -> dict[str, tuple[str, ...] | str]:
    """Turn TuneD's config into tuneprof's, with its shipped profiles in the folder `shipped`."""
    theirs = tuned_files.profile_dirs(host)[::-1] or TUNED_FOLDERS
    moved = (re.sub(f"^{tuned_copy.ORIGINAL}", shipped, folder.rstrip("/")) for folder in theirs)
    folders = dict.fromkeys([DEFAULT_FOLDERS[0], *moved, *DEFAULT_FOLDERS, BUILT_IN])
    reapplies = _is_on(host, "reapply_sysctl", "1")
    return {"profile_dirs": tuple(folders), "sysctl_d": "wins" if reapplies else "loses"}


def config_values(host: Host) -> dict[str, str]:
    """Return the values as the config spells them once the host has migrated."""
    adopted = settings(host, tuned_copy.FOLDER).items()
    return {key: value if isinstance(value, str) else ", ".join(value) for key, value in adopted}


def preview(context: Context) -> Migration:
    host = context.host
    if not any(map(host.exists, (tuned_files.FOLDER, tuned_copy.ORIGINAL))):
        raise RefusedError("TuneD is not installed here")
    choice = chosen(host)
    context.config = context.config._replace(**settings(host, tuned_copy.ORIGINAL))  # type: ignore[arg-type]
    result = (
        change.plan(context, choice.layers, allow_exec=host.is_privileged, is_merged=True)
        if choice.layers
        else Result(0, ())
    )
    in_use = {
        "dynamic tuning": _is_on(host, "dynamic_tuning"),
        "reapply_sysctl_exclude": tuned_files.main_setting(host, "reapply_sysctl_exclude", ""),
        "the Unix socket": _is_on(host, "enable_unix_socket"),
    }
    source = Source(tuned_files.MAIN)
    notes = (Problem(source, f"{what} is left out") for what, is_on in in_use.items() if is_on)
    return reported("previewed", choice, result._replace(warnings=(*result.warnings, *notes)))


def require_boot_arguments(host: Host, moved: Migration) -> None:
    """Refuse a move that would lose boot arguments, which TuneD takes out when it stops."""
    reasons = [failure.reason for failure in moved.failures if failure.setting == _ARGUMENTS]
    reasons += (s.note for s in moved.skipped if s.id == _ARGUMENTS and s.status in INCOMPLETE)
    theirs = dict(re.findall(r'(?m)^(\w+)="(.*)"', host.read_or(_BOOT_FILE)))
    if theirs.get("TUNED_BOOT_INITRD_ADD"):
        reasons.append("tuneprof has no initrd overlays")
    is_skipped = any(s.name == _ARGUMENTS or s.id.endswith(_ARGUMENTS) for s in moved.skipped)
    if moved.outcome == "previewed" and not is_skipped:
        ours = " ".join(c.after or "" for c in moved.changes if c.setting == _ARGUMENTS)
        asked = theirs.get("TUNED_BOOT_CMDLINE", "").split()
        if lost := [word for word in asked if word not in ours.split()]:
            reasons.append(f"{_BOOT_FILE} has {' '.join(lost)}, which tuneprof would not set")
    if reasons:
        raise RefusedError(f"the next boot would lose TuneD's boot arguments: {reasons[0]}")


def copy_profiles(host: Host) -> None:
    """Copy TuneD's shipped profiles, so that they outlast its package. This may raise OSError."""
    if host.exists(tuned_copy.ORIGINAL):
        shutil.copytree(
            host.real(tuned_copy.ORIGINAL),
            host.real(tuned_copy.FOLDER),
            dirs_exist_ok=True,
            ignore_dangling_symlinks=True,
        )
