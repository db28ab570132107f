"""Performs an operation, and prints its result."""

from __future__ import annotations

import shlex
from argparse import Namespace
from collections.abc import Sequence

from tuneprof.cli.rows import count, shortfalls
from tuneprof.cli.terminal import Terminal, error_json
from tuneprof.engine.context import Reporter
from tuneprof.engine.results import Recovery, Result
from tuneprof.host import open_host
from tuneprof.operations import ChangeError, Operation, prepare, resolve
from tuneprof.profile.library import short

_UNMET = ("dormant", "final", "refused", "error")


def run(operation: Operation, given: Namespace, terminal: Terminal) -> int:
    if given.root is not None:
        terminal.program = f"tuneprof --root {shlex.quote(given.root)}"
    host = open_host(given.root)
    host.progress = terminal.progress
    options = {option.name: getattr(given, option.dest) for option in operation.options}
    context, arguments = prepare(operation, options, host, reporter=_Messages(terminal))
    if operation.takes_command:
        arguments["command"] = given.command
    result = resolve(operation.function)(context, **arguments)
    if operation.outputs:
        result = resolve(operation.outputs)(context, result, given)
    exit_code: int = getattr(result, "exit_code", 0)
    if terminal.as_json:
        fields = {"exit_code": exit_code, **result._asdict()}
        if exit_code and isinstance(result, Result):
            fields["error"] = error_json(ChangeError(result))
        terminal.json(operation.name, fields)
        return exit_code
    own_code = resolve(operation.printer)(terminal, result, given)
    return exit_code if own_code is None else int(own_code)


class _Messages(Reporter):
    def __init__(self, terminal: Terminal) -> None:
        self._terminal = terminal
        self.can_ask, self.prints_text = terminal.can_ask(), not terminal.as_json

    def ask(self, reasons: Sequence[str]) -> bool:
        return self._terminal.ask(reasons)

    def recovered(self, recovery: Recovery) -> None:
        put_back = sum(change.state == "reverted" for change in recovery.changes)
        subject = f"transaction {recovery.transaction} ({recovery.command})"
        lines = [f"{subject} was unfinished; put back {count(put_back, 'setting')}"]
        lines += (
            f"{change.name} was {change.before_text}: {change.note}"
            for change in recovery.changes
            if change.state != "reverted"
        )
        self._terminal.message("recovered", "\n".join(lines))

    def reverted(self) -> None:
        self._terminal.message("reverted", "an apply was not confirmed in time")

    def fell_short(self, ending: Result) -> None:
        shortfalls(
            self._terminal, [s for s in ending.skipped if s.status in _UNMET], ending.failures
        )

    def applying(self, line: str) -> None:
        self._terminal.message("applying", short(line), "dim")

    def note(self, text: str) -> None:
        self._terminal.message("note", text, "dim")
