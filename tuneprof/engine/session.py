"""Opens the journal for a writing command, and first settles what is left over from others."""

import contextlib
from collections.abc import Iterator

from tuneprof.engine.context import Context
from tuneprof.engine.transaction import Writer
from tuneprof.errors import DamagedJournalError, RefusedError
from tuneprof.journal import store


@contextlib.contextmanager
def writing(context: Context, reverts: bool = True, dry_run: bool = False) -> Iterator[Writer]:
    """Undoes a crashed transaction and, if `reverts`, one whose time to be confirmed has passed."""
    if dry_run:
        from tuneprof.engine.preview import Preview

        with contextlib.ExitStack() as closing:
            yield Preview(context, closing)
        return
    with store.writing(context.host) as journal:
        try:
            writer = Writer(context, journal)
        except (LookupError, ValueError, TypeError) as error:
            raise DamagedJournalError(journal.path, repr(error)) from error
        unconfirmed = writer.state.unconfirmed
        if reverts and unconfirmed and not unconfirmed.seconds_left(context.host.boot_id):
            from tuneprof.engine import undo

            reason, context.reason = context.reason, None  # it was given for what comes after
            context.on_revert(undo.revert_unconfirmed(writer))
            context.reason = reason
            context.live.clear()
        yield writer


def require_confirmed(writer: Writer) -> None:
    """One unconfirmed apply at a time, so that there is no doubt what a revert takes back."""
    if writer.state.unconfirmed:
        hint = "run `tuneprof confirm`, or `tuneprof confirm --no` to revert it"
        raise RefusedError("the last apply is waiting to be confirmed", hint)
