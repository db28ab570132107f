"""A host that other files tune is captured, and boots into the same state without them."""

import pytest

from tests.vm.daemon import legacy_files
from tests.vm.daemon.talk import wait_until_idle
from tests.vm.guest_host import differences

FILES = {
    "/etc/udev/rules.d/90-io.rules": (
        'ACTION=="add|change", KERNEL=="nvme*n1", ATTR{queue/read_ahead_kb}="512"'
    ),
    "/etc/rc.local": (
        "#!/bin/sh\nfor d in /sys/block/vd*; do\necho 2 > $d/queue/rq_affinity\ndone\n"
        "sysctl -w vm.swappiness=7\nexit 0"
    ),
    "/etc/tmpfiles.d/thp.conf": "w /sys/kernel/mm/transparent_hugepage/defrag - - - - defer",
    "/etc/security/limits.d/db.conf": "nobody soft nofile 2048\nnobody - memlock unlimited",
    "/etc/sysctl.d/90-db.conf": "vm.swappiness = 5\nnet.core.somaxconn = 9000",
}


@pytest.mark.exhaustive
def test_the_profile_takes_the_place_of_the_files(guest):
    def state():
        wait_until_idle(guest)
        login = guest.sh("su -l -s /bin/bash nobody -c 'ulimit -Sn; ulimit -l' 2>/dev/null")
        kernel = {k: v for k, v in guest.lasting_state().items() if not k.startswith("/etc/")}
        return kernel | {"login": login.split()}

    untuned = state()
    for path, text in FILES.items():
        guest.put(path, text)
    guest.sh("chmod 755 /etc/rc.local")
    guest.restart(guest.machine.reboot)
    by_files = state()
    assert len(differences(untuned, by_files)) >= 6, differences(untuned, by_files)
    profile = "/etc/tuneprof/profiles/site.conf"
    guest.afterwards(f"rm {profile}")
    found = guest.tuneprof("capture", "--from", *FILES, "--write", profile)
    assert {each["file"] for each in found["removable"] if each["whole"]} == set(FILES)
    guest.sh("rm " + " ".join(FILES))
    guest.tuneprof("apply", "site")
    guest.restart(guest.machine.reboot)
    assert differences(by_files, state()) == {}
    guest.tuneprof("off")
    assert differences(untuned, state()) == {}


@pytest.mark.spoils_boot
@pytest.mark.exhaustive
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_generated_files_and_their_capture_boot_alike(guest, seed):
    def booted():
        guest.restart(guest.machine.reboot)
        guest.sh("systemctl is-system-running --wait", exits=None)
        wait_until_idle(guest)
        return kernel()

    def kernel():
        return {k: v for k, v in guest.lasting_state().items() if not k.startswith("/etc/")}

    untuned = kernel()
    files, named = legacy_files.generate(seed)
    for path, text in files.items():
        guest.put(path, text)
    links = {f"/etc/rc{level}.d/S01legacy": legacy_files.INIT for level in (2, 3, 4, 5)}
    wanted = "/etc/systemd/system/multi-user.target.wants"
    links |= {f"{wanted}/{unit}": f"../{unit}" for unit in legacy_files.ENABLED}
    if guest.sh("systemctl is-enabled cron", exits=None) != "enabled":
        links[f"{wanted}/cron.service"] = "/lib/systemd/system/cron.service"
    profile = "/etc/tuneprof/profiles/site.conf"
    guest.afterwards(f"rm -f {profile} {' '.join(links)}")
    guest.afterwards("rm -r /etc/systemd/system/legacy.service.d")
    guest.sh("\n".join(f"mkdir -p $(dirname {n}); ln -s {to} {n}" for n, to in links.items()))
    guest.sh(f"chmod 755 {' '.join(legacy_files.SCRIPTS)}")
    by_files = booted()
    assert len(differences(untuned, by_files)) >= 20

    captured = guest.tuneprof("capture", "--from", *named, "--write", profile)
    print(captured["text"])
    assert guest.tuneprof("apply", "site")["changes"] == []
    for each in captured["removable"]:
        lines = "".join(f"{number}d;" for number in each["lines"])
        guest.sh(f"rm {each['file']}" if each["whole"] else f"sed -i '{lines}' {each['file']}")
    assert sum(len(each["lines"]) for each in captured["removable"]) >= 8
    # Some of them came after tuneprof at boot, and so may have hidden others.
    assert {each["file"] for each in captured["removable"]} & {
        *legacy_files.SCRIPTS,
        *legacy_files.UNITS,
    }
    assert differences(by_files, booted()) == {}
    # The removed lines mattered: the profile has had to set what they did.
    assert len(guest.tuneprof("off")["changes"]) >= 5
