"""Handlers of the commands that change a host. Each returns its result, and how to print it.

The imports are inside them, so that a command loads only what it uses.
"""

from __future__ import annotations

from types import SimpleNamespace

from tuneprof import units
from tuneprof.cli import show_changes
from tuneprof.cli.terminal import Printer
from tuneprof.engine.context import Context
from tuneprof.engine.results import Result
from tuneprof.errors import UsageError

Handled = tuple[Result, Printer]


def _shown(name: str, found: Result, given: SimpleNamespace) -> Handled:
    return found, lambda terminal, result: show_changes.result(terminal, name, result, given)


def plan(context: Context, given: SimpleNamespace) -> Handled:
    from tuneprof.commands import change

    add, remove = given.add, given.remove
    if not given.off:
        found = change.plan(context, given.names, given.allow_exec, given.force, add, remove)
    elif given.names or given.var or add or remove:
        raise UsageError("--off takes no profile or variable")
    else:
        found = change.off(context, given.force, dry_run=True)._replace(exit_code=0)
    return _shown("plan", found, given)


def apply(context: Context, given: SimpleNamespace) -> Handled:
    from tuneprof.commands import change

    within = given.confirm_within
    seconds = None if within is None else units.parse(within, units.SECONDS, context.host)
    health = None
    if given.one_by_one or given.check or {given.check_timeout, given.pause} != {None}:
        from tuneprof.commands.health import health_of

        check, *others = given.check or [None]
        if others:
            raise UsageError("--check can be given only once", "call the checks from one script")
        timeout, pause = (_seconds(context, each) for each in (given.check_timeout, given.pause))
        health = health_of(check, timeout, given.one_by_one, pause)
    found = change.apply(
        context,
        given.names,
        given.keep_going,
        given.force,
        seconds,
        given.add,
        given.remove,
        health,
    )
    return _shown("apply", found, given)


def _seconds(context: Context, text: str | None) -> float | None:
    return None if text is None else units.seconds(text, context.host)


def confirm(context: Context, given: SimpleNamespace) -> Handled:
    from tuneprof.commands import change

    return _shown("confirm", (change.decline if given.no else change.confirm)(context), given)


def off(context: Context, given: SimpleNamespace) -> Handled:
    from tuneprof.commands import change

    return _shown("off", change.off(context, given.force, given.dry_run), given)


def set_override(context: Context, given: SimpleNamespace) -> Handled:
    from tuneprof.commands import overrides

    found = overrides.set_override(context, given.assignment, given.force, given.dry_run)
    return _shown("set", found, given)


def unset_override(context: Context, given: SimpleNamespace) -> Handled:
    from tuneprof.commands import overrides

    found = overrides.unset_override(context, given.setting, given.force, given.dry_run)
    return _shown("unset", found, given)


def accept(context: Context, given: SimpleNamespace) -> Handled:
    from tuneprof.commands.accept import accept

    return _shown(
        "accept", accept(context, given.setting, given.until, given.dry_run, given.force), given
    )


def rollback(context: Context, given: SimpleNamespace) -> Handled:
    from tuneprof.commands.rollback import rollback

    transaction = False if given.transaction is None else given.transaction
    found = rollback(
        context, given.target, transaction, given.force, given.to, given.dry_run, given.keep_going
    )
    return _shown("rollback", found, given)


def repair(context: Context, given: SimpleNamespace) -> Handled:
    from tuneprof.commands.repair import repair

    return _shown("repair", repair(context, given.setting, given.force, given.dry_run), given)


def boot(context: Context, given: SimpleNamespace) -> Handled:
    from tuneprof.commands.boot import boot, note_completion

    return _shown("boot", (note_completion if given.completed else boot)(context), given)
