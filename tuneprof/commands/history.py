"""history."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from itertools import islice
from typing import TYPE_CHECKING

from tuneprof import times
from tuneprof.engine import naming, reporting
from tuneprof.engine.context import Context
from tuneprof.engine.intents import steps_of
from tuneprof.engine.results import History
from tuneprof.errors import UsageError
from tuneprof.journal import store
from tuneprof.journal.history import CHANGE, Retuning, Transaction
from tuneprof.journal.state import Override, State, Tuning
from tuneprof.profile.layer import Layers, labels_of, names_of, short_names, variables_of

if TYPE_CHECKING:
    from tuneprof.journal.database import Journal


def history(
    context: Context, limit: int | None = None, setting: str | None = None, since: str | None = None
) -> History:
    moment = "" if since is None else times.parse(since)
    with store.reading(context.host) as journal:
        state = context.read_state()  # which also refuses a journal that is out of date
        if setting is None:
            stored = list(journal.transactions(limit, moment)) if journal else []
            found = [_whole(context, journal, each) for each in stored if journal]
        else:
            found = _about(context, journal, state, setting, moment, limit)
    return History(tuple(found), tuple(change for each in found for change in each.changes))


def _whole(context: Context, journal: Journal, transaction: Transaction) -> Transaction:
    id = transaction.id
    if transaction.state == "unfinished":
        steps = steps_of(journal.intent(id)[0], context.registry)
        changes = (
            c._replace(state="unfinished", transaction=id)
            for c in reporting.planned(steps, {}, CHANGE)
        )
        return transaction._replace(changes=tuple(changes))
    if not journal.retunes(id):
        return transaction
    before, after = journal.tuning_after(id - 1), journal.tuning_after(id)
    return transaction._replace(
        retunings=tuple(_retunings(before, after)) if before and after else ()
    )


def _retunings(before: Tuning, after: Tuning) -> Iterator[Retuning]:
    old, new = (" ".join(names_of(each.layers)) or None for each in (before, after))
    if old != new:
        yield Retuning("layers", "", old, new)
    elif len(before.layers) != len(after.layers):
        yield Retuning(
            "layers", "", *(" ".join(labels_of(each.layers)) for each in (before, after))
        )
    if (bound := (_bound(before), _bound(after)))[0] != bound[1]:
        yield Retuning("bindings", "", *bound)
    if before.staged != after.staged:
        yield Retuning(
            "next boot", "", *(" ".join(names_of(t.staged.layers)) or None for t in (before, after))
        )
    old_layers, new_layers = ((*t.layers, *t.bindings) for t in (before, after))
    yield from _variables(old_layers, new_layers)
    texts, others = _files(old_layers), _files(new_layers)
    for path in texts:
        if path in others and texts[path] != others[path]:
            yield Retuning("file", path, "stored", "edited")
    for id, override in {**before.overrides, **after.overrides}.items():
        values = _value(before.overrides.get(id)), _value(after.overrides.get(id))
        if values[0] != values[1]:
            yield Retuning("override", override.name, *values)


def _bound(tuning: Tuning) -> str | None:
    rows = (f"{' '.join(layer.names)} while {layer.lifetime.unit}" for layer in tuning.bindings)
    return ", ".join(rows) or None


def _variables(before: Layers, after: Layers) -> Iterator[Retuning]:
    """Compared layer by layer, since a bare name may come to need its layer's."""
    old, new = (
        {
            (name, key): value
            for e in layers
            for name in e.names
            for key, value in e.variables.items()
        }
        for layers in (before, after)
    )
    changes = {}
    for name, key in {**old, **new}:
        if old.get((name, key)) != new.get((name, key)):
            layers = after if (name, key) in new else before
            spelled = key if key in variables_of(layers) else f"{short_names(layers)[name]}.{key}"
            changes[Retuning("variable", spelled, old.get((name, key)), new.get((name, key)))] = 0
    return iter(changes)


def _files(layers: Layers) -> dict[str, object]:
    return {path: text for e in layers for path, text in (*e.texts.items(), *e.attached.items())}


def _value(override: Override | None) -> str | None:
    return (
        None if override is None else "leave alone" if override.goal is None else str(override.goal)
    )


def _about(
    context: Context,
    journal: Journal | None,
    state: State,
    setting: str,
    since: str,
    limit: int | None,
) -> list[Transaction]:
    """Also by the name that it had, for a device that has gone."""
    try:
        knobs, unknown = naming.knobs_named(setting, context.registry, state), None
    except UsageError as error:
        knobs, unknown = [], error
    ids, names = {knob.id for knob in knobs}, {knob.name for knob in knobs}

    def is_meant(id: str, name: str) -> bool:
        return id in ids if ids and id else name in names or fnmatchcase(name, setting)

    stored = journal.newest_first(since, ids) if journal else ()
    narrowed = (_narrowed(_whole(context, journal, each), is_meant) for each in stored if journal)
    telling = (
        each
        for each in narrowed
        if each.changes or any(r.what == "override" for r in each.retunings)
    )
    kept = list(islice(telling, None if limit is None else max(limit, 1)))
    if unknown and not kept:
        raise unknown
    return kept[:limit][::-1]


def _narrowed(transaction: Transaction, is_meant: Callable[[str, str], bool]) -> Transaction:
    changes = (
        change
        for change in transaction.changes
        if is_meant(change.setting, change.name)
        or any(is_meant(each.setting, each.name) for each in change.side_effects)
    )
    retunings = (r for r in transaction.retunings if r.what != "override" or is_meant("", r.name))
    return transaction._replace(changes=tuple(changes), retunings=tuple(retunings))
