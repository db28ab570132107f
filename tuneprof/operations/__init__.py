"""What tuneprof can be asked to do. The command line, the API and D-Bus are made from `table`.

Nothing here imports the engine until an operation is performed, so the daemon stays small.
"""

from __future__ import annotations

from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any

from tuneprof.errors import FAILURE_CODES, TuneprofError
from tuneprof.operations.options import Option
from tuneprof.tuples import NamedTuple

if TYPE_CHECKING:
    from tuneprof.engine.context import Caller, Context, Reporter
    from tuneprof.engine.results import Result
    from tuneprof.host import Host


class Method(NamedTuple):
    """On D-Bus."""

    name: str
    arguments: tuple[str, ...] = ()  # the options that it takes by position
    takes_options: bool = True  # the others, as a{sv}
    answers: bool = True


class Access(NamedTuple):
    """Who may call an operation on D-Bus, beside root. With neither field set, nobody may."""

    action: str = ""  # those whom polkit allows this
    screen: str = ""  # anyone; this function takes out of the result what is root's alone
    writes: bool = False
    methods: tuple[Method, ...] = ()  # by default one, with the operation's name


class Operation(NamedTuple):
    """Code is named by its path below this package, and is imported when it is needed."""

    name: str
    help: str  # short enough for one line of `tuneprof --help`
    function: str  # takes a Context, and the options that were given as keywords
    result: str
    printer: str  # takes a Terminal, the result and the command line's arguments
    examples: dict[str, str]  # the words after `tuneprof`, and what they do
    options: tuple[Option, ...] = ()
    access: Access | None = None  # without it, only the command line has the operation
    takes_command: bool = False  # a program to run, after `--`
    outputs: str = ""  # for the command line: writes other outputs, and returns the result

    @property
    def methods(self) -> tuple[Method, ...]:
        if self.access is None or not (self.access.action or self.access.screen):
            return ()
        by_position = tuple(option.name for option in self.options if option.is_positional)
        return self.access.methods or (Method(self.name.title(), by_position),)


class ChangeError(TuneprofError):
    """A change failed. `exit_code` is 3 if all was put back, and 4 if `result` is partly done."""

    code = "failed"

    def __init__(self, result: Result) -> None:
        super().__init__(result.failure_text())
        self.result = result
        self.exit_code, self.code = result.exit_code, FAILURE_CODES[result.exit_code]


def resolve(path: str) -> Any:
    module, _, name = path.rpartition(".")
    return getattr(import_module(f"tuneprof.{module}"), name)


def prepare(
    operation: Operation,
    given: Mapping[str, object],
    host: Host,
    caller: Caller | None = None,
    reporter: Reporter | None = None,
) -> tuple[Context, dict[str, Any]]:
    """Reads the options that were given, into a context and the function's arguments."""
    from tuneprof.engine.context import Caller, Context

    arguments: dict[str, Any] = {
        option.name: option.kind.read(given[option.name], option.flag, host)
        for option in operation.options
        if given.get(option.name) is not None and not option.is_for_output
    }
    of_caller = ("variables", "message", "profile_dirs")
    own = {name: arguments.pop(name) for name in of_caller if name in arguments}
    own["command"] = _as_words(operation, arguments)
    context = Context(host, (caller or Caller())._replace(**own), reporter)
    pending = "commands.hugepages.findings.pending"
    context.check_services = lambda wanted: resolve(pending)(context, wanted)
    return context, arguments


def _as_words(operation: Operation, arguments: Mapping[str, Any]) -> str:
    """Spells a request as a command line, without the options that may hold a secret."""
    words = [operation.name]
    for option in operation.options:
        value = arguments.get(option.name)
        if value and option.is_on_the_bus:
            words += [] if option.is_positional else [option.flag]
            words += (
                [] if value is True else map(str, value if isinstance(value, list) else [value])
            )
    return " ".join(words)


def require_success(operation: Operation, result: Any) -> None:
    """A change that fails is an error. Drift, or a fault in a plan, is a result."""
    if operation.access and operation.access.writes and result.exit_code:
        raise ChangeError(result)
