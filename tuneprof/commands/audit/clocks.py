"""Places the timeline's ticks on the calendar, whatever the wall clock has done. Pure."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence

from tuneprof.host.daemon_link import SMALLEST_STEP
from tuneprof.journal.periods import BOOT
from tuneprof.tuples import NamedTuple


class Stretch(NamedTuple):
    """A part of one boot in which the wall clock ran evenly."""

    began: int
    ended: int
    claimed: float  # when it began, by its own clock
    since: float = 0  # and in the report

    @property
    def seconds(self) -> float:
        return (self.ended - self.began) / 1000

    @property
    def until(self) -> float:
        return self.since + self.seconds

    @property
    def boot(self) -> int:
        return self.began // BOOT


class Calendar:
    def __init__(self, offsets: Iterable[tuple[int, float]], last: Mapping[int, int]) -> None:
        """`offsets` has ticks, each with the wall clock less the uptime. `last` is by boot."""
        self.stretches = _placed(_stretches(sorted(offsets), last))
        self._starts = [stretch.began for stretch in self.stretches]
        self._last = {stretch.boot: stretch.ended for stretch in self.stretches}
        self.now = self.stretches[-1].until

    def time(self, tick: int | None) -> float:
        """Give the seconds since 1970. A tick past its boot's end stands for that end."""
        if tick is None:
            return self.now
        began, ended, _, since = self.stretches[bisect_right(self._starts, tick, 1) - 1]
        return since + ((began if tick < began else ended if tick > ended else tick) - began) / 1000

    def tick(self, moment: float) -> int:
        """Give the last tick that is no later than that moment."""
        index = bisect_right([stretch.since for stretch in self.stretches], moment) - 1
        if index < 0:
            return 0
        stretch = self.stretches[index]
        return min(stretch.began + round((moment - stretch.since) * 1000), stretch.ended)

    def running(self, began: int, ended: int | None) -> float:
        """Give the seconds between two ticks of one boot."""
        last = self._last.get(began // BOOT, began)
        ended = last if ended is None or ended > last else ended
        return (ended - began) / 1000 if ended > began else 0.0


def _stretches(offsets: Sequence[tuple[int, float]], last: Mapping[int, int]) -> list[Stretch]:
    stretches: list[Stretch] = []
    current = 0.0
    for tick, offset in offsets:
        boot, uptime = divmod(tick, BOOT)
        if not stretches or stretches[-1].boot != boot:
            stretches.append(Stretch(boot * BOOT, last[boot], offset))
        elif abs(offset - current) > SMALLEST_STEP:
            stretches[-1] = stretches[-1]._replace(ended=tick)
            stretches.append(Stretch(tick, last[boot], offset + uptime / 1000))
        else:
            continue
        current = offset
    return stretches


def _placed(stretches: Sequence[Stretch]) -> list[Stretch]:
    """Keep each clock's own times, unless stretches would then overlap.

    Of two clocks that disagree, the present one is believed, or else the one that ran for longer.
    """
    # Each has the time spent off so far, the trust in that, and how many stretches share it.
    blocks: list[tuple[float, float, int]] = []
    ran = 0.0
    for stretch in stretches:
        off, count = stretch.claimed - ran, 1
        trust = float("inf") if stretch is stretches[-1] else stretch.seconds
        while blocks and blocks[-1][0] > off:
            other_off, other_trust, other_count = blocks.pop()
            off = other_off if other_trust > trust else off
            trust, count = abs(trust - other_trust), count + other_count
        blocks.append((off, trust, count))
        ran += stretch.seconds
    placed, ran = [], 0.0
    for stretch, off in zip(stretches, (off for off, _, count in blocks for _ in range(count))):
        placed.append(stretch._replace(since=off + ran))
        ran += stretch.seconds
    return placed
