"""Guards: rules against the values that would take a host down."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from tuneprof import units
from tuneprof.host import Host
from tuneprof.plugin.knob import Guard, Harm, Knob
from tuneprof.values import Integer, is_integer


def at_least(knob: Knob, least: int, what: str, field: int = 0) -> Guard:
    def judge(values: Sequence[str]) -> Harm | None:
        number = "".join(values[0].split()[field : field + 1])
        if not is_integer(number) or int(number) >= least:
            return None
        meant = (
            _with_larger_unit(knob, int(number), least) or f"it needs {_shown(knob, least)} or more"
        )
        return Harm(what, meant, least - int(number))

    return Guard("floor", [knob], judge)


def at_most(knob: Knob, most: int, what: str) -> Guard:
    def judge(values: Sequence[str]) -> Harm | None:
        if not is_integer(values[0]) or int(values[0]) <= most:
            return None
        meant = with_smaller_unit(knob, int(values[0])) or f"it takes {_shown(knob, most)} at most"
        return Harm(what, meant, int(values[0]) - most)

    return Guard("ceiling", [knob], judge)


def never(knob: Knob, is_ruinous: Callable[[str], bool], what: str, meant: str = "") -> Guard:
    return Guard(
        "never", [knob], lambda values: Harm(what, meant) if is_ruinous(values[0]) else None
    )


def against_kube_proxy(host: Host, knob: Knob) -> Iterator[Guard]:
    from tuneprof.host import kubelet

    if kubelet.runs_kube_proxy(host):
        harm = Harm("kube-proxy sets it at each start", "change kube-proxy's conntrack settings")
        yield Guard("kube-proxy", [knob], lambda values: harm)


def _shown(knob: Knob, number: int) -> str:
    return knob.kind.show(str(number))


def _unit(knob: Knob) -> units.Unit:
    return knob.kind.unit if isinstance(knob.kind, Integer) else units.NUMBER


def short_size(size: int) -> str:
    """Spell a size as a profile would: 8G."""
    exact = (f"{size >> 10 * p}{letter}" for p, letter in _LETTERS if size % (1 << 10 * p) == 0)
    return next(exact, f"{size >> 20}M" if size >> 20 else f"{size} bytes")


_LETTERS = ((4, "T"), (3, "G"), (2, "M"))


def with_smaller_unit(knob: Knob, number: int) -> str:
    """Suggest a unit for a number that was given in bytes, or in hertz."""
    unit = _unit(knob)
    if unit is units.KILOHERTZ and 10**8 <= number < 10**11:
        return f"this is in kHz; did you mean {number / 10**9:g}GHz?"
    if unit.dimension == "size" and unit is not units.BYTES and 1 << 20 <= number < 1 << 50:
        return f"this is in {unit.name}; did you mean {short_size(number)}?"
    return ""


def _with_larger_unit(knob: Knob, number: int, least: int) -> str:
    unit = _unit(knob)
    larger = {
        "size": (("K", 1 << 10), ("M", 1 << 20), ("G", 1 << 30)),
        "time": (("ms", 10**6), ("s", 10**9)),
        "frequency": (("MHz", 10**6), ("GHz", 10**9)),
    }
    for suffix, scale in larger.get(unit.dimension, ()) if unit.scale else ():
        if number * scale >= least * unit.scale:
            return f"this is in {unit.name}; did you mean {number}{suffix}?"
    return ""
