"""Works out which values make the benchmark fail, from runs that each change many. Pure."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import combinations

from tuneprof.measure.search.effects import Combination

Value = tuple[int, int]  # a setting's index, and its value's


class Failures:
    def __init__(self, base: Combination) -> None:
        self._base = base
        self._failed: list[Combination] = []
        self.passed: set[Combination] = set()
        self._cleared: set[Value] = set(enumerate(base))
        self._cleared_pairs: set[tuple[Value, Value]] = set()

    def note(self, choice: Combination, has_failed: bool) -> None:
        if has_failed:
            self._failed.append(choice)
        else:
            self.passed.add(choice)
            self._cleared |= set(enumerate(choice))
            self._cleared_pairs |= set(combinations(enumerate(choice), 2))

    def has_passed(self, choice: Combination) -> bool:
        """Tell whether each of its values has been in a good run."""
        return self._cleared.issuperset(enumerate(choice))

    def _suspects(self) -> list[set[Value]]:
        return [set(enumerate(choice)) - self._cleared for choice in self._failed]

    @property
    def bad(self) -> set[Value]:
        """Return the values that are the only suspect of a failed run, and have failed again."""
        suspects = self._suspects()
        alone = {value for of_run in suspects if len(of_run) == 1 for value in of_run}
        return {value for value in alone if sum(value in of_run for of_run in suspects) > 1}

    def risky(self, choice: Combination) -> Sequence[int]:
        """Return the settings of which one must change first, since a hang may cost minutes."""
        values, bad = set(enumerate(choice)), self.bad
        if values & bad:
            return sorted(axis for axis, _ in values & bad)
        pairs: Counter[tuple[Value, Value]] = Counter()
        for failed, suspects in zip(self._failed, self._suspects()):
            if not suspects:
                pairs.update(set(combinations(enumerate(failed), 2)) - self._cleared_pairs)
            elif not suspects & bad and 2 * len(suspects & values) > max(2, len(suspects)):
                return sorted(axis for axis, _ in suspects & values)
        risky = [v for pair, n in pairs.items() if n > 1 and values.issuperset(pair) for v in pair]
        if self._failed.count(choice) > 1 and choice not in self.passed:
            risky += sorted(values)
        return [axis for axis, at in risky if at != self._base[axis]]
