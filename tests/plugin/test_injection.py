import pytest


@pytest.mark.parametrize(
    "text",
    [
        "[unit]\nname = ../x\nnice = 1",
        "[unit]\nname = db\nnice = 1\n  ExecStart",
        "[unit]\nnice = 1",
        "[bootloader]\ncmdline = a=$(reboot)",
        '[bootloader]\ncmdline = a" b',
        "[modules]\nloop = a=1;`reboot`",
        "[mounts]\nmount = /\noptions = rw",
    ],
)
def test_text_cannot_become_a_directive_or_a_command(text, tuneprof):
    assert ".conf:" in tuneprof.apply(text, exits=2)["error"]["message"]
