"""What the terminal and the pages both say."""

from collections.abc import Mapping

from tuneprof.measure.diagnosis import Advice
from tuneprof.measure.rates import DiskRates
from tuneprof.measure.symptom import Suggestion
from tuneprof.measure.trial import Trial, Tried

DISK_HEADER = "Device r/s w/s rKiB/s wKiB/s r_await w_await rareq-sz wareq-sz aqu-sz %util".split()
TRIAL_HEADER = ("Verdict", "Change", "Effect", "Interval", "Mean", "Source")


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 or value == int(value) else f"{value:.1f}"


def figures(values: Mapping[str, float]) -> str:
    return ", ".join(
        f"{name[:-2]} {number(value)}%" if name.endswith(" %") else f"{name} {number(value)}"
        for name, value in values.items()
    )


def bottleneck(advice: Advice) -> str:
    name = {"cpu": "CPU"}.get(advice.bottleneck, advice.bottleneck)
    return "No bottleneck" if name == "none" else f"Bottleneck: {name}"


def suggestion(each: Suggestion) -> str:
    pairs = [*each.selectors.items(), (each.key, each.value)]
    return f"[{each.type}] " + ", ".join(f"{key} = {value}" for key, value in pairs)


def disk_row(disk: DiskRates) -> list[str]:
    return [disk.name, *(f"{value:.1f}" for value in disk[1:])]


def trial_row(each: Tried) -> tuple[str, ...]:
    interval = f"{each.low:+.1f}% to {each.high:+.1f}%"
    return (
        each.verdict,
        each.name,
        f"{each.effect:+.1f}%",
        interval,
        f"{each.mean:.4g}",
        each.source,
    )


def trial_verdict(trial: Trial) -> str:
    better = sum(each.verdict == "better" for each in trial.results)
    return f"{better} of {len(trial.results)} change{'s' * (len(trial.results) > 1)} helped"
