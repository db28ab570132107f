import pytest

RPS = "/sys/class/net/eth0/queues/rx-0/rps_cpus"


@pytest.mark.parametrize(
    ("mask", "written"),
    [("1,0", "00000001,00000000"), ("f,f", "0000000f,0000000f"), ("0,0010", "00000000,00000010")],
)
def test_each_comma_group_of_a_cpu_mask_is_32_bits(tuneprof, host, mask, written):
    host[RPS] = "00000000,00000000"
    tuneprof.apply(f"[sysfs]\n{RPS} = {mask}")
    assert host[RPS] == written


def test_a_group_that_is_too_wide_is_refused(tuneprof, host):
    host[RPS] = "00"
    refused = tuneprof.apply(f"[sysfs]\n{RPS} = 1,100000000", exits=2)
    assert "1 to 8 digits" in refused["error"]["message"]


def test_sysfs_values_are_compared_by_meaning(tuneprof, host):
    host["/sys/module/m/parameters/on"] = "Y"
    host["/sys/module/m/parameters/mode"] = "a [b] c"
    host["/sys/module/m/parameters/size"] = "16"
    host["/sys/class/net/e/queues/rx-0/rps_cpus"] = "00000000,00000003"
    assert tuneprof.targets("""
        [sysfs]
        /sys/module/m/parameters/on = 1
        /sys/module/m/parameters/mode = z|c
        /sys/module/m/parameters/size = >8
        /sys/class/net/*/queues/rx-*/rps_cpus = 3
        /sys/module/absent/parameters/x = 1
    """) == {"/sys/module/m/parameters/mode": "c"}
