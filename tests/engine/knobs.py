"""Knobs that live in memory, for the engine's pure parts."""

from tuneprof.engine.steps import Step
from tuneprof.errors import Source
from tuneprof.plugin import Knob, Want
from tuneprof.values import Goal, Integer


def fresh(text):
    """An equal string that is another object, as each read of a file gives."""
    return text and "".join([*text, " "])[:-1]


class Memory(Knob):
    def __init__(self, id, value="old", **traits):
        self.id = self.name = id
        self.value, self.written = value, []
        vars(self).update(traits)

    def read(self):
        return fresh(self.value)

    def write(self, value):
        self.value = value
        self.written.append(value)


def goal(text):
    """`>50` is a floor, `<50` a ceiling, and `50` a value."""
    if text is None:
        return None
    return Goal(text[0], fresh(text[1:])) if text[:1] in ("<", ">") else Goal("=", fresh(text))


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


def number(id="a", value="10", **traits):
    return Memory(id, value, **{"kind": Integer(), **traits})


def want(knob, value="20", line=1, **fields):
    fields = {
        key: fresh(field) if isinstance(field, str) else field for key, field in fields.items()
    }
    return Want(knob, goal(value), Source("p", line), **fields)


def step(id, before="old", after="new", traits=None, **fields):
    return Step(Memory(id, before, **traits or {}), fresh(before), fresh(after), **fields)


def ids(steps):
    return "".join(each.knob.id for each in steps)
