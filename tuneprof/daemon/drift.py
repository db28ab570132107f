"""What the drift watch remembers between checks. Pure."""

from collections.abc import Collection, Sequence
from typing import Any

LONGEST_WAIT = 64  # checks
_CALM = 8  # checks without drift after which a setting starts afresh


class DriftMemory:
    def __init__(self) -> None:
        self._check = 0
        self._reported: dict[str, tuple[str, str]] = {}
        self._fights: dict[str, tuple[int, int]] = {}  # the last wait, and the check that ends it

    def spared(self) -> list[str]:
        """The settings that the next check must not repair."""
        return [id for id, (_, until) in self._fights.items() if self._check < until]

    def reported(self) -> list[str]:
        return list(self._reported)

    def record(
        self, drifted: Sequence[Any], repaired: Collection[str]
    ) -> tuple[list[Any], list[Any]]:
        """Returns the drift that is new, and the settings from which repair now backs off."""
        self._check += 1
        now = {each["id"]: (each["wanted"], each["found"]) for each in drifted}
        new = [each for each in drifted if self._reported.get(each["id"]) != now[each["id"]]]
        fought = [each for each in drifted if each["id"] in repaired and each["id"] in self._fights]
        for id in repaired:
            wait = min(LONGEST_WAIT, self._fights[id][0] * 2 or 2) if id in self._fights else 0
            self._fights[id] = (wait, self._check + wait)
        self._fights = {
            id: fight for id, fight in self._fights.items() if self._check < fight[1] + _CALM
        }
        # If a repaired setting drifts again, that is news.
        self._reported = {id: values for id, values in now.items() if id not in repaired}
        return new, fought
