"""Stand-ins for GRUB and systemd-boot, on a snapshot. The real ones are in tests/vm/loaders."""

import re
import subprocess
from fnmatch import fnmatchcase

from tuneprof.plugins.bootloader import loaders
from tuneprof.plugins.bootloader.probation import systemd_boot

ID = "a" * 32
OWN_LINE = "root=/dev/a quiet"


class Grub:
    """Debian's. A shell reads its defaults, runs its scripts, and plays its menu."""

    ENVIRONMENT, MENU = "/boot/grub/grubenv", "/boot/grub/grub.cfg"
    MKCONFIG = """for file in etc/default/grub etc/default/grub.d/*.cfg; do
            if [ -e $file ]; then . ./$file; fi
        done
        for script in etc/grub.d/*; do if [ -x $script ]; then $script; fi; done
        echo "linux /vmlinuz-$(ls lib/modules | tail -n 1) root=/dev/a $GRUB_CMDLINE_LINUX_DEFAULT"
    """
    COMMANDS = """load_env() { . ./boot/grub/grubenv; }
        save_env() { %s eval "echo $1=\\$$1" >> boot/grub/grubenv; }
        linux() { echo BOOT_IMAGE="$@"; }
    """

    def __init__(self, host):
        self.host, self.can_write = host, True
        host[loaders.UPDATE_GRUB], host[self.ENVIRONMENT] = "", "# GRUB Environment Block"
        host["/etc/default/grub"] = 'GRUB_CMDLINE_LINUX_DEFAULT="quiet"'
        host.mount("/boot", "sda")
        self.install_kernel("6.1")

    def _shell(self, text):
        return subprocess.check_output(["sh", "-c", text], cwd=self.host.root, text=True)

    def install_kernel(self, version):
        self.host[f"/lib/modules/{version}/modules.dep"] = ""
        self.host.path(self.MENU).write_text(self._shell(self.MKCONFIG))

    def run(self, argv):
        if argv[0] == "grub-editenv":
            self.host[argv[1]] = "# GRUB Environment Block"
        return self._shell(self.MKCONFIG) if argv[0] == "grub-mkconfig" else ""

    def boot(self):
        menu = re.sub(r"(?m)^ *set ", "", self.host.path(self.MENU).read_text())
        return self._shell(self.COMMANDS % ("" if self.can_write else "return;") + menu).strip()


class SystemdBoot:
    """The order of its entries, and their ids, depend on its version."""

    ENTRIES = "/efi/loader/entries"

    def __init__(self, host):
        self.host = host
        host["/etc/machine-id"], host["/etc/kernel/cmdline"] = ID, OWN_LINE
        self.become(252)
        self.install_kernel("6.1")

    def become(self, version):
        self.version = version
        self.host[loaders.LOADER_NAME] = "\0".join(f"systemd-boot {version}")

    def install_kernel(self, version):
        self.host[f"{self.ENTRIES}/{ID}-{version}.conf"] = (
            f"title Debian\nsort-key debian\nlinux /vmlinuz-{version}\n"
            f"options {self.host['/etc/kernel/cmdline']}"
        )

    def _default(self):
        files, chosen = (
            [*self.host.path(self.ENTRIES).iterdir()],
            self.host.path(systemd_boot.ONE_SHOT),
        )
        matches = str.__eq__ if self.version < 251 else fnmatchcase
        for file in files if chosen.exists() else ():
            id = re.sub(r"\+[-\d]+", "", file.name) if self.version >= 258 else file.name
            if matches(id, chosen.read_text()):
                return file
        has_key = {file: self.version >= 251 and "sort-key" in file.read_text() for file in files}
        return max(files, key=lambda file: ("+0" not in file.name, has_key[file], file.name))

    def choose(self, id):
        self.host.path(systemd_boot.ONE_SHOT).write_text(id)
        if not id:
            self.host.path(systemd_boot.ONE_SHOT).unlink()

    def run(self, argv):
        if argv[1] == "set-oneshot":
            return self.choose(argv[2])
        return "\n".join(
            f"  title: Debian{' (default)' if file == self._default() else ''}\n"
            f"     id: {file.name}\n source: {self.ENTRIES}/{file.name}\n"
            for file in self.host.path(self.ENTRIES).iterdir()
        )

    def boot(self):
        entry = self._default()
        self.choose("")
        fields = dict(line.split(" ", 1) for line in entry.read_text().splitlines())
        entry.rename(entry.with_name(entry.name.replace("+1.", "+0-1.")))
        return f"BOOT_IMAGE={fields['linux']} {fields['options']}"
