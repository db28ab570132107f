"""A transaction whose writes are all taken back: for as long as it lasts, recovery undoes them."""

import contextlib
from collections.abc import Iterator, Sequence

from tuneprof.engine import abort, records, reporting
from tuneprof.engine.executor import Outcome, attempted, execute
from tuneprof.engine.session import Session
from tuneprof.engine.steps import Step
from tuneprof.errors import EXIT_PARTIAL, EXIT_PUT_BACK, FAILURE_CODES, TuneprofError
from tuneprof.journal.history import AUTOMATIC, Change, TransactionState
from tuneprof.journal.state import Failure


class WriteError(TuneprofError):
    def __init__(self, failures: Sequence[Failure], exit_code: int) -> None:
        lines = (
            ": ".join(filter(None, (each.source, each.name, each.reason))) for each in failures
        )
        super().__init__(
            "\n".join(lines),
            "the host is as it was" if exit_code == EXIT_PUT_BACK else "see `tuneprof status`",
        )
        self.exit_code, self.code = exit_code, FAILURE_CODES[exit_code]


class TemporaryTransaction:
    def __init__(self, session: Session, command: str) -> None:
        self._session, self._command = session, command
        self._changes: dict[str, Change] = {}
        self._stuck: dict[str, Outcome] = {}

    def __enter__(self) -> "TemporaryTransaction":
        self._transaction = self._session.begin("measure", self._command, ())
        return self

    @contextlib.contextmanager
    def applied(self, steps: Sequence[Step]) -> Iterator[None]:
        # Also for no steps, so that every run starts just after the same work by the disk.
        ids = [step.knob.id for step in steps if not step.is_effect]
        self._session.intend(self._transaction, steps, ids)
        outcomes: dict[str, Outcome] = {}
        try:
            execute(steps, keep_going=False, into=outcomes)
            made = reporting.executed(reporting.planned(steps, {}, AUTOMATIC), outcomes)
            self._changes |= {change.setting: change for change in made}
            missed = [
                Failure(c.setting, c.name, c.note, c.source) for c in made if c.state != "applied"
            ]
            if missed:
                raise WriteError(missed, EXIT_PUT_BACK)
            yield
        finally:
            back = abort.put_back(self._session.context, steps, attempted(outcomes))
            self._stuck = records.stuck(back)
            if self._stuck:
                raise WriteError(abort.not_back(back), EXIT_PARTIAL)

    def __exit__(self, kind: object, error: object, trace: object) -> None:
        changes = reporting.reverted(list(self._changes.values()), self._stuck)
        outcome: TransactionState = "partial" if self._stuck else "failed" if error else "done"
        abort.close(self._session, self._transaction, outcome, changes, self._stuck)
