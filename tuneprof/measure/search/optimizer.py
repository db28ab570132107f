"""Chooses what `optimize` runs next, and what it proposes. It is given the runs, and does no I/O.

Each run tries the best values of one draw from the model, with some settings moved off them. Those
that do not matter in that draw are set at random, so screening and refining go on together. Later,
each setting whose own effect is in doubt is switched on and off, and is kept only if that shows it.
"""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Literal, Protocol

from tuneprof.measure.search import statistics
from tuneprof.measure.search.effects import Axis, Combination, Draw, Model
from tuneprof.measure.search.failures import Failures, Value
from tuneprof.measure.search.tour import Tour
from tuneprof.tuples import NamedTuple

Phase = Literal["baseline", "search", "confirm"]
LEAST_RUNS = 16
LEAST_GAIN = 0.002  # that a setting must be expected to add
# A setting's support is the share of draws in which it helps, less that in which it hurts.
_SURE_ALONE = 0.35  # This is enough for a single setting, since the confirmation is its own test.
_BEYOND_DOUBT = 0.97
# Beside such a gain, a small and doubtful one is not worth changing one more setting.
_LARGE_GAIN, _SURE_BESIDE_A_LARGE_GAIN = 0.35, 0.95
_STRAY = 0.4  # how often a setting that matters is moved off its best value
_FIRST_SHARE, _MOST_TO_CONFIRM, _LEAST_PAIRS = 0.25, 0.4, 4
_DRAWS, _OVER_A_LIMIT = 80, 20.0
_OFF = 0.4  # how often a setting in doubt has the value in force
_SMALL_SHARE = 0.5  # of the budget, that one run of each combination may take
# A decided search expects to have missed less than this share of the metric, or of its gain.
_MAY_MISS, _MAY_MISS_OF_A_GAIN = 0.001, 0.02
# How many standard errors of the confirmation the gain should come to. A search tends to stop early
# when luck flatters its gain, and it then has runs to spare.
_IN_TIME, _EARLY = 3.8, 5.0


class Method(NamedTuple):
    """A saved search is played again to resume it, so a released method must choose as it did."""

    sure: float  # the support that each of several settings needs
    tests_from: float  # the share of the budget after which settings in doubt are tested
    ends_from: int  # how many values a range needs for its ends to be drawn more often
    small_space: int  # the most combinations with which a search may end early


METHODS = {1: Method(_SURE_ALONE, math.inf, 4, 0), 2: Method(0.75, 0.4, 3, 256)}
NEWEST = max(METHODS)


class Runner(Protocol):
    def run(self, choice: Combination, phase: Phase) -> Sequence[float] | None:
        """Return the metric and then each required figure, or None if the benchmark fails."""

    def allows(self, choice: Combination) -> bool: ...

    def budget(self) -> int:
        """Return how many runs there will be in all, as far as is known now."""

    def will_end_after(self, runs: int) -> None:
        """Take note that only so many runs remain, which confirm the proposal."""


class Limit(NamedTuple):
    value: float
    is_upper: bool

    def holds_for(self, figure: float) -> bool:
        return figure < self.value if self.is_upper else figure > self.value


class Suggestion(NamedTuple):
    proposed: Combination
    effect: statistics.Effect | None  # of the confirmation, if it was completed
    is_within_limits: bool
    curves: list[list[tuple[float, float, float]]]  # by setting and value: a gain, and its interval
    bad: set[Value]
    stopped_early: bool


def optimize(
    axes: Sequence[Axis],
    runner: Runner,
    higher_is_better: bool,
    limits: Sequence[Limit],
    seed: int,
    method: Method = METHODS[NEWEST],
) -> Suggestion:
    first = None
    while first is None:  # The runner gives up if it fails with nothing changed.
        first = runner.run(tuple(axis.base for axis in axes), "baseline")
    chance = random.Random(seed)
    return _Search(axes, runner, higher_is_better, limits, chance, first, method).outcome()


class _Search:
    def __init__(
        self,
        axes: Sequence[Axis],
        runner: Runner,
        higher_is_better: bool,
        limits: Sequence[Limit],
        chance: random.Random,
        first: Sequence[float],
        method: Method,
    ) -> None:
        self._axes, self._runner, self._limits, self._chance = axes, runner, limits, chance
        self._higher_is_better, self._first, self._method = higher_is_better, first, method
        self._base = tuple(axis.base for axis in axes)
        self._failures = Failures(self._base)
        self._models = [Model(axes, max(LEAST_RUNS, runner.budget()), chance) for _ in first]
        self._queues: list[list[int]] = [[] for _ in axes]
        self._draws: list[list[Draw]] = []
        self._done = self._failed_in_a_row = self._last_proposal_at = 0
        self._in_doubt: dict[int, int] = {}  # values that may help, by setting
        small = min(method.small_space, runner.budget() * _SMALL_SHARE)
        is_small = math.prod(axis.size for axis in axes) <= small
        self._tour = Tour(axes, self._failures, runner.allows, chance) if is_small else None
        self._record(self._base, first)

    def outcome(self) -> Suggestion:
        proposed, pairs, stopped_early = self._search()
        curves = self._curves(proposed)
        effect, is_within = self._confirm(proposed, pairs)
        return Suggestion(proposed, effect, is_within, curves, self._failures.bad, stopped_early)

    def _search(self) -> tuple[Combination, int, bool]:
        """Return a proposal, how many pairs of runs are to confirm it, and whether it is early."""
        reserve = 0
        while True:
            budget = self._runner.budget()
            most = max(2 * _LEAST_PAIRS, int(budget * _MOST_TO_CONFIRM)) // 2 * 2
            untried = self._tour.untried() if self._tour else None
            if budget - self._done <= (reserve or most):
                proposed = self._propose()
                # The smaller the gain, the more runs it takes to confirm, and the fewer are left.
                reserve = min(most, self._runs_to_confirm(proposed, _IN_TIME))
                if budget - self._done <= reserve + 1:
                    return proposed, max(2, (budget - self._done) // 2), False
                if budget - self._done > reserve + 8:
                    reserve = (reserve + budget - self._done) // 2
            elif not untried and self._is_time_to_look(budget):
                proposed = self._propose()
                needed = 0 if proposed == self._base else self._runs_to_confirm(proposed, _EARLY)
                if needed < min(most, budget - self._done - 1) and self._is_decided(proposed):
                    return proposed, needed // 2, True
            # After many failures the runner must learn whether it fails with nothing changed, too.
            is_broken = self._failed_in_a_row % 6 == 5
            is_early = self._done < min(budget * _FIRST_SHARE, LEAST_RUNS if self._tour else budget)
            choice = self._base if is_broken else untried or self._next(is_early)
            self._record(choice, self._runner.run(choice, "search"))

    def _is_time_to_look(self, budget: int) -> bool:
        """Tell whether to work out what is in doubt, which takes too long to do for every run."""
        first = LEAST_RUNS if self._tour else budget * self._method.tests_from
        return self._done >= max(first, self._last_proposal_at + max(4, self._done // 6))

    def _is_decided(self, proposed: Combination) -> bool:
        """Tell whether more runs in a small space could be expected to add next to nothing."""
        if not self._tour or self._in_doubt:
            return False
        missed = fmean(
            max(self._score(draws, other) for other in self._failures.passed)
            - self._score(draws, proposed)
            for draws in self._draws
        )
        return missed < max(
            _MAY_MISS, _MAY_MISS_OF_A_GAIN * fmean(self._gains(proposed, self._base))
        )

    def _record(self, choice: Combination, figures: Sequence[float] | None) -> None:
        self._done += 1
        self._failed_in_a_row = 0 if figures else self._failed_in_a_row + 1
        self._failures.note(choice, figures is None)
        for index, figure in enumerate(figures or ()):
            self._models[index].add(choice, self._scaled(figure, index))

    def _scaled(self, figure: float, index: int) -> float:
        """Take a figure's logarithm, so that effects are ratios. A higher metric is then better."""
        first = self._first[index]
        scaled = (
            math.log(max(figure / first, 1e-3)) if first > 0 else (figure - first) / (-first or 1)
        )
        return -scaled if index == 0 and not self._higher_is_better else scaled

    def _score(self, draws: Sequence[Draw], choice: Sequence[int]) -> float:
        score = draws[0].score(choice)
        for index, limit in enumerate(self._limits, 1):
            over = draws[index].score(choice) - self._scaled(limit.value, index)
            score -= _OVER_A_LIMIT * max(0.0, over if limit.is_upper else -over)
        return score

    def _draw(self) -> list[Draw]:
        return [model.draw() for model in self._models]

    def _random_value(self, axis: int) -> int:
        """Draw values at random, each in turn. A long range's ends tell most, so they come more."""
        if not self._queues[axis]:
            own = self._axes[axis]
            ends = (
                [0, own.size - 1] * (own.size // self._method.ends_from) if own.is_ordered else []
            )
            values = [*range(own.size), *ends]
            self._queues[axis] = self._chance.sample(values, len(values))
        return self._queues[axis].pop()

    def _next(self, is_early: bool) -> Combination:
        choice = list(map(self._random_value, range(len(self._axes))))
        if self._done >= LEAST_RUNS // 2:
            draws = self._draw()
            if not is_early:
                self._move_towards_best(choice, draws)
        for axis, at in self._in_doubt.items():
            choice[axis] = self._base[axis] if self._chance.random() < _OFF else at
        return self._made_safe(choice)

    def _move_towards_best(self, choice: list[int], draws: Sequence[Draw]) -> None:
        """Give the settings that matter in these draws their best values, or some near them."""
        matter = sorted(set().union(*(draw.matter for draw in draws)))
        pairs = [(pair.first, pair.second) for draw in draws for pair in draw.pairs]
        best = self._climb(tuple(choice), matter, pairs, lambda c: self._score(draws, c))
        for axis in matter:
            if self._chance.random() > _STRAY:
                choice[axis] = best[axis]
            else:
                choice[axis] = self._near(axis, best[axis], choice[axis])

    def _near(self, axis: int, best: int, other: int) -> int:
        """Choose a value to compare with the best: a neighbour, the one in force, or `other`."""
        own = self._axes[axis]
        if not own.is_ordered or own.size <= 4:
            return other if other != best else self._random_value(axis)
        near = [at for at in (best - 2, best - 1, best + 1, best + 2) if 0 <= at < own.size]
        return self._chance.choice([*near, own.base, other])

    def _made_safe(self, choice: list[int]) -> Combination:
        for attempt in range(10 * len(choice)):
            changed = [axis for axis, at in enumerate(choice) if at != self._base[axis]]
            risky = self._failures.risky(tuple(choice))
            if not risky and self._runner.allows(tuple(choice)):
                return tuple(choice)
            axis = self._chance.choice(risky or changed or [0])
            choice[axis] = (
                self._random_value(axis) if attempt < 2 * len(choice) else self._base[axis]
            )
        return self._base

    def _climb(
        self,
        choice: Combination,
        free: Sequence[int],
        pairs: Sequence[tuple[int, int]],
        score: Callable[[Combination], float],
    ) -> Combination:
        """Improve the choice until no change of one setting, or of one of these pairs, helps."""
        bad = self._failures.bad
        values = [
            [at for at in range(a.size) if (i, at) not in bad] for i, a in enumerate(self._axes)
        ]
        for _ in range(4):
            start = choice
            for axis in free:
                choice = max((_with(choice, axis, at) for at in values[axis]), key=score)
            for a, b in pairs:
                options = (_with(_with(choice, a, x), b, y) for x in values[a] for y in values[b])
                choice = max(options, key=score)
            if choice == start:
                break
        return choice

    def _propose(self) -> Combination:
        """Return the best values that have enough support, and note which are in doubt."""
        self._last_proposal_at = self._done
        self._draws = draws = [self._draw() for _ in range(_DRAWS)][_DRAWS // 8 :]
        known: dict[Combination, list[float]] = {}

        def scores(choice: Combination) -> list[float]:
            if choice not in known:
                known[choice] = [self._score(sample, choice) for sample in draws]
            return known[choice]

        def net(choice: Combination) -> float:
            if self._failures.risky(choice) or not self._failures.has_passed(choice):
                return -math.inf
            changed = sum(a != b for a, b in zip(choice, self._base))
            return fmean(scores(choice)) - LEAST_GAIN * changed

        def supports(choice: Combination) -> dict[int, float]:
            """Weigh each changed setting against the same choice without it."""
            return {
                axis: fmean(
                    (a > b) - (a < b)
                    for a, b in zip(scores(choice), scores(_with(choice, axis, at)))
                )
                for axis, at in enumerate(self._base)
                if choice[axis] != at
            }

        seen = [(p.first, p.second) for sample in draws for draw in sample for p in draw.pairs]
        pairs = [pair for pair in dict.fromkeys(seen) if seen.count(pair) > len(draws) // 5]
        choice = self._climb(self._base, range(len(self._axes)), pairs, net)
        if self._method.tests_from < 1:
            doubts = (axis for axis, share in supports(choice).items() if share < _BEYOND_DOUBT)
            self._in_doubt = {axis: choice[axis] for axis in doubts}
        is_large = fmean(self._gains(choice, self._base)) > _LARGE_GAIN
        while shares := supports(choice):
            sure = self._method.sure if len(shares) > 1 else _SURE_ALONE
            without = {axis: _with(choice, axis, self._base[axis]) for axis in shares}
            weakest = min(shares, key=shares.__getitem__)
            if shares[weakest] < (_SURE_BESIDE_A_LARGE_GAIN if is_large else sure):
                choice = without[weakest]
            elif self._runner.allows(choice):
                break
            else:
                choice = max(without.values(), key=net)
        return choice

    def _gains(self, choice: Combination, against: Combination) -> list[float]:
        return sorted(draws[0].score(choice) - draws[0].score(against) for draws in self._draws)

    def _runs_to_confirm(self, proposed: Combination, errors: float) -> int:
        if proposed == self._base:
            return int(self._runner.budget() * _MOST_TO_CONFIRM * 0.7) // 2 * 2
        gains = self._gains(proposed, self._base)
        cautious = max(gains[len(gains) // 3], 1e-3)
        pairs = 2 + 2 * (errors * self._models[0].noise / cautious) ** 2
        return 2 * max(_LEAST_PAIRS, min(self._runner.budget() // 20, 10), math.ceil(pairs))

    def _curves(self, proposed: Combination) -> list[list[tuple[float, float, float]]]:
        def point(axis: int, at: int) -> tuple[float, float, float]:
            gains = self._gains(_with(proposed, axis, at), _with(proposed, axis, self._base[axis]))
            return fmean(gains), gains[len(gains) // 40], gains[-1 - len(gains) // 40]

        return [[point(i, at) for at in range(axis.size)] for i, axis in enumerate(self._axes)]

    def _confirm(self, proposed: Combination, pairs: int) -> tuple[statistics.Effect | None, bool]:
        """Test the proposal on fresh runs, whose number is fixed beforehand."""
        if proposed == self._base:
            return None, True
        self._runner.will_end_after(2 * pairs)
        runs: list[list[Sequence[float]]] = [[], []]
        lost = 0
        for _ in range(pairs):
            sides = statistics.schedule(1, 1, self._chance)
            choices = (self._base, proposed)
            pair = {side: self._runner.run(choices[side], "confirm") for side in sides}
            if all(pair.values()):
                for side, figures in pair.items():
                    runs[side].append(figures or ())
            else:
                lost += 1
            if lost > pairs // 3 or pairs - lost < 2:
                return None, True
        without, with_it = ([figures[0] for figures in side] for side in runs)
        is_within = all(
            limit.holds_for(fmean(figures[index] for figures in runs[1]))
            for index, limit in enumerate(self._limits, 1)
        )
        return statistics.compare(without, with_it, 1, self._higher_is_better), is_within


def _with(choice: Combination, axis: int, at: int) -> Combination:
    return (*choice[:axis], at, *choice[axis + 1 :])
