"""New boot arguments get one boot, and stay only if it completes."""

import random
import re

import pytest

from tests.command import statuses
from tests.fakeloaders import ID, OWN_LINE, Grub, SystemdBoot
from tuneprof import api, paths
from tuneprof.cli import main
from tuneprof.commands import kernel_hook
from tuneprof.host import files
from tuneprof.host.base import ProgramError
from tuneprof.host.snapshot import SnapshotHost
from tuneprof.plugins.bootloader import loaders
from tuneprof.plugins.bootloader.probation import grub

GOOD, BETTER, FATAL = "skew_tick=1", "skew_tick=1 nohz=on", "init=/bin/false"
BOOT_UNIT = "/etc/systemd/system/basic.target.wants/tuneprof-boot.service"
PANIC = "kernel.panic"


def only(kind):
    return pytest.mark.parametrize("server", [kind], indirect=True)


class Server:
    def __init__(self, tuneprof, host, kind):
        self.tuneprof, self.host, self.loader = tuneprof, host, kind(host)
        self.awaits_completion = False
        host.link(BOOT_UNIT, "/usr/lib/tuneprof-boot.service")
        host[PANIC] = "0"
        self.start_kernel()

    def apply(self, words, *flags, more="", exits=0):
        """Give what the command says of them."""
        done = self.tuneprof.apply(f"{more}[bootloader]\ncmdline = {words}", *flags, exits=exits)
        notes = (each["note"] for each in done.get("changes", ()) if "cmdline" in each["name"])
        return next(notes, "")

    def start_kernel(self):
        self.host.reboot({"vm.swappiness": "60"})
        self.line = self.host["/proc/cmdline"] = self.loader.boot()
        self.host[PANIC] = "".join(re.findall(r"panic=(\d+)", self.line)[-1:]) or "0"
        self.awaits_completion = False
        return " ".join(re.findall(r"tuneprof\.begin (.*?) tuneprof\.end", self.line))

    def reset(self, completes=True, exits=0):
        """Give tuneprof's words in that boot. One with FATAL never gets as far as tuneprof."""
        words = self.start_kernel()
        if FATAL not in words:
            assert exits in (self.run("boot"), None)
            if completes and self.awaits_completion:
                self.tuneprof("boot", "--completed")
        return words

    def run(self, *words):
        code = main([*words, "--root", str(self.host.root)])
        self.tuneprof.capsys.readouterr()
        return code

    def install_kernel(self, version):
        self.loader.install_kernel(version)
        if isinstance(self.loader, SystemdBoot):
            kernel_hook.carry_over(SnapshotHost(self.host.root))

    def files(self):
        tops = ("etc/default", "etc/grub.d", "etc/kernel", "boot", "efi", "sys/firmware")
        found = (path for top in tops for path in (self.host.root / top).rglob("*"))
        return {path: path.read_text() for path in found if path.is_file()}

    def verdict(self):
        settings = self.tuneprof("verify", exits=1)["settings"]
        return next((row["status"], row["note"]) for row in settings if "cmdline" in row["name"])


@pytest.fixture(params=[Grub, SystemdBoot])
def server(request, tuneprof, host, monkeypatch):
    def run_once_booted(*_):
        server.awaits_completion = True
        return True

    monkeypatch.setattr(SnapshotHost, "run", lambda _, argv, **options: server.loader.run(argv))
    monkeypatch.setattr(SnapshotHost, "runs_programs", True)
    monkeypatch.setattr(SnapshotHost, "run_once_booted", run_once_booted)
    server = Server(tuneprof, host, request.param)
    return server


def test_they_stay_once_a_boot_has_completed(server, tuneprof, host):
    before = server.files()
    assert "on probation" in server.apply(GOOD)
    assert server.verdict()[0] == "pending"
    assert server.reset(completes=False) == GOOD
    assert host[PANIC] == "11"
    assert "on probation" in tuneprof("verify")["warnings"][0]["message"]
    tuneprof("boot", "--completed")
    assert (host[PANIC], tuneprof("verify")["warnings"]) == ("0", [])
    assert not any("probation" in text or "tried" in text for text in server.files().values())
    assert [server.reset(), server.reset(completes=False), server.reset()] == [GOOD] * 3
    assert server.line.endswith(f"{OWN_LINE} tuneprof.begin {GOOD} tuneprof.end")
    tuneprof("off")
    assert server.files() == before


@pytest.mark.parametrize("earlier", ["", GOOD, "noinitrd"])
@pytest.mark.parametrize("flags", [[], ["--next-boot"]])
def test_those_that_stop_a_boot_are_dropped_until_someone_asks(server, tuneprof, earlier, flags):
    if earlier:
        server.apply(earlier, "--force")
        server.reset()
    before = server.files()
    server.apply(FATAL, "--force", *flags, more="[sysctl]\nvm.swappiness = 1\n")
    assert [server.reset(), server.reset(exits=4), server.reset()] == [FATAL, earlier, earlier]
    assert (server.files(), server.host["vm.swappiness"]) == (before, "1")
    assert f"did not complete: {FATAL}" in tuneprof("status")["fallback"]
    assert server.verdict()[0] == "drift"
    tuneprof("set", "vm.swappiness=2")
    assert server.reset() == earlier
    assert "on probation" in server.apply(FATAL, "--force")
    assert tuneprof("status")["fallback"] is None
    assert [server.reset(), server.reset(exits=4)] == [FATAL, earlier]


def test_they_stay_away_though_tuneprof_never_runs_again(server):
    server.apply(FATAL, "--force")
    assert [server.start_kernel() for _ in range(3)] == [FATAL, "", ""]
    assert server.verdict() == (
        "drift",
        "they were on probation, and the boot that tried them did not complete",
    )


def test_a_boot_that_hangs_later_drops_them_too(server):
    server.apply(GOOD)
    assert [server.reset(completes=False), server.reset(exits=4), server.reset()] == [GOOD, "", ""]


def test_a_boot_into_the_rescue_target_proves_nothing(server, monkeypatch):
    monkeypatch.setattr(SnapshotHost, "has_booted", lambda _: False)
    server.apply(GOOD)
    assert [server.reset(), server.reset(exits=4)] == [GOOD, ""]


def test_the_fallback_of_the_whole_tuning_still_comes(server, tuneprof):
    server.apply(GOOD)
    server.reset()
    bad = server.host.profile("bad", f"[bootloader]\ncmdline = {BETTER}\n[sysctl]\nvm.swappiness=1")
    tuneprof("apply", bad)
    assert [server.reset(completes=False), server.reset(completes=False, exits=4)] == [BETTER, GOOD]
    assert server.reset(exits=4) == GOOD
    assert (tuneprof("status")["profiles"], server.host["vm.swappiness"]) == (["p"], "60")


@pytest.mark.parametrize("undo", [["off"], ["rollback"], ["rollback", "--transaction"]])
def test_an_undo_calls_it_off(server, tuneprof, undo):
    before = server.files()
    server.apply(FATAL, "--force")
    tuneprof(*undo)
    assert (server.files(), server.reset()) == (before, "")


def test_off_in_the_boot_that_tries_them_is_not_undone_by_its_completion(server, tuneprof, host):
    server.apply(GOOD)
    server.reset(completes=False)
    tuneprof("off")
    tuneprof("boot", "--completed")
    assert (host[PANIC], server.reset()) == ("0", "")


def test_a_second_apply_keeps_the_first_fallback(server):
    server.apply(GOOD)
    server.reset()
    server.apply(BETTER)
    server.apply(FATAL, "--force")
    assert [server.reset(), server.reset(exits=4)] == [FATAL, GOOD]


def test_arguments_that_have_never_booted_are_no_fallback(server, host):
    host.path(BOOT_UNIT).unlink()
    assert "no probation, since the boot unit is not enabled" in server.apply(FATAL, "--force")
    host.link(BOOT_UNIT, "/usr/lib/tuneprof-boot.service")
    server.apply(f"{FATAL} {GOOD}", "--force")
    assert [server.reset(), server.reset(exits=4)] == [f"{FATAL} {GOOD}", ""]


def test_those_that_the_kernel_has_need_none(server, tuneprof):
    server.apply(GOOD)
    server.reset()
    tuneprof("off")
    assert "probation" not in server.apply(GOOD)
    assert [server.start_kernel(), server.start_kernel()] == [GOOD, GOOD]


def test_a_new_kernel_is_the_one_that_tries_them(server):
    server.apply(GOOD)
    server.reset()
    server.apply(FATAL, "--force")
    server.install_kernel("6.2")
    assert (server.reset(), "vmlinuz-6.2" in server.line) == (FATAL, True)
    server.install_kernel("6.3")
    assert (server.reset(exits=4), "vmlinuz-6.3" in server.line) == (GOOD, True)


@only(SystemdBoot)
@pytest.mark.parametrize("version", [247, 252, 258])
def test_each_version_starts_the_copy_once(server, version):
    server.loader.become(version)
    server.apply(FATAL, "--force")
    assert [server.start_kernel() for _ in range(3)] == [FATAL, "", ""]


@only(SystemdBoot)
def test_the_copy_is_as_private_as_its_entry(server, host):
    host.path(f"{SystemdBoot.ENTRIES}/{ID}-6.1.conf").chmod(0o600)
    server.apply(GOOD)
    copy = host.path(f"{SystemdBoot.ENTRIES}/tuneprof-probation+1.conf")
    assert copy.stat().st_mode & 0o777 == 0o600


@only(SystemdBoot)
def test_a_default_that_repeats_the_last_boot_allows_none(server, host):
    host["/efi/loader/loader.conf"] = "timeout 3\ndefault @saved"
    assert "no probation, since systemd-boot's default is @saved" in server.apply(GOOD)


@only(SystemdBoot)
def test_a_kernel_that_is_removed_does_not_try_them(server, host):
    server.install_kernel("6.2")
    server.apply(GOOD)
    host.path(f"{SystemdBoot.ENTRIES}/{ID}-6.2.conf").unlink()
    kernel_hook.carry_over(SnapshotHost(host.root))
    assert (server.reset(), "vmlinuz-6.1" in server.line) == (GOOD, True)


@only(SystemdBoot)
def test_an_entry_that_is_made_of_the_running_line_gets_no_reset_on_panic(server, host):
    server.apply(GOOD)
    server.reset()
    entry = f"{SystemdBoot.ENTRIES}/{ID}-6.2.conf"
    host[entry] = f"linux /vmlinuz\noptions {server.line.partition(' ')[2]}"
    kernel_hook.carry_over(SnapshotHost(host.root))
    assert host[entry].endswith(f"options {OWN_LINE} tuneprof.begin {GOOD} tuneprof.end")


@only(SystemdBoot)
def test_a_later_choice_of_another_entry_is_drift(server, tuneprof):
    server.apply(GOOD)
    server.loader.choose(f"{ID}-6.1.conf")
    assert server.verdict() == (
        "drift",
        "systemd-boot is no longer set to try them at the next boot",
    )
    tuneprof("repair")
    server.loader.choose("")
    server.reset(exits=4)
    assert "did not start the entry" in tuneprof("status")["fallback"]


@only(SystemdBoot)
def test_a_firmware_that_refuses_the_choice_leaves_nothing_changed(server, monkeypatch):
    def refuse(id):
        raise ProgramError("bootctl exited with 1: No space left on device")

    before = server.files()
    monkeypatch.setattr(server.loader, "choose", refuse)
    server.apply(GOOD, exits=3)
    assert (server.files(), server.host.path(paths.BOOT_PROBATION).exists()) == (before, False)


@only(SystemdBoot)
def test_another_systems_entry_stays_the_default(server, host):
    host[f"{SystemdBoot.ENTRIES}/{'b' * 32}-7.conf"] = "sort-key b\nlinux /b\noptions root=/dev/b"
    assert "default entry is not this system's" in server.apply(GOOD)
    assert server.start_kernel() == ""


@only(Grub)
@pytest.mark.parametrize("path", [grub.SCRIPT, loaders.GRUB_DROP_IN, Grub.MENU])
def test_a_file_that_has_lost_its_part_is_drift(server, tuneprof, host, path):
    server.apply(GOOD)
    host[path] = ""
    assert server.verdict() == ("drift", f"a later boot would lack them: see {path}")
    tuneprof("repair")
    assert [server.start_kernel(), server.start_kernel()] == [GOOD, ""]


@only(Grub)
def test_grub_tries_nothing_that_it_cannot_note(server, tuneprof):
    server.loader.can_write = False
    server.apply(GOOD)
    assert server.reset(exits=4) == ""
    assert "GRUB could not write its environment block" in tuneprof("status")["fallback"]
    assert "no probation, since GRUB could not write" in server.apply(GOOD)
    assert [server.reset(), server.reset()] == [GOOD, GOOD]


@only(Grub)
@pytest.mark.parametrize(
    ("spoil", "why"),
    [
        (lambda host: host.mount("/boot", "sda", "btrfs"), "grubenv on btrfs"),
        (lambda host: host.path("/sys/dev/block/8:0/dm").mkdir(parents=True), "on LVM"),
        (lambda host: host.path(Grub.ENVIRONMENT).unlink(), "has no /boot/grub/grubenv"),
        (lambda host: host.__setitem__("/proc/cmdline", OWN_LINE), "did not start this kernel"),
    ],
)
def test_where_grub_has_no_means_apply_says_so(server, host, spoil, why):
    host.mount("/boot", "", source="/dev/b", number="8:0")
    spoil(host)
    assert re.match(f"no probation, since GRUB .*{why}", server.apply(GOOD))
    assert f"quiet tuneprof.begin {GOOD} tuneprof.end" in host[Grub.MENU]


@only(SystemdBoot)
def test_other_loaders_have_none(server, host):
    host.path(loaders.LOADER_NAME).unlink()
    assert "no probation, since tuneprof cannot" in server.apply(GOOD)
    assert [server.start_kernel(), server.start_kernel()] == [GOOD, GOOD]


@pytest.mark.parametrize("own", ["word", "built in"])
def test_what_the_host_does_at_a_panic_stands(server, host, own):
    if own == "built in":
        host["/boot/config-6.12.0"] = "CONFIG_PANIC_TIMEOUT=180"
    server.apply("panic=11" if own == "word" else GOOD)
    server.reset()
    assert server.line.endswith("tuneprof.end tuneprof.probation")
    assert host[PANIC] == ("11" if own == "word" else "0")


def test_the_reset_on_panic_is_not_taken_for_the_original(server, tuneprof, host):
    server.apply(GOOD, more="[sysctl]\nkernel.panic = 11\n")
    server.reset()
    assert host[PANIC] == "11"
    tuneprof("off")
    assert host[PANIC] == "0"


@pytest.mark.parametrize("text", [None, "", "[]", '{"words": 1}'])
def test_a_lost_record_is_drift_and_off_still_leaves_nothing(server, tuneprof, host, text):
    before = server.files()
    server.apply(GOOD)
    host.path(paths.BOOT_PROBATION).unlink()
    if text is not None:
        host[paths.BOOT_PROBATION] = text
    assert statuses(tuneprof("verify", exits=1)) == {"bootloader:cmdline": "drift"}
    tuneprof("off")
    assert server.files() == before


class PowerCut(BaseException):
    pass


@pytest.mark.parametrize("during", ["apply", "completion"])
def test_a_power_cut_after_any_write_leaves_a_host_that_boots(
    server, tuneprof, monkeypatch, during
):
    """The count of writes that come before the cut rises, until the command has no more."""
    allowed, cuts = [], 0

    def cutting(write):
        def counted(host, path, *rest):
            if allowed and not allowed.pop():
                allowed.append(False)
                raise PowerCut
            write(host, path, *rest)

        return counted

    for name in ("replace_file", "rewrite_file"):
        monkeypatch.setattr(SnapshotHost, name, cutting(getattr(SnapshotHost, name)))
    while True:
        server.apply(GOOD)
        assert server.reset() == GOOD
        if during == "completion":
            server.apply(BETTER)
            server.reset(completes=False)
        allowed[:] = [False, *[True] * cuts]
        try:
            server.apply(FATAL, "--force") if during == "apply" else tuneprof("boot", "--completed")
            break
        except PowerCut:
            allowed.clear()
            cuts += 1
        second, third = [server.start_kernel() for _ in range(3)][1:]
        assert second == third and third in (GOOD, BETTER), cuts
        server.reset(exits=None)
        assert server.reset() in (GOOD, BETTER)
    assert cuts >= 3


@pytest.mark.parametrize("seed", range(3))
def test_no_history_makes_two_boots_in_a_row_fail(server, tuneprof, seed):
    chance = random.Random(seed)
    for step in range(14):
        verb = chance.choice(["apply", "apply", "reset", "reset", "kernel", "undo", "repair"])
        if verb == "apply":
            flags = chance.choice([[], ["--next-boot"]])
            server.apply(chance.choice([GOOD, BETTER, FATAL, FATAL]), "--force", *flags)
        elif verb == "reset":
            if FATAL in server.reset(chance.random() < 0.7, exits=None):
                assert FATAL not in server.reset(exits=None)
        elif verb == "kernel":
            server.install_kernel(f"7.{step:02}")
        else:
            words = ["repair"] if verb == "repair" else ["rollback", "--transaction"]
            server.run(*words, "--force")
    server.apply(FATAL, "--force")
    assert [FATAL in server.reset(exits=None) for _ in range(3)] == [True, False, False]
    tuneprof("off")
    assert not any("tuneprof" in text for text in server.files().values())


def test_they_are_no_drift_while_they_are_being_written_for_good(server, tuneprof, monkeypatch):
    server.apply(GOOD)
    server.reset(completes=False)
    replace, seen = files.replace, []

    def watched(*arguments, **options):
        replace(*arguments, **options)
        seen.extend(each.status for each in api.verify(root=tuneprof.host.root).settings)

    monkeypatch.setattr(files, "replace", watched)
    tuneprof("boot", "--completed")
    assert set(seen) == {"ok"}
