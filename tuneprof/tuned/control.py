"""What tuned-adm and TuneD's D-Bus clients can ask for."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Sequence

from tuneprof.commands import change, listing
from tuneprof.commands.verify import verify
from tuneprof.engine import loading
from tuneprof.engine.context import Context
from tuneprof.engine.loading import Loaded
from tuneprof.engine.results import Result, Setting
from tuneprof.engine.verify import FAILING
from tuneprof.engine.wanted import of_stack
from tuneprof.errors import BusyError, TuneprofError, UsageError
from tuneprof.host import Host
from tuneprof.journal import store
from tuneprof.plugin.dropin import text_of
from tuneprof.profile.library import is_name
from tuneprof.tuned import rules, tuned_files
from tuneprof.tuned.tuned_files import AUTO, MANUAL, ActiveProfile
from tuneprof.tuples import NamedTuple

_LOG = "/var/log/tuned/tuned.log"
_MOST_LOG_LINES = 10_000


class Reply(NamedTuple):
    succeeded: bool
    message: str
    profiles: str = ""  # without the post-loaded one: TuneD's client waits for these very names
    warnings: tuple[str, ...] = ()


class Info(NamedTuple):
    found: bool
    name: str = ""
    summary: str = ""
    description: str = ""


def current(context: Context) -> ActiveProfile:
    """Return the layers in force, whichever command chose them."""
    noted, layers = tuned_files.read(context.host), context.read_state().profiles
    post_loaded = noted.post_loaded if layers[-1:] == [noted.post_loaded] else ""
    active = " ".join(layers[:-1] if post_loaded else layers)
    is_noted = active == noted.active and (active or noted.mode == MANUAL)
    return ActiveProfile(active, noted.mode if is_noted else MANUAL, post_loaded)


def check_names(context: Context, names: Sequence[str]) -> Reply:
    for name in names or [""]:
        if not (is_name(name) and context.disk().find(name)):
            return Reply(False, f"Requested profile '{name}' doesn't exist.", " ".join(names))
    return Reply(True, "OK", " ".join(names))


def switch(context: Context, names: Sequence[str], mode: str = MANUAL) -> Reply:
    if not (checked := check_names(context, names)).succeeded:
        return checked
    post_loaded = tuned_files.read(context.host).post_loaded
    return adopt(context, ActiveProfile(" ".join(names), mode, post_loaded))


def switch_to_recommended(context: Context) -> Reply:
    return switch(context, [rules.recommended(context.host)], AUTO)


def adopt(context: Context, choice: ActiveProfile) -> Reply:
    """Switch to these layers. Keep what worked, as TuneD does, but also say what did not."""
    names = choice.layers
    try:
        is_same = names == context.read_state().profiles  # Then they keep their variables.
        if names:
            result = change.apply(
                context, () if is_same else names, keep_going=True, is_merged=True
            )
        else:
            result = Result(0, ()) if is_same else change.turn_off(context)
        _write_choice(context, choice)
    except BusyError:  # tuned.service must tell this from a refusal, so as to try again.
        raise
    except TuneprofError as error:
        return Reply(False, str(error), choice.active)
    warnings = [str(problem) for problem in result.warnings if problem.code != "hidden"]
    warnings += (f"{setting.name}: {setting.note}" for setting in result.skipped if setting.note)
    return _reply(result)._replace(profiles=choice.active, warnings=tuple(warnings))


def _reply(result: Result) -> Reply:
    return Reply(not result.exit_code, result.failure_text() or "OK")


def _write_choice(context: Context, choice: ActiveProfile) -> None:
    """Write the choice into TuneD's files, but only once the host has migrated."""
    if context.host.exists(tuned_files.SEEN):
        with contextlib.suppress(OSError):  # The journal has it, and the next start writes it.
            tuned_files.write(context.host, choice)


def off(context: Context) -> Reply:
    result = change.turn_off(context)
    _write_choice(context, ActiveProfile("", MANUAL, ""))
    return _reply(result)


def pause(context: Context) -> Reply:
    """Turn the tuning off, but keep the profile in the files for the next start."""
    result = change.turn_off(context)
    if context.host.exists(tuned_files.SEEN):
        context.host.replace_file(tuned_files.SEEN, "stopped\n")
    return _reply(result)


def reload(context: Context) -> Reply:
    """Apply what the files ask for, as TuneD does at a start or on SIGHUP."""
    host = context.host
    choice = tuned_files.read(host) if tuned_files.has_request(host) else current(context)
    if choice.mode == AUTO:
        choice = choice._replace(active=rules.recommended(host))
    return adopt(context, choice)


def start(context: Context) -> Reply:
    """Start tuning unless it has begun, since Cockpit calls this after each switch."""
    if (choice := current(context)).layers:
        return Reply(True, "OK", choice.active)
    outcome = reload(context)
    return outcome._replace(succeeded=bool(current(context).layers))


def mirror(context: Context) -> ActiveProfile:
    """Bring the files up to date after one of tuneprof's own commands."""
    with store.locked(context.host):
        choice = current(context)
        if not tuned_files.has_request(context.host):
            _write_choice(context, choice)
    return choice


def mismatches(context: Context, ignore_missing: bool) -> list[Setting] | None:
    """Return the settings that fail to verify, or None if no profile is active."""
    try:
        checked = verify(context, ())
    except UsageError:
        checked = None
    failing = {*FAILING, "error"} - ({"unmatched"} if ignore_missing else set())
    wrong = [s for s in checked.settings if s.status in failing] if checked else []
    if context.caller.for_root and context.host.exists(tuned_files.SEEN):
        with contextlib.suppress(OSError):
            _log_verification(context.host, checked.profiles if checked else (), wrong)
    return wrong if checked else None


def _log_verification(host: Host, profiles: Sequence[str], wrong: Sequence[Setting]) -> None:
    """Write the lines of TuneD's log by which Ansible's kernel_settings role judges a verify."""
    # The role takes the plugins' errors since the last heading, and passes over the boot loader's.
    rows = [("INFO", "daemon.daemon", f"verifying profile(s): {' '.join(profiles)}")]
    for setting in wrong:
        values = f"{setting.name!r} = {setting.found_text!r}, expected {setting.wanted_text!r}"
        plugin = setting.id.partition(":")[0]
        rows.append(("ERROR", f"plugins.plugin_{plugin}", f"verify: failed: {values}"))
    now = time.strftime("%Y-%m-%d %H:%M:%S,000")
    lines = (text_of(host, _LOG) or "").splitlines()[-_MOST_LOG_LINES:]
    lines += (f"{now} {level:8} tuned.{logger}: {text}" for level, logger, text in rows)
    host.replace_file(_LOG, "\n".join([*lines, ""]), 0o600)  # A value may be for root alone.


def info(context: Context, name: str) -> Info:
    names = name.split() or current(context).active.split()
    if not check_names(context, names).succeeded:
        return Info(False)
    stack = loading.named(context, names, may_run=False, is_merged=True).stack
    return Info(True, " ".join(names), stack.summary, stack.description)


def profiles(context: Context) -> list[tuple[str, str]]:
    return [(profile.name, profile.summary) for profile in listing.listing(context).profiles]


def _active(context: Context) -> Loaded:
    layers = context.read_state().layers
    is_open = context.caller.for_root or not any(layer.is_closed() for layer in layers)
    return loading.stored(context, layers if is_open else ())


def instances(context: Context, plugin: str) -> list[tuple[str, str]]:
    active = (s for s in _active(context).stack.sections if not s.inactive)
    return list(dict.fromkeys((s.name, s.type) for s in active if plugin in ("", s.type)))


def devices_of(context: Context, instance: str) -> list[str] | None:
    """List a section's devices, or return None if there is no such section."""
    loaded = _active(context)
    if not (sections := [s for s in loaded.stack.sections if s.name == instance]):
        return None
    sources = {entry.source for section in sections for entry in section.entries.values()}
    wants = of_stack(context, loaded, context.read_state()).layered
    return sorted({w.knob.device for w in wants if w.source in sources and w.knob.device})


def plugins(context: Context) -> dict[str, tuple[str, dict[str, str]]]:
    """Return each plugin's help, and its options' help."""
    return {
        plugin.name: (plugin.help, {option.name: option.help for option in plugin.options})
        for plugin in context.registry.all()
    }
