"""verify: the live settings against the layers."""

from __future__ import annotations

import json
import time
from collections.abc import Collection, Mapping, Sequence

from tuneprof import __version__
from tuneprof.commands import boot_unit
from tuneprof.engine.context import RIVAL, Context, require_whole, unfinished_text
from tuneprof.engine.results import ActiveOverride, Setting, Verification
from tuneprof.engine.verify import FAILING, check_all
from tuneprof.errors import (
    EXIT_DRIFT,
    EXIT_OK,
    EXIT_PARTIAL,
    Problem,
    UsageError,
    quoted,
    suggest_or_list,
)
from tuneprof.journal.state import Failure, Override, State, unlapsed
from tuneprof.profile.layer import Layers, names_of
from tuneprof.profile.library import changed_files
from tuneprof.profile.model import Findings

# What is only a remark, unless it is named to fail on.
REMARKS = ("overrides", "unsupported", "skipped", "changed-files")
_STRICT = ("unsupported", "skipped")
_MOST_LOOKS = 3


def verify(
    context: Context,
    names: Sequence[str],
    strict: bool = False,
    allow_exec: bool = False,
    fail_on: Sequence[str] = (),
    with_digest: bool = True,
) -> Verification:
    remarks = {*_remarks(fail_on), *(_STRICT if strict else ())}
    state = context.read_state()
    for _ in range(_MOST_LOOKS):
        found = _verified(context, state, names, remarks, allow_exec, with_digest)
        if not any(each.status == "drift" for each in found.settings):
            break
        # What looks like drift may be the work of a command that began or ended meanwhile.
        seen, state = state, context.read_state()
        if (state.serial, state.unfinished) == (seen.serial, seen.unfinished):
            break
        context.findings = Findings()
        context.look_afresh(reshaped=True)
    return found


def _verified(
    context: Context,
    state: State,
    names: Sequence[str],
    failing_remarks: Collection[str],
    allow_exec: bool,
    with_digest: bool,
) -> Verification:
    layers, names_given = state.layers, bool(names)
    is_owed = any(record.is_owed for record in state.records.values())
    if names or context.variables:
        stack = context.read_named_or_active(names, state, allow_exec)
        names, layered = stack.names, context.wants_of(stack)
        layers = stack.layers
    elif state.layers or state.overrides or state.withheld or state.fallback or is_owed:
        names, layered = state.profiles, context.stored_wants(state)
    else:
        hint = unfinished_text(state) or "name a profile, or apply one"
        raise UsageError("there is nothing to verify: no profile is active", hint)
    is_active = not (names_given or context.variables)
    winning = context.winning(layered, state.overrides, state.left_out if is_active else {})
    context.warn_of_rivals(winning, layered)
    context.warn_if_unfinished(state)
    context.warn_of_fallback(state)
    context.findings.warnings += boot_unit.warnings(context.host, state)
    failures = state.shortfalls if is_active else {}
    settings = [_explained(each, failures) for each in check_all(context, winning, state)]
    if any(each.status == "drift" for each in settings):
        from tuneprof.commands.drift import attributed

        wanted = [each for each in settings if each.id in winning]
        settings = attributed(context, state, winning, wanted) + [
            each for each in settings if each.id not in winning
        ]
    drifted = (each.id for each in settings if each.status == "drift" and each.id not in failures)
    can_repair = any(id not in winning or not winning[id].knob.is_check for id in drifted)
    skipped = tuple(map(_skipped_line, dict.fromkeys(context.findings.skipped)))
    changed = _changed_files(context, state, failing_remarks)
    statuses = {setting.status for setting in settings}
    overrides = context.listed(state.overrides)
    found = {"overrides": overrides, "changed-files": changed, "skipped": skipped}
    failed_on = [r for r in REMARKS if r in failing_remarks and (r in statuses or found.get(r))]
    failed_on += ["fallback"] * bool(state.fallback and not names_given)
    left_out = any(warning.code == "not-run" for warning in context.findings.warnings)
    has_crashed = state.unfinished and not state.unfinished.is_running()
    if failed_on or not statuses.isdisjoint(FAILING):
        exit_code = EXIT_DRIFT
    else:
        exit_code = EXIT_PARTIAL if "error" in statuses or has_crashed or left_out else EXIT_OK
    return Verification(
        exit_code,
        tuple(names),
        tuple(settings),
        context.warnings(),
        overrides,
        changed,
        tuple(failed_on),
        skipped,
        can_repair,
        context.host.uname[1],
        time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        __version__,
        digest_of(layers, state.overrides, overrides)
        if with_digest and not state.withheld
        else None,
    )


def digest_of(
    layers: Layers, overrides: Mapping[str, Override], listed: Sequence[ActiveOverride] = ()
) -> str:
    """Of what was asked for. Folders and devices' ids differ between hosts, and do not count."""
    import hashlib

    asked: list[object] = [
        [name.rpartition("/")[2] for name in names_of(layers)],
        [text for layer in layers for text in layer.texts.values() if text is not None],
        [text for layer in layers for text, _ in layer.attached.values()],
        sorted(pair for layer in layers[:1] for pair in layer.variables.items()),
        sorted([each.name, *(each.goal or ())] for each in unlapsed(overrides).values()),
        *sorted([each.name, each.value_text] for each in listed if each.origin.startswith(RIVAL)),
        *([len(layer.names), sorted(layer.variables.items())] for layer in layers[1:]),
    ]
    return hashlib.sha256(json.dumps(asked).encode()).hexdigest()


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
    return tuple(changed_files(state.layers, context.disk()))


def _skipped_line(problem: Problem) -> Setting:
    source, message = str(problem.source), problem.message.removesuffix(" (skipped)")
    key, has_key, why = message.partition(": ")
    if not has_key or " " in key:
        key, why = f"line {problem.source.line}", message
    note = "; ".join(filter(None, (why, problem.hint)))
    return Setting(f"skipped:{source}", key, "skipped", None, None, source, "-", "-", note)
