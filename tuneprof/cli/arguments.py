"""The commands and their arguments. The help and the manual both come from this table."""

from __future__ import annotations

from tuneprof.tuples import NamedTuple


class Argument(NamedTuple):
    name: str
    help: str
    value: str = ""  # what to call its value; a flag has none
    nargs: str = ""  # ? if it may be left out, and * if it takes any number of values
    repeats: bool = False  # an option that may be given several times
    short: str = ""  # its one-letter spelling


class Command(NamedTuple):
    name: str
    handler: str  # MODULE.FUNCTION, in this package
    help: str  # short enough for one line of `tuneprof --help`
    examples: dict[str, str]  # the words after `tuneprof`, and what they do
    arguments: tuple[Argument, ...] = ()
    takes_command: bool = False  # a benchmark, after `--`


COMMON = (
    Argument("--json", "print the result as one JSON object"),
    Argument("--root", "act on a snapshot folder, not on this machine", "DIR"),
)
_NAMES = Argument(
    "names",
    "profiles to stack as layers; a later one wins (default: the active layers)",
    "NAME",
    "*",
)
_SETTING = Argument(
    "setting", "a name such as vm.swappiness or sdb:readahead, or a glob", "SETTING"
)
_VAR = Argument(
    "--var",
    "set a variable, such as heap=16G; or jvm.heap=16G for one layer",
    "NAME=VALUE",
    repeats=True,
)
_HTML = Argument("--html", "also write the report as one HTML file, with plots", "FILE")
_ALLOW_EXEC = Argument("--allow-exec", "run the programs that a profile calls with ${f:exec}")
_OVERRULE = Argument("--force", "go ahead although a guard (a safety check) refuses")
_OVERWRITE = Argument(
    "--force", "overwrite values that someone else has set, and go ahead when a guard refuses"
)
_DRY_RUN = Argument("--dry-run", "show what would change, and write nothing")
_MESSAGE = Argument("--message", "record a reason or a ticket with the change", "TEXT", short="-m")
_ADD = Argument("--add", "put this profile on top of the active layers", "NAME", repeats=True)
_REMOVE = Argument("--remove", "take this profile out of the active layers", "NAME", repeats=True)
_DESTDIR = Argument(
    "--destdir", "only place or remove the files, below DIR, as a package build does", "DIR"
)

_EVERYDAY = (
    Command(
        "list",
        "reports.list_profiles",
        "list the profiles that you can apply",
        {"list": "see each profile's name and what it is for"},
    ),
    Command(
        "plan",
        "changes.plan",
        "show what apply would change, and write nothing",
        {
            "plan postgresql": "see what the postgresql profile would change",
            "plan --add san-multibus": "see what one more layer would change",
        },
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
        "tune the host with these profiles, in place of the active ones",
        {
            "apply postgresql san-multibus": "apply two layers; where they differ, the second wins",
            "apply jvm --var heap=16G": "give a profile's variable a value",
            "apply": "read the active profiles again, after you have edited one",
            "apply network-throughput --confirm-within 60s": (
                "revert in a minute, unless you run `tuneprof confirm`"
            ),
            "apply postgresql --check 'pg_isready -q'": "put all back if that program then fails",
        },
        (
            _NAMES,
            _VAR,
            _ADD,
            _REMOVE,
            Argument("--keep-going", "if a change is refused or fails, keep the others"),
            Argument(
                "--confirm-within",
                "revert unless you run `confirm` within this time, such as 60s",
                "TIME",
            ),
            Argument(
                "--check",
                "run this health check before and after, and put everything back if it fails",
                "COMMAND",
                repeats=True,  # so that a second one is refused, and does not replace the first
            ),
            Argument(
                "--check-timeout", "how long the check may take to pass (default: 30s)", "TIME"
            ),
            Argument("--one-by-one", "apply one profile line at a time, and check after each"),
            Argument("--pause", "wait this long, such as 10s, before each check", "TIME"),
            _OVERRULE,
            _MESSAGE,
        ),
    ),
    Command(
        "status",
        "reports.status",
        "show the active layers, and anything that needs attention",
        {"status": "see the layers, the overrides, and what has drifted or is pending"},
    ),
    Command(
        "verify",
        "reports.verify",
        "check that the live settings match the layers",
        {
            "verify": "check the active layers; exits 1 if a setting has drifted",
            "verify postgresql --all": "check the host against a profile, and list every setting",
        },
        (
            _NAMES,
            _VAR,
            Argument("--strict", "also fail on unsupported settings and skipped lines"),
            Argument(
                "--fail-on",
                "also fail on these: overrides, unsupported, skipped or changed-files",
                "WHAT[,WHAT]",
                repeats=True,
            ),
            Argument("--all", "also list the settings that are ok"),
            Argument("--nagios", "print one line and exit 0 to 3, as a monitoring plugin does"),
            _HTML,
            _ALLOW_EXEC,
        ),
    ),
    Command(
        "explain",
        "reports.explain",
        "say what a setting does, and where its value comes from",
        {"explain vm.swappiness": "find the profile and the line that set it"},
        (_SETTING,),
    ),
)

_UNDOING = (
    Command(
        "history",
        "reports.history",
        "list the past transactions, and the changes in each",
        {
            "history --limit 5": "see the last five commands that changed the host",
            "history vm.swappiness --since '1d ago'": "see who changed one setting in the last day",
        },
        (
            Argument("setting", "show only changes to this setting, or glob", "SETTING", "?"),
            Argument("--since", "show only what happened since then, such as '2h ago'", "TIME"),
            Argument("--limit", "show only the newest N transactions", "N"),
            Argument("--all", "give every device a line of its own"),
        ),
    ),
    Command(
        "rollback",
        "changes.rollback",
        "undo one change, a whole transaction, or all since a time",
        {
            "rollback --transaction": "undo the last command that changed the host",
            "rollback vm.swappiness": "undo the last change to one setting, and keep the rest",
            "rollback --to '2h ago' --dry-run": "see what going back two hours would change",
        },
        (
            Argument(
                "target",
                "a change's number, or a setting (default: the newest change not yet undone)",
                "ID|SETTING",
                "?",
            ),
            Argument("--transaction", "undo all of transaction N (default: the newest)", "N", "?"),
            Argument(
                "--to",
                "go back to the layers and overrides as they were after transaction N, or at TIME",
                "N|TIME",
            ),
            _DRY_RUN,
            Argument("--keep-going", "undo what can be undone, and list the rest"),
            Argument("--force", "undo despite a guard, a later change or someone else's value"),
            _MESSAGE,
        ),
    ),
    Command(
        "confirm",
        "changes.confirm",
        "keep an unconfirmed apply, or the tuning a boot fell back to",
        {
            "confirm": "keep what `apply --confirm-within` changed",
            "confirm --no": "take it back without waiting for the deadline",
        },
        (Argument("--no", "revert the unconfirmed apply now"), _MESSAGE),
    ),
    Command(
        "off",
        "changes.off",
        "remove all tuning, and restore the original values",
        {
            "off --dry-run": "see what would be restored",
            "off": "restore it, and drop the layers and overrides",
        },
        (_DRY_RUN, _OVERWRITE, _MESSAGE),
    ),
)

_ADJUSTING = (
    Command(
        "set",
        "changes.set_override",
        "override one setting, whatever the layers say",
        {
            "set vm.swappiness=10": "keep this value until you unset it",
            "set 'sd*:readahead=4M'": "set one option on several disks",
        },
        (
            Argument("assignment", "the setting, or a glob, and its new value", "SETTING=VALUE"),
            _DRY_RUN,
            _OVERRULE,
            _MESSAGE,
        ),
    ),
    Command(
        "unset",
        "changes.unset_override",
        "drop an override that set, accept or rollback made",
        {"unset vm.swappiness": "go back to the layers' value, or else to the original"},
        (_SETTING, _DRY_RUN, _OVERWRITE, _MESSAGE),
    ),
    Command(
        "repair",
        "changes.repair",
        "write the wanted values again where settings have drifted",
        {
            "repair": "repair every drifted setting; the profile files are not read again",
            "repair vm.swappiness": "repair only this one",
        },
        (_SETTING._replace(nargs="?"), _DRY_RUN, _OVERRULE, _MESSAGE),
    ),
    Command(
        "accept",
        "changes.accept",
        "keep a drifted setting's live value, as an override",
        {
            "accept vm.swappiness -m INC-4711": "stop counting this value as drift",
            "accept vm.swappiness -m 'load test' --until 2d": "count it as drift again in two days",
        },
        (
            _SETTING,
            _MESSAGE._replace(help="the reason or the ticket; it is required"),
            Argument("--until", "accept it for this long, such as 7d, or until then", "TIME"),
            Argument("--force", "accept a value that a guard refuses"),
            _DRY_RUN,
        ),
    ),
)

_AUDITING = (
    Command(
        "drift",
        "auditing.drift",
        "list who changed a setting, when, and from what to what",
        {
            "drift --since '1d ago'": "see the last day's changes to managed settings",
            "drift 'net.*' --all": "also see writes to tunables that no layer manages",
        },
        (
            Argument("setting", "show only this setting, or glob", "SETTING", "?"),
            Argument("--since", "show only what happened since then, such as '2h ago'", "TIME"),
            Argument("--all", "also list writes to tunables that no layer manages"),
        ),
    ),
    Command(
        "inventory",
        "auditing.inventory",
        "list what else tunes this host, and where that fights",
        {"inventory": "find the udev rules, scripts and files that set tunables"},
        (Argument("--all", "also list the lines that have no effect"),),
    ),
    Command(
        "export",
        "auditing.export",
        "print the layers and overrides in force as one profile",
        {
            "export": "print it for review, or for another host",
            "export --format sysctl": "print its sysctls as a sysctl.d file",
        },
        (Argument("--format", "profile (the default) or sysctl", "FORMAT"),),
    ),
)

_WRITING_PROFILES = (
    Command(
        "recommend",
        "advice.recommend",
        "suggest profiles for the workloads that run here",
        {"recommend": "find running databases and JVMs, and print the apply command for them"},
        (Argument("--write", "save the layers and their sizes as this new profile", "FILE"),),
    ),
    Command(
        "show",
        "reports.show",
        "show the merged layers, and where each value comes from",
        {"show postgresql san-multibus": "see which layer gives each value"},
        (
            _NAMES,
            _VAR,
            Argument("--transaction", "show what was in force just after transaction N", "N"),
            _ALLOW_EXEC,
        ),
    ),
    Command(
        "lint",
        "advice.lint",
        "check profiles for errors, obsolete keys and unsafe mixes",
        {"lint ./orders.conf": "check a file before you install it"},
        (_NAMES, _VAR, Argument("--strict", "also fail on warnings"), _ALLOW_EXEC),
    ),
    Command(
        "capture",
        "advice.capture",
        "make a profile from the live settings, or from other files",
        {
            "capture --write db1.conf": "save this host's settings as a profile",
            "capture --from /etc/sysctl.d": "print a folder of sysctl files as a profile",
            "capture --from /etc/rc.local /etc/udev/rules.d": "do the same for a script and rules",
        },
        (
            Argument(
                "--from",
                "read these files or folders, such as udev rules or rc.local; with none named, "
                "read the host's sysctl files",
                "FILE",
                "*",
                repeats=True,
            ),
            Argument("--all", "include every setting, not only the usual ones"),
            Argument("--write", "save the profile as this new file, and do not print it", "FILE"),
        ),
    ),
    Command(
        "diff",
        "advice.diff",
        "compare two stacks of profiles, or two snapshots",
        {
            "diff postgresql postgresql,san-multibus": "see what a second layer adds",
            "diff /tmp/db1 /tmp/db2": "compare two hosts by their snapshots",
        },
        (
            Argument("a", "profiles joined by commas, or a snapshot folder", "A"),
            Argument("b", "the profiles or the snapshot to compare it with", "B"),
            _VAR,
        ),
    ),
    Command(
        "snapshot",
        "reports.snapshot",
        "copy this host's settings and device facts, for --root",
        {"snapshot /tmp/db1": "make a copy on which `--root /tmp/db1` runs commands safely"},
        (Argument("folder", "a new or empty folder", "DIR"),),
    ),
)

_OF_A_BENCHMARK = (
    Argument(
        "--metric",
        "compare the number that this finds in the benchmark's output, not its run time",
        "REGEX",
    ),
    Argument("--higher-is-better", "a higher metric is better, as with a throughput"),
    Argument("--prepare", "run this as root before each run; it is not timed", "COMMAND"),
    Argument("--timeout", "how long one run may take (default: 10min)", "TIME"),
    Argument("--user", "run the benchmark as this user", "USER"),
    Argument("--seed", "make the same random choices as the command that had this seed", "N"),
    Argument("--restart", "restart this service for each run, under that run's settings", "UNIT"),
    Argument("--check", "after a restart, wait until this passes", "COMMAND"),
    Argument("--check-timeout", "how long the check may take to pass (default: 30s)", "TIME"),
    _HTML,
    _OVERRULE,
    _MESSAGE,
)

_MEASURING = (
    Command(
        "advise",
        "measuring.advise",
        "watch the load, find the bottleneck, and suggest settings",
        {
            "advise --seconds 30 --write ./ideas.conf": (
                "watch for 30 seconds, and save the suggestions; no setting changes"
            )
        },
        (
            Argument("--seconds", "how long to take samples (default: 10)", "N"),
            Argument("--write", "save the suggestions as this new profile", "FILE"),
            Argument("--save", "save the samples in this file", "FILE"),
            Argument("--load", "analyse the samples in this file, and take no new ones", "FILE"),
            _HTML,
        ),
    ),
    Command(
        "trial",
        "benchmarking.trial",
        "benchmark a profile's changes, to see which of them help",
        {
            "trial ./ideas.conf -- ./benchmark": "time ./benchmark with each change, and without",
            "trial ./ideas.conf --keep -- ./benchmark": "also keep the changes that help",
        },
        (
            Argument("names", "the profiles whose changes to measure", "NAME", "*"),
            _VAR,
            Argument("--together", "measure all the changes at once, not one at a time"),
            Argument("--runs", "how many runs with each change, and with none (default: 10)", "N"),
            Argument("--warmups", "how many runs at the start do not count (default: 1)", "N"),
            Argument("--keep", "keep the changes that help, as overrides"),
            Argument("--write", "save the changes that help as this new profile", "FILE"),
            *_OF_A_BENCHMARK,
        ),
        takes_command=True,
    ),
    Command(
        "bisect",
        "benchmarking.bisect",
        "find which recent change made a benchmark slower, or fail",
        {
            "bisect -- ./benchmark": "search the changes of the last apply",
            "bisect --good 12 --keep -- ./test": "search all since 12, and undo the culprits",
        },
        (
            Argument(
                "--good", "the last good transaction (default: the one before the newest)", "N"
            ),
            Argument("--max-runs", "the most runs that a noisy search may take", "N"),
            Argument("--keep", "roll back the culprits, and only those"),
            Argument("--write", "save the culprits' good values as this new profile", "FILE"),
            *_OF_A_BENCHMARK,
        ),
        takes_command=True,
    ),
    Command(
        "optimize",
        "benchmarking.optimize",
        "search for the values that are best for a benchmark",
        {
            "optimize --try vm.swappiness=1,10,60 -- ./benchmark": "find the best of three values",
            "optimize --preset disk --dry-run": "see what a search of the disks would try",
            "optimize --resume": "go on with a search that was interrupted",
        },
        (
            Argument(
                "--try",
                "a setting, with a list such as 1,10,60 or a range such as 128K..8M",
                "SETTING=VALUES",
                repeats=True,
            ),
            Argument(
                "--preset",
                "try the usual settings of memory, disk, network or cpu",
                "NAME",
                repeats=True,
            ),
            Argument("--max-runs", "how many runs it may take (default: 120)", "N"),
            Argument("--max-time", "how long it may take, such as 2h", "TIME"),
            Argument(
                "--require",
                "accept only values under which this figure is below, or with > above, the limit",
                "REGEX<LIMIT",
                repeats=True,
            ),
            Argument("--dry-run", "show the values and the cost, and run nothing"),
            Argument("--resume", "go on with the last search, from its saved runs"),
            Argument("--keep", "keep the confirmed values, as overrides"),
            Argument("--write", "save the confirmed values as this new profile", "FILE"),
            *_OF_A_BENCHMARK,
        ),
        takes_command=True,
    ),
)

_SERVICE = (
    Command(
        "install",
        "reports.install",
        "install, enable and start the systemd service",
        {"install": "have the tuning applied at boot and to new devices, and watched for drift"},
        (_DESTDIR,),
    ),
    Command(
        "uninstall",
        "reports.uninstall",
        "stop and remove the systemd service; the tuning stays",
        {"uninstall": "remove the service; run `tuneprof off` first to remove the tuning too"},
        (_DESTDIR,),
    ),
    Command(
        "boot",
        "changes.boot",
        "apply the stored layers at boot; systemd runs this for you",
        {"boot --root /tmp/db1": "do on a snapshot what a boot does, keeping whatever works"},
        (Argument("--completed", "record that this boot has completed; systemd runs this too"),),
    ),
    Command(
        "repair-journal",
        "reports.repair_journal",
        "recover from a damaged journal (tuneprof's record of changes)",
        {"repair-journal": "move the damaged file aside, and carry on from the copy of its state"},
    ),
)

_MIGRATING = (
    Command(
        "migrate",
        "migration.migrate",
        "take this host over from TuneD, or preview that",
        {
            "migrate": "see what would differ from TuneD; nothing is written",
            "migrate --yes": "take the host over",
        },
        (
            Argument("--yes", "stop TuneD, take over its profiles, and answer its clients"),
            Argument("--undo", "hand the host back to TuneD"),
            _MESSAGE,
        ),
    ),
    Command(
        "tuned-adm",
        "reports.misplaced_tuned_adm",
        "run a tuned-adm command; migrate installs this as tuned-adm",
        {"tuned-adm active": "show the active profile, as TuneD would"},
    ),
)

GROUPS = {
    "everyday commands": _EVERYDAY,
    "keeping or undoing changes": _UNDOING,
    "overrides and drift": _ADJUSTING,
    "auditing": _AUDITING,
    "choosing and writing profiles": _WRITING_PROFILES,
    "measuring": _MEASURING,
    "the service and the journal": _SERVICE,
    "moving from TuneD": _MIGRATING,
}
COMMANDS = tuple(command for group in GROUPS.values() for command in group)
