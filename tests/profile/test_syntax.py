import random

import pytest

from tuneprof.errors import ProfileError
from tuneprof.profile import syntax, text
from tuneprof.profile.model import Findings

CLEAN = "[main]\nsummary = caf\u00e9\n\n[sysctl]\nvm.swappiness = 10\nkernel.sem = 1 2 3 4\n"


def read(data, tuned=False):
    findings = Findings()
    sections = syntax.parse(text.decode(data, "f"), "f", findings, tuned)
    findings.raise_errors()
    return [(s.name, e.key, e.value, e.source.line) for s in sections for e in s.entries]


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.rstrip().encode(),
        CLEAN.replace(" = ", "\t=\t").encode(),
        CLEAN.replace(" = ", "\u00a0= ").encode(),
        CLEAN.replace("\n", "  \n\t").encode(),
        CLEAN.replace("kernel.sem", "    kernel.sem")
        .replace("[sysctl]", "  [ sysctl ] # x")
        .encode(),
        *(CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")),
    ],
)
def test_files_as_people_save_them_read_the_same(data):
    assert read(data) == read(CLEAN.encode())


def test_what_configobj_alone_would_misread():
    data = b"""; comment
[a]
x = a#b
y = "one" 'two' three # comment
z = first
  second
[b]
"k" = \"\"\"q
[a]
x = a ; b %41 [c]
"""
    assert read(data) == [
        ("a", "x", "a#b", 3),
        ("a", "y", "\"one\" 'two' three", 4),
        ("a", "z", "first\nsecond", 5),
        ("b", '"k"', '"""q', 8),
        ("a", "x", "a ; b %41 [c]", 10),
    ]


def test_an_indented_assignment_continues_the_value_only_in_tuned_conf():
    data = b"[s]\na = 1\n  b = 2\n"
    assert read(data) == [("s", "a", "1", 2), ("s", "b", "2", 3)]
    assert read(data, tuned=True) == [("s", "a", "1\nb = 2", 2)]


@pytest.mark.parametrize("line", [b"bare", b"[open", b"= 1", b"[]", b"a = \x00", b"key: value"])
def test_a_bad_line_is_named(line):
    with pytest.raises(ProfileError, match=r"^f:2: "):
        read(b"[sect]\n" + line)


def test_a_name_past_the_limit_is_refused():
    assert read(b"a" * 1024 + b"= 1")
    for line in (b"a" * 1025 + b"= 1", b"[" + b"a" * 1023 + b"]"):
        with pytest.raises(ProfileError, match=r"^f:1: "):
            read(line)


def test_a_line_in_quotes_is_skipped_only_in_tuned_conf():
    data = b'[s]\n"a = 1"\nb = 2'
    assert read(data, tuned=True) == [("s", "b", "2", 3)]
    with pytest.raises(ProfileError, match=r"^f:2: "):
        read(data)


def test_only_profile_errors_come_out():
    chance, with_rows = random.Random(1), 0

    def noise():
        return "".join(
            chance.choices("[]=#;'\" \t\nab%\\\u2028", k=chance.choice([0] * 5 + [1, 6]))
        )

    for _ in range(1000):
        lines = [f"{noise()}{key} = {noise()}1{noise()}" for key in "ab"]
        content = "\n".join([f"[s]{noise()}", *lines])
        try:
            rows = read(content.encode())
        except ProfileError as error:
            assert error.problems[0].source.line >= 1
        else:
            with_rows += bool(rows)
            assert all(key in content.split("\n")[line - 1] for _, key, _, line in rows)
    assert 500 < with_rows < 900
