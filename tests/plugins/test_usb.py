import pytest

POWER = "/sys/bus/usb/devices/1-1/power"


@pytest.fixture(autouse=True)
def device(host):
    for file, value in {"autosuspend": 2, "autosuspend_delay_ms": 2000, "control": "auto"}.items():
        host[f"{POWER}/{file}"] = value


@pytest.mark.parametrize("words", [("apply", "p"), ("set", "1-1:autosuspend=false")])
def test_false_means_never(tuneprof, host, words):
    host.profile("p", "[usb]\nautosuspend = false")
    assert tuneprof(*words)["warnings"] == []
    assert host[f"{POWER}/autosuspend"] == "-1"
    tuneprof("verify")
    tuneprof("off")
    assert host[f"{POWER}/autosuspend"] == "2"


def test_a_tuned_conf_keeps_its_meaning_with_a_warning(tuneprof, host):
    host[f"{POWER.replace('1-1', '1-2')}/autosuspend"] = 2
    done = tuneprof("apply", host.profile("t", "[usb]\nautosuspend=false", tuned=True))
    (warning,) = done["warnings"]
    assert warning["source"].endswith("tuned.conf:2") and "as soon as" in warning["message"]
    assert host[f"{POWER}/autosuspend"] == "0"


@pytest.mark.parametrize(("is_tuned", "control"), [(False, "auto"), (True, "on")])
def test_true_lets_a_device_suspend_that_was_held_on(tuneprof, host, is_tuned, control):
    host[f"{POWER}/control"] = "on"
    tuneprof("apply", host.profile("p", "[usb]\nautosuspend = true", tuned=is_tuned))
    assert (host[f"{POWER}/autosuspend"], host[f"{POWER}/control"]) == ("1", control)
    tuneprof("off")
    assert host[f"{POWER}/control"] == "on"


@pytest.mark.parametrize("words", [("apply", "p"), ("set", "1-1:autosuspend=true")])
@pytest.mark.parametrize("delay", ["-1", "500"])
def test_a_delay_that_is_not_whole_seconds_comes_back(tuneprof, host, delay, words):
    host[f"{POWER}/autosuspend"], host[f"{POWER}/autosuspend_delay_ms"] = 0, delay
    host.profile("p", "[usb]\nautosuspend = true")
    tuneprof(*words)
    assert host[f"{POWER}/autosuspend_delay_ms"] == "1000"
    tuneprof("verify")
    tuneprof("off")
    assert (host[f"{POWER}/autosuspend"], host[f"{POWER}/autosuspend_delay_ms"]) == ("0", delay)
