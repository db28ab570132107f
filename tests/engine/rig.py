"""The whole engine on knobs and a journal that live in memory."""

from tests.engine.knobs import goal, number
from tests.journal.rows import layer, state
from tuneprof.engine import transaction
from tuneprof.engine.context import Caller, Context, Reporter
from tuneprof.engine.planner import Scope
from tuneprof.engine.proposal import Request, propose
from tuneprof.engine.session import Session
from tuneprof.engine.wanted import in_force
from tuneprof.host import open_host
from tuneprof.journal.state import Override
from tuneprof.plugin import Plugin


def asking(**values):
    """Each setting on a line of its own, which is named after it."""
    return {
        id: Override(id, goal(None if value is None else str(value)), id)
        for id, value in values.items()
    }


def profile(name, kind="lasting", unit="", until=None, **values):
    """A stored layer. Its settings start on line 2."""
    text = "\n".join(["[sysctl]", *(f"{id} = {value}" for id, value in values.items())])
    return layer(name, kind, text, until, unit, lookups={name: [f"/{name}.conf"]})


def changes(result):
    return [(each.name, each.before, each.after, each.state) for each in result.changes]


def skipped(result):
    return [(each.name, each.status, each.note) for each in result.skipped]


class Listener(Reporter):
    def __init__(self):
        self.lines = []

    def applying(self, line):
        self.lines.append(line)


class InMemory(Plugin):
    """Takes the place of [sysctl]."""

    name, free_keys = "sysctl", "the rig's knobs"

    def wants(self, section, out):
        for key, entry in section.entries.items():
            out.want(self.rig[key], entry)

    def rivals(self):
        return self.rig.sysctl_d


class Rig:
    """Each knob that is named exists, and starts at 10."""

    def __init__(self, root, journal):
        self.root, self.journal, self.knobs, self.state = root, journal, {}, state()
        self.reporter, self.sysctl_d = Listener(), []
        self.put("/tuneprof-snapshot.json", '{"format": 1}')
        self.put("/proc/sys/kernel/random/boot_id", "boot-1")

    def path(self, name):
        return self.root / name.lstrip("/")

    def put(self, name, text):
        self.path(name).parent.mkdir(parents=True, exist_ok=True)
        self.path(name).write_text(text)

    def __getitem__(self, id):
        return self.knobs.setdefault(id, number(id, is_contained=True))

    def knob(self, id, **traits):
        vars(self[id]).update(traits)
        return self[id]

    def after_write(self, id, react):
        """Has `react` called with each value that the knob takes."""
        plain = self[id].write
        self[id].write = lambda value: (plain(value), react(value))

    def values(self, ids):
        return [self[id].value for id in ids]

    def context(self):
        context = Context(open_host(str(self.root)), Caller("ann", command="typed"), self.reporter)
        context.registry.knob = lambda id, name="": self[id]
        plugin = context.registry.loaded["sysctl"] = InMemory(context.host, context.registry)
        plugin.rig = self
        return context

    def session(self, is_preview=False):
        return Session(self.context(), self.state, lambda: self.journal, is_preview)

    def do(self, command, *arguments, **options):
        session = self.session()
        result = command(session, *arguments, **options)
        self.state = session.state
        return result

    def proposal(self, context, overrides, verb="set", scope=None, target=None, **request):
        wanted = in_force(context, self.state._replace(overrides=overrides, **target or {}))
        return propose(context, Request(verb, verb, **request), wanted, scope or Scope())

    def change(self, overrides, *arguments, **options):
        def command(session):
            proposal = self.proposal(session.context, overrides, *arguments, **options)
            return transaction.carry_out(session, proposal)

        return self.do(command)

    def apply(self, *layers, verb="apply", **options):
        return self.change(self.state.overrides, verb, target=dict(layers=layers), **options)

    def set(self, **values):
        return self.change({**self.state.overrides, **asking(**values)}, scope=Scope(values))
