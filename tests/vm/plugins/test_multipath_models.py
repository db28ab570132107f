"""Arrays that the kernel's own target serves, over Fibre Channel on Ethernet and over iSCSI."""

import subprocess

import pytest

from tests.command import statuses
from tests.vm.guest_host import LUN_WWID

pytestmark = pytest.mark.spoils_boot

LUN = """
    modprobe -a scsi_dh_alua target_core_mod; cd /sys/kernel/config/target
    disk=$PWD/core/rd_mcp_{number}/lun; mkdir -p $disk; echo rd_pages=4096 > $disk/control
    echo abc{number} > $disk/wwn/vpd_unit_serial; echo {product} > $disk/wwn/product_id
    echo 1 > $disk/enable
"""
# Each path is a pair of veths, whose ends log in to each other with no switch between them.
FIBRE = """
    modprobe -a fcoe tcm_fc veth
    for n in 0 1; do
        host=02:00:00:00:0$n:01 array=02:00:00:00:0$n:02
        ip link add host$n address $host mtu 2500 type veth peer array$n address $array mtu 2500
        for nic in host$n array$n; do
            ip link set $nic up; echo $nic > /sys/bus/fcoe/ctlr_create
        done
        port=$PWD/fc/20:00:$array/tpgt_1; mkdir -p $port/lun/lun_0; ln -s $disk $port/lun/lun_0/disk
        mkdir -p $port/acls/20:00:$host/lun_0; ln -s $port/lun/lun_0 $port/acls/20:00:$host/lun_0/l
    done
    for c in /sys/bus/fcoe/devices/ctlr_*; do
        echo VN2VN > $c/mode || printf vn2vn > $c/mode; echo 1 > $c/enabled
    done
"""
ISCSI = """
    modprobe -a iscsi_target_mod iscsi_tcp
    port=iscsi/iqn.2026-01.lab:array/tpgt_1; mkdir -p $port/lun/lun_0 $port/np/127.0.0.{1,2}:3260
    ln -s $disk $port/lun/lun_0/disk
    echo 0 > $port/attrib/authentication; echo 1 > $port/attrib/generate_node_acls
    echo 1 > $port/enable
    export LD_LIBRARY_PATH=$(find /io/iscsi -name '*.so*' -printf '%h:')
    for n in 1 2; do
        $(find /io/iscsi -type f -name iscsistart) \\
            -i iqn.2026-01.lab:host$n -t iqn.2026-01.lab:array -g 1 -a 127.0.0.$n
    done
"""
LOOP = """
    modprobe tcm_loop
    for n in 1 2; do
        port=loopback/naa.500140500000000$n/tpgt_1; mkdir -p $port/lun/lun_0
        echo naa.500140500000001$n > $port/nexus; ln -s $disk $port/lun/lun_0/disk
    done
"""
READY = """
    timeout 90 sh -c "until multipathd show maps raw format '%N %s' | grep '^2 .*,{product}'
        do sleep 1; done" && udevadm settle
"""
TRANSPORTS = {"Fibre": FIBRE, "Iscsi": ISCSI, "Loop": LOOP}


def attach(guest, product):
    """Give the name of the array's map, and the start of a section that selects it."""
    number = list(TRANSPORTS).index(product)
    guest.sh(LUN.format(number=number, product=product) + TRANSPORTS[product])
    guest.sh(READY.format(product=product))
    guest.baseline = None
    return f"36001405abc{number}".ljust(
        33, "0"
    ), f"[multipath]\nvendor = LIO\nproduct = {product}\n"


def ports(guest):
    folders = guest.sh("grep -l Target /sys/class/fc_remote_ports/*/roles").split()
    return [folder.removesuffix("/roles") for folder in folders]


def timeouts(guest):
    return [guest[f"{port}/{{fast_io_fail_tmo,dev_loss_tmo}}"] for port in ports(guest)]


def of_paths(guest, name, column):
    rows = guest.sh(f"multipathd show paths raw format '%m {column}'").splitlines()
    return [row.split()[1] for row in rows if row.startswith(name)]


@pytest.mark.exhaustive
def test_fibre_channel_ports_get_the_time_outs_and_their_own_back(guest):
    _, array = attach(guest, "Fibre")
    first = ports(guest)[0]
    guest[f"{first}/dev_loss_tmo"] = 45
    assert timeouts(guest) == ["5 45", "5 60"]
    # multipathd's own table gives this array a no_path_retry of 12.
    refused = guest.apply(array + "dev_loss_tmo = 30", exits=2)
    assert "raise dev_loss_tmo to 60 s" in refused["error"]["message"]
    guest.apply(array + "fast_io_fail_tmo = 7\ndev_loss_tmo = infinity")
    assert timeouts(guest) == ["7 4294967295"] * 2
    guest[f"{first}/fast_io_fail_tmo"] = 9
    assert statuses(guest.tuneprof("verify", exits=1))["LIO-ORG,Fibre:fast_io_fail_tmo"] == "drift"
    guest.tuneprof("repair")
    assert timeouts(guest) == ["7 4294967295"] * 2
    guest.apply(array + "fast_io_fail_tmo = off\ndev_loss_tmo = 30\nno_path_retry = fail")
    assert timeouts(guest) == ["off 30"] * 2
    guest.apply(array + "fast_io_fail_tmo = 50")
    assert timeouts(guest) == ["50 51"] * 2
    guest.tuneprof("off")
    assert timeouts(guest) == ["5 45", "5 60"]


@pytest.mark.exhaustive
def test_after_a_reboot_off_gives_the_ports_their_adapters_default(guest):
    _, array = attach(guest, "Fibre")
    guest.apply(array + "dev_loss_tmo = 77")
    guest.restart(guest.machine.reboot)
    attach(guest, "Fibre")
    assert timeouts(guest) == ["5 77"] * 2
    guest.apply(array + "dev_loss_tmo = 88")
    guest.tuneprof("off")
    assert timeouts(guest) == ["5 60"] * 2


def test_a_vendors_stanza_reaches_the_ports_and_the_paths(guest):
    name, array = attach(guest, "Fibre")
    stanza = "fast_io_fail_tmo = 7\ndev_loss_tmo = 77\n"
    stanza += "detect_checker = no\npath_checker = directio\ndetect_prio = no\nprio = const"
    guest.apply(array + stanza, "--force")
    assert timeouts(guest) == ["7 77"] * 2
    assert of_paths(guest, name, "%c:%p") == ["directio:1"] * 2
    assert of_paths(guest, LUN_WWID, "%c") == ["tur"] * 2
    # Unlike the other checkers, this one reads, which the kernel counts.
    stat = f"/sys/block/{of_paths(guest, name, '%d')[0]}/stat"
    reads = guest[stat].split()[0]
    guest.wait_for(lambda: guest[stat].split()[0] != reads)
    guest.tuneprof("off")
    assert timeouts(guest) == ["5 60"] * 2
    assert of_paths(guest, name, "%c:%p") == ["tur:50"] * 2


@pytest.mark.exhaustive
def test_an_iscsi_session_gets_the_one_time_out_that_it_has(guest, tmp_path):
    packages = ["open-iscsi", "libopeniscsiusr", "libisns0"]
    subprocess.run(["apt-get", "download", "-q", *packages], check=True, cwd=tmp_path)
    for package in tmp_path.glob("*.deb"):
        subprocess.run(["dpkg-deb", "-x", package, guest.machine.io / "iscsi"], check=True)
    _, array = attach(guest, "Iscsi")
    (skipped,) = guest.apply(array + "fast_io_fail_tmo = 11\ndev_loss_tmo = 90")["skipped"]
    assert (skipped["name"], skipped["status"]) == ("LIO-ORG,Iscsi:dev_loss_tmo", "unsupported")
    assert guest["/sys/class/iscsi_session/*/recovery_tmo"] == "11 11"
    guest.tuneprof("off")
    assert guest["/sys/class/iscsi_session/*/recovery_tmo"] == "5 5"


@pytest.mark.exhaustive
@pytest.mark.every_suite
def test_the_kernels_groups_follow_the_ranking_and_the_detection(guest):
    name, array = attach(guest, "Loop")
    guest.sh("""
        cd /sys/kernel/config/target; group=core/rd_mcp_2/lun/alua/far; mkdir $group
        echo 2 > $group/tg_pt_gp_id; echo 1 > $group/alua_access_state
        echo far > loopback/naa.5001405000000002/tpgt_1/lun/lun_0/alua_tg_pt_gp
        echo 1 | tee /sys/bus/tcm_loop_bus/devices/*/host*/target*/*:0/rescan
    """)

    def groups():
        return guest.sh(f"dmsetup table {name}").count("service-time")

    grouped = array + "path_grouping_policy = group_by_prio\ndetect_prio = no\n"
    guest.apply(grouped + "prio = alua")
    assert groups() == 2
    guest.apply(grouped + "prio = const", "--force")
    assert groups() == 1
    detected = guest.apply(array + "detect_pgpolicy = yes\ndetect_pgpolicy_use_tpg = yes")
    if "detect_pgpolicy" not in guest.sh("multipathd show config"):
        assert [each["status"] for each in detected["skipped"]] == ["unsupported"] * 2
        return
    assert groups() == 2
    guest.apply(array + "detect_pgpolicy = no\npath_grouping_policy = multibus")
    assert groups() == 1
    # With both port groups optimized, only their numbers tell them apart.
    guest["/sys/kernel/config/target/core/rd_mcp_2/lun/alua/far/alua_access_state"] = 0
    by_alua = array + "detect_prio = no\nprio = alua\ndetect_pgpolicy_use_tpg = "
    for switch, count in (("yes", 2), ("no", 1)):
        guest.apply(by_alua + switch)
        assert groups() == count


@pytest.mark.exhaustive
@pytest.mark.every_suite
def test_queueing_ends_with_the_last_path_and_the_policy_outlasts_the_paths(guest):
    name, array = attach(guest, "Loop")
    guest.apply(array + "no_path_retry = queue\nflush_on_last_del = yes")
    assert "queue_if_no_path" in guest.sh(f"dmsetup table {name}")
    guest.sh(f"systemd-run -q -u holder sh -c 'sleep infinity < /dev/mapper/{name}'")
    guest.afterwards("systemctl stop holder")
    for path in of_paths(guest, name, "%d"):
        guest[f"/sys/block/{path}/device/delete"] = 1
    guest.wait_for(lambda: guest.sh(f"dmsetup deps {name}").startswith("0 "))
    assert "queue_if_no_path" not in guest.sh(f"dmsetup table {name}")
    guest.tuneprof("apply")
    assert "no_path_retry" in guest["/etc/multipath/conf.d/zz-tuneprof.conf"]
