"""The comparison of two surfaces passes additions, and fails whatever would break a caller."""

import argparse
from types import ModuleType

import pytest

from tests.project.surface import ansible, breaks, bus, command_line, python, schemas


def compared(describe, released, today):
    return "; ".join(breaks(describe(released), describe(today)))


def test_a_name_may_come_but_not_go():
    fewer, more = {"config": {"repair": True}}, {"config": {"repair": True, "profiles": True}}
    assert not list(breaks(fewer, more))
    assert list(breaks(more, fewer)) == ["config > profiles is gone"]


def module(source):
    made = ModuleType("example")
    exec(source, vars(made))
    return python.exports(made)


@pytest.mark.parametrize(
    ("today", "complaint"),
    [
        ("a, b=1, *, c=2", ""),
        ("a, b=1, d=3, *, c=2, e=4", ""),
        ("a=0, b=1, c=2", ""),
        ("a, b=1", "f > takes > c is gone"),
        ("a, b=1, *, c=2, d", "f > requires now has d"),
        ("a, b, *, c=2", "f > requires now has b"),
        ("a, d=3, b=1, *, c=2", "f > takes > b > position was 1, and is 2"),
        ("a, *, b=1, c=2", "f > takes > b > position is gone"),
        ("a, b=5, *, c=2", "f > takes > b > default was '1', and is '5'"),
        ("z, b=1, *, c=2", "f > takes > a is gone"),
        ("a, /, b=1, *, c=2", "f > takes > a is gone"),
    ],
)
def test_a_signature(today, complaint):
    found = compared(lambda each: module(f"def f({each}): ..."), "a, b=1, *, c=2", today)
    assert complaint in found and bool(found) == bool(complaint)


CLASSES = """
class Base(OSError):
    def inherited(self): ...
class Thing(Base):
    field: int
    code = "thing"
    def __init__(self, host): self.host = host
    def read(self, path): ...
    def _private(self): ...
"""


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("_private", "added", ""),
        ("field: int", "field = property(len)", ""),
        ("field", "other", "Thing > members > field is gone"),
        ("self.host", "self._host", "Thing > members > host is gone"),
        ("inherited", "other", "Thing > members > inherited is gone"),
        ("self, host", "self, host, more", "Thing > call > requires now has more"),
        ("self, path", "self, mode, path", "read > takes > path > position was 0, and is 1"),
        ("def read(self, path): ...", "read = 1", "Thing > members > read was"),
        ("OSError", "Exception", "Thing > is a > OSError is gone"),
        ('"thing"', '"other"', "Thing > code was 'thing', and is 'other'"),
    ],
)
def test_a_class(old, new, complaint):
    found = compared(module, CLASSES, CLASSES.replace(old, new))
    assert complaint in found and bool(found) == bool(complaint)


def parser(arguments):
    made = argparse.ArgumentParser()
    for name, how in arguments.items():
        made.add_argument(name, **how)
    return command_line.described(made)


@pytest.mark.parametrize(
    ("changed", "complaint"),
    [
        ({"--new": {}, "more": dict(nargs="?")}, ""),
        ({"--all": dict(nargs="?"), "name": dict(nargs="*")}, ""),
        ({"more": {}}, "requires now has word 2: more"),
        ({"--new": dict(required=True)}, "requires now has --new"),
        ({"--all": {}}, "--all > values > 0 is gone"),
        ({"--var": {}}, "--var > repeats is gone"),
        ({"name": dict(choices=["a"])}, "word 1: name > any text is gone"),
    ],
)
def test_a_command(changed, complaint):
    released = {"name": {}, "--all": dict(action="store_true"), "--var": dict(action="append")}
    assert compared(parser, released, released | changed) == complaint


def document(row):
    rows = {"type": "array", "items": {"$ref": "#/$defs/Row"}}
    top = {"properties": {"rows": rows}, "required": [], "anyOf": [{"required": ["rows"]}]}
    return schemas.fields({**top, "$defs": {"Row": {"type": "object", **row}}})


@pytest.mark.parametrize(
    ("properties", "required", "complaint"),
    [
        ({"a": {"type": "string"}, "b": {"type": "null"}}, ["a"], ""),
        ({"a": {"enum": ["ok", "drift"]}}, ["a"], ""),
        ({"b": {"type": "string"}}, ["b"], ".rows[].a is gone"),
        ({"a": {"type": ["string", "null"]}}, ["a"], ".rows[].a now has null"),
        ({"a": {"type": "string"}}, [], ".rows[].a now has absent"),
    ],
)
def test_a_json_field(properties, required, complaint):
    released = dict(properties={"a": {"type": "string"}}, required=["a"])
    assert compared(document, released, dict(properties=properties, required=required)) == complaint


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("</interface>", '<signal name="New"/></interface>', ""),
        ('"M"', '"N"', "i > method M is gone"),
        ('"in"', '"out"', "i > method M was 's ->', and is '-> s'"),
    ],
)
def test_a_dbus_interface(old, new, complaint):
    xml = '<interface name="i"><method name="M"><arg direction="in" type="s"/></method></interface>'
    assert compared(bus.interfaces, xml, xml.replace(old, new)) == complaint


@pytest.mark.parametrize(
    ("changed", "required_if", "complaint"),
    [
        ({"to": {}, "state": dict(choices=["on", "back"])}, [("state", "back", ["to"])], ""),
        ({"to": {}}, [("state", "on", ["to"])], "state > choices > on > requires now has to"),
        ({"to": dict(required=True)}, [], "requires now has to"),
        ({"state": dict(choices=["back"])}, [], "state > choices > on is gone"),
        ({"force": dict(type="bool", default=True)}, [], "force > default was 'false'"),
    ],
)
def test_an_ansible_module(changed, required_if, complaint):
    released = {"state": dict(choices=["on"]), "force": dict(type="bool", default=False)}
    found = compared(
        lambda each: ansible.described(*each), [released], [released | changed, required_if]
    )
    assert complaint in found and bool(found) == bool(complaint)
