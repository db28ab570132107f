"""Generated scripts are run by real shells on scratch files, and must do what the reader says."""

import random
import subprocess

import pytest

from tuneprof.commands.inventory import shell
from tuneprof.commands.inventory.statement import Acts
from tuneprof.host import open_host

FOLDER = "/sys/t"
NAMES = "abcd"
TESTS = [
    "[ -e @/a ]",
    "[ -d @/a ]",
    "test -f @/none",
    "[ ! -e @/none ]",
    "true",
    "false",
    "expr 1 >/dev/null",
    "expr 0 >/dev/null",
]
SIMPLE = [
    *["echo {n} > @/{f}"] * 4,
    "echo $V > @/{f}",
    'echo "$V" >@/$F',
    "printf '%s\\n' {n} | tee @/{f} > /dev/null",
    "echo 1{n}>@/{f}",
    "echo {n} > @/{f} 2>/dev/null",
    "V={n}",
    "F={f}",
    "V=$(echo {n})",
    "read V < /dev/null",
    "sh -c 'echo {n} > @/{f}'",
    ": 'echo {n} > @/{f}' # echo {n} > @/{f}",
    "cat <<E >/dev/null\necho {n} > @/{f}\nE\n:",
]
COMPOUND = [
    "{test} && {{ {a}\n}}",
    "{test} || {{ {a}\n}}",
    "! {test} && {{ {a}\n}} || {{ {b}\n}}",
    "if {test}; then {a}\nelse {b}\nfi",
    "if {test}; then :; elif {other}\nthen {a}\nfi",
    "for F in a c; do {a}\ndone",
    "for V in 1 2; do {test} && continue; {a}\ndone",
    "case $F in a|b) {a}\n;; *) {b}\n;; esac",
    "( {a}\n{test} && exit; {b}\n)",
    "f() {{ {a}\n}}; {test} && f",
    "{test} && {other} && exit",
    "echo | while read x; do {a}\ndone",
]


def command(pick, depth):
    words = {"n": pick.randrange(1, 30), "f": pick.choice(NAMES)}
    if depth == 2 or pick.random() < 0.6:
        return pick.choice(SIMPLE).format(**words)
    parts = {"a": command(pick, depth + 1), "b": command(pick, depth + 1)}
    shapes = [shape for shape in COMPOUND if not (depth and shape.startswith("f()"))]
    return pick.choice(shapes).format(test=pick.choice(TESTS), other=pick.choice(TESTS), **parts)


@pytest.mark.parametrize("program", ["sh", "bash"])
def test_a_value_that_the_reader_is_sure_of_is_what_a_shell_leaves(host, tmp_path, program):
    scratch, sure = tmp_path / "scratch", 0
    scratch.mkdir()
    for name in NAMES:
        host[f"{FOLDER}/{name}"] = 0
    for seed in range(150):
        pick = random.Random(seed)
        text = "\n".join(["V=1 F=a", *(command(pick, 0) for _ in range(5))])
        expected = dict.fromkeys(NAMES, "")
        for line in shell.read(text.replace("@", FOLDER), "s", open_host(str(host.root))):
            for form in line.effect if line.acts != Acts.NO else ():
                expected[form.key[-1]] = form.value if line.acts == Acts.YES else None
            for glob in line.reach if line.acts != Acts.NO else ():
                expected |= dict.fromkeys(NAMES if glob[-1] == "*" else glob[-1])
        for name in NAMES:
            (scratch / name).write_text("")
        script = text.replace("@", str(scratch))
        subprocess.run([program, "-c", script], cwd=scratch, capture_output=True, timeout=20)
        known = {name: value for name, value in expected.items() if value is not None}
        assert {name: (scratch / name).read_text().strip() for name in known} == known, text
        sure += sum(map(bool, known.values()))
    assert sure > 150
