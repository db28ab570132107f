"""Readers of the formats that hold commands: systemd units, and cron tables."""

from __future__ import annotations

import re
import shlex

from tuneprof.commands.inventory import shell, tables
from tuneprof.commands.inventory.programs import UNKNOWN
from tuneprof.commands.inventory.statement import FRAME, Deed, Statement, malformed

_FIELD = r"[\w*,/~-]+\s+"
CRON_LINE = rf"-?(@[a-z]+\s+|[0-9*][0-9*,/~-]*\s+[0-9*][0-9*,/~-]*\s+(?:{_FIELD}){{3}})(\S.*)"


def unit(text: str, path: str) -> list[Statement]:
    return tables.read(text, path, _unit_line, joins=True)


def _unit_line(line: str) -> list[Deed]:
    key, _, command = (part.strip() for part in line.partition("="))
    if key not in ("ExecStart", "ExecStartPre", "ExecStartPost") or not command:
        return [FRAME]
    try:
        words = shlex.split(command.lstrip("-@:+!"))
    except ValueError:
        return [malformed("a quote is not closed")]
    # systemd fills in its specifiers and ${NAME}, and leaves $NAME inside a word to the program.
    known = {"%%": "%", "$$": "$"}
    words = [
        re.sub(r"%.|\$\$|\$\{\w+\}|^\$\w+$", lambda m: known.get(m[0], UNKNOWN), w) for w in words
    ]
    if len(words) > 2 and words[-2] in (">", ">>") and words[-1].startswith(("/sys/", "/proc/")):
        return [Deed(why_not="systemd uses no shell, so this writes nothing")]
    return shell.deeds_of_words(words)


def crontab(text: str, path: str) -> list[Statement]:
    found = tables.read(text, path, _cron_line)
    return [each if "@reboot" in each.text[:8] else each._replace(recurs="timer") for each in found]


def _cron_line(line: str) -> list[Deed]:
    if re.match(r"\w+\s*=", line):
        return [FRAME]
    found = re.fullmatch(CRON_LINE, line)
    if found is None:
        return [malformed("this is not a crontab line")]
    # The system's tables name a user first. No other than root can tune.
    command = re.sub(r"^root\s+", "", found[2])
    return shell.deeds_of_line(re.split(r"(?<!\\)%", command)[0].replace("\\%", "%"))
