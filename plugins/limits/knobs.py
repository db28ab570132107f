"""One side of one limit, for one user or group."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping
from functools import cache

from tuneprof.plugin import UNSET, Guard, Host, Objection, guards, is_integer, once_for
from tuneprof.plugin.dropin import DropInKnob
from tuneprof.plugin.rlimits import INFINITY, Limit, size_of, within_nr_open
from tuneprof.plugins.limits import effective, pam
from tuneprof.plugins.limits.items import ITEMS, LoginLimit
from tuneprof.plugins.limits.pam import OWN_FILE, Rules

_PREFIX = "limits:"


def _key_of(id: str) -> str:
    domain, _, option = id.removeprefix(_PREFIX).rpartition(":")
    return f"{domain} {option.replace('_', ' ')}"


def _rules_of_plan(host: Host, planned: Mapping[str, str]) -> Rules:
    own = {_key_of(id): value for id, value in planned.items() if id.startswith(_PREFIX)}
    return Rules(host, own)


class LimitKnob(DropInKnob):
    path = batch = OWN_FILE
    is_contained = True
    kind: Limit

    def __init__(self, host: Host, domain: str, side: str, item: str) -> None:
        self.host, self.domain, self.side, self.item = host, domain, side, item
        self.key = f"{domain} {side} {item}"
        self.name = f"{domain}:{side}_{item}"
        self.id, self.help = _PREFIX + self.name, ITEMS[item].help
        self.kind = LoginLimit(item).over(cache(lambda: self._replaced(host.once(Rules))))

    def line(self, value: str = "") -> pam.Line:
        return pam.own_line(self.key, value)

    def _replaced(self, rules: Rules) -> list[str]:
        return effective.replaced(self.host, rules, self.line())

    def over(self, rules: Rules) -> LimitKnob:
        """Copy the knob, with a bound judged against what these rules now give."""
        knob, replaced = copy.copy(self), self._replaced(rules)
        knob.kind = LoginLimit(self.item).over(lambda: replaced)
        return knob

    @staticmethod
    def parse(text: str) -> dict[str, str]:
        """Parse the drop-in by `DOMAIN SIDE ITEM`. A later line wins."""
        lines = (line for line in pam.lines_in(text, OWN_FILE) if line.item != pam.EXEMPT)
        return {f"{line.domain} {s} {line.item}": line.value for line in lines for s in line.sides}

    def render(self, entries: Mapping[str, str]) -> str:
        return "".join(
            f"{key} {text.replace(INFINITY, 'unlimited')}\n" for key, text in entries.items()
        )

    def fault(self) -> str:
        entries = self.entries()
        if self.key not in entries:
            return ""
        rules = once_for(self.host, Rules, entries)
        return effective.obstacle(self.host, rules, self.line(entries[self.key]))

    def drift_note(self) -> str:
        return self.kind.masking(self.read())

    def objection(self, before: str, after: str, planned: Mapping[str, str]) -> Objection | None:
        if after == UNSET:
            return None
        rules = once_for(self.host, _rules_of_plan, planned)
        if why := effective.obstacle(self.host, rules, self.line(after)):
            return Objection(f"no login would get it: {why}")
        soft = planned.get(f"{_PREFIX}{self.domain}:soft_{self.item}", UNSET)
        if (is_integer(soft) or soft == INFINITY) and size_of(soft) > size_of(after):
            shown = self.kind.show(soft), self.kind.show(after)
            reason = "the soft limit of {} would be cut to the hard limit, {}".format(*shown)
            return Objection(reason, forceable=True)
        return None

    def remark(self, after: str) -> str:
        return "for new logins"

    def guards(self) -> Iterable[Guard]:
        if least := ITEMS[self.item].least:
            yield guards.at_least(self, least, "a login would fail")
        if self.item == "nofile":
            yield within_nr_open(self.host, self, "a login would fail")
