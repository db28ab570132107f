"""Made-up workloads with a known truth, for `optimize` and `bisect`.

Each run has 3% noise, on a host whose speed follows a trend of up to 10% and a random walk.
"""

import math
import random
from statistics import fmean
from typing import NamedTuple

from tuneprof.measure.search import bisector, optimizer
from tuneprof.measure.search.effects import Axis

CASES = ("flat", "additive", "inner optimum", "interacting")
REGRESSIONS = ("one culprit", "two culprits", "a pair", "a culprit and a help", "no regression")
# In small spaces: how many values each setting has.
SMALL = {
    "small, flat": (3, 3, 2),
    "one of three values": (3,),
    "small, inner optimum": (7, 3),
    "small, a pair": (3, 2, 2, 3),
}
RUNS, NOISE = 120, 0.03


class Host:
    def __init__(self, seed, runs, noise=NOISE):
        self.noise = noise
        self.chance = random.Random(f"host {seed}")
        self.trend, self.level, self.runs = self.chance.uniform(-0.1, 0.1) / runs, 0.0, 0

    def measure(self, gain):
        self.runs += 1
        self.level += self.trend + self.chance.gauss(0, 0.003)
        return 1000 * math.exp(gain + self.level + self.chance.gauss(0, self.noise))


class Workload(Host):
    """Ten settings, or those in SMALL, of two to seven values. Up to four matter, by 2 to 10%."""

    def __init__(self, case, seed, noise=NOISE):
        super().__init__(seed, RUNS, noise)
        chance = random.Random(f"{case} {seed}")
        sizes = [7, 7, 3, 3, 2, 2, 3, 4, 5, 7]
        chance.shuffle(rest := sizes[2:])
        sizes = SMALL.get(case, sizes[:2] + rest)
        self.axes = [Axis(size, chance.choice([0, size - 1]), size > 2) for size in sizes]
        self.tables, self.pair = {}, None

        def effect():
            return math.log1p(chance.uniform(0.02, 0.10))

        def slope(index, size):
            axis = self.axes[index]
            return [size * abs(at - axis.base) / (axis.size - 1) for at in range(axis.size)]

        if case == "additive":
            self.tables = {i: slope(i, effect()) for i in (1, 2, 3)} | {4: slope(4, -effect())}
        elif case.endswith("inner optimum"):
            for index in (0,) if case in SMALL else (0, 1):
                peak, base, size = chance.choice([2, 3, 4]), self.axes[index].base, effect()
                self.tables[index] = [
                    size * (1 - ((at - peak) / (base - peak)) ** 2) for at in range(7)
                ]
                self.tables[index] = [max(-0.1, each) for each in self.tables[index]]
        elif case == "interacting":
            self.tables, self.pair = {1: slope(1, effect())}, effect()
        elif case == "one of three values":
            self.tables = {0: slope(0, effect())}
        elif case == "small, a pair":
            self.pair = effect()

    def gain(self, choice):
        gain = sum(table[choice[index]] for index, table in self.tables.items())
        far = (2 * abs(choice[i] - self.axes[i].base) >= self.axes[i].size for i in (2, 3))
        return gain + (self.pair if self.pair and all(far) else 0)

    @property
    def base(self):
        return tuple(axis.base for axis in self.axes)

    @property
    def best(self):
        return sum(map(max, self.tables.values())) + (self.pair or 0)

    def needless(self, choice):
        without = ((*choice[:i], at, *choice[i + 1 :]) for i, at in enumerate(self.base))
        return sum(each != choice and self.gain(each) >= self.gain(choice) for each in without)

    def run(self, choice, phase=""):
        return [self.measure(self.gain(choice))]

    def allows(self, choice):
        return True

    def budget(self):
        return RUNS

    def will_end_after(self, runs):
        self.ends_at = self.runs + runs


class Score(NamedTuple):
    claims: bool
    gain: float  # the true one of what is kept, in percent
    best: float
    needless: int
    covers: bool = None  # None if it gave no interval
    claimed: float = 0.0
    runs: int = RUNS


def score(workload, kept, claimed, covers=None):
    gain, best = (100 * math.expm1(each) for each in (workload.gain(kept), workload.best))
    needless = workload.needless(kept)
    return Score(kept != workload.base, gain, best, needless, covers, claimed, workload.runs)


def ours(case, seed, noise=NOISE, method=optimizer.METHODS[optimizer.NEWEST]):
    workload = Workload(case, seed, noise)
    found = optimizer.optimize(workload.axes, workload, True, (), seed, method)
    assert workload.runs <= RUNS
    truth, effect = 100 * math.expm1(workload.gain(found.proposed)), found.effect
    is_kept = effect and effect.verdict == "better"
    kept = found.proposed if is_kept else workload.base
    return score(
        workload,
        kept,
        effect.effect if is_kept else 0,
        effect and effect.low <= truth <= effect.high,
    )


def best_run(workload, choose, tell=lambda value: None):
    """As search tools do: the luckiest run, against the first, which changes nothing."""
    runs = [(workload.run(workload.base)[0], workload.base)]
    for _ in range(RUNS - 1):
        choice = choose()
        runs.append((workload.run(choice)[0], choice))
        tell(runs[-1][0])
    value, choice = max(runs)
    return score(workload, choice, 100 * (value / runs[0][0] - 1))


def at_random(case, seed):
    workload, chance = Workload(case, seed), random.Random(seed)
    return best_run(workload, lambda: tuple(chance.randrange(a.size) for a in workload.axes))


def summary(scores):
    covered = [each.covers for each in scores if each.covers is not None]
    return {
        "claims": fmean(each.claims for each in scores),
        "claimed": fmean(each.claimed for each in scores),
        "gain": fmean(each.gain for each in scores),
        "best": fmean(each.best for each in scores),
        "needless": fmean(each.needless for each in scores),
        "any needless": fmean(each.needless > 0 for each in scores),
        "runs": fmean(each.runs for each in scores),
        "covers": fmean(covered) if covered else math.nan,
    }


class Regression(Host):
    def __init__(self, seed, harms):
        super().__init__(seed, 60)
        self.harms = harms

    def run(self, choice, phase):
        return [
            self.measure(sum(math.log1p(h) for term, h in self.harms.items() if term <= choice))
        ]

    def allows(self, choice):
        return True


def bisected(case, seed, count=32):
    """Whether the answer was right, and how many runs it took."""
    a, b, c = (frozenset([each]) for each in random.Random(seed).sample(range(count), 3))
    harms = {
        "one culprit": {a: 0.1},
        "two culprits": {a: 0.1, b: 0.1},
        "a pair": {a | b: 0.1},
        "a culprit and a help": {a: 0.2, c: -0.08},
        "no regression": {},
    }[case]
    lab = Regression(seed, harms)
    found = bisector.bisect(count, lab, False, bisector.usual_budget(count), seed)
    named = set(found.culprits) if found.verdict == "found" else set()
    return named == {term for term, harm in harms.items() if harm > 0}, lab.runs
