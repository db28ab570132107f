"""The commands and their arguments. The help and the manual both come from this table."""

from __future__ import annotations

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

from tuneprof.errors import UsageError, quoted
from tuneprof.tuples import NamedTuple


class Argument(NamedTuple):
    name: str
    help: str
    value: str = ""  # what to call its value; a flag has none
    nargs: str = ""  # ? if it may be left out, and * if it takes any number of values
    repeats: bool = False  # an option that may be given several times


class Command(NamedTuple):
    name: str
    handler: str  # MODULE.FUNCTION, in this package
    help: str
    arguments: tuple[Argument, ...] = ()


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
_OVERWRITE = Argument("--force", "go ahead despite a guard, or a value that someone else has set")

_DRY_RUN = Argument("--dry-run", "print the plan, and write nothing")
_ADD = Argument("--add", "put this layer on top of the active ones", "NAME", repeats=True)
_REMOVE = Argument("--remove", "take this layer out of the active ones", "NAME", repeats=True)
_DESTDIR = Argument(
    "--destdir", "only place or remove the files, below DIR, as for a package", "DIR"
)

COMMANDS = (
    Command("list", "reports.list_profiles", "list the profiles"),
    Command(
        "show",
        "reports.show",
        "show the merged layers, with the source of each value",
        (
            _NAMES,
            _VAR,
            Argument("--transaction", "show what was in force just after it", "N"),
            _ALLOW_EXEC,
        ),
    ),
    Command("status", "reports.status", "say what is active, overridden, drifted or pending"),
    Command(
        "plan",
        "changes.plan",
        "show what apply would change; writes nothing",
        (
            _NAMES,
            _VAR,
            _ADD,
            _REMOVE,
            Argument("--off", "show what `off` would change"),
            _ALLOW_EXEC,
            _OVERRULE,
        ),
    ),
    Command(
        "apply",
        "changes.apply",
        "make these the active layers, or read the active ones' files again",
        (
            _NAMES,
            _VAR,
            _ADD,
            _REMOVE,
            Argument("--keep-going", "keep what worked if a change fails"),
            Argument(
                "--confirm-within", "revert unless `confirm` follows in time, such as 60s", "TIME"
            ),
            Argument(
                "--check", "run this before and after, and put all back if it fails", "COMMAND"
            ),
            Argument(
                "--check-timeout", "how long the check may take to pass (default: 30s)", "TIME"
            ),
            Argument("--one-by-one", "apply one line at a time, and check after each"),
            Argument("--pause", "wait this long after a change, before the check", "TIME"),
            _OVERRULE,
        ),
    ),
    Command(
        "confirm",
        "changes.confirm",
        "keep an apply that is waiting to be confirmed, or the tuning that a boot fell back to",
        (Argument("--no", "revert it now, as the deadline would"),),
    ),
    Command(
        "verify",
        "reports.verify",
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
    Command(
        "explain",
        "reports.explain",
        "say what a setting does, and where its value comes from",
        (_SETTING,),
    ),
    Command(
        "history",
        "reports.history",
        "list transactions and their numbered changes",
        (
            Argument("setting", "show only what touched this setting, or glob", "SETTING", "?"),
            Argument("--since", "show only what happened since then, such as '2h ago'", "TIME"),
            Argument("--limit", "show only the newest N transactions", "N"),
            Argument("--all", "give every device a line of its own"),
        ),
    ),
    Command(
        "rollback",
        "changes.rollback",
        "undo one change; by default the newest that still stands",
        (
            Argument("target", "a change's number, or a setting", "ID|SETTING", "?"),
            Argument("--transaction", "undo a whole transaction; by default the newest", "N", "?"),
            Argument(
                "--to", "return to what was in force after that transaction, or then", "N|TIME"
            ),
            _DRY_RUN,
            Argument("--force", "undo despite a guard, a later change or someone else's value"),
        ),
    ),
    Command(
        "set",
        "changes.set_override",
        "override one setting, above every layer",
        (Argument("assignment", "such as vm.swappiness=10", "SETTING=VALUE"), _DRY_RUN, _OVERRULE),
    ),
    Command(
        "unset",
        "changes.unset_override",
        "drop an override, whether set or rollback made it",
        (_SETTING, _DRY_RUN, _OVERWRITE),
    ),
    Command(
        "off",
        "changes.off",
        "restore every original, and drop the layers and overrides",
        (_DRY_RUN, _OVERWRITE),
    ),
    Command(
        "repair",
        "changes.repair",
        "write drifted settings again, from the stored layers",
        (_SETTING._replace(nargs="?"), _DRY_RUN, _OVERRULE),
    ),
    Command(
        "snapshot",
        "reports.snapshot",
        "copy this host's tunables and device facts, for --root",
        (Argument("folder", "a new or empty folder", "DIR"),),
    ),
    Command(
        "recommend",
        "advice.recommend",
        "find the workloads that run here, and print the apply command for them",
    ),
    Command(
        "lint",
        "advice.lint",
        "find errors, obsolete keys and unsafe combinations",
        (_NAMES, _VAR, Argument("--strict", "also fail on warnings"), _ALLOW_EXEC),
    ),
    Command(
        "capture",
        "advice.capture",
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
    ),
    Command(
        "diff",
        "advice.diff",
        "compare two sets of layers, or two snapshots",
        (
            Argument("a", "profiles joined by commas, or a snapshot folder", "A"),
            Argument("b", "the same, to compare it with", "B"),
            _VAR,
        ),
    ),
    Command(
        "advise",
        "measuring.advise",
        "sample the load, name the bottleneck, and suggest settings; writes no setting",
        (
            Argument("--seconds", "how long to sample (default: 10)", "N"),
            Argument("--write", "save the suggestions as this new layer", "FILE"),
            Argument("--save", "save the samples", "FILE"),
            Argument("--load", "analyse saved samples, and take none", "FILE"),
            _HTML,
        ),
    ),
    Command(
        "trial",
        "measuring.trial",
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
            _OVERRULE,
        ),
    ),
    Command(
        "migrate",
        "migration.migrate",
        "show what would differ from TuneD on this host; writes nothing without a flag",
        (
            Argument("--yes", "stop TuneD, adopt its profiles, and serve its interfaces"),
            Argument("--undo", "hand the host back to TuneD"),
        ),
    ),
    Command(
        "tuned-adm",
        "reports.misplaced_tuned_adm",
        "take TuneD's commands; `migrate` installs this as tuned-adm",
    ),
    Command(
        "install", "reports.install", "install, enable and start the systemd service", (_DESTDIR,)
    ),
    Command(
        "uninstall",
        "reports.uninstall",
        "stop and remove the systemd service; the tuning stays",
        (_DESTDIR,),
    ),
    Command(
        "repair-journal",
        "reports.repair_journal",
        "keep a damaged journal aside, and go on from the copy of its state",
    ),
    Command(
        "boot",
        "changes.boot",
        "apply the stored layers, keeping what works; the boot unit runs this",
        (Argument("--completed", "note that this boot has completed; systemd runs this"),),
    ),
)


def whole_number(text: str | None, option: str, default: int) -> int:
    if text is not None and not (text.isascii() and text.isdigit()):
        raise UsageError(f"{option} takes a number, not {quoted(text)}")
    return default if text is None else int(text[:15])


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
