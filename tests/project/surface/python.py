"""The names, signatures and members of `tuneprof.api` and `tuneprof.plugin`."""

from __future__ import annotations

import dis
import inspect
import json
from collections.abc import Callable, Iterator
from importlib import import_module
from types import ModuleType
from typing import Any

from tests.project.surface import Tree, offered


def api() -> Tree:
    module = import_module("tuneprof.api")
    found = exports(module)
    for name, described in found.items():
        thing = getattr(module, name)
        if inspect.isclass(thing) and not issubclass(thing, Exception):
            described.pop("call", None)  # callers read a result by name, and never make one
    return found


def plugin() -> Tree:
    devices = import_module("tuneprof.plugin.devices")
    return {
        **exports(import_module("tuneprof.plugin")),
        "devices.DevicePlugin": of_class(devices.DevicePlugin),
    }


def exports(module: ModuleType) -> Tree:
    names = getattr(module, "__all__", None) or _own_names(module)
    return {name: describe(getattr(module, name)) for name in sorted(names)}


def _own_names(module: ModuleType) -> Iterator[str]:
    for name, thing in vars(module).items():
        is_constant = name.isupper() and not name.startswith("TYPE_CHECKING")
        is_own = getattr(thing, "__module__", None) == module.__name__
        if not name.startswith("_") and (is_constant or is_own):
            yield name


def describe(thing: Any) -> Tree:
    if inspect.ismodule(thing):
        return exports(thing)
    if inspect.isclass(thing) and not hasattr(thing, "__origin__"):
        return of_class(thing)
    return signature(thing) if inspect.isroutine(thing) else {}


def signature(function: Callable[..., Any], is_method: bool = False) -> Tree:
    required, taken = [], {}
    parameters = list(inspect.signature(function).parameters.values())[is_method:]
    for position, each in enumerate(parameters):
        name = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, each.name)
        name += "/" * (each.kind is each.POSITIONAL_ONLY)
        taken[name] = {} if each.kind >= each.KEYWORD_ONLY else {"position": position}
        if each.default is not each.empty:
            default = json.dumps(each.default, default=lambda _: "an object")
            taken[name]["default"] = default.replace(
                import_module("tuneprof").__path__[0], "PACKAGE"
            )
        elif name[0] != "*":
            required.append(name)
    return {"requires": required, "takes": taken}


def of_class(kind: type) -> Tree:
    package = kind.__module__.partition(".")[0]
    own = [each for each in kind.__mro__ if each.__module__.partition(".")[0] == package]
    names = {name for each in own for name in _declared(each) if not name.startswith("_")}
    found: Tree = {"members": {name: _member(kind, name) for name in sorted(names)}}
    for maker in ("__new__", "__init__"):
        if inspect.isfunction(getattr(kind, maker)):
            found["call"] = signature(getattr(kind, maker), is_method=True)
    if bases := [each.__name__ for each in kind.__mro__[1:] if each not in (object, tuple)]:
        found["is a"] = offered(name for name in bases if not name.startswith("_"))
    if issubclass(kind, Exception):
        found.update({name: getattr(kind, name) for name in ("code", "exit_code") if name in names})
    return found


def _declared(kind: type) -> Iterator[str]:
    yield from vars(kind)
    yield from getattr(kind, "__annotations__", ())
    if inspect.isfunction(start := vars(kind).get("__init__")):
        steps = dis.get_instructions(start)
        yield from (step.argval for step in steps if step.opname == "STORE_ATTR")


def _member(kind: type, name: str) -> Tree | str:
    thing = getattr(kind, name, None)
    if not (inspect.isfunction(thing) or inspect.ismethod(thing)):
        return "attribute"
    return signature(thing, is_method=inspect.isfunction(inspect.getattr_static(kind, name)))
