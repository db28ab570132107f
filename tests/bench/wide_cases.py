"""What the wide benchmark asks of each operation. A case is spelt once, for every interface."""

import shlex
from typing import NamedTuple

from tests.bench.wide_hosts import DRIFTED
from tuneprof.cli.parser import parse
from tuneprof.daemon import bus_types
from tuneprof.operations.table import COMMANDS, OPERATIONS


class Case(NamedTuple):
    """In a line, LAYERS stands for the host's layers, and ROOT for its folder."""

    line: str
    exits: int = 0
    only_reads: bool = False
    before: tuple = ()  # commands that prepare the host; a line with `!` is a step of our own
    as_the_caller: tuple = ()  # calls on D-Bus that must come first, and from the same client

    @property
    def operation(self):
        return OPERATIONS[self.line.split()[0]]


def _reading(line, exits=0, before=()):
    return Case(line, exits, True, before)


_SWAPPINESS = "-- cat ROOT/proc/sys/vm/swappiness"
_METRIC = r"--metric '(\d+)' --seed 1"
VERIFY = _reading("verify", 1)
CASES = [
    _reading("list"),
    _reading("plan --add extra"),
    _reading("plan --off"),
    Case("apply LAYERS", before=("off --force",)),
    Case("apply --add extra"),
    Case("run extra -- true"),
    Case("lease extra"),
    Case("release", as_the_caller=("lease extra",)),
    _reading("status"),
    VERIFY,
    _reading("explain vm.swappiness"),
    _reading("history"),
    _reading("history vm.swappiness --limit 1"),
    Case("rollback --transaction", before=("apply --add extra",)),
    Case("rollback vm.swappiness"),
    Case("confirm", before=("apply --add extra --confirm-within 1h",)),
    Case("off --force"),
    Case("set sd*:readahead=512"),
    Case("unset sd*:readahead", before=("set sd*:readahead=512",)),
    Case("repair"),
    Case(f"accept {DRIFTED} -m why"),
    _reading("audit", 1),
    _reading("drift"),
    _reading("hugepages"),
    _reading("inventory"),
    _reading("export"),
    _reading("recommend"),
    _reading("show"),
    _reading("lint"),
    _reading("capture"),
    _reading("capture --from ROOT/etc/sysctl.d ROOT/etc/udev/rules.d ROOT/etc/tmpfiles.d"),
    _reading("diff layer0 layer0,extra"),
    _reading("diff ROOT ROOT"),
    Case("snapshot ROOT.out"),
    _reading("advise --load ROOT/samples.json"),
    Case(f"trial idea --runs 2 --warmups 0 {_METRIC} {_SWAPPINESS}", before=("repair",)),
    Case("bisect -- grep -qx 1 ROOT/proc/sys/vm/swappiness", before=("repair", "apply --add idea")),
    Case(f"optimize --try vm.swappiness=1,60 --max-runs 16 {_METRIC} {_SWAPPINESS}"),
    Case("install"),
    Case("uninstall", before=("install",)),
    Case("boot", before=("!reboot",)),
    Case("settle", before=("apply --add extra --for 2s", "!wait")),
    Case("repair-journal"),
    _reading("migrate"),
    Case("migrate --yes", before=("off --force",)),
    _reading("tuned-adm verify", before=("off --force", "migrate --yes")),
]
LEFT_OUT = {"kubernetes": "it needs a cluster, and BENCH=kubernetes measures it on one"}


def words_of(line, root, layers):
    return shlex.split(line.replace("LAYERS", " ".join(layers)).replace("ROOT", str(root)))


def keywords_of(words):
    """Gives the options of a command line as the API takes them."""
    if words[0] not in COMMANDS:  # A lease has the options of `run`.
        return keywords_of(["run", *words[1:], "--", "true"])
    operation, given = parse(words)
    values = ((option, getattr(given, option.dest)) for option in operation.options)
    return {o.name: int(value) if o.kind.bus == "u" else value for o, value in values if value}


def call_of(words):
    """Gives the method, the signature and the values with which D-Bus takes a command line."""
    operation, keywords = OPERATIONS[words[0]], keywords_of(words)
    method = next(
        method
        for method in operation.methods
        if keywords.keys() <= {*method.arguments, *bus_types.options_of(operation, method)}
    )
    empty = {o.name: {"s": "", "as": [], "u": 0}.get(o.kind.bus) for o in operation.options}
    values = [keywords.pop(name, empty[name]) for name in method.arguments]
    values += [keywords] * method.takes_options
    return method.name, bus_types.signature_of(operation, method), values
