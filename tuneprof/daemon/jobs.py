"""What the daemon's workers do."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from tuneprof.commands import change, listing, unattended
from tuneprof.commands.history import history
from tuneprof.commands.repair import repair
from tuneprof.commands.rollback import rollback
from tuneprof.commands.verify import verify as verify_layers
from tuneprof.daemon import metrics
from tuneprof.engine import session, verify
from tuneprof.engine.context import Context
from tuneprof.engine.results import History, Result, Setting, Verification
from tuneprof.errors import Problem, ProfileError, Source, UsageError, quoted, reason_of
from tuneprof.journal import store
from tuneprof.journal.history import Change, Transaction
from tuneprof.journal.state import State
from tuneprof.profile.library import is_name
from tuneprof.tuples import NamedTuple

T = TypeVar("T", Change, Setting)
HIDDEN = "(hidden)"
_VALUE_FIELDS = """before before_text after after_text asked wanted wanted_text found found_text
    note""".split()


class Survey(NamedTuple):
    """What the daemon needs to know after any change."""

    drift_interval: int
    repair: bool
    watches: list[str]
    transactions: list[Transaction]  # those that it has not logged yet
    warnings: tuple[Problem, ...]


class Check(NamedTuple):
    drifted: list[Setting]
    repaired: list[str]
    warnings: tuple[Problem, ...]


def _names(profiles: Sequence[str]) -> Sequence[str]:
    for name in profiles:
        if not is_name(name):
            raise UsageError(f"{quoted(name)} is not a profile name", "paths are not accepted here")
    return profiles


def _stacked(options: dict[str, Any]) -> dict[str, Any]:
    _names([*options.get("add", ()), *options.get("remove", ())])
    return options


def _shown(context: Context, items: Sequence[T], for_root: bool) -> tuple[T, ...]:
    """Without the values of files that only root can read."""

    def hidden(item: T) -> T:
        if not context.registry.knob(item[0]).is_private():
            return item
        blanks: dict[str, Any] = {name: HIDDEN for name in _VALUE_FIELDS if name in item._fields}
        return item._replace(**blanks)

    return tuple(items if for_root else map(hidden, items))


def _transactions(
    context: Context, found: Sequence[Transaction], for_root: bool
) -> list[Transaction]:
    shown = [each._replace(changes=_shown(context, each.changes, for_root)) for each in found]
    # A `set` command's text holds its value.
    return (
        shown
        if for_root
        else [each._replace(command=each.command.partition("=")[0], retunings=()) for each in shown]
    )


def _plan(context: Context, profiles: Sequence[str], **options: Any) -> Result:
    found = change.plan(context, _names(profiles), **_stacked(options))
    return found._replace(
        changes=_shown(context, found.changes, context.for_root),
        skipped=_shown(context, found.skipped, context.for_root),
        overrides=(),
        exit_code=0,
    )


def _verify(context: Context, profiles: Sequence[str], **options: Any) -> Verification:
    found = verify_layers(context, _names(profiles), **options)
    layers = context.read_state().layers
    is_closed = not context.for_root and layers is not None and layers.private
    skipped = [each._replace(note=HIDDEN) if is_closed else each for each in found.skipped]
    # The bus has one list, so skipped lines join it for a caller who fails on them.
    settings = [*found.settings, *(skipped if "skipped" in found.failed_on else ())]
    return found._replace(
        settings=_shown(context, settings, context.for_root), overrides=(), skipped=()
    )


def _history(context: Context, limit: int, setting: str = "", since: str = "") -> History:
    found = history(context, limit or None, setting or None, since or None)
    return History(tuple(_transactions(context, found.transactions, context.for_root)), ())


def _hotplug(context: Context, **arrivals: Any) -> Result:
    unattended.tolerate_bad_config(context)
    added, reloaded = set(arrivals["added"]), set(arrivals["reloaded"])
    return unattended.hotplug(
        context, unattended.Arrivals(added, reloaded, arrivals["maybe_missed"])
    )


def _catch_up(context: Context) -> Result:
    with session.writing(context) as writer:
        for name in {id.partition(":")[0] for id in writer.state.records}:
            if name in context.registry:
                context.registry[name].catch_up()
    return Result(0, ())


def _tuned(context: Context, method: str, arguments: list[str]) -> object:
    from tuneprof.daemon.tuned_jobs import call

    return call(context, method, arguments)


def _expire(context: Context) -> Result:
    unattended.tolerate_bad_config(context)
    reverted = [Result(0, ())]
    context.on_revert = reverted.append
    with session.writing(context):
        return reverted[-1]


def _survey(context: Context, after: int | None) -> Survey:
    """`after` is the last transaction logged; None means none of this boot."""
    unattended.tolerate_bad_config(context)
    state = context.read_state()
    with store.reading(context.host) as journal:
        finished = journal.finished_after(after or 0, context.host.boot_id) if journal else []
    if context.config.metrics_file and not state.unfinished:
        _write_metrics(context, state, _settings(context, state))
    return Survey(
        context.config.drift_interval,
        context.config.repair,
        _watches(context, state),
        _transactions(context, finished, for_root=False),
        tuple(
            each
            for each in context.warnings()
            if each.source.file.endswith(("tuneprof.conf", ".prom"))
        ),
    )


def _watches(context: Context, state: State) -> list[str]:
    keys: dict[str, list[str]] = {}
    for id in (*state.records, *state.overrides):
        plugin, _, key = id.partition(":")
        keys.setdefault(plugin, []).append(key)
    try:
        for section in context.stored_profile(state.layers).sections if state.layers else ():
            keys.setdefault(section.type, []).extend(section.entries)
    except ProfileError:
        pass  # the next hotplug or check reports it
    registry = context.registry
    return sorted(
        {each for name in keys if name in registry for each in registry[name].watches(keys[name])}
    )


def _settings(context: Context, state: State) -> list[Setting]:
    return verify.check(
        context, context.winning(context.stored_wants(state), state.overrides), state
    )


def _check(context: Context, spare: Sequence[str]) -> Check:
    """Under the lock, or a change under way would look like drift. `spare` is not repaired."""
    unattended.tolerate_bad_config(context)
    with session.writing(context) as writer:
        state = writer.state
        winning = context.winning(context.stored_wants(state), state.overrides)
        settings = verify.check(context, winning, state)
        drifted = [each for each in settings if each.status == "drift"]
        due = [each.id for each in drifted if context.config.repair and each.id not in spare]
        if due:
            unattended.repair(writer, winning, due)
            context.live.clear()
            settings = verify.check(context, winning, writer.state)
        context.findings.warnings.clear()
        if context.config.metrics_file:
            _write_metrics(context, writer.state, settings)
    return Check(list(_shown(context, drifted, for_root=False)), due, context.warnings())


def _write_metrics(context: Context, state: State, settings: Sequence[Setting]) -> None:
    with store.reading(context.host) as journal:
        outcome = journal.newest_outcome() if journal else None
    path = context.config.metrics_file
    try:
        context.host.replace_file(path, metrics.render(state, settings, outcome, int(time.time())))
    except OSError as error:
        context.findings.warn(
            Problem(Source(path), f"cannot write the metrics: {reason_of(error)}")
        )


JOBS: dict[str, Callable[..., Any]] = {
    "list": listing.listing,
    "plan": _plan,
    "verify": _verify,
    "history": _history,
    "apply": lambda context, profiles, **options: change.apply(
        context, _names(profiles), **_stacked(options)
    ),
    "rollback": rollback,
    "repair": repair,
    "confirm": change.confirm,
    "off": change.off,
    "hotplug": _hotplug,
    "catch_up": _catch_up,
    "expire": _expire,
    "tuned": _tuned,
    "survey": _survey,
    "check": _check,
}
