import pytest

from tests.journal.rows import layer
from tuneprof.engine.restacking import taken_back


def stack(text):
    """`b2` is layer b with another text, and `a+b` one layer of two profiles."""
    if text is None:
        return None
    words = ((word.rstrip("0123456789"), word) for word in text.split())
    return tuple(layer(names.replace("+", " "), text=word) for names, word in words)


@pytest.mark.parametrize(
    ("before", "after", "now", "expected"),
    [
        ("a b", "b a", "b a", "a b"),
        ("a", "a b", "a b c", "a c"),
        ("a", "a b", "b", ""),
        ("a", "a b", "a2 b", "a2"),
        ("a b", "b", "b c", "a b c"),
        ("a b", "a", "c a d", "c a b d"),
        ("a b c", "a c", "d a e c", "d a b e c"),
        ("a b c", "a b", "d e a b f", "d e a b c f"),
        ("a b c", "a b", "a d", "a c d"),
        ("a b c d", "a", "e f a g", "e f a b c d g"),
        ("a b", "", "c d", "a b c d"),
        ("a", "b", "b c", "a c"),
        ("a b1", "a b2", "c a d b2 e", "c a d b1 e"),
        ("a b2", "a b1", "c d a b1 e f g", "c d a b2 e f g"),
        ("a1 b", "a2", "c a2 d", "c a1 b d"),
        ("a1", "a2", "a2 b c", "a1 b c"),
        ("z a", "z", "z m", "z a m"),
        # What has been built on cannot be taken out.
        ("a b", "b a", "b a c", None),
        ("b a", "a b", "a b c", None),
        ("a", "a b2", "a b1", None),
        ("a", "a b2", "a b3", None),
        ("a", "a b", "a c", None),
        ("a b", "a", "a b2", None),
        ("a b", "a", "a b+c", None),
    ],
)
def test_an_older_change_of_the_layers_is_taken_out_from_under_later_ones(
    before, after, now, expected
):
    assert taken_back(stack(before), stack(after), stack(now)) == stack(expected)


def test_a_note_on_a_layer_is_no_change_of_it():
    noted = (layer("b", text="b", takes=["x"]), *stack("a"))
    assert taken_back(stack("a b"), stack("b a"), noted) == stack("a b")
