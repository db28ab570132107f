"""A line that a later one of its section replaces is named."""

import pytest


@pytest.mark.parametrize("tuned", [False, True])
@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("[sysctl]\nvm.swappiness = 1\n\nvm.swappiness = 2", (4, 2)),
        ("[sysctl]\nvm.swappiness = 1\n[vm]\n[sysctl]\nvm.swappiness = 2", (5, 2)),
        ("[sysctl]\nvm.swappiness = 1\n-vm/swappiness = 2", (3, 2)),
        ("[variables]\nx = 1\nx = 2\n[sysctl]\nvm.swappiness = ${x}", (3, 2)),
    ],
)
def test_the_last_value_counts_and_both_lines_are_named(tuneprof, host, text, lines, tuned):
    host.profile("p", text, tuned)
    (warning,) = tuneprof("apply", "p")["warnings"]
    assert "line {} replaces line {}".format(*lines) in warning["message"]
    assert host["vm.swappiness"] == "2"
    tuneprof("lint", "--strict", "p", exits=1)


def test_to_override_a_default_an_include_or_another_section_is_no_repeat(tuneprof, host):
    host.profile("base", "[sysctl]\nvm/swappiness = 1\n[sysctl.a]\nvm.swappiness = 2")
    text = "[main]\ninclude = base\n[DEFAULT]\nvm.swappiness = 3\n[sysctl]\nvm.swappiness = 4"
    assert tuneprof.apply(text)["warnings"] == []


def test_a_file_of_variables_is_checked_too(tuneprof, host):
    host["/etc/sizes"] = "x = 1\nx = 2"
    result = tuneprof.apply("[variables]\ninclude = /etc/sizes\n[sysctl]\nvm.swappiness = ${x}")
    assert "line 2 replaces line 1" in result["warnings"][0]["message"]
