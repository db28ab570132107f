"""migrate."""

from types import SimpleNamespace

from tuneprof.cli import show_changes
from tuneprof.cli.folding import count
from tuneprof.cli.terminal import Printer, Terminal
from tuneprof.engine.context import Context
from tuneprof.host import other_tuner
from tuneprof.tuned import adoption
from tuneprof.tuned import migrate as moving
from tuneprof.tuned.adoption import Migration


def migrate(context: Context, given: SimpleNamespace) -> tuple[Migration, Printer]:
    def show(terminal: Terminal, found: Migration) -> None:
        terminal.warn(found.warnings)
        show_changes.change_table(terminal, found.changes)
        show_changes.shortfalls(terminal, found.skipped, found.failures)
        layers = f"{' '.join(found.profiles) or 'no profile'} ({found.mode} mode)"
        program = show_changes.program_of(given)
        basis = (
            "TuneD has left"
            if other_tuner.is_tuning(context.host)
            else "is live; TuneD is not running"
        )
        closing = {
            "previewed": f"TuneD has {layers}. {count(len(found.changes), 'setting')} would differ"
            f" from what {basis}. Nothing was written. To go ahead: {program} migrate --yes",
            "migrated": f"Took over {layers} from TuneD. To undo: {program} migrate --undo",
            "undone": f"Handed back to TuneD, with {layers}.",
        }
        terminal.line(closing[found.outcome], "bold")

    action = moving.undo if given.undo else moving.migrate if given.yes else adoption.preview
    return action(context), show
