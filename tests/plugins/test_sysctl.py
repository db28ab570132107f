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


ALL, ETH0 = "net.ipv4.conf.all.rp_filter", "net.ipv4.conf.eth0.rp_filter"
SHIPPED = f"net.ipv4.conf.*.rp_filter = 2\n-{ALL}"


@pytest.mark.parametrize("order", ["loses", "wins"])
def test_a_key_that_sysctl_d_excludes_from_its_glob_does_not_compete(tuneprof, host, order):
    host["/etc/tuneprof/tuneprof.conf"] = f"sysctl_d = {order}"
    host["/etc/sysctl.d/50-default.conf"] = SHIPPED
    (warning,) = tuneprof.apply(f"[sysctl]\n{ALL} = 1\n{ETH0} = 1")["warnings"]
    assert warning["message"].startswith(ETH0)
    assert (host[ALL], host[ETH0]) == ("1", "2" if order == "wins" else "1")


def test_an_exclusion_replaces_an_earlier_assignment_and_yields_to_a_later_one(tuneprof, host):
    host["/etc/sysctl.d/10-a.conf"] = f"{ALL} = 2\n-{ETH0}"
    host["/etc/sysctl.d/20-b.conf"] = f"-{ALL}\n{ETH0} = 2"
    (warning,) = tuneprof.plan(f"[sysctl]\n{ALL} = 1\n{ETH0} = 1")["warnings"]
    assert warning["message"].startswith(ETH0)


def test_capture_keeps_an_exclusion(tuneprof, host):
    host["/usr/lib/sysctl.d/50-default.conf"] = SHIPPED
    captured = tuneprof("capture", "--from")
    assert [each["outcome"] for each in captured["keys"]] == ["kept", "excluded"]
    tuneprof.apply(captured["text"])
    assert (host[ALL], host[ETH0]) == ("0", "2")
