"""Knobs that live in memory, for the engine's pure parts."""

from tuneprof.engine.steps import Step
from tuneprof.plugin import Knob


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


def step(id, before="old", after="new", traits=None, **fields):
    return Step(Memory(id, before, **traits or {}), fresh(before), fresh(after), **fields)


def ids(steps):
    return "".join(each.knob.id for each in steps)
