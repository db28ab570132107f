"""Works out which values make the benchmark fail, from runs that each change many. Pure."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import combinations

from tuneprof.measure.effects import Choice

Value = tuple[int, int]  # a setting's index, and its value's


class Failures:
    def __init__(self, base: Choice) -> None:
        self._base = base
        self._failed: list[Choice] = []
        self._cleared: set[Value] = set(enumerate(base))
        self._cleared_pairs: set[tuple[Value, Value]] = set()

    def note(self, choice: Choice, has_failed: bool) -> None:
        if has_failed:
            self._failed.append(choice)
        else:
            self._cleared |= set(enumerate(choice))
            self._cleared_pairs |= set(combinations(enumerate(choice), 2))

    def _suspects(self) -> list[set[Value]]:
        return [set(enumerate(choice)) - self._cleared for choice in self._failed]

    @property
    def bad(self) -> set[Value]:
        """Each is the only value of a failed run that has never been in a good one."""
        return {value for suspects in self._suspects() if len(suspects) == 1 for value in suspects}

    def risky(self, choice: Choice) -> Sequence[int]:
        """The settings of which one must change before this is tried. A hang may cost minutes."""
        values, bad = set(enumerate(choice)), self.bad
        if values & bad:
            return sorted(axis for axis, _ in values & bad)
        pairs: Counter[tuple[Value, Value]] = Counter()
        for failed, suspects in zip(self._failed, self._suspects()):
            if not suspects:
                pairs.update(set(combinations(enumerate(failed), 2)) - self._cleared_pairs)
            elif not suspects & bad and 2 * len(suspects & values) > len(suspects):
                return sorted(axis for axis, _ in suspects & values)
        found = [v for pair, n in pairs.items() if n > 1 and values.issuperset(pair) for v in pair]
        found += sorted(values) if choice in self._failed else []
        return [axis for axis, at in found if at != self._base[axis]]
