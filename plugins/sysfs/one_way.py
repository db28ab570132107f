"""The files that no write can put back as they were. Each function returns why, or nothing."""

from __future__ import annotations

import re

from tuneprof.plugin import choice_marks

_UNTIL_REBOOT = "the kernel keeps it until a reboot"
_REFUSES_OWN = "the kernel does not take back what this file shows"
# A regex for the end of the path, and why.
_FILES = (
    (r"/zram[0-9]+/(disksize|backing_dev)", "only a reset, which erases the device, takes it back"),
    (r"/kernel/(profiling|security/lockdown|security/(integrity/evm/)?evm)", _UNTIL_REBOOT),
    (r"/devcoredump/disabled|/selinux/disable", _UNTIL_REBOOT),
    (r"/kernel/kexec_crash_size", "memory that it frees stays freed until a reboot"),
    (r"/cgroup\.type", "a threaded cgroup stays so"),
    (r"/cgroup/(.*/)?(cgroup\.procs|cgroup\.threads|tasks)", "it does not say where a task was"),
    (r"/io\.cost\.model", "the device would not return to the kernel's own model"),
    (
        r"/md/(level|new_level|layout|chunk_size|raid_disks|component_size|array_size"
        r"|array_state|metadata_version|resync_start|reshape_position)",
        "it changes the array itself",
    ),
    (r"/dh_state|/machinecheck[0-9]+/bank[0-9]+", _REFUSES_OWN),
    (r"/trace/(act_mask|pid|start_lba|end_lba)", _REFUSES_OWN),
)
# By a file's name: a value that it shows, and does not take.
_ONLY_SHOWN = {
    "platform_profile": "custom",
    "page_reporting_order": "-1",
    "pi_inject_timer": "-1",
    "rng_current": "none",
}
# These files cannot be read. A write starts some work, and leaves no setting behind.
_PASSING = """compact drop_caches memory.reclaim memory.force_empty rescan rescan_controller scan
    issue_lip flush shrink trigger uevent idle writeback mem_used_max clear_warn_once""".split()
# These hold free text, which may be empty or have several words.
_FREE_TEXT = """ifalias write_cache cache_type reset_method resource_alignment primary active_slave
    schemata""".split()


def of_write(path: str) -> str:
    return next((why for ending, why in _FILES if re.search(f"(?:{ending})$", path)), "")


def of_action(path: str) -> str:
    is_passing = path.rpartition("/")[2] in _PASSING
    return "" if is_passing else "the file cannot be read, so what a write changes is unknown"


def of_text(path: str, raw: str) -> str:
    """Say if the text of a file of no known form is a report or a list, and not a value."""
    name, text = path.rpartition("/")[2], raw.strip()
    if _ONLY_SHOWN.get(name) == text or re.fullmatch(r"\(null\)|<.*>", text):
        return f"it reads {text}, which no write can bring back"
    if name in _FREE_TEXT or (path.startswith("/sys/module/") and "\n" not in text):
        return ""
    if not raw:
        return "it is an empty list, and no way to take an entry out is known"
    if not text.replace("\t", " ").isprintable():
        return "it does not hold one value on one line"
    if choice_marks(text):
        return ""
    words = text.split()
    if len(words) > 1 and not all(re.fullmatch(r"-?(0x)?[0-9a-f]+,?", word) for word in words):
        return "it shows a list or a remark, and not a value that can be written back"
    if "/bcache/" in path and re.fullmatch(r"[0-9]+\.[0-9][kMGT]", text):
        return "it shows only a rounded figure"
    return ""
