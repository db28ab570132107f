"""[limits]: the resource limits of login sessions, as pam_limits sets them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

from tuneprof.plugin import (
    EXACTLY,
    TEXT,
    UNSET,
    Accounts,
    BadValueError,
    Collector,
    Copier,
    Entry,
    Goal,
    Host,
    Knob,
    Option,
    Plugin,
    Section,
    Unsupported,
    Want,
    accounts,
    is_glob,
    quoted,
    service_manager,
)
from tuneprof.plugins.limits import domains, effective, pam
from tuneprof.plugins.limits.items import ITEMS, SIDES, LoginLimit
from tuneprof.plugins.limits.knobs import LimitKnob
from tuneprof.plugins.limits.pam import OWN_FILE, Rules


class LimitsPlugin(Plugin):
    name = "limits"
    help = (
        f"Limits of login sessions, kept in `{OWN_FILE}`. They reach new logins, and no service: "
        "see `[unit]` for those. An option sets the soft and the hard limit. With `soft_` or "
        "`hard_` before it, as in `soft_nofile`, it sets only that one."
    )
    selectors = (
        Option(
            "users",
            TEXT,
            "Names, `@GROUP`, `:UID`, `@:GID`, ranges such as `1000:1999`, or `*` for every user "
            "who has no entry of their own",
        ),
    )
    options = tuple(Option(name, LoginLimit(name), item.help) for name, item in ITEMS.items())
    guarded = {
        "nofile": "Under 256, or over fs.nr_open",
        "nproc, stack, data, as, fsize": "Under 64, 512 KiB, 64 MiB, 256 MiB and 1 MiB",
    }

    def option(self, key: str) -> Option | None:
        return super().option(re.sub(r"^(soft|hard)_", "", key))

    def wants(self, section: Section, out: Collector) -> None:
        settings = self.settings(section)
        if "users" not in section.entries:
            for _, entry in settings[:1]:
                out.reject(entry, BadValueError("no user is named", "add users = NAME"))
            return
        for domain in self._domains(section.entries["users"], out):
            for option, entry in settings:
                sides = [side for side in SIDES if entry.key.startswith(side)]
                for side in sides or SIDES:
                    out.want(LimitKnob(self.host, domain, side, option.name), entry, weak=not sides)
        active = (s for s in reversed(out.sections) if s.type == self.name and not s.inactive)
        if next(active, out.section) is out.section:  # one section may make up for another
            self._name_exceptions(out)

    def _name_exceptions(self, out: Collector) -> None:
        """Report the users whom a line for many users misses."""
        ranked = sorted(out.wants, key=lambda want: want.rank)
        wanted = _lines_wanted({want.knob.id: want for want in ranked}.values())
        shared = [row for row in wanted if not domains.is_name(row[0].domain)]
        if not shared:
            return
        _, rules = _settled(self.host, wanted)
        for knob, goal, want in shared:
            for who, why in effective.exceptions(self.host, rules, knob.line(goal.value), goal):
                entry = Entry(f"{knob.domain}:{knob.item}", "", want.source)
                out.skip(entry, f"{who} does not get it: {why}; name {who} in `users`")

    def _domains(self, entry: Entry, out: Collector) -> Iterable[str]:
        accounts = self.host.once(Accounts)
        if name := self._name_with_space(entry, out):
            hint = "give its id, as in @:GID or :UID; or for several names, drop the quotes"
            message = f"pam_limits cannot read a name with a space, such as {quoted(name)}"
            out.reject(entry, BadValueError(message, hint))
            return
        for word in entry.words or [""]:
            with out.rejecting(entry):
                domains.check(accounts, word)
                if not domains.is_known(accounts, word) and accounts.is_complete:
                    noun = "group" if word.startswith("@") else "user"
                    out.warn(entry, f"this host has no {noun} {word.removeprefix('@')}")
                yield word

    def _name_with_space(self, entry: Entry, out: Collector) -> str:
        """Find words that are one name: the host knows it, or they are quoted and unknown."""
        accounts = self.host.once(Accounts)
        for words in map(str.split, entry.value.split(",")):
            if all(domains.is_known(accounts, word) for word in words):
                continue
            for pair in map(" ".join, zip(words, words[1:])):
                if not set(pair) & {":", "*"} and domains.is_known(accounts, pair):
                    return pair
            can_tell = accounts.is_complete or not out.stored
            if len(words) > 1 and can_tell and _is_quoted(entry, out):
                return " ".join(words)
        return ""

    def reconcile(self, wants: Mapping[str, Want]) -> list[Want]:
        """Judge each bound against the other lines that are wanted, the weakest first."""
        own = _lines_wanted(wants.values())
        bounded = [want for _, goal, want in own if goal.operator != EXACTLY]
        if not bounded:
            return []
        if self.host.is_early_in_boot and not self.host.once(Accounts).is_complete:
            why = "it is too early in the boot to look up groups, so the daemon will see to it"
            return [want._replace(status="dormant", why=why) for want in bounded]
        return _settled(self.host, own)[0]

    def knob(self, key: str) -> Knob:
        pattern = rf"({domains.DOMAIN}):(soft|hard)_({'|'.join(ITEMS)})"
        if (parts := re.fullmatch(pattern, key, re.ASCII)) is None:
            raise Unsupported(f"[limits] has no setting {key}")
        return LimitKnob(self.host, *parts.groups())

    def knobs(self) -> Iterable[Knob]:
        """List the limits that tuneprof's drop-in sets."""
        keys = (key.split() for key in LimitKnob.parse(self.host.read_or(OWN_FILE)))
        return [LimitKnob(self.host, *key) for key in keys if key[2] in ITEMS]

    def named(self, pattern: str) -> list[Knob]:
        if (known := super().named(pattern)) or is_glob(pattern[1:]):
            return known
        try:
            knob = self.knob(pattern)
        except Unsupported:
            return []
        domains.check(self.host.once(Accounts), pattern.rpartition(":")[0])
        return [knob]

    def snapshot(self, copier: Copier) -> None:
        for top in pam.FOLDERS:
            copier.copy(f"{top}/limits.conf", f"{top}/limits.d/*.conf")
        copier.copy("/etc/debian_version", "/proc/1/limits")
        copier.keep_output(service_manager.SHOW_OTHER_LIMITS)
        accounts.copy_accounts(copier)


def _lines_wanted(wants: Iterable[Want]) -> list[tuple[LimitKnob, Goal, Want]]:
    """List the wanted lines of limits, the weakest first."""
    own = [
        (want.knob, want.goal, want)
        for want in wants
        if isinstance(want.knob, LimitKnob) and want.goal and not want.status
    ]
    return sorted(own, key=lambda row: row[0].line().strength)


def _settled(host: Host, wanted: list[tuple[LimitKnob, Goal, Want]]) -> tuple[list[Want], Rules]:
    """Set each bound against the lines before it, and give the rules with all these lines."""
    bounded, rules = [], Rules(host)
    for knob, goal, want in wanted:
        if goal.operator != EXACTLY:
            knob = knob.over(rules)
            bounded.append(want._replace(knob=knob))
        if (value := knob.kind.fit(goal, UNSET)) != UNSET:
            rules.add(knob.line(value))
    return bounded, rules


def _is_quoted(entry: Entry, out: Collector) -> bool:
    # The loader has dropped the quotes around a whole value, so the line itself is read.
    text = (out.library and out.library.text(entry.source.file)) or ""
    line = "".join(text.split("\n")[entry.source.line - 1 : entry.source.line])
    return line.partition("=")[2].lstrip().startswith(('"', "'"))


PLUGIN = LimitsPlugin
