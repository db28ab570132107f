import pytest

RPS = "/sys/class/net/eth0/queues/rx-0/rps_cpus"


@pytest.mark.parametrize(
    ("mask", "written"), [("1,0", "1,00000000"), ("f,f", "f,0000000f"), ("0,0010", "10")]
)
def test_each_comma_group_of_a_cpu_mask_is_32_bits(tuneprof, host, mask, written):
    host[RPS] = "00000000,00000000"
    tuneprof.apply(f"[sysfs]\n{RPS} = {mask}")
    assert host[RPS] == written


def test_a_group_that_is_too_wide_is_refused(tuneprof, host):
    host[RPS] = "00"
    refused = tuneprof.apply(f"[sysfs]\n{RPS} = 1,100000000", exits=2)
    assert "1 to 8 digits" in refused["error"]["message"]
