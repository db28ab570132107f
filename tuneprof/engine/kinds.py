"""What each kind of transaction means for the layers, and for the commands that come after it."""

from tuneprof.journal.history import TransactionKind
from tuneprof.tuples import NamedTuple


class Traits(NamedTuple):
    is_asked_for: bool = False  # a person chose its values, so a bare rollback never passes over it
    is_rollback: bool = False
    chooses_layers: bool = False  # what fails in it stays out for good, and not only for this boot
    may_take_away: bool = False  # a layer or an override, without bringing another
    ends_fallback: bool = False  # it says which layers are meant, so the notice of one goes
    runs_while_unconfirmed: bool = False  # and leaves that apply waiting
    meets_drift: bool = True  # if not, a value that it finds may be a new device's, or a revert's


_CHOOSING = Traits(is_asked_for=True, chooses_layers=True, may_take_away=True, ends_fallback=True)
_ROLLBACK = Traits(is_rollback=True, ends_fallback=True)
_UNASKED = Traits(runs_while_unconfirmed=True)
KINDS: dict[TransactionKind, Traits] = {
    "apply": _CHOOSING,
    "restack": _CHOOSING,
    "set": Traits(is_asked_for=True),
    "unset": Traits(is_asked_for=True, may_take_away=True),
    "accept": Traits(is_asked_for=True),
    "keep": Traits(is_asked_for=True),
    "repair": Traits(is_asked_for=True, runs_while_unconfirmed=True),
    "off": Traits(is_asked_for=True, ends_fallback=True),
    "rollback": _ROLLBACK,
    "undo": _ROLLBACK,
    "return": _ROLLBACK._replace(is_asked_for=True),
    "bind": Traits(is_asked_for=True, may_take_away=True),
    "stage": Traits(is_asked_for=True),
    "begin": _UNASKED,
    "start": _UNASKED,
    "end": _UNASKED,
    "revert": Traits(meets_drift=False),
    "fallback": Traits(meets_drift=False),
    "measure": Traits(),
    "boot": _UNASKED._replace(meets_drift=False),
    "hotplug": _UNASKED._replace(meets_drift=False),
    "auto-repair": _UNASKED,
}
