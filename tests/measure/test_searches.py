"""The two searches on made-up workloads. `make bench` runs 200 seeds of each."""

import random
from itertools import cycle

import pytest

from tests.measure import simulation
from tuneprof.measure.search import optimizer
from tuneprof.measure.search.effects import Axis, Draw, Model
from tuneprof.measure.search.failures import Failures
from tuneprof.measure.search.suspects import explain


def test_where_nothing_matters_nothing_is_claimed():
    assert sum(simulation.ours("flat", seed).claims for seed in range(6)) == 0


def test_most_of_the_gain_is_found_with_few_needless_settings():
    found = {c: [simulation.ours(c, seed) for seed in range(4)] for c in simulation.CASES[1:]}
    for each in map(simulation.summary, found.values()):
        assert each["gain"] >= 0.8 * each["best"] and each["covers"] >= 0.75
    # Four seeds of one case are too few to rank two methods.
    ours = simulation.summary([score for scores in found.values() for score in scores])
    blind = simulation.summary([simulation.at_random(c, seed) for c in found for seed in range(4)])
    assert ours["gain"] > blind["gain"] and ours["needless"] <= 0.25 < 1 < blind["needless"]


class Scripted(simulation.Workload):
    """Settings of two values each, with a given gain. It notes its runs."""

    def __init__(self, settings, gain, noise):
        super().__init__("flat", 0, noise)
        self.axes, self.gain, self.log = [Axis(2, 0, False)] * settings, gain, []

    def run(self, choice, phase):
        self.log.append((phase, choice))
        return super().run(choice)

    def search(self):
        return optimizer.optimize(self.axes, self, True, (), 0)


def test_settings_that_do_nothing_are_not_kept_beside_those_that_help():
    # The first method keeps a needless setting with each of these seeds.
    for seed in (1003, 1007, 1008, 1009):
        found = simulation.ours("additive", seed)
        assert (found.needless, found.gain > 0.85 * found.best) == (0, True)


@pytest.mark.parametrize(
    ("first", "helps_in", "proposed"),
    [(0.1, 6, (1, 0)), (0.1, 9, (1, 1)), (0, 6, (0, 1)), (0, 2, (0, 0))],
)
def test_a_setting_needs_more_support_beside_another_than_alone(
    monkeypatch, first, helps_in, proposed
):
    draws = cycle(Draw(0, {0: [0, first], 1: [0, 0.03 * (n < helps_in)]}, ()) for n in range(10))
    monkeypatch.setattr(Model, "draw", lambda self: next(draws))
    assert Scripted(2, lambda choice: 0, noise=0.01).search().proposed == proposed


def test_a_setting_in_doubt_is_switched_between_its_best_value_and_the_one_in_force(monkeypatch):
    propose, tested = optimizer._Search._next, []

    def noted(search, is_early):
        choice = propose(search, is_early)
        for axis, at in search._in_doubt.items():
            if search._axes[axis].size > 2:
                tested.append({at: "on", search._base[axis]: "off"}.get(choice[axis]))
        return choice

    monkeypatch.setattr(optimizer._Search, "_next", noted)
    simulation.ours("flat", 1)
    assert set(tested) == {"on", "off"} and 0.25 < tested.count("off") / len(tested) < 0.6


@pytest.mark.parametrize("case", simulation.SMALL)
def test_a_small_space_with_little_noise_is_decided_in_half_the_runs(case):
    found = simulation.summary([simulation.ours(case, seed, noise=0.005) for seed in range(3)])
    assert found["runs"] < 60 and found["needless"] == 0 and found["gain"] >= 0.95 * found["best"]


def test_a_small_space_is_not_decided_before_each_combination_has_run():
    workload = Scripted(5, lambda choice: 0, noise=0)
    found = workload.search()
    assert (found.stopped_early, found.proposed) == (True, workload.base)
    assert len({choice for _, choice in workload.log}) == 32 == workload.runs


def test_combinations_that_are_refused_or_fail_do_not_put_off_the_decision():
    workload = Scripted(4, lambda choice: 0.2 * choice[0], noise=0.005)
    workload.allows = lambda choice: not (choice[0] and choice[1])
    measure = workload.run
    workload.run = lambda choice, phase: measure(choice, phase) * (sum(choice[2:]) < 2) or None
    found = workload.search()
    assert (found.stopped_early, found.proposed) == (True, (1, 0, 0, 0))
    assert all(workload.allows(choice) for _, choice in workload.log) and workload.runs < 50


def test_a_space_that_noise_leaves_undecided_gets_all_the_runs():
    workload = Scripted(3, lambda choice: 0.05 * sum(choice), noise=0.1)
    assert not workload.search().stopped_early and 119 <= workload.runs <= 120


def test_an_early_answer_rests_on_a_fixed_number_of_fresh_runs_alone():
    lasting = Scripted(2, lambda choice: 0.2 * choice[0], noise=0.01)
    fading = Scripted(2, lambda c: 0.2 * c[0] * (fading.log[-1][0] != "confirm"), noise=0.01)
    found = [workload.search() for workload in (lasting, fading)]
    assert [(f.stopped_early, f.effect.verdict) for f in found] == [
        (True, "better"),
        (True, "unclear"),
    ]
    assert lasting.log == fading.log and lasting.ends_at == lasting.runs


def test_one_culprit_among_32_is_named_within_60_runs():
    found = [simulation.bisected("one culprit", seed) for seed in range(20)]
    assert sum(is_right and runs <= 60 for is_right, runs in found) >= 19


@pytest.mark.parametrize("case", simulation.REGRESSIONS[1:])
def test_harder_regressions(case):
    assert sum(simulation.bisected(case, seed)[0] for seed in range(5)) >= 4


def test_a_change_that_was_in_force_in_every_run_does_not_hide_a_pair():
    chance, always, pair = random.Random(0), 24, {62, 63}
    mixes = [
        frozenset(change for change in range(64) if change == always or chance.random() < 0.5)
        for _ in range(60)
    ]
    assert explain(64, [(mix, float(pair <= mix)) for mix in mixes])[0].likeliest == pair


def test_a_failure_is_laid_on_the_one_value_that_no_good_run_had():
    failures = Failures((0, 0, 0))
    failures.note((1, 1, 1), has_failed=True)
    assert (failures.bad, failures.risky((1, 1, 0)), failures.risky((1, 0, 0))) == (
        set(),
        [0, 1],
        [],
    )
    for choice in ((1, 0, 0), (0, 0, 1)):
        failures.note(choice, has_failed=False)
    assert (failures.bad, failures.risky((0, 1, 0))) == (set(), [])  # once may be chance
    failures.note((0, 1, 0), has_failed=True)
    assert (failures.bad, failures.risky((0, 1, 0))) == ({(1, 1)}, [1])
