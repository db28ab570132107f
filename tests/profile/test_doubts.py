"""Mistakes that load, and get a warning."""

import pytest

from tuneprof.profile.library import BUILT_IN_FOLDER


def warnings(document):
    return [f"{each['message']}; {each['hint']}" for each in document["warnings"]]


@pytest.mark.parametrize("word", ["Reno", "renno"])
def test_a_misspelt_choice_gets_a_suggestion(tuneprof, host, word):
    host["net.ipv4.tcp_congestion_control"] = "cubic"
    host["net.ipv4.tcp_available_congestion_control"] = "reno cubic"
    (warning,) = warnings(tuneprof.plan(f"[sysctl]\nnet.ipv4.tcp_congestion_control = {word}"))
    assert warning.endswith("did you mean reno?")


def test_a_variable_that_nothing_uses(tuneprof):
    planned = tuneprof.plan("[main]\ninclude = postgresql\n[variables]\nshared_memroy = 1G")
    assert warnings(planned) == [
        "nothing uses the variable shared_memroy; did you mean shared_memory?"
    ]
    assert planned["warnings"][0]["source"].endswith("p.conf:4")


@pytest.mark.parametrize("text", ["", "# vm.swappiness = 1", "[main]\nsummary = x\n[sysctl]"])
def test_an_empty_profile(tuneprof, text):
    tuneprof("apply", "postgresql")
    assert warnings(tuneprof.apply(text)) == ["this profile sets nothing; "]


def test_no_built_in_profile_is_doubted(tuneprof):
    listed = tuneprof("list")["profiles"]
    names = [each["name"] for each in listed if each["path"].startswith(BUILT_IN_FOLDER)]
    assert len(names) > 20
    for name in names:
        assert {"unused", "empty"}.isdisjoint(w["code"] for w in tuneprof("show", name)["warnings"])
