"""A command's hold on the journal: the state that it works from, and the ways to replace that."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import cached_property

from tuneprof import paths
from tuneprof.engine import audit_trail, intents
from tuneprof.engine.context import Context
from tuneprof.engine.results import Recovery, Result
from tuneprof.engine.steps import Step
from tuneprof.engine.timed_revert import disarm
from tuneprof.errors import Problem, RefusedError, Source, reason_of
from tuneprof.host import revert_plan
from tuneprof.host.daemon_link import PUBLISHED
from tuneprof.journal import spare, store
from tuneprof.journal.database import Journal
from tuneprof.journal.history import TransactionKind
from tuneprof.journal.state import Reason, State, Unfinished
from tuneprof.journal.timeline import Timeline


class Session:
    def __init__(
        self,
        context: Context,
        state: State,
        open_journal: Callable[[], Journal],
        is_preview: bool = False,
    ) -> None:
        self.context, self.state, self.is_preview = context, state, is_preview
        self._open_journal = open_journal
        # It is set once the leftovers of other commands are settled, since it is not about them.
        self.reason: Reason | None = None
        self.recovered: Recovery | None = None  # of a crashed transaction
        self.reverted: Result | None = None  # of an apply that was not confirmed in time
        self.ended: Result | None = None  # of temporary tuning that had lapsed
        self._running: Unfinished | None = None  # as other commands see it
        self._kind: TransactionKind = "apply"  # of that one

    @cached_property
    def journal(self) -> Journal:
        """A preview's is a copy, which only root can make, and most previews need none."""
        return self._open_journal()

    def timeline(self) -> Timeline:
        """Gives the audit's periods as they are now, to be changed for one commit."""
        return Timeline(self.journal, self.context.host.boot_id)

    def note_command(self, kind: str, number: int | None = None) -> None:
        """Puts a command on the timeline that has changed the state without a transaction."""
        timeline, reason = self.timeline(), self.reason.text if self.reason else ""
        audit_trail.begin_command(timeline, self.context, kind, kind, reason, number)
        audit_trail.end_command(timeline, "done", [])
        audit_trail.note_fallback(timeline, self.state)
        timeline.save()

    def require_confirmed(self) -> None:
        """One unconfirmed apply at a time, so that there is no doubt what a revert takes back."""
        if self.state.unconfirmed:
            hint = "run `tuneprof confirm`, or `tuneprof confirm --no` to revert it"
            raise RefusedError("the last apply is waiting to be confirmed", hint)

    def begin(
        self,
        kind: TransactionKind,
        command: str,
        steps: Sequence[Step],
        timeline: Timeline | None = None,
    ) -> int:
        """Commits the intent, and returns the transaction's number.

        A caller who gives the `timeline` can resume it for the outcome.
        """
        intent, user = intents.of_steps(self.context.host, steps), self.context.caller.name
        reason = self.reason.text if self.reason else ""
        self._kind = kind
        timeline, journal = timeline or self.timeline(), self.journal
        number = journal.next_number()
        audit_trail.begin_command(timeline, self.context, kind, command, reason, number)
        boot_id = self.state.boot_id
        begun = journal.begin(kind, command, user, boot_id, intent, reason, timeline.changed)
        self._announce(begun, steps, intent)
        return begun.transaction

    def intend(
        self, transaction: int, steps: Sequence[Step], undoing: Collection[str] = ()
    ) -> None:
        """Replaces the intent of a transaction that has begun."""
        intent = intents.of_steps(self.context.host, steps, undoing)
        self.journal.amend(transaction, intent)
        if self._running:
            self._announce(self._running, steps, intent)

    def _announce(self, running: Unfinished, steps: Sequence[Step], intent: object) -> None:
        """Leaves a spare copy of the intent, and tells `verify` which writes are not drift."""
        context, state = self.context, self.state
        body = {"serial": state.serial, "boot_id": state.boot_id, "intent": intent}
        body |= {"kind": self._kind, "command": running.command, "user": context.caller.name}
        # After a power cut only files are left to put back.
        spare.write(context.host, paths.SPARE_INTENT, body, any(s.knob.persistent for s in steps))
        settings = dict.fromkeys([*running.settings, *(step.knob.id for step in steps)])
        running = running._replace(settings=tuple(settings))
        if running != self._running:
            self._running = running
            self.publish(state._replace(unfinished=running))

    def confirm(self, reason: str) -> bool:
        """Keeps the unconfirmed apply. Returns False if the deadline came first."""
        host, waiting = self.context.host, self.state
        is_armed = host.exists(revert_plan.PATH)
        if not (waiting.unconfirmed and waiting.unconfirmed.seconds_left(host.boot_id)):
            return False
        number = waiting.unconfirmed.transaction
        self.state = waiting._replace(unconfirmed=None, serial=waiting.serial + 1)
        # The deadline stays armed until this is on disk.
        self.journal.save(self.state, (number, reason) if number and reason else None)
        if is_armed and not disarm(host):  # the daemon has put the old values back meanwhile
            self.save(waiting)
            return False
        self.publish(self.state)
        return True

    def save(self, state: State, before_publishing: Callable[[State], None] | None = None) -> None:
        """Records a change of state that writes no setting."""
        state = state._replace(serial=self.state.serial)
        if state != self.state:
            state = state._replace(serial=state.serial + 1)
            self.journal.save(state)
        if before_publishing:
            before_publishing(state)
        self.publish(state)
        self.state = state

    def publish(self, state: State) -> None:
        """Lets other users and the daemon see the state, and drops the copies that it outdates."""
        host = self.context.host
        if not (state.unconfirmed or state.unfinished):
            disarm(host)
        try:
            store.publish(host, state)
        except (OSError, MemoryError) as error:
            message = f"other users will see an old status: {reason_of(error)}"
            self.context.findings.warn(Problem(Source(PUBLISHED), message))
            return
        if not state.unfinished:
            spare.remove(host, paths.SPARE_INTENT)
            if not state.unconfirmed:
                spare.remove(host, paths.SPARE_UNDO)
