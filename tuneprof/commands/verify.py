"""verify: the live settings against the layers."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from tuneprof import __version__, times
from tuneprof.commands import boot_unit
from tuneprof.commands.service_checks import of_services
from tuneprof.engine import layering, loading
from tuneprof.engine.context import (
    Context,
    fallback_warning,
    require_whole,
    unfinished_text,
    unfinished_warning,
)
from tuneprof.engine.results import Setting, Verification
from tuneprof.engine.verify import FAILING, check_all, unchecked
from tuneprof.engine.wanted import (
    Wanted,
    contested,
    in_force_of,
    of_stack,
    overrides_of,
    stored,
)
from tuneprof.errors import (
    EXIT_DRIFT,
    EXIT_OK,
    EXIT_PARTIAL,
    Problem,
    UsageError,
    quoted,
    suggest_or_list,
)
from tuneprof.journal.state import Failure, State
from tuneprof.profile.library import changed_files
from tuneprof.profile.model import Findings

# What is only a remark, unless it is named to fail on.
REMARKS = ("overrides", "unsupported", "skipped", "changed-files")
_STRICT = ("unsupported", "skipped")
_MOST_LOOKS = 3


def verify(
    context: Context,
    profiles: Sequence[str] = (),
    strict: bool = False,
    allow_exec: bool = False,
    fail_on: Sequence[str] = (),
) -> Verification:
    remarks = {*_remarks(fail_on), *(_STRICT if strict else ())}
    state = context.read_state()
    for _ in range(_MOST_LOOKS):
        verification = _verified(context, state, profiles, remarks, allow_exec)
        if not any(setting.status == "drift" for setting in verification.settings):
            break
        # What looks like drift may be the work of a command that began or ended meanwhile.
        seen, state = state, context.read_state()
        if (state.serial, state.unfinished) == (seen.serial, seen.unfinished):
            break
        context.look_afresh(reshaped=True)
    return verification


def _wanted(context: Context, state: State, names: Sequence[str], allow_exec: bool) -> Wanted:
    if names or context.caller.variables:
        loaded = loading.named_or_active(context, names, state, allow_exec, Findings())
        return in_force_of(context, of_stack(context, loaded, state._replace(left_out={})))
    is_owed = any(record.is_owed for record in state.records.values())
    if not (state.is_tuned or state.withheld or state.fallback or is_owed):
        hint = unfinished_text(state) or "name a profile, or apply one"
        raise UsageError("there is nothing to verify: no profile is active", hint)
    return stored(context, state)


def _verified(
    context: Context,
    state: State,
    names: Sequence[str],
    failing_remarks: Collection[str],
    allow_exec: bool,
) -> Verification:
    wanted = _wanted(context, state, names, allow_exec)
    winning = wanted.wants
    failures = {} if names or context.caller.variables else state.shortfalls
    checked = check_all(context, winning, state, is_named=bool(names))
    settings = [_explained(setting, failures) for setting in checked]
    settings += of_services(context, state, wanted)
    if wanted.stack is None:  # They may want what was never applied, such as a new disk's tuning.
        settings.append(unchecked("layers", "the layers"))
    drifted = [s.id for s in settings if s.status == "drift"]
    if drifted:
        from tuneprof.commands.drift import attributed

        settings = attributed(context, state, winning, settings)
    mendable = (id for id in drifted if id not in failures)
    can_repair = any(id not in winning or not winning[id].knob.is_check for id in mendable)
    skipped = tuple(map(_skipped_line, dict.fromkeys(wanted.skipped)))
    changed = _changed_files(context, state, failing_remarks)
    statuses = {setting.status for setting in settings}
    overrides = overrides_of(context, wanted)
    present = {"overrides": overrides, "changed-files": changed, "skipped": skipped}
    failed_on = [r for r in REMARKS if r in failing_remarks and (r in statuses or present.get(r))]
    if state.fallback and not names:
        failed_on.append("fallback")
    left_out = any(warning.code == "not-run" for warning in wanted.warnings)
    has_crashed = state.unfinished and not state.unfinished.is_running()
    if failed_on or not statuses.isdisjoint(FAILING):
        exit_code = EXIT_DRIFT
    else:
        exit_code = EXIT_PARTIAL if "error" in statuses or has_crashed or left_out else EXIT_OK
    warnings = [*wanted.warnings, *contested(context, wanted), *unfinished_warning(state)]
    warnings += [*fallback_warning(state.fallback), *boot_unit.warnings(context.host, state)]
    digest = None
    if not (state.withheld or context.reporter.prints_text):
        from tuneprof.engine.audit_trail import digest_of

        digest = digest_of(wanted.state.tuning, overrides)
    return Verification(
        exit_code,
        tuple(wanted.state.profiles),
        tuple(settings),
        context.warnings(*warnings),
        overrides,
        changed,
        tuple(failed_on),
        skipped,
        can_repair,
        context.host.uname[1],
        times.now(),
        __version__,
        digest,
        layering.listed(wanted.state),
    )


def _explained(setting: Setting, failures: Mapping[str, Failure]) -> Setting:
    """A value that was refused, or that failed, was not changed by anyone else."""
    if setting.status == "drift" and not setting.note and setting.id in failures:
        return setting._replace(note=f"it was not set: {failures[setting.id].reason}")
    return setting


def _remarks(given: Sequence[str]) -> list[str]:
    words = [word.strip() for each in given for word in each.split(",")]
    for word in words:
        if word not in REMARKS:
            raise UsageError(f"cannot fail on {quoted(word)}", suggest_or_list(word, REMARKS))
    return words


def _changed_files(context: Context, state: State, remarks: Collection[str]) -> tuple[str, ...]:
    if not {"overrides", "changed-files"}.isdisjoint(remarks):
        require_whole(state)  # or an audit would pass on what it cannot see
    if "changed-files" not in remarks:
        return ()
    return tuple(changed_files(state.all_layers, context.disk()))


def _skipped_line(problem: Problem) -> Setting:
    source, message = str(problem.source), problem.message.removesuffix(" (skipped)")
    key, has_key, why = message.partition(": ")
    if not has_key or " " in key:
        key, why = f"line {problem.source.line}", message
    note = "; ".join(filter(None, (why, problem.hint)))
    return Setting(f"skipped:{source}", key, "skipped", None, None, source, "-", "-", note)
