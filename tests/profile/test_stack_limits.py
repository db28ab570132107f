"""The exact limits of a stack, and how its variables are spelled again."""

import pytest

from tuneprof.errors import ProfileError
from tuneprof.host import open_host
from tuneprof.profile import given, stack
from tuneprof.profile.layer import unread, variables_of
from tuneprof.profile.library import Library
from tuneprof.profile.model import Findings


def stored(name):
    path = f"/{name}.conf"
    return Library(unread([name])._replace(lookups={name: [path]}, texts={path: ""}))


@pytest.mark.parametrize(
    ("most", "name_of"), [(stack.MOST_FILES, "p{}".format), (1024, lambda number: "p")]
)
def test_a_stack_has_so_many_files_and_loads_and_no_more(host, most, name_of):
    def load(count):
        libraries = [stored(name_of(number)) for number in range(count)]
        return stack.load_stack(libraries, open_host(str(host.root)), Findings())

    assert len(load(most).profiles) == most
    with pytest.raises(ProfileError, match="or load them 1,024 times"):
        load(most + 1)


@pytest.mark.parametrize(
    ("pools", "spelled"),
    [(0, ["size"]), (1, ["size"]), *((n, ["a.size", "b.size", "c.size"]) for n in (2, 3))],
)
def test_a_variable_that_sizes_several_pools_names_its_layers(pools, spelled):
    layers = [
        unread([name], {"size": "1G"})._replace(sizes=["size"] if place < pools else [])
        for place, name in enumerate("abc")
    ]
    assert list(variables_of(layers)) == spelled


@pytest.mark.parametrize(("count", "ending"), [(24, "v23"), (25, "v23, ...")])
def test_a_hint_lists_24_variables(count, ending):
    known = [f"v{number}" for number in range(count)]
    assert given._choices("other", known, "the variables are").endswith(ending)
