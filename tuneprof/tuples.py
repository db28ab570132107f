"""`typing.NamedTuple` for the type checker, and at run time one that is quicker to define.

typing's own compiles each annotation, and `collections.namedtuple` a constructor for each class.
Together that would be a quarter of a command's time. Here, classes with the same number of fields
share one constructor's code, under their own names for its arguments.
"""

from collections import namedtuple
from functools import cache
from types import FunctionType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from typing import NamedTuple
else:

    class _Record(tuple):
        __slots__ = ()

        def _replace(self, /, **changes):
            changed = tuple.__new__(type(self), map(changes.pop, self._fields, self))
            if changes:
                raise ValueError(f"{type(self).__name__} has no field {next(iter(changes))!r}")
            return changed

        __replace__ = _replace

        def _asdict(self):
            return dict(zip(self._fields, self))

        def __repr__(self):
            fields = ", ".join(f"{name}={value!r}" for name, value in self._asdict().items())
            return f"{type(self).__name__}({fields})"

        def __getnewargs__(self):
            return tuple(self)

    @cache
    def _pattern(length):
        return namedtuple("Pattern", [f"field{index}" for index in range(length)])

    def _constructor(name, fields, defaults):
        shared = _pattern(len(fields)).__new__
        code = shared.__code__.replace(co_varnames=("_cls", *fields))
        function = FunctionType(code, shared.__globals__, "__new__", tuple(defaults.values()))
        function.__qualname__ = f"{name}.__new__"
        return function

    class _Maker(type):
        def __new__(cls, name, bases, body):
            if not bases:
                return super().__new__(cls, name, (), body)
            # From Python 3.14, only a class can work out the annotations of some modules.
            fields = body.get("__annotations__") or type(name, (), body).__annotations__
            defaults = {field: body[field] for field in fields if field in body}
            pattern = _pattern(len(fields))
            for field, place in zip(fields, pattern._fields):
                body[field] = getattr(pattern, place)
            body.update(
                __slots__=(),
                __annotations__=fields,
                __new__=_constructor(name, fields, defaults),
                __match_args__=tuple(fields),
                _fields=tuple(fields),
                _field_defaults=defaults,
                _make=vars(pattern)["_make"],
            )
            return type(name, (_Record,), body)

    class NamedTuple(metaclass=_Maker):
        pass


__all__ = ["NamedTuple"]
