"""`optimize` and `bisect` on made-up workloads, beside Optuna's TPE and a random search."""

import os
from statistics import fmean

from tests.measure import simulation
from tuneprof.measure.search.optimizer import METHODS, NEWEST

SEEDS = int(os.environ.get("SEEDS", 200))


def with_optuna(case, seed):
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
    workload, trials = simulation.Workload(case, seed), []

    def choose():
        trials.append(study.ask())
        return tuple(
            trials[-1].suggest_int(str(i), 0, a.size - 1) for i, a in enumerate(workload.axes)
        )

    return simulation.best_run(workload, choose, lambda value: study.tell(trials[-1], value))


def compare(name, method, seeds=SEEDS):
    for case in simulation.CASES:
        found = simulation.summary([method(case, seed) for seed in range(seeds)])
        print(
            f"{case:14} {name:9} claims a gain in {found['claims']:6.1%},"
            f" of {found['claimed']:4.1f}%; true {found['gain']:5.2f}% of {found['best']:5.2f}%;"
            f" needless {found['needless']:.2f}, in {found['any needless']:.1%};"
            f" the interval covers in {found['covers']:.1%}",
            flush=True,
        )


def small_spaces(seeds=SEEDS // 2):
    early = METHODS[NEWEST]
    for name, noise, method in (
        ("3% noise", 0.03, early),
        ("1% noise", 0.01, early),
        ("3%, no early stop", 0.03, early._replace(small_space=0)),
    ):
        for case in simulation.SMALL:
            found = simulation.summary(
                [simulation.ours(case, seed, noise, method) for seed in range(seeds)]
            )
            print(
                f"{case:20} {name:17} takes {found['runs']:3.0f} runs;"
                f" claims a gain in {found['claims']:6.1%};"
                f" true {found['gain']:5.2f}% of {found['best']:5.2f}%;"
                f" needless in {found['any needless']:.1%}",
                flush=True,
            )


def bisect():
    for case in simulation.REGRESSIONS:
        found = [simulation.bisected(case, seed) for seed in range(SEEDS)]
        print(
            f"bisect, {case:20} right in {fmean(right for right, _ in found):6.1%};"
            f" and within 60 runs in {fmean(right and runs <= 60 for right, runs in found):6.1%};"
            f" {fmean(runs for _, runs in found):.0f} runs on average",
            flush=True,
        )


def main():
    compare("optimize", simulation.ours)
    small_spaces()
    compare("Optuna", with_optuna)
    compare("random", simulation.at_random)
    bisect()
