"""Where tuneprof keeps its own files, as the tuned machine spells them."""

CONFIGURATION = "/etc/tuneprof"
CONFIG = f"{CONFIGURATION}/tuneprof.conf"
LOCAL_PROFILES = f"{CONFIGURATION}/profiles"
IRQBALANCE_OPTIONS = f"{CONFIGURATION}/irqbalance.env"
PACKAGED_PROFILES = "/usr/lib/tuneprof/profiles"

# These outlast a reboot.
STATE = "/var/lib/tuneprof"
JOURNAL = f"{STATE}/journal.db"
PUBLISHED = f"{STATE}/state.json"
PRIVATE_COPY = f"{STATE}/state-private.json"  # only while the published one leaves something out
LOCK = f"{STATE}/lock"
QUEUE = f"{STATE}/queue"  # whoever waits for the lock holds a shared one on this
MEASURING = f"{STATE}/measuring"  # a trial or search goes on only while this names it
SEARCH_CHECKPOINT = f"{STATE}/search.jsonl"
BOOTS = f"{STATE}/boots.json"
SPARE_INTENT = f"{STATE}/unfinished.json"  # the old values of the transaction that is under way
SPARE_UNDO = f"{STATE}/unconfirmed.json"  # what the revert of an unconfirmed apply needs
DRIFT_PUBLIC = f"{STATE}/drift.json"
DRIFT_PRIVATE = f"{STATE}/drift-private.json"
OBSERVED_WRITES = f"{STATE}/sightings"  # root's alone, since it holds command lines
WATCH_LOG = f"{STATE}/watch"  # when the daemon was watching
WATCH_ALIVE = f"{STATE}/watch-alive"  # when it last was
BOOT_ARGUMENTS = f"{STATE}/boot-arguments"  # a line for each value, the newest last
BOOT_PROBATION = f"{STATE}/boot-probation.json"  # only until a boot has tried new arguments
LOADED_MODULES = f"{STATE}/modules"  # a file for each, which holds the boot's id
SCRIPT_ENVIRONMENTS = f"{STATE}/scripts"
MIGRATION = f"{STATE}/migration.json"  # written first, so that `migrate --undo` always has it
TUNED_COPY = f"{STATE}/tuned"
AGENT_NOTES = f"{STATE}/kubernetes.json"  # root's alone, since errors may quote private layers
TUNED_SEEN = f"{STATE}/tuned-seen"

# These last for one boot.
RUNTIME = "/run/tuneprof"
BRIEF = f"{RUNTIME}/brief"  # what a command tells the daemon of its transaction
SEAL = f"{RUNTIME}/seal"  # the journal's serial; and its stamp and its copies', if they agree
REVERT_PLAN = f"{RUNTIME}/way-back"  # the deadline, a name for the text that follows, the entries
LEASES = f"{RUNTIME}/leases"  # a FIFO for each program that keeps a layer in force
LATENCY_WANTED = f"{RUNTIME}/latency"
TIMESTAMPS_WANTED = f"{RUNTIME}/timestamps"
FOLLOWED = f"{RUNTIME}/followed"  # regexes, one a line, for the new processes that matter
FIRST_PASS_AT = f"{RUNTIME}/first-pass"  # when the last one ended, on the monotonic clock
DEVICES_SEEN = f"{RUNTIME}/devices"  # those that the daemon last knew of, each with its inode
LOGGED = f"{RUNTIME}/logged"  # the last transaction that was sent to journald
DRIFT_LOOKED = f"{RUNTIME}/looked"  # the uptime at which all settings were last compared
STARTED_SCRIPTS = f"{RUNTIME}/scripts"  # a file for each
SCHEDULER_RULES = f"{RUNTIME}/scheduler.json"
THREAD_LEDGER = f"{RUNTIME}/threads.json"  # root's alone, since it holds command lines
SYSTEMD_CHANGES = f"{RUNTIME}/systemd-changes"
IRQBALANCE_BANS = f"{RUNTIME}/irqbalance.env"
GRUB_DRAFT = f"{RUNTIME}/grub.cfg"

# The daemon writes these.
WAKE = f"{RUNTIME}/daemon/wake"  # a FIFO that it holds open
STAND_IN = f"{RUNTIME}/daemon/stand-in"  # it exists while the Kubernetes agent is the daemon
WATCH_LACKS = f"{RUNTIME}/daemon/watch"
REVERT_PLAN_HELD = f"{RUNTIME}/daemon/way-back"  # the name of the plan that it holds
LATENCY_HELD = f"{RUNTIME}/daemon/latency"
TIMESTAMPS_HELD = f"{RUNTIME}/daemon/timestamps"
