"""advise and trial, and the --html of verify."""

import random
import shlex
from importlib.util import find_spec
from types import SimpleNamespace

from tuneprof import units
from tuneprof.cli.folding import count, short
from tuneprof.cli.numbers import whole_number
from tuneprof.cli.show_changes import change_table, program_of, shortfalls
from tuneprof.cli.terminal import Printer, Terminal
from tuneprof.engine.context import Context
from tuneprof.engine.results import Verification
from tuneprof.errors import UsageError
from tuneprof.measure import diagnosis as advising
from tuneprof.measure import sampling, statistics
from tuneprof.measure import trial as trying
from tuneprof.measure.benchmark import Benchmark
from tuneprof.profile import writing
from tuneprof.report import wording


def _check_outputs(given: SimpleNamespace) -> None:
    """Before the work, which may take hours."""
    for option in ("write", "save", "html"):
        if path := getattr(given, option, None):
            writing.require_writable(path, may_replace=option != "write")
    if given.html and find_spec("matplotlib") is None:
        raise UsageError("--html needs matplotlib", "install python3-matplotlib, or tuneprof[html]")


def _seconds(text: str, option: str, context: Context) -> float:
    if (seconds := units.seconds(text, context.host)) <= 0:
        raise UsageError(f"{option} must be above 0")
    return seconds


def verification_page(context: Context, given: SimpleNamespace, found: Verification) -> None:
    _check_outputs(given)
    from tuneprof.report import pages

    writing.save(given.html, pages.verification(found, context.host.uname[1]))


def advise(context: Context, given: SimpleNamespace) -> tuple[advising.Advice, Printer]:
    _check_outputs(given)
    if given.load:
        recording = sampling.load(given.load)
    elif context.host.root is not None:
        raise UsageError(
            "a snapshot has no load to sample", "use `advise --save` on the host, and --load here"
        )
    else:
        recording = sampling.record(
            context.host, _seconds(given.seconds or "10", "--seconds", context)
        )
    if given.save:
        writing.save(given.save, sampling.to_json(recording))
    try:
        found = advising.advise(recording)
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        if not given.load:
            raise
        raise sampling.not_samples(given.load, error) from error
    if given.write:
        writing.save(given.write, advising.as_layer(found))
    if given.html:
        from tuneprof.report import pages

        writing.save(given.html, pages.advice(found, recording))
    return found, lambda terminal, advice: _show_advice(terminal, advice, given)


def _show_advice(terminal: Terminal, found: advising.Advice, given: SimpleNamespace) -> None:
    terminal.line(f"Over {found.seconds:.0f} s: {wording.figures(found.figures)}.")
    if found.disks:
        rows = [wording.DISK_HEADER, *map(wording.disk_row, found.disks[:10])]
        terminal.table(rows, ["dim", *[""] * (len(rows) - 1)])
    for each in found.findings:
        terminal.line()
        terminal.line(f"{each.resource}: {each.summary}", "yellow" if each.weight else "")
        terminal.line(f"  Evidence: {wording.figures(each.evidence)}.")
        terminal.line(f"  {each.advice}")
        for suggestion in each.suggestions:
            terminal.line(f"  Try: {wording.suggestion(suggestion)}")
    if not any(each.suggestions for each in found.findings):
        next_step = ""
    elif given.write:
        layer = shlex.quote(given.write if "/" in given.write else f"./{given.write}")
        next_step = f" To measure them: tuneprof trial {layer} -- COMMAND"
    else:
        next_step = " --write FILE saves the suggestions as a layer."
    terminal.line()
    terminal.line(f"{wording.bottleneck(found)}.{next_step}", "bold")


def trial(context: Context, given: SimpleNamespace) -> tuple[trying.Trial, Printer]:
    if not (given.names and given.command):
        raise UsageError(
            "a trial needs layers and a benchmark", "write `tuneprof trial NAME -- COMMAND`"
        )
    if given.higher_is_better and given.metric is None:
        raise UsageError("--higher-is-better needs --metric: less wall time is always better")
    _check_outputs(given)
    try:
        prepare = shlex.split(given.prepare or "")
    except ValueError as error:
        raise UsageError(f"--prepare: {error}") from error
    timeout = _seconds(given.timeout or "10min", "--timeout", context)
    benchmark = Benchmark(
        given.command, prepare, given.metric, given.higher_is_better, timeout, given.user
    )
    design = trying.Design(
        whole_number(given.runs, "--runs", statistics.DEFAULT_RUNS),
        whole_number(given.warmups, "--warmups", 1),
        given.together,
        given.keep,
        whole_number(given.seed, "--seed", random.randrange(10**6)),
        given.force,
    )
    if not (2 <= design.runs <= 10_000 and design.warmups <= 10_000):
        raise UsageError("--runs takes 2 to 10,000, and --warmups up to 10,000")
    found = trying.trial(context, given.names, benchmark, design)
    if given.write:
        writing.save(given.write, found.winners)
    if given.html:
        from tuneprof.report import pages

        writing.save(given.html, pages.trial(found, context.host.uname[1]))
    return found, lambda terminal, result: _show_trial(terminal, result, given)


def _show_trial(terminal: Terminal, found: trying.Trial, given: SimpleNamespace) -> None:
    terminal.warn(found.warnings)
    shortfalls(terminal, found.skipped, found.failures)
    rows = [
        [each.upper() for each in wording.TRIAL_HEADER],
        ["", "baseline", "", "", f"{found.baseline:.4g}", ""],
    ]
    rows += [[*row[:-1], short(row[-1])] for row in map(wording.trial_row, found.results)]
    colours = [{"better": "green", "worse": "red"}.get(each.verdict, "") for each in found.results]
    terminal.table(rows, ["dim", "", *colours])
    change_table(terminal, found.changes)
    ending = "The host is as it was."
    if any(each.kept for each in found.results):
        kept = count(len(found.changes), "setting")
        ending = (
            f"Kept {kept}. To undo: {program_of(given)} rollback --transaction {found.transaction}"
        )
    elif found.failures:
        ending = f"The winners could not be kept. See: {program_of(given)} status"
    terminal.line(f"{wording.trial_verdict(found)}. {ending}", "bold")
