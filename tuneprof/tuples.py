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
    # The standard library's reader of one field, which is faster than a property.
    _Field = type(namedtuple("Example", "field").field)

    class _Record(tuple):
        __slots__ = ()

        @classmethod
        def _make(cls, values):
            made = tuple.__new__(cls, values)
            if len(made) != len(cls._fields):
                raise TypeError(f"Expected {len(cls._fields)} arguments, got {len(made)}")
            return made

        def _replace(self, /, **changes):
            values, places = list(self), self._places
            try:
                for field in changes:
                    values[places[field]] = changes[field]
            except KeyError as error:
                raise ValueError(f"{type(self).__name__} has no field {error}") from None
            return tuple.__new__(type(self), values)

        __replace__ = _replace

        def _asdict(self):
            return dict(zip(self._fields, self))

        def __repr__(self):
            fields = ", ".join(f"{name}={value!r}" for name, value in self._asdict().items())
            return f"{type(self).__name__}({fields})"

        def __getnewargs__(self):
            return tuple(self)

    @cache
    def _constructor_of(length):
        places = "".join(f"field{index}, " for index in range(length))
        return eval(f"lambda _cls, {places}: new(_cls, ({places}))", {"new": tuple.__new__})

    def _constructor(name, fields, defaults):
        shared = _constructor_of(len(fields))
        code = shared.__code__.replace(co_name="__new__", co_varnames=("_cls", *fields))
        function = FunctionType(code, shared.__globals__, argdefs=tuple(defaults.values()))
        function.__qualname__ = f"{name}.__new__"
        return function

    class _Maker(type):
        def __new__(cls, name, bases, body):
            if not bases:
                return super().__new__(cls, name, (), body)
            # From Python 3.14, only a class can work out the annotations of some modules.
            fields = body.get("__annotations__") or type(name, (), body).__annotations__
            defaults = {field: body[field] for field in fields if field in body}
            places = {field: index for index, field in enumerate(fields)}
            body.update(
                {field: _Field(index, None) for field, index in places.items()},
                _places=places,
                __slots__=(),
                __annotations__=fields,
                __new__=_constructor(name, fields, defaults),
                __match_args__=tuple(fields),
                _fields=tuple(fields),
                _field_defaults=defaults,
            )
            return type(name, (_Record,), body)

    class NamedTuple(metaclass=_Maker):
        pass


__all__ = ["NamedTuple"]
