"""The reader of multipath.conf, in which the kind of section decides which line counts."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Sequence

from tuneprof import regexes
from tuneprof.commands.drafting import Form
from tuneprof.commands.inventory.statement import (
    FRAME,
    LONGEST_LINE,
    OTHER,
    TOO_LONG,
    Deed,
    Statement,
    Translation,
    idle,
    logical_lines,
    malformed,
    sets,
    unclear,
)
from tuneprof.errors import BadValueError, Source, quoted
from tuneprof.host import Host
from tuneprof.plugin import Unsupported
from tuneprof.plugins.multipath import models
from tuneprof.plugins.multipath.formats import Keywords, keyword_in
from tuneprof.plugins.multipath.knobs import drop_ins
from tuneprof.plugins.multipath.live import LivePolicy, maps
from tuneprof.plugins.multipath.options import OF_MODELS, POLICIES
from tuneprof.tuples import NamedTuple

MAIN_FILE = "/etc/multipath.conf"
OPENING = r"(defaults|blacklist|blacklist_exceptions|devices|overrides|multipaths)\s*\{.*"
_RANKS = ("defaults", "devices device", "overrides", "multipaths multipath")  # the weakest first
_OF_MODELS = [option.name for option in OF_MODELS]
_MANAGED = (*(option.name for option in POLICIES), *_OF_MODELS)
_SELECTING = ("wwid", "vendor", "product", "revision")


class _Line(NamedTuple):
    source: Source
    text: str
    deed: Deed | None = None  # if it does not depend on the other lines
    section: str = ""
    keyword: str = ""
    value: str = ""
    beside: Keywords = {}  # all the keywords of its section


def paths(host: Host) -> list[str]:
    folder = drop_ins(host)[-1].rpartition("/")[0]
    return [MAIN_FILE, *(sorted(host.glob(f"{folder}/*.conf")) if folder else ())]


def _lines(text: str, path: str) -> Iterator[_Line]:
    opened: list[tuple[str, Keywords]] = []
    for numbers, line in logical_lines(text, "#!"):
        source = Source(path, numbers[0])
        if len(line) > LONGEST_LINE:
            yield _Line(source, line, TOO_LONG)
        elif opening := re.fullmatch(r"(\w+)\s*\{\s*([#!].*)?", line):
            opened.append((opening[1], {}))
            yield _Line(source, line, FRAME)
        elif opened and line[0] == "}":
            opened.pop()
            yield _Line(source, line, FRAME)
        elif opened and (pair := keyword_in(line)):
            (keyword, value), (name, beside) = pair, opened[-1]
            beside[keyword] = value
            section = " ".join(name for name, _ in opened)
            deed = None if keyword in _MANAGED else FRAME if keyword in _SELECTING else OTHER
            yield _Line(source, f"{name}: {line}", deed, section, keyword, value, beside)
        else:
            why = f"{quoted(line)} is not a section, nor a keyword and a value inside one"
            yield _Line(source, line, malformed(why))


def _of_host(host: Host) -> _Precedence:
    foreign = (path for path in paths(host) if "zz-tuneprof" not in path)
    return _Precedence(
        host, [line for path in foreign for line in _lines(host.read_or(path), path)]
    )


class _Precedence:
    """Finds the maps that each line reaches, and the line that wins at each."""

    def __init__(self, host: Host, lines: Sequence[_Line]) -> None:
        self._host = host
        self.files = {line.source.file for line in lines}
        self._winners: dict[tuple[str, str], Source] = {}
        ranked = [line for line in lines if not line.deed and line.section in _RANKS]
        for line in sorted(ranked, key=lambda line: _RANKS.index(line.section)):
            with contextlib.suppress(BadValueError):
                self._winners |= {(wwid, line.keyword): line.source for wwid in self._reached(line)}

    def _reached(self, line: _Line) -> list[str]:
        """Raises BadValueError."""
        host, present = self._host, self._host.once(maps)
        if line.section == _RANKS[3]:
            return [line.beside.get("wwid", "")]
        if line.section != _RANKS[1]:
            return list(present)
        if not {"vendor", "product"} <= line.beside.keys():
            raise BadValueError("multipathd drops a `device` section with no vendor or product")
        by_model = host.once(models.maps_by_model)
        vendors, products = (
            regexes.matching(models.as_regex(line.beside[key]), {getattr(m, key) for m in by_model})
            for key in ("vendor", "product")
        )
        matching = (m for m in by_model if m.vendor in vendors and m.product in products)
        return [wwid for model in matching for wwid in by_model[model]]

    def deed(self, line: _Line) -> Deed:
        if line.section not in _RANKS or "revision" in line.beside:
            return unclear("[multipath] cannot select as this section does")
        if line.section == _RANKS[3] and line.keyword in _OF_MODELS:
            return Deed(why_not=f"[multipath] sets {line.keyword} only for a whole model")
        try:
            winners = {w: self._winners.get((w, line.keyword)) for w in self._reached(line)}
        except BadValueError as error:
            return idle(error.message)
        won = [wwid for wwid, winner in winners.items() if winner == line.source]
        if winners and not won:
            return idle(f"{next(iter(winners.values()))} replaces it")
        if line.section == _RANKS[0]:
            return self._of_defaults(line, won)
        if line.section == _RANKS[3]:
            return sets(_form(line, devices=won[0])) if won[0] else idle("its section has no wwid")
        selectors = {key: text for key, text in line.beside.items() if key in ("vendor", "product")}
        if lost := [f"!{wwid}" for wwid, winner in winners.items() if winner != line.source]:
            selectors["devices"] = " ".join(lost)
        return sets(_form(line, **selectors))

    def _of_defaults(self, line: _Line, won: Sequence[str]) -> Deed:
        """A default loses to multipathd's own table of arrays, which a profile would beat."""
        live = self._host.once(LivePolicy)
        try:
            free = [wwid for wwid in won if "device" not in dict(live.sources(wwid, line.keyword))]
        except (OSError, Unsupported):
            return unclear("only multipathd can tell whether its table of arrays replaces it")
        if not free:
            return idle("multipathd's table of arrays replaces it" if won else "there is no map")
        form = _form(line, devices=" ".join(free))
        translation = Translation((form,), "for the maps that are here now")
        return sets(form)._replace(translations=(translation,))


def _form(line: _Line, **selectors: str) -> Form:
    return Form("multipath", line.keyword, line.value, tuple(selectors.items()))


def read(text: str, path: str, host: Host) -> list[Statement]:
    lines, precedence = list(_lines(text, path)), host.once(_of_host)
    if path not in precedence.files:  # a copy stands alone
        precedence = _Precedence(host, lines)
    return [(line.deed or precedence.deed(line)).at(line.source, line.text) for line in lines]


def beats_tuneprof(statement: Statement) -> bool:
    """tuneprof sets a map's policy in `multipaths`, and the other keywords in `devices`."""
    section, path = statement.text.partition(":")[0], statement.source.file
    is_of_model = statement.effect[0].key in _OF_MODELS
    is_later = path != MAIN_FILE and path.rpartition("/")[2] > "zz-tuneprof.conf"
    if section == "overrides":
        return is_of_model
    return is_later and section == ("device" if is_of_model else "multipath")
