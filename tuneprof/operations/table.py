"""Each operation: its options, its function, its result, and who may call it.

The help and the manual come from here too.
"""

from tuneprof.operations import Access, Method, Operation
from tuneprof.operations.options import (
    COMMAND,
    COUNT,
    DURATION,
    FILES,
    FOLDERS,
    MOMENT,
    NEWEST_OR_NUMBER,
    NUMBER_OR_TEXT,
    PROFILES,
    REASON,
    SECONDS,
    TEXT,
    VARIABLES,
    WHOLE_SECONDS,
    WORDS,
    Option,
)


def _open(screen: str, *methods: Method) -> Access:
    return Access(screen=f"commands.access.{screen}", methods=methods)


def _writing(action: str, *methods: Method) -> Access:
    return Access(f"org.tuneprof.{action}", writes=True, methods=methods)


# They give the value of any setting, and other people's command lines.
_FOR_AUDITORS = Access("org.tuneprof.audit")
_RESULT, _CHANGES = "engine.results.Result", "cli.changing.show_result"
COMMON = (
    Option("--json", "print the result as one JSON object"),
    Option("--root", "act on a snapshot folder, not on this machine", TEXT, "DIR"),
)
_NAMES = Option(
    "names",
    "profiles to stack as layers; a later one wins (default: the active layers)",
    PROFILES._replace(default=()),
    "NAME",
    keyword="profiles",
)
_LEASED = _NAMES._replace(help="profiles to put on top of the active layers")
_SETTING = Option(
    "setting",
    "a name such as vm.swappiness or sdb:readahead, or a glob",
    TEXT,
    "SETTING",
    is_required=True,
)
_VAR = Option(
    "--var",
    "set a variable, such as heap=16G; or jvm.heap=16G for one layer",
    VARIABLES,
    "NAME=VALUE",
    keyword="variables",
)
_PROFILE_DIR = Option(
    "--profile-dir",
    "look for profiles in this folder first, such as a git checkout",
    FOLDERS,
    "DIR",
    keyword="profile_dirs",
    is_local=True,
)
_HTML = Option("--html", "also write the report as one HTML file, with plots", TEXT, "FILE")
_ALLOW_EXEC = Option(
    "--allow-exec", "run the programs that a profile calls with ${f:exec}", is_local=True
)
_OVERRULE = Option("--force", "go ahead although a guard (a safety check) refuses")
_OVERWRITE = Option(
    "--force", "overwrite values that someone else has set, and go ahead when a guard refuses"
)
_DRY_RUN = Option("--dry-run", "show what would change, and write nothing")
_MESSAGE = Option(
    "--message", "record a reason or a ticket with the change", REASON, "TEXT", short="-m"
)
_ADD = Option("--add", "put this profile on top of the active layers", PROFILES, "NAME")
_REMOVE = Option("--remove", "take this profile out of the active layers", PROFILES, "NAME")
_FOR = Option("--for", "end it after this long, such as 2h", DURATION, "TIME", keyword="duration")
_UNTIL = Option("--until", "end it at this time, such as 06:00", MOMENT, "TIME")
_LIFETIMES = (
    _FOR._replace(help="end the added layers after this long, such as 2h"),
    _UNTIL._replace(help="end the added layers at this time, such as 06:00"),
    Option(
        "--while",
        "have the added layers in force whenever this service is active",
        TEXT,
        "UNIT",
        keyword="while_unit",
    ),
    Option("--next-boot", "store the layers for the next boot, and change no live setting"),
)
_DESTDIR = Option(
    "--destdir", "only place or remove the files, below DIR, as a package build does", TEXT, "DIR"
)

_EVERYDAY = (
    Operation(
        "list",
        "list the profiles that you can apply",
        "commands.listing.listing",
        "commands.listing.Listing",
        "cli.reporting.show_list",
        {"list": "see each profile's name and what it is for"},
        (_PROFILE_DIR,),
        access=_open("listing", Method("List", takes_options=False)),
    ),
    Operation(
        "plan",
        "show what apply would change, and write nothing",
        "commands.change.plan",
        _RESULT,
        _CHANGES,
        {
            "plan postgresql": "see what the postgresql profile would change",
            "plan --add san-multibus": "see what one more layer would change",
        },
        (
            _NAMES,
            _VAR,
            _PROFILE_DIR,
            _ADD,
            _REMOVE,
            *_LIFETIMES,
            Option("--off", "show what `off` would change"),
            _ALLOW_EXEC,
            _OVERRULE,
        ),
        access=_open("plan"),
    ),
    Operation(
        "apply",
        "tune the host with these profiles, in place of the active ones",
        "commands.change.apply",
        _RESULT,
        _CHANGES,
        {
            "apply postgresql san-multibus": "apply two layers; where they differ, the second wins",
            "apply jvm --var heap=16G": "give a profile's variable a value",
            "apply --add batch --for 2h": "add a layer that ends by itself",
            "apply --add postgresql --while postgresql": "tune only while that service is active",
            "apply": "read the active profiles again, after you have edited one",
            "apply network-throughput --confirm-within 60s": (
                "revert in a minute, unless you run `tuneprof confirm`"
            ),
            "apply postgresql --check 'pg_isready -q'": "put all back if that program then fails",
        },
        (
            _NAMES,
            _VAR,
            _PROFILE_DIR,
            _ADD,
            _REMOVE,
            *_LIFETIMES,
            Option("--keep-going", "if a change is refused or fails, keep the others"),
            Option(
                "--confirm-within",
                "revert unless you run `confirm` within this time, such as 60s",
                WHOLE_SECONDS,
                "TIME",
            ),
            Option(
                "--check",
                "run this health check before and after, and put everything back if it fails",
                COMMAND,
                "COMMAND",
            ),
            Option(
                "--check-timeout",
                "how long the check may take to pass (default: 30s)",
                SECONDS,
                "TIME",
                is_local=True,
            ),
            Option(
                "--one-by-one",
                "apply one profile line at a time, and check after each",
                is_local=True,
            ),
            Option(
                "--pause",
                "wait this long, such as 10s, before each check",
                SECONDS,
                "TIME",
                is_local=True,
            ),
            _OVERRULE,
            _MESSAGE,
        ),
        access=_writing("apply"),
    ),
    Operation(
        "run",
        "tune the host for as long as a command runs",
        "cli.running.run",
        "",
        "cli.running.show_nothing",
        {"run batch -- pg_restore dump": "add the layer batch, and take it off at the end"},
        (_LEASED, _VAR, _OVERRULE, _MESSAGE),
        takes_command=True,
    ),
    Operation(
        "status",
        "show the active layers, and anything that needs attention",
        "commands.listing.status",
        "commands.listing.Status",
        "cli.reporting.show_status",
        {"status": "see the layers, the overrides, and what has drifted or is pending"},
        access=_open("status"),
    ),
    Operation(
        "verify",
        "check that the live settings match the layers",
        "commands.verify.verify",
        "engine.results.Verification",
        "cli.reporting.show_verification",
        {
            "verify": "check the active layers; exits 1 if a setting has drifted",
            "verify postgresql --all": "check the host against a profile, and list every setting",
        },
        (
            _NAMES,
            _VAR,
            _PROFILE_DIR,
            Option("--strict", "also fail on unsupported settings and skipped lines"),
            Option(
                "--fail-on",
                "also fail on these: overrides, unsupported, skipped or changed-files",
                WORDS,
                "WHAT[,WHAT]",
            ),
            Option("--all", "also list the settings that are ok", is_for_output=True),
            Option(
                "--nagios",
                "print one line and exit 0 to 3, as a monitoring plugin does",
                is_for_output=True,
            ),
            _HTML._replace(is_for_output=True),
            _ALLOW_EXEC,
        ),
        access=_open("verification"),
        outputs="cli.reporting.verification_outputs",
    ),
    Operation(
        "explain",
        "say what a setting does, and where its value comes from",
        "commands.explain.explain",
        "commands.explain.Explanation",
        "cli.reporting.show_explanation",
        {"explain vm.swappiness": "find the profile and the line that set it"},
        (_SETTING,),
        access=_FOR_AUDITORS,
    ),
)

_UNDOING = (
    Operation(
        "history",
        "list the past transactions, and the changes in each",
        "commands.history.history",
        "engine.results.History",
        "cli.reporting.show_history",
        {
            "history --limit 5": "see the last five commands that changed the host",
            "history vm.swappiness --since '1d ago'": "see who changed one setting in the last day",
        },
        (
            Option("setting", "show only changes to this setting, or glob", TEXT, "SETTING"),
            Option(
                "--since", "show only what happened since then, such as '2h ago'", MOMENT, "TIME"
            ),
            Option("--limit", "show only the newest N transactions", COUNT, "N"),
            Option("--all", "give every device a line of its own", is_for_output=True),
        ),
        access=_open(
            "history",
            Method("History", ("limit",), takes_options=False),
            Method("SearchHistory", ("limit",)),
        ),
    ),
    Operation(
        "rollback",
        "undo one change, a whole transaction, or all since a time",
        "commands.rollback.rollback",
        _RESULT,
        _CHANGES,
        {
            "rollback --transaction": "undo the last command that changed the host",
            "rollback vm.swappiness": "undo the last change to one setting, and keep the rest",
            "rollback --to '2h ago' --dry-run": "see what going back two hours would change",
        },
        (
            Option(
                "target",
                "a change's number, or a setting (default: the newest change not yet undone)",
                NUMBER_OR_TEXT,
                "ID|SETTING",
            ),
            Option(
                "--transaction",
                "undo all of transaction N (default: the newest)",
                NEWEST_OR_NUMBER,
                "N",
            ),
            Option(
                "--to",
                "go back to the layers and overrides as they were after transaction N, or at TIME",
                NUMBER_OR_TEXT,
                "N|TIME",
            ),
            _DRY_RUN,
            Option("--keep-going", "undo what can be undone, and list the rest"),
            Option("--force", "undo despite a guard, a later change or someone else's value"),
            _MESSAGE,
        ),
        access=_writing("rollback"),
    ),
    Operation(
        "confirm",
        "keep an unconfirmed apply, or the tuning a boot fell back to",
        "commands.change.confirm",
        _RESULT,
        _CHANGES,
        {
            "confirm": "keep what `apply --confirm-within` changed",
            "confirm --no": "take it back without waiting for the deadline",
        },
        (Option("--no", "revert the unconfirmed apply now"), _MESSAGE),
        access=_writing(
            "confirm", Method("Confirm", takes_options=False, answers=False), Method("Confirm2")
        ),
    ),
    Operation(
        "off",
        "remove all tuning, and restore the original values",
        "commands.change.turn_off",
        _RESULT,
        _CHANGES,
        {
            "off --dry-run": "see what would be restored",
            "off": "restore it, and drop the layers and overrides",
        },
        (_DRY_RUN, _OVERWRITE, _MESSAGE),
        access=_writing("off"),
    ),
)

_ADJUSTING = (
    Operation(
        "set",
        "override one setting, whatever the layers say",
        "commands.overrides.set_override",
        _RESULT,
        _CHANGES,
        {
            "set vm.swappiness=10": "keep this value until you unset it",
            "set vm.swappiness=10 --for 4h": "keep it for four hours",
            "set 'sd*:readahead=4M'": "set one option on several disks",
        },
        (
            Option(
                "assignment",
                "the setting, or a glob, and its new value",
                TEXT,
                "SETTING=VALUE",
                is_required=True,
            ),
            _FOR,
            _UNTIL,
            _DRY_RUN,
            _OVERRULE,
            _MESSAGE,
        ),
        access=_writing("set"),
    ),
    Operation(
        "unset",
        "drop an override that set, accept or rollback made",
        "commands.overrides.unset_override",
        _RESULT,
        _CHANGES,
        {"unset vm.swappiness": "go back to the layers' value, or else to the original"},
        (_SETTING, _DRY_RUN, _OVERWRITE, _MESSAGE),
        access=_writing("set"),
    ),
    Operation(
        "repair",
        "write the wanted values again where settings have drifted",
        "commands.repair.repair",
        _RESULT,
        _CHANGES,
        {
            "repair": "repair every drifted setting; the profile files are not read again",
            "repair vm.swappiness": "repair only this one",
        },
        (_SETTING._replace(is_required=False), _DRY_RUN, _OVERRULE, _MESSAGE),
        access=_writing("apply"),
    ),
    Operation(
        "accept",
        "keep a drifted setting's live value, as an override",
        "commands.accept.accept",
        _RESULT,
        _CHANGES,
        {
            "accept vm.swappiness -m INC-4711": "stop counting this value as drift",
            "accept vm.swappiness -m 'load test' --until 2d": "count it as drift again in two days",
        },
        (
            _SETTING,
            _MESSAGE._replace(help="the reason or the ticket; it is required"),
            Option("--until", "accept it for this long, such as 7d, or until then", MOMENT, "TIME"),
            Option("--force", "accept a value that a guard refuses"),
            _DRY_RUN,
        ),
        access=_writing("set"),
    ),
)

_AUDITING = (
    Operation(
        "audit",
        "report whether the host was compliant over a period",
        "commands.audit.audit",
        "commands.audit.results.Audit",
        "cli.audit.show_audit",
        {
            "audit": "see the last week's intervals, drift, exceptions and commands",
            "audit --since 90d --html audit.html": "also write a page for an auditor",
        },
        (
            Option(
                "--since", "the period's start (default: a week before its end)", MOMENT, "TIME"
            ),
            Option("--until", "the period's end (default: now)", MOMENT, "TIME"),
            Option(
                "--allow-gap",
                "the longest unobserved time that passes (default: 5min)",
                DURATION,
                "TIME",
            ),
            Option(
                "--private",
                "add command lines, and why commands were refused; these can hold secrets",
                is_local=True,
            ),
            _HTML._replace(help="also write the report as one HTML file", is_for_output=True),
        ),
        access=_FOR_AUDITORS,
        outputs="cli.audit.write_page",
    ),
    Operation(
        "drift",
        "list who changed a setting, when, and from what to what",
        "commands.drift.drift",
        "commands.drift.Drift",
        "cli.auditing.show_drift",
        {
            "drift --since '1d ago'": "see the last day's changes to managed settings",
            "drift 'net.*' --all": "also see writes to tunables that no layer manages",
        },
        (
            Option("setting", "show only this setting, or glob", TEXT, "SETTING"),
            Option(
                "--since", "show only what happened since then, such as '2h ago'", MOMENT, "TIME"
            ),
            Option(
                "--all", "also list writes to tunables that no layer manages", keyword="everything"
            ),
        ),
        access=_FOR_AUDITORS,
    ),
    Operation(
        "hugepages",
        "show each pool of huge pages, who needs it, and who has it",
        "commands.hugepages.hugepages",
        "commands.hugepages.HugePages",
        "cli.hugepages.show_hugepages",
        {"hugepages": "see whether each service has its pages, and what is idle or short"},
        access=_FOR_AUDITORS,
    ),
    Operation(
        "inventory",
        "list what else tunes this host, and where that fights",
        "commands.inventory.inventory",
        "commands.inventory.Inventory",
        "cli.auditing.show_inventory",
        {"inventory": "find the udev rules, scripts and files that set tunables"},
        (Option("--all", "also list the lines that have no effect", is_for_output=True),),
    ),
    Operation(
        "export",
        "print the layers and overrides in force as one profile",
        "commands.export.export",
        "commands.export.Export",
        "cli.auditing.show_export",
        {
            "export": "print it for review, or for another host",
            "export --format sysctl": "print its sysctls as a sysctl.d file",
        },
        (Option("--format", "profile (the default) or sysctl", TEXT, "FORMAT"),),
    ),
)

_WRITING_PROFILES = (
    Operation(
        "recommend",
        "suggest profiles for the workloads that run here",
        "commands.recommend.recommend",
        "commands.recommend.Recommendation",
        "cli.profiles.show_recommendation",
        {"recommend": "find running databases and JVMs, and print the apply command for them"},
        (
            Option(
                "--write",
                "save the layers and their sizes as this new profile",
                TEXT,
                "FILE",
                keyword="path",
            ),
        ),
    ),
    Operation(
        "show",
        "show the merged layers, and where each value comes from",
        "commands.listing.show",
        "commands.listing.Merged",
        "cli.profiles.show_layers",
        {"show postgresql san-multibus": "see which layer gives each value"},
        (
            _NAMES,
            _VAR,
            _PROFILE_DIR,
            Option("--transaction", "show what was in force just after transaction N", TEXT, "N"),
            _ALLOW_EXEC,
        ),
    ),
    Operation(
        "lint",
        "check profiles for errors, obsolete keys and unsafe mixes",
        "commands.lint.lint",
        "commands.lint.Lint",
        "cli.profiles.show_lint",
        {"lint ./orders.conf": "check a file before you install it"},
        (_NAMES, _VAR, _PROFILE_DIR, Option("--strict", "also fail on warnings"), _ALLOW_EXEC),
    ),
    Operation(
        "capture",
        "make a profile from the live settings, or from other files",
        "cli.profiles.capture",
        "commands.capture.Capture",
        "cli.profiles.show_capture",
        {
            "capture --write db1.conf": "save this host's settings as a profile",
            "capture --from /etc/sysctl.d": "print a folder of sysctl files as a profile",
            "capture --from /etc/rc.local /etc/udev/rules.d": "do the same for a script and rules",
        },
        (
            Option(
                "--from",
                "read these files or folders, such as udev rules or rc.local; with none named, "
                "read the host's sysctl files",
                FILES,
                "FILE",
                keyword="files",
            ),
            Option("--all", "include every setting, not only the usual ones", keyword="everything"),
            Option(
                "--write", "save the profile as this new file, and do not print it", TEXT, "FILE"
            ),
        ),
    ),
    Operation(
        "diff",
        "compare two stacks of profiles, or two snapshots",
        "commands.diff.diff",
        "commands.diff.Diff",
        "cli.profiles.show_diff",
        {
            "diff postgresql postgresql,san-multibus": "see what a second layer adds",
            "diff /tmp/db1 /tmp/db2": "compare two hosts by their snapshots",
        },
        (
            Option(
                "a", "profiles joined by commas, or a snapshot folder", TEXT, "A", is_required=True
            ),
            Option(
                "b", "the profiles or the snapshot to compare it with", TEXT, "B", is_required=True
            ),
            _VAR,
            _PROFILE_DIR,
            Option("--exit-code", "exit 1 if there is a difference"),
        ),
    ),
    Operation(
        "snapshot",
        "copy this host's settings, layers and devices, for --root",
        "commands.snapshot.snapshot",
        "commands.snapshot.Snapshot",
        "cli.profiles.show_snapshot",
        {"snapshot /tmp/db1": "make a copy on which `--root /tmp/db1` runs commands safely"},
        (Option("folder", "a new or empty folder", TEXT, "DIR", is_required=True),),
    ),
)

_OF_A_BENCHMARK = (
    Option(
        "--metric",
        "compare the number that this finds in the benchmark's output, not its run time",
        TEXT,
        "REGEX",
    ),
    Option("--higher-is-better", "a higher metric is better, as with a throughput"),
    Option("--prepare", "run this as root before each run; it is not timed", TEXT, "COMMAND"),
    Option("--timeout", "how long one run may take (default: 10min)", TEXT, "TIME"),
    Option("--user", "run the benchmark as this user", TEXT, "USER"),
    Option("--seed", "make the same random choices as the command that had this seed", TEXT, "N"),
    Option(
        "--restart", "restart this service for each run, under that run's settings", TEXT, "UNIT"
    ),
    Option("--check", "after a restart, wait until this passes", TEXT, "COMMAND"),
    Option("--check-timeout", "how long the check may take to pass (default: 30s)", TEXT, "TIME"),
    _HTML,
    _OVERRULE,
    _MESSAGE,
)

_MEASURING = (
    Operation(
        "advise",
        "watch the load, find the bottleneck, and suggest settings",
        "cli.advising.advise",
        "measure.advise.diagnosis.Advice",
        "cli.advising.show_advice",
        {
            "advise --seconds 30 --write ./ideas.conf": (
                "watch for 30 seconds, and save the suggestions; no setting changes"
            )
        },
        (
            Option("--seconds", "how long to take samples (default: 10)", TEXT, "N"),
            Option("--write", "save the suggestions as this new profile", TEXT, "FILE"),
            Option("--save", "save the samples in this file", TEXT, "FILE"),
            Option(
                "--load", "analyse the samples in this file, and take no new ones", TEXT, "FILE"
            ),
            _HTML,
        ),
    ),
    Operation(
        "trial",
        "benchmark a profile's changes, to see which of them help",
        "cli.benchmarking.trial",
        "measure.search.trial.Trial",
        "cli.benchmarking.show_trial",
        {
            "trial ./ideas.conf -- ./benchmark": "time ./benchmark with each change, and without",
            "trial ./ideas.conf --keep -- ./benchmark": "also keep the changes that help",
        },
        (
            Option(
                "names",
                "the profiles whose changes to measure",
                PROFILES._replace(default=()),
                "NAME",
                keyword="profiles",
            ),
            _VAR,
            Option("--together", "measure all the changes at once, not one at a time"),
            Option(
                "--runs", "how many runs with each change, and with none (default: 10)", TEXT, "N"
            ),
            Option("--warmups", "how many runs at the start do not count (default: 1)", TEXT, "N"),
            Option("--keep", "keep the changes that help, as overrides"),
            Option("--write", "save the changes that help as this new profile", TEXT, "FILE"),
            *_OF_A_BENCHMARK,
        ),
        takes_command=True,
    ),
    Operation(
        "bisect",
        "find which recent change made a benchmark slower, or fail",
        "cli.benchmarking.bisect",
        "measure.search.bisect.Bisection",
        "cli.benchmarking.show_bisection",
        {
            "bisect -- ./benchmark": "search the changes of the last apply",
            "bisect --good 12 --keep -- ./test": "search all since 12, and undo the culprits",
        },
        (
            Option(
                "--good",
                "the last good transaction (default: the one before the newest)",
                TEXT,
                "N",
            ),
            Option("--max-runs", "the most runs that a noisy search may take", TEXT, "N"),
            Option("--keep", "roll back the culprits, and only those"),
            Option("--write", "save the culprits' good values as this new profile", TEXT, "FILE"),
            *_OF_A_BENCHMARK,
        ),
        takes_command=True,
    ),
    Operation(
        "optimize",
        "search for the values that are best for a benchmark",
        "cli.benchmarking.optimize",
        "measure.search.optimize.Optimum",
        "cli.benchmarking.show_optimum",
        {
            "optimize --try vm.swappiness=1,10,60 -- ./benchmark": "find the best of three values",
            "optimize --preset disk --dry-run": "see what a search of the disks would try",
            "optimize --resume": "go on with a search that was stopped",
        },
        (
            Option(
                "--try",
                "a setting, with a list such as 1,10,60 or a range such as 128K..8M",
                WORDS,
                "SETTING=VALUES",
            ),
            Option(
                "--preset", "try the usual settings of memory, disk, network or cpu", WORDS, "NAME"
            ),
            Option(
                "--max-runs",
                "how many runs it may take; a small space may need fewer (default: 120)",
                TEXT,
                "N",
            ),
            Option("--max-time", "how long it may take, such as 2h", TEXT, "TIME"),
            Option(
                "--require",
                "accept only values under which this figure is below, or with > above, the limit",
                WORDS,
                "REGEX<LIMIT",
            ),
            Option("--dry-run", "show the values and the cost, and run nothing"),
            Option("--resume", "go on with the last search, from its saved runs"),
            Option("--keep", "keep the confirmed values, as overrides"),
            Option("--write", "save the confirmed values as this new profile", TEXT, "FILE"),
            *_OF_A_BENCHMARK,
        ),
        takes_command=True,
    ),
)

_SERVICE = (
    Operation(
        "install",
        "install, enable and start the systemd service",
        "cli.upkeep.install",
        "commands.install.Installation",
        "cli.upkeep.show_installation",
        {"install": "have the tuning applied at boot and to new devices, and watched for drift"},
        (_DESTDIR,),
    ),
    Operation(
        "uninstall",
        "stop and remove the systemd service; the tuning stays",
        "cli.upkeep.uninstall",
        "commands.install.Installation",
        "cli.upkeep.show_installation",
        {"uninstall": "remove the service; run `tuneprof off` first to remove the tuning too"},
        (_DESTDIR,),
    ),
    Operation(
        "boot",
        "apply the stored layers at boot; systemd runs this for you",
        "commands.boot.boot",
        _RESULT,
        _CHANGES,
        {"boot --root /tmp/db1": "do on a snapshot what a boot does, keeping whatever works"},
        (Option("--completed", "record that this boot has completed; systemd runs this too"),),
    ),
    Operation(
        "settle",
        "start or end temporary tuning that is due; systemd runs this",
        "commands.lifetimes.settle",
        _RESULT,
        _CHANGES,
        {"settle": "end what has run out while the daemon was down"},
        (
            Option("--starting", "start the layers that are bound to this service", TEXT, "UNIT"),
            Option("--stopped", "end them, unless it has started again", TEXT, "UNIT"),
        ),
    ),
    Operation(
        "kubernetes",
        "run a cluster's agent or controller; the Helm chart runs this",
        "kubernetes.main.run",
        "kubernetes.main.Stopped",
        "cli.running.show_nothing",
        {
            "kubernetes agent --node db1 --root /tmp/db1": "tune a snapshot in that node's place",
            "kubernetes controller": "roll the policies out to the nodes",
        },
        (
            Option("role", "agent or controller", TEXT, "ROLE", is_required=True),
            Option("--node", "the agent's node", TEXT, "NAME"),
            Option("--allow-scripts", "let the agent run a policy's scripts and ${f:exec}"),
            Option(
                "--interval", "time between the agent's checks (default: 1min)", SECONDS, "TIME"
            ),
            Option("--taint", "have the controller take this taint off tuned nodes", TEXT, "KEY"),
        ),
    ),
    Operation(
        "repair-journal",
        "recover from a damaged journal (tuneprof's record of changes)",
        "commands.repair_journal.repair_journal",
        "commands.repair_journal.Salvage",
        "cli.upkeep.show_salvage",
        {"repair-journal": "move the damaged file aside, and carry on from the copy of its state"},
    ),
)

_MIGRATING = (
    Operation(
        "migrate",
        "take this host over from TuneD, or preview that",
        "cli.upkeep.migrate",
        "tuned.adoption.Migration",
        "cli.upkeep.show_migration",
        {
            "migrate": "see what would differ from TuneD; nothing is written",
            "migrate --yes": "take the host over",
        },
        (
            Option("--yes", "stop TuneD, take over its profiles, and answer its clients"),
            Option("--undo", "hand the host back to TuneD"),
            _MESSAGE,
        ),
    ),
    Operation(
        "tuned-adm",
        "run a tuned-adm command; migrate installs this as tuned-adm",
        "cli.upkeep.misplaced_tuned_adm",
        "",
        "",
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
COMMANDS = {operation.name: operation for group in GROUPS.values() for operation in group}

# What `run` is to the command line. The API has the two as one context manager.
_LEASE = Operation(
    "lease",
    "tune the host for as long as the caller runs",
    "commands.lifetimes.lease",
    _RESULT,
    "",
    {},
    (_LEASED, _VAR, _OVERRULE, _MESSAGE),
    _writing("apply"),
)
_RELEASE = _LEASE._replace(
    name="release", help="end the caller's lease", function="commands.lifetimes.release", options=()
)
OPERATIONS = {**COMMANDS, "lease": _LEASE, "release": _RELEASE}
