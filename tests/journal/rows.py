"""Short ways to write the journal's records."""

from tests.engine.knobs import fresh, goal
from tuneprof.journal.history import Change
from tuneprof.journal.state import LeftOut, Override, Record, State
from tuneprof.profile.layer import Layer, Lifetime


def layer(names, kind="lasting", text="", until=None, unit="", **fields):
    texts = {f"/{name}.conf": text for name in names.split()}
    lifetime = Lifetime(kind, until, unit)
    return Layer(names.split(), {}, {}, texts, {}, lifetime=lifetime)._replace(**fields)


def layers(names):
    return tuple(map(layer, names.split()))


def override(value, name="a", **fields):
    return Override(name, goal(value), "set")._replace(**fields)


def record(left="20", name="a", **fields):
    """As a line that asks for `left` leaves a knob that was 10."""
    row = Record(name, fresh("10"), fresh("10"), fresh(left), goal(left), "p:1", fresh(left))
    return row._replace(**fields)


def left_out(extent, value="20", source="p:1", **fields):
    return LeftOut("a", goal(value), fresh(source), "why", fresh(extent))._replace(**fields)


def change(setting="a", before="10", after="20", kind="change", state="applied", **fields):
    values = fresh(before), fresh(after), "p:1", before or "-", after or "-"
    return Change(setting, setting, *values, fresh(kind), fresh(state), **fields)


def state(**fields):
    return State(fresh("boot-1"), (), {}, {}, {})._replace(**fields)
