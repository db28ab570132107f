"""What the promises mean for a few knobs. It shares no code with the engine."""

from tests.fakehost import THP
from tests.fakekernel import CONNTRACK

LATE, MTU, MODULE = "sdb:readahead", "NIC:mtu", "nf_conntrack:parameters"
POOLS = ("node0:hugepages-2M", "node1:hugepages-2M")
_POOL = "/sys/devices/system/node/node{}/hugepages/hugepages-2048kB/nr_hugepages"
# By name: its file, its lines in a profile, and its values, of which a boot gives the first.
KNOBS = {
    "vm.swappiness": ("vm.swappiness", "[sysctl]\nvm.swappiness", ["60", "1", "10"]),
    "vm.dirty_bytes": ("vm.dirty_bytes", "[vm]\ndirty_bytes", ["20%", "1048576", "5%"]),
    "transparent_hugepages": (
        f"{THP}/enabled",
        "[vm]\ntransparent_hugepages",
        ["always", "never", "madvise"],
    ),
    "sda:elevator": (
        "/sys/block/sda/queue/scheduler",
        "[disk.a]\ndevices = sda\nelevator",
        ["none", "mq-deadline"],
    ),
    LATE: (
        "/sys/block/sdb/queue/read_ahead_kb",
        "[disk.b]\ndevices = sd[b]\nreadahead",
        ["128", "16", "64"],
    ),
    POOLS[0]: (_POOL.format(0), "[hugepages]\nnode0", ["0", "9"]),
    POOLS[1]: (_POOL.format(1), "[hugepages]\nnode1", ["0", "9"]),
    MTU: ("/sys/class/net/NIC/mtu", "[net]\nmtu", ["1500", "9000", "4000"]),
    MODULE: ("", "[modules]\nnf_conntrack", ["unset", "+r"]),
    CONNTRACK: (CONNTRACK, f"[sysctl]\n{CONNTRACK}", ["65536", "1000000"]),
}


class Model:
    def __init__(self):
        self.live = {name: KNOBS[name][2][0] for name in KNOBS if name not in (LATE, CONNTRACK)}
        self.stack, self.overrides = {}, {}  # the stack has each layer's values, lowest first
        self.original, self.wanted = {}, {}  # of the knobs that are managed
        self.standing = []  # (a knob, what was wanted before its change)

    @property
    def layers(self):
        return {name: value for layer in self.stack.values() for name, value in layer.items()}

    def want(self, name):
        return (self.layers | self.overrides).get(name)

    def retargeted(self):
        return [name for name in self.live if self.want(name) != self.wanted.get(name)]

    def drifted(self):
        return [name for name in self.live if self.want(name) not in (None, self.live[name])]

    def settle(self, names, is_change=False):
        """Returns the knobs that had to be written."""
        written, names = [], list(names)
        for name in names:  # grows, if the module is loaded
            if name not in self.live:
                continue
            before, previous, want = self.live[name], self.wanted.pop(name, None), self.want(name)
            if want is not None:
                self.original.setdefault(name, before)
                self.live[name] = self.wanted[name] = want
            elif previous is not None:
                original = self.original.pop(name)
                self.live[name] = original if before == previous else before
            if self.live[name] != before:
                written.append(name)
                if is_change and want != previous:
                    self.standing.append((name, previous))
                if name == MODULE and want:
                    self.live[CONNTRACK] = "65536"
                    names.append(CONNTRACK)
                elif name == MODULE:
                    self.vanish(CONNTRACK)
        return written

    def forget(self, name):
        self.original.pop(name, None)
        self.wanted.pop(name, None)

    def vanish(self, name):
        del self.live[name]
        self.forget(name)
