"""Where layers meet in their text, and the sections that make no sense by themselves."""

import pytest

from tuneprof.engine import loading, sharing, wanted
from tuneprof.engine.context import Caller, Context
from tuneprof.host import open_host
from tuneprof.journal.state import empty_state
from tuneprof.profile.layer import names_of

FAST = "[disk.fast]\ndevices = sda\nreadahead = 8"
COMMON = "[variables]\nswap = 20\n[sysctl]\nvm.swappiness = ${swap}\n" + FAST
INCLUDE = "[main]\ninclude = common\n"
SWAP = "[sysctl]\nvm.swappiness = {}\n"


@pytest.fixture
def load(host, open_tmp):
    """Loads one layer from each text. They are named a, b and so on."""
    host.profile("common", COMMON)

    def loaded(*texts, **variables):
        names = [host.profile(name, text) for name, text in zip("abcd", texts)]
        context = Context(open_host(str(host.root)), Caller(variables=variables))
        return context, loading.named(context, names, may_run=False)

    return loaded


def judged(context, loaded):
    return wanted.of_stack(context, loaded, empty_state(), despite_errors=True)


KEPT, DROPPED, ASKED_FOR = (False, False), (True, False), (False, True)


@pytest.mark.parametrize(
    ("earlier", "later", "swappiness", "readahead"),
    [
        ("", "", KEPT, KEPT),
        (SWAP.format(5), "", DROPPED, KEPT),
        ("[sysctl]\ndrop = vm.swappiness", "", DROPPED, KEPT),
        ("[variables]\nswap = 15", "", KEPT, KEPT),
        ("", "[variables]\nswap = 20", ASKED_FOR, KEPT),
        ("", "[variables]\nswap = 15", None, KEPT),
        ("", "[variables]\nswap = 25", None, KEPT),
        ("[disk.fast]\nreadahead = 4", "", KEPT, DROPPED),
        ("[disk.fast]\nreadahead = 4\ndevices = nvme0n1", "", KEPT, KEPT),
        ("[disk.fast]\nenabled = no", "", KEPT, DROPPED),
        ("[disk.fast]\nenabled = no", "[disk.fast]\ndevices = nvme0n1", KEPT, None),
    ],
)
def test_how_a_later_layer_inherits_the_lines_of_a_file_that_both_load(
    load, earlier, later, swappiness, readahead
):
    context, loaded = load(INCLUDE + earlier, INCLUDE + later)
    first, second = sharing.inherited_lines(loaded.stack, context.registry)
    by_line = {source.line: line for source, line in second.items()}
    expected = [marks and ("a", (0, 0, 0), *marks) for marks in (swappiness, readahead)]
    assert (first, [by_line.get(4), by_line.get(7)]) == ({}, expected)


def test_a_line_that_a_file_with_a_later_name_replaces_is_dropped_too(load, host):
    host.profile("z", INCLUDE + SWAP.format(5))
    context, loaded = load("[main]\ninclude = z", INCLUDE)
    inherited = sharing.inherited_lines(loaded.stack, context.registry)[1]
    assert [source.line for source, line in inherited.items() if line.is_dropped] == [4]


@pytest.mark.parametrize(("variables", "is_repeat"), [({}, True), ({"b.swap": "5"}, False)])
def test_a_layer_that_an_earlier_one_includes_adds_nothing_unless_it_has_variables(
    load, variables, is_repeat
):
    context, loaded = load("[main]\ninclude = b", COMMON, **variables)
    said = [each.message for each in sharing.repeats(loaded.stack)]
    assert said == ["b is already in the layers, and keeps its earlier place"] * is_repeat
    assert list(sharing.repeats(loading.stored(context, loaded.stack.layers).stack)) == []


@pytest.mark.parametrize(
    ("other", "section", "why"),
    [
        (FAST, "[disk.fast]\nenabled = no", "sets nothing itself"),
        (FAST, "[disk.fast]\ndevices = sdb\ndrop = readahead", "sets nothing itself"),
        (FAST, "[disk.fast]\nelevator = none", "has no devices of its own"),
        ("[a]\ntype = disk\ndevices = sda", "[a]\nelevator = none", "has no devices of its own"),
        (SWAP.format(1), "[sysctl]\nenabled = no\ndrop = a\nreplace = true", "sets nothing itself"),
        (FAST, "[disk.fast]\ndevices = sdb\nelevator = none", None),
        (FAST, "[disk.slow]\nelevator = none", None),
        ("[disk.fast]\nreadahead = 8", "[disk.fast]\nelevator = none", None),
        ("[disk]\ndevices = sda\nreadahead = 8", "[disk]\nelevator = none", None),
        ("[disk]\ndevices = sda", "[disk]\nenabled = no", None),
        ("[disk]\nenabled = no", "[disk]\nenabled = no", None),
    ],
)
def test_a_section_that_makes_sense_only_as_part_of_another_layers_is_refused(
    load, other, section, why
):
    context, loaded = load(other, section)
    found = [each.message for each in sharing.meant_for_merging(loaded.stack, context.registry)]
    name = section.partition("\n")[0]
    assert found == [f"{name} {why}, and cannot change another layer's"] * bool(why)
    stored = loading.stored(context, loaded.stack.layers).stack
    assert list(sharing.meant_for_merging(stored, context.registry)) == []


def test_the_refusal_shows_the_include_to_write_even_for_a_stored_layer(load, host):
    names = [host.profile(name, FAST) for name in "xyz"]
    context, _ = load("[disk.fast]\nenabled = no")
    merged = loading.named(context, names, False, is_merged=True).stack.layers
    loaded = loading.named(context, ["a"], False, above=merged)
    assert names_of(loaded.stack.layers) == ["a", *names]
    (problem,) = sharing.meant_for_merging(loaded.stack, context.registry)
    assert problem.hint == (
        "to change that of z, write `include = x, y, z` under [main], "
        "and apply this profile in place of z"
    )


def test_a_section_of_a_file_that_both_load_amends_nothing(load, host):
    host.profile("off", "[disk.fast]\nenabled = no")
    context, loaded = load(f"[main]\ninclude = off\n{FAST}", "[main]\ninclude = off")
    assert list(sharing.meant_for_merging(loaded.stack, context.registry)) == []


@pytest.mark.parametrize(
    ("lines", "is_idle"),
    [
        ("devices = sda", True),
        ("devices = sda\nreadahead = 8", False),
        ("devices = none\nreadahead = 8", False),
        ("enabled = yes", False),
    ],
)
@pytest.mark.parametrize("before", ["", SWAP.format(5)])
def test_a_section_that_only_selects_is_warned_of(load, before, lines, is_idle):
    skipped = judged(*load(f"{before}[disk]\n{lines}")).skipped
    assert [each.message for each in skipped] == [
        "devices: [disk] selects, but sets nothing"
    ] * is_idle


@pytest.mark.parametrize(
    ("more", "is_stored", "is_error"),
    [("", False, True), ("", True, False), ("enabled = no", False, False)],
)
def test_an_unknown_section_is_an_error_only_in_a_new_layer_that_would_use_it(
    load, more, is_stored, is_error
):
    context, loaded = load(f"[nonsense]\nx = 1\n{more}")
    found = judged(context, loading.stored(context, loaded.stack.layers) if is_stored else loaded)
    said = [
        [each.message for each in kind if each.code == "unknown"]
        for kind in (found.errors, found.warnings)
    ]
    message = "there is no section type [nonsense]"
    assert said == ([[message], []] if is_error else [[], [f"{message} (skipped)"]])
