"""Several layers on the real kernel, with the programs that they are for."""

import pytest

from tests.vm.guest_host import differences
from tests.vm.hardware import pools

CLUSTER = "postgresql@15-main"
JAVA = "rmiregistry -J-XX:+UseLargePages -J-XX:+AlwaysPreTouch -J-XX:+UseG1GC -J-Xms128m -J-Xmx128m"
LAYER = """
    [main]
    include = {profile}
    [variables]
    {variables}
    [disk.own]
    devices = {disk}
    nr_requests = {requests}
    [unit.own]
    name = {unit}
    memlock = {mebibytes}M
"""


def process(guest, unit):
    return "/proc/" + guest.sh(f"systemctl show -P MainPID {unit}")


@pytest.mark.exhaustive
def test_three_programs_run_under_one_stack_and_each_layer_goes_alone(guest):
    guest.afterwards("systemctl daemon-reload")
    guest.put("/etc/systemd/system/app.service", f"[Service]\nExecStart=/usr/bin/{JAVA}")
    guest.put("/etc/postgresql/15/main/conf.d/test.conf", "huge_pages = on\nshared_buffers = 64MB")
    guest.afterwards("tuneprof off")
    guest.afterwards(f"systemctl stop app redis-server {CLUSTER}; systemctl reset-failed")
    layers = {
        "orders": ("postgresql", "shared_memory = 96M", guest.hdd, 20, CLUSTER, 300),
        "cache": ("redis", "", guest.nvme, 30, "redis-server", 64),
        "search": ("jvm", "heap = 128M\n    jvm_unit = app", "vda", 40, "app", 500),
    }
    for name, row in layers.items():
        fields = zip(("profile", "variables", "disk", "requests", "unit", "mebibytes"), row)
        guest.profile(name, LAYER.format(**dict(fields)))
    nodes = {"orders": 0, "cache": 1, "search": 1}
    flags = [f"--var={name}.node={node}" for name, node in nodes.items()]
    guest.tuneprof("apply", *layers, *flags)
    assert pools(guest) == "83 196"
    guest.sh(f"systemctl start app redis-server {CLUSTER}")
    assert guest.sh("redis-cli ping") == "PONG"
    assert guest.sh("cd /; runuser -u postgres -- psql -Atc 'select 1'") == "1"
    heap = f"grep huge {process(guest, 'app')}/numa_maps"
    guest.wait_for(lambda: " N1=64 " in guest.sh(heap, exits=None))
    assert " N0=" in guest.sh(f"grep huge {process(guest, CLUSTER)}/numa_maps")
    for name, (_, _, disk, requests, unit, mebibytes) in layers.items():
        folder = process(guest, unit)
        assert guest.queue(disk, "nr_requests") == str(requests)
        assert guest.sh(f"grep 'locked mem' {folder}/limits").split()[3] == str(mebibytes << 20)
        assert (
            guest.sh(f"grep Cpus_allowed_list {folder}/status")[-3:] == ("0-1", "2-3")[nodes[name]]
        )
        assert f" bind:{nodes[name]}" in guest.sh(f"head -1 {folder}/numa_maps")
    guest.tuneprof("verify")

    def own(name):
        _, _, disk, _, unit, _ = layers[name]
        drop_ins = guest.sh(f"systemctl cat {unit} | grep -E '^(Limit|NUMA|AllowedCPUs)'", None)
        pool = pools(guest).split()[nodes[name]] if name != "cache" else ""
        return guest.queue(disk, "nr_requests"), drop_ins, pool

    whole, tuned = guest.state(), {name: own(name) for name in layers}
    for name, row in layers.items():
        guest.sh(f"systemctl stop {row[4]}")
        removed = guest.tuneprof("apply", "--remove", name)
        assert [each for each in layers if own(each) != tuned[each]] == [name]
        guest.tuneprof("rollback", "--transaction", str(removed["transaction"]))
    assert differences(whole, guest.state()) == {}


def test_layers_come_and_go_and_leave_the_rest_alone(guest):
    site = guest.profile("site", f"[disk]\ndevices = {guest.nvme}\nreadahead = 16")
    other = guest.profile("other", f"[disk]\ndevices = {guest.hdd}\nnr_requests = 32")
    untuned = guest.queue(guest.hdd, "read_ahead_kb")
    guest.tuneprof("apply", site, other)
    assert guest.queue(guest.hdd, "read_ahead_kb") == untuned
    guest.tuneprof("apply", "--add", "postgresql")
    assert guest.queue(guest.nvme, "read_ahead_kb") == "16"

    guest["vm.swappiness"] = 33
    added = guest.tuneprof("apply", "--add", guest.profile("ipc", "[sysctl]\nkernel.shmmni = 5000"))
    assert guest["vm.swappiness"] == "33"
    assert [each["name"] for each in added["skipped"]] == ["vm.swappiness"]
    guest["vm.swappiness"] = 1

    guest.tuneprof("apply", "--add", guest.profile("five", "[sysctl]\nvm.swappiness = 5"))
    guest.tuneprof("apply", "--add", guest.profile("night", "[sysctl]\nvm.swappiness = 20"))
    for _ in range(2):
        guest.tuneprof("apply", "--remove", "night")
    guest.tuneprof("rollback", "vm.swappiness")
    assert guest["vm.swappiness"] == "1"


@pytest.mark.exhaustive
def test_an_added_layers_node_binds_only_its_own_service(guest):
    guest.tuneprof("apply", "postgresql")
    guest.tuneprof("apply", "--add", "redis", "--var", "database_node=1")
    shown = "systemctl show -P AllowedCPUs {}"
    assert [guest.sh(shown.format(unit)) for unit in ("redis-server", CLUSTER)] == ["2-3", ""]


@pytest.mark.exhaustive
def test_a_running_services_share_is_not_taken_from_under_another_on_its_node(guest):
    guest.afterwards("systemctl daemon-reload")
    guest.put("/etc/systemd/system/app.service", f"[Service]\nExecStart=/usr/bin/{JAVA}")
    guest.put("/etc/postgresql/15/main/conf.d/test.conf", "huge_pages = on\nshared_buffers = 256MB")
    guest.afterwards("tuneprof off")
    guest.afterwards(f"systemctl stop app {CLUSTER}; systemctl reset-failed")
    guest.put("/etc/systemd/system/other.service", "[Service]\nExecStart=sleep infinity")
    bound = "[unit]\nname = other\nnuma_policy = bind:0"
    spare = guest.profile("other", f"[hugepages]\nnodes = 0\nunits = other\nneed = 1G\n{bound}")
    sizes = ("shared_memory=256M", "heap=128M", "jvm_unit=app", "node=1")
    guest.tuneprof("apply", spare, "postgresql", "jvm", *(f"--var={each}" for each in sizes))
    guest.sh(f"systemctl start app {CLUSTER}")
    heap = f"grep huge {process(guest, 'app')}/numa_maps"
    guest.wait_for(lambda: " N1=64 " in guest.sh(heap, exits=None))
    refused = guest.tuneprof("apply", "--remove", "jvm", exits=2)
    assert "stop app.service first" in refused["error"]["message"]
    guest.sh("systemctl stop app")
    guest.tuneprof("apply", "--remove", "jvm")
