import stat
import zlib

import pytest

from tests.journal.rows import layer, override
from tuneprof import paths
from tuneprof.errors import JournalError
from tuneprof.host import open_host
from tuneprof.journal import boots
from tuneprof.journal.boots import Booted, Boots
from tuneprof.journal.state import Override, Rulings, Tuning
from tuneprof.values import Goal


def tuning(value):
    override = Override("vm.swappiness", Goal("=", value), "set", False)
    return Booted(Tuning((), {"sysctl:vm.swappiness": override}), Rulings())


def after(*attempts, start=Boots()):  # noqa: B008
    for booted in attempts:
        start = start.begun(booted, "id")
    return start


def test_only_boots_in_a_row_with_the_same_new_tuning_count():
    one, two = tuning("1"), tuning("2")
    runs = [[one], [one, one], [one, two], [two, one, one, one], [Booted(), Booted()]]
    assert [after(*each).failed for each in runs] == [1, 2, 1, 3, 0]
    assert [after(*each).must_fall_back(tuning("1")) for each in runs] == [0, 1, 0, 1, 0]


def test_tuning_that_has_booted_before_is_never_counted():
    record = Boots()
    for value in "123":
        record = after(tuning(value), start=record).completed()
    assert (record.good, record.failed) == (tuning("3"), 0)
    assert [after(tuning(value), start=record).failed for value in "1234"] == [0, 0, 0, 1]


def test_the_record_is_private_and_a_damaged_one_reads_as_none(host):
    snapshot, record = open_host(str(host.root)), after(tuning("1"))
    boots.write(snapshot, record)
    assert stat.S_IMODE(host.path(paths.BOOTS).stat().st_mode) == 0o600
    assert boots.read(snapshot) == record
    for damage in ("", "{}", "[1, 2, 3, 4, 5]", '[["{", {}], [], ["", {}], "", 0]'):
        host[paths.BOOTS] = damage
        assert boots.read(snapshot) is None


def wrote(value, *values, **forced):
    rulings = Rulings({id: Goal("=", text) for id, text in forced.items()})
    return tuning(value)._replace(rulings=rulings, values=frozenset(values) if values else None)


@pytest.mark.parametrize(
    ("booted", "other", "vouches"),
    [
        (wrote("5", "a", "b"), wrote("5", "a", "b"), True),
        (wrote("5", "a", "b"), wrote("5", "a"), True),
        (wrote("5", "a"), wrote("5", "a", "b"), False),
        (wrote("5", "a"), wrote("5", "b"), False),
        (wrote("5", "a"), wrote("4", "a"), False),
        (wrote("5", "a"), wrote("6", "a"), False),
        (wrote("5", "a"), wrote("5", "a", x="1"), True),
        # Where the values are not known, it goes by what was forced.
        (wrote("5"), wrote("5", "a"), True),
        (wrote("5", "a", x="1"), wrote("5"), True),
        (wrote("5", x="1"), wrote("5", x="2"), False),
        (wrote("5"), wrote("5", x="1"), False),
    ],
)
def test_a_boot_proves_the_same_text_with_no_further_values(booted, other, vouches):
    assert booted.vouches_for(other) is vouches


def test_a_digest_is_stored_and_so_never_changes():
    assert Booted().text == '{"layers": [], "overrides": {}}'
    assert Booted().digest == f"31-{zlib.crc32(Booted().text.encode()):08x}"
    of_values = zlib.crc32(b"a\nb")
    assert Booted(values=frozenset("ba")).digest == f"{Booted().digest}/3-{of_values:08x}"


def test_neither_notes_on_a_layer_nor_the_order_of_overrides_make_a_new_tuning():
    one, two = override("1"), override("2")
    plain = Tuning((layer("p"),), {"a": one, "b": two}, (layer("q", "while"),))
    noted = Tuning(
        (layer("p", takes=["x"]),), {"b": two, "a": one}, (layer("q", "while", private=True),)
    )
    assert Booted(plain).text == Booted(noted).text != Booted(plain._replace(bindings=())).text


@pytest.mark.parametrize(
    ("tried", "failed", "falls_back"),
    [
        (wrote("5", "other"), 2, True),
        (wrote("5"), 3, True),
        (wrote("5"), 1, False),
        (wrote("4"), 2, False),
        (wrote("6"), 2, False),
        (wrote("5", x="1"), 2, False),
    ],
)
def test_the_third_attempt_with_the_same_tuning_falls_back(tried, failed, falls_back):
    record, booted = Boots(tried=tried, failed=failed), wrote("5", "a")
    assert record.must_fall_back(booted) is falls_back
    assert not record._replace(good=booted).must_fall_back(booted)


@pytest.mark.parametrize("failed", range(5))
def test_each_attempt_counts_once(failed):
    begun = Boots(tried=wrote("5"), failed=failed).begun(wrote("5", "a"), "id")
    assert begun == Boots(Booted(), (), wrote("5", "a"), "id", failed + 1)


def test_a_digest_without_values_proves_its_text_unless_something_is_forced():
    record = Boots(good=wrote("9"), proven=(wrote("5").digest, wrote("6", "a").digest))
    asked = [wrote("5", "a"), wrote("5", "a", x="1"), wrote("6", "a"), wrote("6", "b"), Booted()]
    assert list(map(record.has_booted_with, asked)) == [True, False, True, False, True]


@pytest.mark.parametrize(
    ("good", "tried", "expected"),
    [
        (wrote("5", "a", "b"), wrote("5", "b", "c"), wrote("5", "a", "b", "c")),
        (wrote("4", "a"), wrote("5", "b"), wrote("5", "b")),
        (wrote("5"), wrote("5", "b"), wrote("5", "b")),
        (wrote("5", "a"), wrote("5"), wrote("5")),
    ],
)
def test_the_values_of_boots_with_one_tuning_add_up(good, tried, expected):
    completed = Boots(good, ("older",), tried, "id", 1).completed()
    assert completed == Boots(expected, (good.digest, "older"), expected, "id", 0)


def test_the_last_64_tunings_that_booted_are_remembered_once_each():
    older = tuple(map(str, range(70)))
    record = Boots(proven=(older[0], Booted().digest, *older[1:]))
    assert record.completed().proven == (Booted().digest, *older[:63])


def test_values_and_rulings_survive_the_file(host):
    snapshot = open_host(str(host.root))
    record = Boots(wrote("5", "a", "b", x="1"), ("digest",), wrote("6"), "id", 2)
    assert boots.read(snapshot) is None
    boots.write(snapshot, record)
    assert boots.read(snapshot) == record


def test_a_record_that_cannot_be_written_is_an_error(host):
    host[paths.STATE] = "not a folder"
    with pytest.raises(JournalError, match=r"cannot write .*boots\.json"):
        boots.write(open_host(str(host.root)), Boots())
