"""Leads through each combination of a small space, so that a search can end early. Pure."""

from __future__ import annotations

import random
from collections.abc import Callable, Sequence
from itertools import product

from tuneprof.measure.search.effects import Axis, Combination
from tuneprof.measure.search.failures import Failures


class Tour:
    def __init__(
        self,
        axes: Sequence[Axis],
        failures: Failures,
        allows: Callable[[Combination], bool],
        chance: random.Random,
    ) -> None:
        self._failures, self._allows = failures, allows
        self._stops = list(product(*(range(axis.size) for axis in axes)))
        chance.shuffle(self._stops)

    def untried(self) -> Combination | None:
        """Return a combination that has had no good run yet, and may be run."""
        for choice in list(self._stops):
            if choice in self._failures.passed or self._failures.risky(choice):
                continue
            self._stops.remove(choice)
            if self._allows(choice):
                self._stops.append(choice)  # If it fails, the others go first.
                return choice
        return None
