import pytest

from tests.command import moves


@pytest.mark.parametrize("original", ["|/bin/dump  %p", "|/bin/dump\t%p", "core "])
@pytest.mark.parametrize("undo", ["off", "rollback"])
def test_an_original_goes_back_byte_for_byte(tuneprof, host, original, undo):
    host["kernel.core_pattern"] = original
    tuneprof.apply("[sysctl]\nkernel.core_pattern = other")
    assert host["kernel.core_pattern"] == "other"
    tuneprof(undo)
    assert host.path("kernel.core_pattern").read_text() == original + "\n"


def test_spacing_alone_is_no_difference(tuneprof, host):
    host["kernel.words"] = "a\tb"
    assert moves(tuneprof.apply("[sysctl]\nkernel.words = a b")) == {}
    tuneprof("verify")
