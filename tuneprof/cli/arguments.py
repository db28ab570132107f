"""The commands and their arguments. The help and the manual both come from this table."""

from __future__ import annotations

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple


class Argument(NamedTuple):
    name: str
    help: str
    value: str = ""  # what to call its value; a flag has none
    nargs: str = ""  # ? if it may be left out, and * if it takes any number of values
    repeats: bool = False  # an option that may be given several times


class Command(NamedTuple):
    name: str
    help: str
    arguments: tuple[Argument, ...] = ()
    module: str = ""  # of this package, with a function of the command's name


COMMON = (
    Argument("--json", "print one JSON object"),
    Argument("--root", "act on a snapshot folder, not on this machine", "DIR"),
)
_NAMES = Argument("names", "profiles, lowest layer first (default: the active ones)", "NAME", "*")
_SETTING = Argument(
    "setting", "a name such as vm.swappiness or sdb:readahead, or a glob", "SETTING"
)
_VAR = Argument("--var", "give a variable its value, such as heap=16G", "NAME=VALUE", repeats=True)
_HTML = Argument("--html", "also write a self-contained page, with plots", "FILE")
_ALLOW_EXEC = Argument("--allow-exec", "run the programs that ${f:exec} names")
_OVERRULE = Argument("--force", "go ahead despite a safety check that allows it")
_OVERWRITE = Argument("--force", "also overwrite values that someone else has set")

_DESTDIR = Argument(
    "--destdir", "only place or remove the files, below DIR, as for a package", "DIR"
)

COMMANDS = (
    Command("list", "list the profiles"),
    Command(
        "show", "show the merged layers, with the source of each value", (_NAMES, _VAR, _ALLOW_EXEC)
    ),
    Command("status", "say what is active, overridden, drifted or pending"),
    Command(
        "plan",
        "show what apply would change; writes nothing",
        (_NAMES, _VAR, Argument("--off", "show what `off` would change"), _ALLOW_EXEC, _OVERRULE),
    ),
    Command(
        "apply",
        "make these the active layers, or reread the active ones and repair drift",
        (
            _NAMES,
            _VAR,
            Argument("--keep-going", "keep what worked if a change fails"),
            Argument(
                "--confirm-within", "revert unless `confirm` follows in time, such as 60s", "TIME"
            ),
            _OVERRULE,
        ),
    ),
    Command(
        "confirm",
        "keep an apply that is waiting to be confirmed",
        (Argument("--no", "revert it now, as the deadline would"),),
    ),
    Command(
        "verify",
        "compare the live settings with the layers",
        (
            _NAMES,
            _VAR,
            Argument("--strict", "also fail on unsupported settings and skipped lines"),
            Argument(
                "--fail-on",
                "also fail on any of overrides, unsupported, skipped and changed-files",
                "WHAT[,WHAT]",
                repeats=True,
            ),
            Argument("--all", "also list the settings that are ok"),
            _HTML,
            _ALLOW_EXEC,
        ),
    ),
    Command("explain", "say what a setting does, and where its value comes from", (_SETTING,)),
    Command(
        "history",
        "list transactions and their numbered changes",
        (
            Argument("--limit", "show only the newest N transactions", "N"),
            Argument("--all", "give every device a line of its own"),
        ),
    ),
    Command(
        "rollback",
        "undo one change; by default the newest that still stands",
        (
            Argument("target", "a change's number, or a setting", "ID|SETTING", "?"),
            Argument("--transaction", "undo the newest transaction whole, with its layers"),
            Argument("--force", "undo despite a later change or someone else's value"),
        ),
    ),
    Command(
        "set",
        "override one setting, above every layer",
        (Argument("assignment", "such as vm.swappiness=10", "SETTING=VALUE"), _OVERRULE),
    ),
    Command("unset", "drop an override, whether set or rollback made it", (_SETTING, _OVERWRITE)),
    Command("off", "restore every original, and drop the layers and overrides", (_OVERWRITE,)),
    Command(
        "snapshot",
        "copy this host's tunables and device facts, for --root",
        (Argument("folder", "a new or empty folder", "DIR"),),
    ),
    Command(
        "recommend",
        "find the workloads that run here, and print the apply command for them",
        module="advice",
    ),
    Command(
        "lint",
        "find errors, obsolete keys and unsafe combinations",
        (_NAMES, _VAR, Argument("--strict", "also fail on warnings"), _ALLOW_EXEC),
        "advice",
    ),
    Command(
        "capture",
        "write a profile from the live settings, or from sysctl files",
        (
            Argument(
                "--from",
                "read these sysctl files or folders (default: the host's own)",
                "FILE",
                "*",
                repeats=True,
            ),
            Argument("--all", "take every setting, not only the usual ones"),
            Argument("--write", "save it as this new file, and do not print it", "FILE"),
        ),
        "advice",
    ),
    Command(
        "diff",
        "compare two sets of layers, or two snapshots",
        (
            Argument("a", "profiles joined by commas, or a snapshot folder", "A"),
            Argument("b", "the same, to compare it with", "B"),
            _VAR,
        ),
        "advice",
    ),
    Command(
        "advise",
        "sample the load, name the bottleneck, and suggest settings; writes no setting",
        (
            Argument("--seconds", "how long to sample (default: 10)", "N"),
            Argument("--write", "save the suggestions as this new layer", "FILE"),
            Argument("--save", "save the samples", "FILE"),
            Argument("--load", "analyse saved samples, and take none", "FILE"),
            _HTML,
        ),
        "measuring",
    ),
    Command(
        "trial",
        "measure the layers' changes one at a time, with the benchmark that follows --",
        (
            Argument("names", "the profiles whose changes to try", "NAME", "*"),
            _VAR,
            Argument("--together", "try all the changes as one"),
            Argument(
                "--metric", "take this number from the output, in place of wall time", "REGEX"
            ),
            Argument("--higher-is-better", "for a metric such as a throughput"),
            Argument("--runs", "runs of each change, and of the baseline (default: 10)", "N"),
            Argument("--warmups", "runs at the start that do not count (default: 1)", "N"),
            Argument("--prepare", "run this, untimed and as root, before each run", "COMMAND"),
            Argument("--timeout", "longest time for one run (default: 10min)", "TIME"),
            Argument("--user", "run the benchmark as this user", "USER"),
            Argument("--seed", "repeat an earlier trial's order of runs", "N"),
            Argument("--keep", "keep the winners, as overrides"),
            Argument("--write", "save the winners as this new profile", "FILE"),
            _HTML,
        ),
        "measuring",
    ),
    Command(
        "migrate",
        "show what would differ from TuneD on this host; writes nothing without a flag",
        (
            Argument("--yes", "stop TuneD, adopt its profiles, and serve its interfaces"),
            Argument("--undo", "hand the host back to TuneD"),
        ),
        "migration",
    ),
    Command("tuned-adm", "take TuneD's commands; `migrate` installs this as tuned-adm"),
    Command("install", "install, enable and start the systemd service", (_DESTDIR,)),
    Command("uninstall", "stop and remove the systemd service; the tuning stays", (_DESTDIR,)),
    Command("repair-journal", "keep a damaged journal aside, and go on from the copy of its state"),
    Command("boot", "apply the stored layers, keeping what works; the boot unit runs this"),
)


def parse(words: Sequence[str]) -> tuple[Command, SimpleNamespace]:
    command = next((each for each in COMMANDS if words and each.name == words[0]), None)
    if command and (given := _plainly(command, words[1:])):
        return command, given
    from tuneprof.cli.parser import parse_fully

    return parse_fully(words)


def _plainly(command: Command, words: Sequence[str]) -> SimpleNamespace | None:
    """Reads names and flags without argparse, which costs a tenth of a short command's time."""
    arguments = (*command.arguments, *COMMON)
    flags = {each.name for each in arguments if not each.value}
    names = [word for word in words if word not in flags]
    positional = [each.nargs for each in arguments if each.name[0] != "-"]
    fits = positional == ["*"] or not (positional or names)
    if not fits or any(name.startswith("-") for name in names):
        return None
    values: dict[str, Any] = {"command": []}
    for each in arguments:
        value = names if each.name[0] != "-" else None if each.value else each.name in words
        values[each.name.lstrip("-").replace("-", "_")] = value
    return SimpleNamespace(**values)
