"""Holds a plan's steps to their knobs' guards: at the end, and at each point on the way. Pure."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from itertools import compress, product

from tuneprof.engine.steps import Step
from tuneprof.plugin import Guard, Harm, Knob
from tuneprof.tuples import NamedTuple

_MOST_MIXED = 4  # steps of which every mixture is tried


class Judgement(NamedTuple):
    harms: dict[str, Harm]  # by the steps that must not be taken
    needs: dict[str, set[str]]  # by step: those that must have been taken before it


def judge(
    steps: Mapping[str, Step],
    live: Callable[[Knob], str | None],
    original: Callable[[str], str | None],
    overruled: Collection[str],
    is_off: bool = False,
) -> Judgement:
    """Find the harmful steps, and a safe order for the rest.

    Steps that are `overruled` are taken whatever their harm, which is still reported.
    """
    guards = {
        guard.key: guard
        for step in steps.values()
        if step.after is not None and not step.is_effect
        for guard in step.knob.guards()
    }
    harms: dict[str, Harm] = {}
    while True:  # Without a refused step, others may be unsafe.
        taken = {id: step for id, step in steps.items() if id not in harms or id in overruled}
        needs: dict[str, set[str]] = {}
        new_harms: dict[str, Harm] = {}
        for guard in guards.values():
            exempt = original if is_off or not guard.judges_originals else lambda id: None
            new_harms |= _GuardedChange(guard, taken, live).order_safely(exempt, needs)
        if new_harms.keys() <= harms.keys():
            return Judgement(harms, needs)
        harms |= new_harms


class _GuardedChange:
    """The change of one guard's knobs from their live values to the planned ones."""

    def __init__(
        self, guard: Guard, steps: Mapping[str, Step], live: Callable[[Knob], str | None]
    ) -> None:
        self._guard = guard
        self._start = {knob.id: live(knob) or "" for knob in guard.knobs}
        own = (steps[id] for id in self._start if id in steps and not steps[id].is_effect)
        self._moves = {step.knob.id: step.after or "" for step in own}

    def _judged(self, moved: Collection[str]) -> Harm | None:
        values = [self._moves[id] if id in moved else value for id, value in self._start.items()]
        return self._guard.judge(values)

    def _harm(self, moved: Collection[str]) -> Harm | None:
        """Return the harm once these steps are taken, unless it is less than at the start."""
        if not moved or (harm := self._judged(moved)) is None:
            return None
        already = self._judged(())
        return None if already and harm.excess < already.excess else harm

    def _is_safe_in_any_order(self) -> bool:
        """No order is worse than the one in which every count rises before any falls."""
        counts = self._moves.keys() & {knob.id for knob in self._guard.counts}
        others = [id for id in self._moves if id not in counts]
        if not counts or len(others) > _MOST_MIXED:
            return False
        rising = {id for id in counts if int(self._moves[id] or 0) > int(self._start[id] or 0)}
        mixtures = (compress(others, each) for each in product((0, 1), repeat=len(others)))
        return not any(self._judged({*rising, *mixture}) for mixture in mixtures)

    def _needed_before(self, id: str, done: list[str]) -> list[str]:
        """Return those of the steps taken so far without which this one would do harm."""
        needed = [earlier for earlier in done if self._harm({id, *done} - {earlier})]
        if not needed and self._harm([id]):
            return done  # No single one is needed, but it cannot do without all of them.
        return needed

    def _restores_originals(self, original: Callable[[str], str | None]) -> bool:
        """A return to the host's own values is never refused."""
        return all(
            original(id) == value or (original(id) is None and id not in self._moves)
            for id, value in (self._start | self._moves).items()
        )

    def order_safely(
        self, original: Callable[[str], str | None], needs: dict[str, set[str]]
    ) -> dict[str, Harm]:
        """Add a safe order to `needs`, or return the steps that have none."""
        if harm := self._harm(self._moves):
            culprits = [id for id in self._moves if self._harm([id])] or self._moves
            return {} if self._restores_originals(original) else dict.fromkeys(culprits, harm)
        if len(self._moves) < 2 or self._is_safe_in_any_order():  # One step has no order.
            return {}
        done: list[str] = []
        while waiting := [id for id in self._moves if id not in done]:
            id = next((id for id in waiting if not self._harm({*done, id})), "")
            if not id:
                harms = {id: harm for id in waiting if (harm := self._harm({*done, id}))}
                return {} if self._restores_originals(original) else harms
            needs.setdefault(id, set()).update(self._needed_before(id, done))
            done.append(id)
        return {}
