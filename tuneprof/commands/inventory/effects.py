"""What the kernel makes of a line. Unlike a profile, it knows no units, bounds or aliases."""

from __future__ import annotations

import re
from itertools import groupby

from tuneprof.commands.drafting import Form, meaning, require_holdable
from tuneprof.commands.inventory.statement import Statement
from tuneprof.engine.context import Context
from tuneprof.errors import BadValueError, Source, quoted
from tuneprof.plugin import Want, is_glob
from tuneprof.plugins.sysctl import catalogue
from tuneprof.profile.text import unquote
from tuneprof.tuples import NamedTuple
from tuneprof.values import EXACTLY, Boolean, Choice

_NUMBERS = r"(-?(0[xX][0-9a-fA-F]+|[0-9]+)(\s+|$))+"


class NoEffectError(BadValueError):
    """The kernel does not take this write."""


class Effect(NamedTuple):
    forms: tuple[Form, ...]
    wants: dict[str, Want]
    note: str = ""  # why the forms are optional


def effect_of(context: Context, statement: Statement) -> Effect:
    """Raise BadValueError if no profile can say it. What this host lacks is optional."""
    forms, source = statement.effect, statement.source
    is_one_key = len(forms) == 1 and forms[0].section == "sysctl" and not is_glob(forms[0].key)
    if is_one_key and not context.host.exists(catalogue.path_of(forms[0].key.removeprefix("-"))):
        return _of_missing_sysctl(context, forms[0], source)
    try:
        return Effect(forms, _wants(context, forms, source))
    except BadValueError as error:
        optional = tuple(_optional(form) for form in forms if form.section == "sysfs")
        if not optional:
            raise
        return Effect(optional, _wants(context, optional, source), str(error))


def _optional(form: Form) -> Form:
    return form._replace(key="-" + form.key.removeprefix("-"))


def _of_missing_sysctl(context: Context, form: Form, source: Source) -> Effect:
    key, optional = form.key.removeprefix("-"), _optional(form)
    if catalogue.lookup(key) or key in catalogue.SAME_AS or key.startswith("kernel.sched_"):
        # A profile follows a key that has moved, and the old line does not.
        for id, want in meaning(context, [optional], source).items():
            if id.startswith("sysfs:") or context.live(want.knob).value is not None:
                raise NoEffectError("this kernel has moved the key, so the line does nothing")
    note = "this host has no such sysctl"
    try:
        if context.findings.may_search("sysctl"):
            meaning(context, [form], source)
    except BadValueError as error:
        note = str(error)
    require_holdable(optional)
    return Effect((optional,), {}, note)


def _wants(context: Context, forms: tuple[Form, ...], source: Source) -> dict[str, Want]:
    wants: dict[str, Want] = {}
    is_written = all(form.section in ("sysctl", "sysfs") for form in forms)
    if not is_written:
        return meaning(context, forms, source)
    for text, alike in groupby(forms, lambda form: form.value):
        own = meaning(context, (form._replace(value=unquote(text)) for form in alike), source)
        if not all(_is_taken(want, text) for want in own.values()):
            raise NoEffectError(f"the kernel does not take {quoted(text)}, so this does nothing")
        if unquote(text) != text:
            raise BadValueError("the quotes are written too, which a profile cannot do")
        wants |= own
    return wants


def _is_taken(want: Want, text: str) -> bool:
    kind, goal = want.knob.kind, want.goal
    if goal is None or want.status:
        return True
    if goal.operator != EXACTLY or (kind.alternatives and "|" in text):
        return False
    if isinstance(kind, Choice):  # The kernel itself knows a few of the other names.
        is_its_alias = text == "deadline" or want.knob.name.endswith("energy_perf_bias")
        return text == goal.value or (is_its_alias and unquote(text) == text)
    is_numeric = (kind.ordered or isinstance(kind, Boolean)) and goal.value[:1] in "-0123456789"
    return not is_numeric or want.knob.id.startswith("sysfs:") or bool(re.fullmatch(_NUMBERS, text))
