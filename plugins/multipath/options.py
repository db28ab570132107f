"""The keywords of multipath.conf that [multipath] takes."""

from __future__ import annotations

import re

from tuneprof.plugin import BadValueError, Choice, Integer, Option, units

ENDLESS = str(2**32 - 1)  # seconds, which is what multipathd makes of `infinity`
_SELECTORS = ("service-time", "queue-length", "round-robin", "historical-service-time")
_GROUPINGS = (
    "failover",
    "multibus",
    "group_by_prio",
    "group_by_serial",
    "group_by_node_name",
    "group_by_tpg",
)


class _WordOrCount(Choice):
    def __init__(self, *words: str, counted: str, zero: str = "") -> None:
        super().__init__(*words, aliases={"0": zero} if zero else None)
        self.description += f", or {counted}"

    def parse(self, text: str, memory: units.Memory) -> str:
        if re.fullmatch(r"[1-9][0-9]{0,8}", text.strip()):
            return text.strip()
        try:
            return super().parse(text, memory)
        except BadValueError as error:
            raise BadValueError(error.message, f"write {self.description} above 0") from error


POLICIES = (
    Option("path_grouping_policy", Choice(*_GROUPINGS), "Which paths carry I/O at the same time"),
    Option(
        "path_selector",
        Choice(*_SELECTORS, aliases={f"{name} 0": name for name in _SELECTORS}),
        "How a path is chosen within a group",
    ),
    Option(
        "failback",
        _WordOrCount("manual", "immediate", "followover", counted="seconds"),
        "When to return to the best group",
    ),
    Option(
        "no_path_retry",
        _WordOrCount("fail", "queue", counted="a number of checks", zero="fail"),
        "With no path left, how long I/O waits; queue can hang processes",
    ),
)


class Timeout(Integer):
    """Seconds, or one word. Only a port's own file has a value for a bound to start from."""

    def __init__(self, word: str, ordered: bool = False) -> None:
        super().__init__(units.SECONDS)
        self.word, self.ordered = word, ordered
        self.description = f"s, or {word}"

    def parse(self, text: str, memory: units.Memory) -> str:
        is_loss = self.word == "infinity"
        if text.strip() == self.word:
            return ENDLESS if is_loss else self.word
        seconds = int(super().parse(text, memory))
        if is_loss and seconds >= 2**31 - 1:
            return ENDLESS
        if not is_loss <= seconds < 2**31 - 1:
            raise BadValueError(f"this takes {is_loss:d} s or more, or {self.word}")
        return str(seconds)

    def show(self, value: str) -> str:
        return "infinity" if value == ENDLESS else super().show(value)


_SWITCH = Choice(
    "yes",
    "no",
    aliases=dict.fromkeys(("true", "on", "1"), "yes") | dict.fromkeys(("false", "off", "0"), "no"),
)
# multipathd takes these only for a whole model of array.
OF_MODELS = (
    Option(
        "fast_io_fail_tmo",
        Timeout("off"),
        "How long I/O waits for a lost Fibre Channel port or iSCSI session, before its path fails",
    ),
    Option(
        "dev_loss_tmo",
        Timeout("infinity"),
        "How long a lost Fibre Channel port keeps its disks",
    ),
    Option(
        "path_checker",
        Choice("tur", "directio", "none", "rdac", "emc_clariion", "hp_sw"),
        "How a path is tested",
    ),
    Option("detect_checker", _SWITCH, "Let an ALUA or RDAC array choose the checker"),
    Option(
        "prio",
        Choice("const", "alua", "sysfs", "ana", "emc", "hds", "hp_sw", "ontap", "rdac"),
        "How paths are ranked",
    ),
    Option("detect_prio", _SWITCH, "Let an ALUA array choose `prio`"),
    Option(
        "detect_pgpolicy", _SWITCH, "Let an ALUA array choose the grouping; needs version 0.9.6"
    ),
    Option(
        "detect_pgpolicy_use_tpg", _SWITCH, "Group such an array by port group, not by priority"
    ),
    Option("flush_on_last_del", _SWITCH, "Stop queueing I/O once the last path has been deleted"),
)
_RENAMES = "it renames maps that may be in use; keep it in multipath.conf"
# The other keywords that vendors' stanzas have.
LEFT_OUT = {
    "hardware_handler": "the kernel keeps a handler once it is attached, and a wrong one removes "
    "the map; multipathd finds ALUA by itself",
    "retain_attached_hw_handler": "since Linux 4.3 the handler is always retained",
    "features": "for queue_if_no_path, set no_path_retry; keep the others in multipath.conf",
    "prio_args": "multipathd does not report it; keep it in multipath.conf",
    "user_friendly_names": _RENAMES,
    "alias_prefix": _RENAMES,
    "uid_attribute": _RENAMES,
}
