"""Adds a layer whose text comes from a program, such as the Kubernetes agent."""

from __future__ import annotations

from collections.abc import Callable, Collection

from tuneprof.engine.context import Context, require_whole
from tuneprof.engine.loading import Loaded
from tuneprof.engine.wanted import Wanted
from tuneprof.errors import Problem, ProfileError
from tuneprof.journal.state import State
from tuneprof.plugin import Want
from tuneprof.profile import text
from tuneprof.profile.layer import LASTING, Layer, unread
from tuneprof.profile.library import Library
from tuneprof.profile.model import Findings
from tuneprof.profile.stack import load_stack
from tuneprof.tuples import NamedTuple


class OwnedLayer(NamedTuple):
    """A layer that a program adds or replaces by giving its text, since it has no file."""

    name: str
    owner: str
    text: str
    source: str  # stands for the file in messages
    beneath: Collection[str] = ()  # the owned layers that are to beat it
    why_not_run: str = "it may run no programs"  # empty if it may run those of its ${f:exec}
    refusal: Callable[[Want], str] = lambda want: ""  # why its owner cannot keep that setting


def loaded(context: Context, new: OwnedLayer, state: State) -> Loaded:
    """The other layers keep their stored text. What the new one includes is read from the disk."""
    require_whole(state)
    others = [layer for layer in state.all_layers if layer.names != [new.name]]
    lasting = (layer for layer in others if layer.lifetime.kind == LASTING)
    place = sum(layer.names[0] not in new.beneath for layer in lasting)
    texts: dict[str, str | None] = {new.source: text.decode(new.text.encode(), new.source)}
    given = Layer([new.name], {}, {new.name: [new.source]}, texts, {})
    library = context.disk(not new.why_not_run, [given], unread([new.name]))
    libraries = [*map(Library, others[:place]), library, *map(Library, others[place:])]
    findings = Findings()
    stack = load_stack(libraries, context.host, findings, context.caller.variables, [new.name])
    # This comes last, since no variable reaches a layer that has an owner.
    library.layer = library.layer._replace(owner=new.owner)
    return Loaded(stack, findings)


def require_keepable(new: OwnedLayer, wanted: Wanted) -> None:
    """Refuses each line that the layer's owner may not run, or could not keep in force."""
    fresh = wanted.stack.fresh if wanted.stack else set()
    not_run = new.why_not_run or "its value is not known"
    problems = [w._replace(hint=not_run) for w in wanted.warnings if w.code == "not-run"]
    for want in (want for want in wanted.layered if want.layer in fresh):
        if why := not_run if want.status == "unknown" else new.refusal(want):
            problems.append(Problem(want.source, f"{want.knob.name}: {why}"))
    if problems:
        raise ProfileError(*problems)
