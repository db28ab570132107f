"""Readers of the formats that hold commands: systemd units, and cron tables."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence
from itertools import groupby

from tuneprof.commands.inventory import shell, tables
from tuneprof.commands.inventory.statement import (
    FRAME,
    OTHER,
    SUPPORT,
    UNKNOWN,
    Acts,
    Deed,
    Statement,
    idle,
    is_kernel_file,
    malformed,
    under_condition,
)
from tuneprof.plugin import Host

_COMMANDS = ("ExecStartPre", "ExecStart", "ExecStartPost")
# What means nothing once the unit has gone. In a drop-in, it belongs to a unit that stays.
_FRAME = r"Description|Documentation|After|Before|WantedBy|DefaultDependencies|Type|RemainAfterExit"
_SANDBOX = ("ProtectKernelTunables", "PrivateNetwork", "PrivateIPC", "DynamicUser", "RootDirectory")
_AS_ROOT = r"\w+\s*=\s*[-@:]*[+!]"
_FIELD = r"[\w*,/~-]+\s+"
CRON_LINE = rf"-?(@[a-z]+\s+|[0-9*][0-9*,/~-]*\s+[0-9*][0-9*,/~-]*\s+(?:{_FIELD}){{3}})(\S.*)"


def key_of(line: Statement) -> str:
    return line.text.partition("=")[0].strip()


def _value_of(line: Statement) -> str:
    return line.text.partition("=")[2].strip()


def unit(files: Sequence[tuple[str, str]], host: Host) -> list[Statement]:
    """Read a unit's file and its drop-ins, each given with its text, in the order of running."""
    statements: list[Statement] = []
    for path, text in files:
        is_drop_in, section = path.endswith(".conf"), ""
        for line in tables.read(text, path, lambda text: _unit_line(text, host), joins=True):
            section = line.text if line.text.startswith("[") else section
            if key_of(line) in _COMMANDS and section != "[Service]":
                line = under_condition(line, Acts.NO, "systemd reads it only under [Service]")
            is_needed = is_drop_in and line.role == "support"
            statements.append(OTHER.at(line.source, line.text, line.lines) if is_needed else line)
    settings = {key_of(line): _value_of(line) for line in statements}
    resets = {key_of(line): n for n, line in enumerate(statements) if not _value_of(line)}
    is_conditional = any(_is_in_doubt(line, host) for line in statements) or any(
        settings.get(key, "no") not in ("no", "false", "off", "0", "") for key in _SANDBOX
    )
    user = settings.get("User") or "root"

    def judged(index: int, line: Statement) -> Statement:
        if (reset := resets.get(key_of(line), 0)) > index:
            why = f"the empty {key_of(line)}= at {statements[reset].source} cancels it"
            return under_condition(line, Acts.NO, why)
        if user not in ("root", "0") and not re.match(_AS_ROOT, line.text):
            may_be_root = "PermissionsStartOnly" in settings or "sudo " in line.text
            why = f"it runs as {user}, who cannot tune"
            line = under_condition(line, Acts.MAYBE if may_be_root else Acts.NO, why)
        why = "the unit has a condition or a sandbox"
        return under_condition(line, Acts.MAYBE, why) if is_conditional else line

    def turn(line: Statement) -> int:
        return _COMMANDS.index(key_of(line)) if key_of(line) in _COMMANDS else -1

    return sorted((judged(*pair) for pair in enumerate(statements)), key=turn)


def _is_in_doubt(line: Statement, host: Host) -> bool:
    """Is this a condition, other than that a kernel file is there which is?"""
    key, path = key_of(line), _value_of(line)
    is_met = key == "ConditionPathExists" and is_kernel_file(path) and host.exists(path)
    return key.startswith(("Condition", "Assert", "ExecCondition")) and not is_met


def _unit_line(line: str, host: Host) -> list[Deed]:
    key, _, command = (part.strip() for part in line.partition("="))
    if line.startswith("["):
        return [FRAME]
    if key not in _COMMANDS or not command:
        is_frame = re.fullmatch(rf"{_FRAME}|Condition\w+", key)
        return [SUPPORT if is_frame else OTHER._replace(why_not="it is the unit's own")]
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
        return [idle("systemd uses no shell, so this writes nothing")]
    if re.match(r"[-:+!]*@", command):
        del words[1:2]  # It is the name that the program sees.
    # A semicolon by itself separates commands.
    commands = (list(part) for is_end, part in groupby(words, ";".__eq__) if not is_end)
    return [deed for argv in commands for deed in shell.deeds_of_words(argv, host)] or [FRAME]


def crontab(text: str, path: str, host: Host) -> list[Statement]:
    names_users = bool(re.search(r"/cron\.d/|/etc/crontab$", path))
    statements = tables.read(text, path, lambda line: _cron_line(line, names_users, host))
    return [
        line if "@reboot" in line.text[:8] else line._replace(recurs="timer") for line in statements
    ]


def _cron_line(line: str, names_users: bool, host: Host) -> list[Deed]:
    if re.match(r"\w+\s*=", line):
        return [SUPPORT]
    fields = re.fullmatch(CRON_LINE, line)
    if fields is None:
        return [malformed("this is not a crontab line")]
    user, command = [*fields[2].split(None, 1), ""][:2]
    if names_users and user != "root" and "sudo " not in command:
        return [OTHER._replace(why_not=f"it runs as {user}, who cannot tune")]
    command = command if names_users or user == "root" else fields[2]
    return shell.deeds_of_line(re.split(r"(?<!\\)%", command)[0].replace("\\%", "%"), host)
