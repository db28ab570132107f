"""tuneprof's named tuples, beside the standard library's."""

import copy
import inspect
import pickle
from collections import namedtuple

import pytest

from tuneprof.tuples import NamedTuple


class Disk(NamedTuple):
    name: str
    size: int = 0

    @property
    def path(self):
        return f"/dev/{self.name}"


class Swapped(NamedTuple):
    size: int
    name: str


Standard = namedtuple("Disk", "name size")


def test_classes_of_one_length_keep_their_own_fields_and_defaults():
    assert Disk(size=8, name="sda") == ("sda", 8)
    assert Swapped(size=8, name="sda") == (8, "sda")
    assert (Disk("sda").size, Disk("sda").path, Swapped(8, "sda").name) == (0, "/dev/sda", "sda")
    assert str(inspect.signature(Disk)) == "(name, size=0)"
    assert (Disk._fields, Disk._field_defaults) == (("name", "size"), {"size": 0})
    with pytest.raises(TypeError, match="'name'"):
        Swapped(8)


@pytest.mark.parametrize(
    "use",
    [
        repr,
        hash,
        copy.deepcopy,
        lambda disk: disk._asdict(),
        lambda disk: repr(disk._replace(size=9)),
        lambda disk: repr(disk._make(["sdb", 1])),
        lambda disk: hasattr(disk, "__dict__"),
    ],
)
def test_it_does_what_the_standard_one_does(use):
    assert use(Disk("sda", 8)) == use(Standard("sda", 8))


def test_it_can_be_pickled():
    assert pickle.loads(pickle.dumps(Disk("sda", 8))).path == "/dev/sda"


def test_a_wrong_field_is_refused():
    with pytest.raises(ValueError, match="sise"):
        Disk("sda")._replace(sise=1)
    with pytest.raises(TypeError):
        Disk._make(["sda"])
    with pytest.raises(AttributeError):
        Disk("sda").size = 1
