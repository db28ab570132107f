"""verify as a monitoring plugin, and as a record to file."""

import re

from tests.command import Tuneprof
from tests.fakehost import FakeHost
from tuneprof import __version__

TEXT = "[variables]\nswap = 1\n[sysctl]\nvm.swappiness = ${swap}"


def test_nagios_gets_one_line_and_its_own_exit_codes(tuneprof, host):
    def check(exits, *flags):
        printed = tuneprof.text("verify", "--nagios", *flags, exits=exits)
        assert (printed.out.count("\n"), printed.err) == (1, "")
        return printed.out

    assert check(3).startswith("TUNEPROF UNKNOWN - there is nothing to verify")
    tuneprof.apply(TEXT + "\nkernel.core_pattern = |/bin/a")
    assert re.fullmatch(r"TUNEPROF OK - [^|]+\|( \w+=\d+;;0?;0)+\n", check(0))
    tuneprof("set", "sda:readahead=8")
    assert check(1, "--fail-on", "overrides").startswith("TUNEPROF WARNING - failed on overrides")
    host["kernel.core_pattern"] = "a|b;c"
    line = check(2)
    assert line.startswith("TUNEPROF CRITICAL - kernel.core_pattern is a/b,c")
    assert line.count("|") == 1 and " drift=1;;0;0" in line
    assert check(3, "--quickly").startswith("TUNEPROF UNKNOWN")


def test_the_digest_is_equal_on_equally_configured_hosts(tuneprof, tmp_path, capsys):
    other = Tuneprof(FakeHost(tmp_path / "other"), capsys)
    other.host["/sys/block/sda/device/wwid"] = "naa.9"
    for each, reason in ((tuneprof, "a"), (other, "b")):
        each.apply(TEXT)
        each("set", "sda:readahead=8", "-m", reason)
    found = tuneprof("verify")
    assert (found["host"], found["version"], found["time"][-1]) == ("db1", __version__, "Z")
    assert found["digest"] == other("verify")["digest"]
    digests = {found["digest"]}
    for change in (
        lambda: other("set", "sda:readahead=16"),
        lambda: other("apply", "--var", "swap=2"),
        lambda: other.apply(TEXT + "\nvm.vfs_cache_pressure = 50", "--var", "swap=2"),
    ):
        change()
        digests.add(other("verify")["digest"])
    assert len(digests) == 4
