"""Hosts and profiles that can be made any size. Each function returns the profile's text."""

import json

from tests.plugins.test_irq import add_nic
from tuneprof.plugins.multipath import live

NODE = "/sys/devices/system/node"
LUN_RULES, OLD_SYSCTLS = "/etc/udev/rules.d/60-luns.rules", "/etc/sysctl.d/60-old.conf"
RULE_FOR_A_LUN = (
    'ACTION=="add|change", SUBSYSTEM=="block", ENV{{ID_WWN}}=="0x6-{n}-",'
    ' ATTR{{queue/read_ahead_kb}}="4096"'
)


def each(count, text):
    return "\n".join(text.format(n=n) for n in range(count))


def add_disks(host, count, mounted=False):
    for n in range(count):
        host.disk(f"sd{n}", f"naa.6{n}", slot=3)
        host.facts["udev"][f"block/sd{n}"] = {"ID_WWN": f"0x6-{n}-"}
        if mounted:
            host.mount(f"/srv/d{n}", f"sd{n}", "xfs")
    host["/etc/fstab"] = each(count * mounted, "/dev/sd{n} /srv/d{n} xfs defaults 0 0")
    host.save_facts()


def disks_by_name(host, count):
    add_disks(host, count)
    return each(count, "[disk.{n}]\ndevices = sd{n}\nreadahead = 16")


def disks_by_mount(host, count):
    add_disks(host, count, mounted=True)
    return each(count, "[disk.{n}]\nmount = /srv/d{n}\nreadahead = 16\nqueue_depth = 8")


def disks_in_one_list_of_mounts(host, count):
    add_disks(host, count, mounted=True)
    folders = ", ".join(f"/srv/d{n}" for n in range(count))
    return f"[disk]\nmount = {folders}\nreadahead = 16\nqueue_depth = 8"


def disks_by_udev(host, count):
    add_disks(host, count)
    return each(count, "[disk.{n}]\ndevices_udev_regex = ID_WWN=0x6-{n}-\nreadahead = 16")


def nfs_mounts(host, count):
    for n in range(count):
        host.mount(f"/srv/d{n}", "", "nfs4", source=f"filer:/d{n}", number=f"0:{n}")
        host[f"/sys/class/bdi/0:{n}/read_ahead_kb"] = 128
    return each(count, "[disk.{n}]\nmount = /srv/d{n}\nreadahead = 16")


def mount_options(host, count):
    add_disks(host, count, mounted=True)
    return each(count, "[mounts.{n}]\nmount = /srv/d{n}\noptions = noatime")


def nics_by_name(host, count):
    host["net.core.rps_sock_flow_entries"] = 0
    for n in range(count):
        add_nic(host, f"ens{n}", n + 3, 40 + n, 1)
        for file, value in (("mtu", 1500), ("ifindex", n), ("queues/rx-0/rps_flow_cnt", 0)):
            host[f"/sys/class/net/ens{n}/{file}"] = value
    return each(count, "[net.{n}]\ndevices = ens{n}\nmtu = 2000\nrps_flow_cnt = 64")


def sysctl_globs(host, count):
    for n in range(count):
        host[f"net.ipv4.conf.nic{n}-.rp_filter"] = 0
    return "[sysctl]\n" + each(count, "net.ipv4.conf.nic{n}-*.rp_filter = 1")


def sysctl_exclusions(host, count):
    sysctl_globs(host, count)
    excluded = " ".join(f"net.ipv4.conf.nic{n}-.*" for n in range(0, count, 2))
    return f"[sysctl]\nnet.ipv4.conf.*.rp_filter = 1\nexclude = {excluded}"


def users_with_limits(host, count):
    host["fs.nr_open"] = 1 << 20
    return each(count, "[limits.{n}]\nusers = u{n}\nnofile = 10000")


def nodes_with_huge_pages(host, count):
    host.numa()
    for n in range(count):
        host[f"{NODE}/node{n}/meminfo"] = (
            f"Node {n} MemTotal: 4194304 kB\nNode {n} MemFree: 3670016 kB"
        )
        for size in ("hugepages-2048kB", "hugepages-1048576kB"):
            for counter in ("nr", "free", "surplus"):
                host[f"{NODE}/node{n}/hugepages/{size}/{counter}_hugepages"] = 0
    return f"[hugepages]\ntotal = {4 * count}"


def add_maps(host, count):
    for n in range(count):
        host.disk(f"sd{n}", f"naa.6{n}", slot=3)
        host.mapped(f"dm-{n}", f"lun{n}", f"mpath-36{n}", f"sd{n}")
        host.mount(f"/srv/d{n}", f"dm-{n}")
    host["/run/multipathd.pid"] = 5
    host["/proc/5/comm"] = host["/usr/sbin/multipathd"] = "multipathd"
    facts = {"failback": "-", "queueing": "off", "vend": "ACME", "prod": "Array"}
    answers = {
        live.SHOW_MAPS: json.dumps(
            {"maps": [{"name": f"lun{n}", "uuid": f"36{n}", **facts} for n in range(count)]}
        ),
        live.SHOW_CONFIG: 'defaults {\n\tfailback "manual"\n}',
        live.SHOW_TABLES: each(count, "lun{n}: 0 8 multipath 0 0 1 1 service-time 0 1 2 8:{n} 1 1"),
    }
    host.facts["programs"] = {" ".join(argv): answer for argv, answer in answers.items()}
    host.save_facts()


def maps_by_name(host, count):
    add_maps(host, count)
    return each(count, "[multipath.{n}]\ndevices = lun{n}\nfailback = 9")


def maps_by_mount(host, count):
    add_maps(host, count)
    return each(count, "[multipath.{n}]\nmount = /srv/d{n}\nfailback = 9")


def volumes_on_eight_disks(host, count):
    add_disks(host, count)
    for n in range(count):
        stripes = (f"sd{(n + stripe) % count}" for stripe in range(min(8, count)))
        host.mapped(f"dm-{n}", f"vg-lv{n}", f"LVM-{n}", *stripes)
    return "[disk]\nreadahead = 16\nqueue_depth = 8"


def partitioned_disks(host, count):
    """Each disk has a volume on its partition."""
    add_disks(host, count)
    for n in range(count):
        host.partition(f"sd{n}", f"sd{n}p1")
        host.mapped(f"dm-{n}", f"vg-lv{n}", f"LVM-{n}", f"sd{n}p1")
    host.disk("sdz")
    return "[disk]\nreadahead = 16"


def misspelt_keys(host, count):
    return "[sysctl]\n" + each(count, "vm.swap{n} = 1")


def undefined_variables(host, count):
    return each(count, "[variables]\nv{n} = 1\n[sysctl]\n-a.k{n} = ${{w{n}}}")


def rules_for_luns(host, count, rule=RULE_FOR_A_LUN):
    add_disks(host, count)
    host[LUN_RULES] = each(count, rule)
    return "[disk]\nreadahead = 16"


def rules_with_globs(host, count):
    rule = RULE_FOR_A_LUN.replace('"0x6-{n}-"', '"*6-{n}-"')
    return rules_for_luns(host, count, 'KERNEL=="sd*", ' + rule)


def rules_by_attribute(host, count):
    rule = 'KERNEL=="sd*", ATTR{{device/wwid}}=="naa.6{n}", ATTR{{queue/nr_requests}}="64"'
    return rules_for_luns(host, count, rule)


def rules_that_run(host, count):
    rule = 'KERNEL=="sd*", ENV{{ID_WWN}}=="0x6-{n}-", RUN+="/sbin/blockdev --setra 64 /dev/%k"'
    return rules_for_luns(host, count, rule)


def unknown_sysctls(host, count):
    host[OLD_SYSCTLS] = each(count, "vm.k{n}=1")
    return "[sysctl]\nvm.swappiness = 1"
