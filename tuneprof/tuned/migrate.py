"""Takes a host over from TuneD, and hands it back."""

import json
import os
import shlex
from typing import Any

from tuneprof import paths
from tuneprof.commands import change, install
from tuneprof.engine.context import Context
from tuneprof.engine.results import Result
from tuneprof.errors import (
    Problem,
    RefusedError,
    Source,
    TuneprofError,
    UnavailableError,
    reason_of,
)
from tuneprof.host import Host, daemon_link, files
from tuneprof.journal import store
from tuneprof.plugin.dropin import text_of
from tuneprof.profile import tuned_copy
from tuneprof.tuned import adoption, displaced, retiring, tuned_files
from tuneprof.tuned.adoption import Migration
from tuneprof.tuned.displaced import place
from tuneprof.tuned.tuned_files import MANUAL

_UNIT = "/etc/systemd/system/tuned.service"
_COMMAND = "/usr/local/bin/tuned-adm"
_TEMPLATES = {
    _UNIT: "tuned.service",
    "/etc/dbus-1/system.d/org.tuneprof.tuned.conf": "org.tuneprof.tuned.conf",
}
# The second is needed because removing TuneD's package takes the first away.
_LINKS = tuple(
    f"/etc/systemd/system/{unit}.wants/tuned.service"
    for unit in ("multi-user.target", "tuneprof.service")
)


def _systemctl(host: Host, *words: str) -> str:
    return host.run(["systemctl", *words], timeout=300) if host.root is None else ""


def migrate(context: Context) -> Migration:
    host = context.host
    store.require_permission(host)
    if host.exists(paths.MIGRATION):
        raise RefusedError(
            "this host has migrated already", "`tuneprof migrate --undo` hands it back"
        )
    if host.root is None:
        install.check_host(host)
    # A profile that cannot load leaves TuneD running.
    adoption.require_boot_arguments(host, adoption.preview(context))
    choice = adoption.chosen(host)
    try:
        own_files = _own_files()
        facts = _systemctl(host, "show", "-p", "ActiveState,UnitFileState", "tuned.service").split()
        record = {
            "format": 1,
            "was_active": "ActiveState=active" in facts,
            "was_enabled": "UnitFileState=enabled" in facts,
            "had_service": daemon_link.is_installed(host, daemon_link.DAEMON_UNIT),
            "masked": host.link_target(_UNIT) == "/dev/null",
            "files": {p: text_of(host, p) for p in (paths.CONFIG, *own_files, *tuned_files.PATHS)},
            **displaced.survey(host, own_files),
            "written": own_files,
            "config": adoption.config_values(host),
        }
        host.replace_file(paths.MIGRATION, json.dumps(record), 0o600)  # Those files may be private.
    except OSError as error:
        raise UnavailableError(f"cannot prepare the move: {reason_of(error)}") from error
    try:
        return adoption.reported("migrated", choice, _take_over(context, choice, record))
    except (OSError, TuneprofError) as error:
        undo(context.afresh())
        raise RefusedError(f"{reason_of(error)}; the host is back with TuneD") from error


def _take_over(
    context: Context, choice: tuned_files.ActiveProfile, record: dict[str, Any]
) -> Result:
    host = context.host
    host.progress("stopping TuneD")
    if record["was_active"]:
        retiring.take_tuning_back(host)
    if record["was_active"] or record["was_enabled"]:
        _systemctl(host, "disable", "--now", "tuned.service")
    adoption.copy_profiles(host)
    displaced.add_to_config(host, record["config"])
    result = (
        change.apply(context.afresh(), choice.layers, keep_going=True, is_merged=True)
        if choice.layers
        else Result(0, ())
    )
    adoption.require_boot_arguments(host, adoption.reported("migrated", choice, result))
    tuned_files.write(host, choice)
    host.progress("starting the service")
    for path, text in record["written"].items():
        files.remove(place(host, path))
        host.replace_file(path, text, _mode(path))
    if not record["had_service"]:
        install.install(host.root, taking_over=True)
    for link in _LINKS:
        install.enable(place(host, link), place(host, _UNIT))
    _reload(host)
    _systemctl(host, "enable", *install.UNITS)
    _systemctl(host, "start", "tuneprof.service", "tuned.service")
    return result


def _own_files() -> dict[str, str]:
    texts = {path: install.filled(name) for path, name in _TEMPLATES.items()}
    return {**texts, _COMMAND: _launcher()}


def _mode(path: str) -> int:
    return 0o755 if path == _COMMAND else 0o644


def _launcher() -> str:
    command = f'exec {shlex.join(daemon_link.PYTHON)} -m tuneprof tuned-adm "$@"'
    return f"#!/bin/sh\n# Written by `tuneprof migrate`.\n{command}\n"


def _reload(host: Host) -> None:
    if host.root is None:
        install.reload(host)


def undo(context: Context) -> Migration:
    host = context.host
    store.require_permission(host)
    if not host.exists(paths.MIGRATION):
        raise RefusedError("this host has not migrated from TuneD")
    try:
        return _hand_back(context, json.loads(host.read(paths.MIGRATION)))
    except OSError as error:
        raise UnavailableError(reason_of(error), "run `tuneprof migrate --undo` again") from error


def _give_files_back(host: Host, record: dict[str, Any]) -> list[Problem]:
    """Restore the files. An earlier release's record lacks what was written, so work that out."""
    record.setdefault("links", {_UNIT: "/dev/null"} if record["masked"] else {})
    values = record.get("config") or adoption.config_values(host)
    notes = displaced.take_from_config(host, values, record["files"][paths.CONFIG])
    for path, text in (record.get("written") or _own_files()).items():
        notes += displaced.give_back(host, record, path, text, _mode(path))
    return notes


def _hand_back(context: Context, record: dict[str, Any]) -> Migration:
    host = context.host
    retiring.remove_empty_profile(host)
    choice = tuned_files.read(host)
    is_ours = "tuneprof" in host.read_or(_UNIT)
    if is_ours:
        _systemctl(host, "stop", "tuned.service")
    result = change.turn_off(context)
    for path in (*_LINKS, tuned_files.SEEN):
        files.remove(place(host, path))
    host.remove_if_empty(os.path.dirname(_LINKS[1]))
    folders = (
        f"{top}{end}"
        for top in (tuned_files.FOLDER, tuned_copy.ORIGINAL)
        for end in ("", "/profiles")
    )
    known = {
        path.split("/")[-2] for folder in folders for path in host.glob(f"{folder}/*/tuned.conf")
    }
    # A profile chosen since stays chosen, if TuneD has it.
    keeps_choice = known.issuperset(choice.layers) and (choice.layers or choice.mode == MANUAL)
    if not keeps_choice:
        for path in tuned_files.PATHS:
            host.replace_file(path, record["files"][path])
    result = result._replace(warnings=(*result.warnings, *_give_files_back(host, record)))
    if not record["had_service"]:
        install.uninstall(host.root)
    _reload(host)
    if "LoadState=loaded" in _systemctl(host, "show", "-p", "LoadState", "tuned.service"):
        for verb, was in (("enable", "was_enabled"), ("restart", "was_active")):
            if record[was]:
                _systemctl(host, verb, "tuned.service")
    elif host.root is None and not record["masked"]:
        message = "TuneD is no longer installed, so the host is untuned until you install it"
        result = result._replace(warnings=(*result.warnings, Problem(Source("migrate"), message)))
    host.replace_file(paths.MIGRATION, None)
    return adoption.reported("undone", tuned_files.read(host), result)
