"""trial, bisect and optimize: their flags, and how their results are printed."""

from __future__ import annotations

import os
import random
import re
import shlex
from argparse import Namespace
from collections.abc import Sequence

from tuneprof.cli.advising import check_outputs, seconds_of
from tuneprof.cli.rows import change_table, count, shortfalls
from tuneprof.cli.terminal import Terminal
from tuneprof.commands import access
from tuneprof.commands.health import health_of
from tuneprof.engine.context import Context
from tuneprof.errors import RefusedError, UsageError, quoted, reason_of
from tuneprof.measure.search import bisect as bisecting
from tuneprof.measure.search import checkpoint, optimizer, statistics
from tuneprof.measure.search import optimize as optimizing
from tuneprof.measure.search import trial as trying
from tuneprof.measure.search.benchmark import Benchmark
from tuneprof.measure.search.service import Service
from tuneprof.measure.search.session import Setup
from tuneprof.operations.options import count as read_count
from tuneprof.operations.table import OPERATIONS
from tuneprof.profile import writing
from tuneprof.profile.library import short
from tuneprof.report import wording

_MOST_RUNS = 10_000
_VERDICT_COLOURS = {"better": "green", "worse": "red"}
# These flags define a search. The others may differ when it is resumed.
_SEARCH_FLAGS = """try preset require max_runs max_time metric higher_is_better prepare timeout user
    seed restart check check_timeout force command""".split()
_OUTPUT_FLAGS = ("keep", "write", "html")


def _given(operation: str, options: dict[str, object]) -> Namespace:
    """Collect the flags. They stay text, since a resumed search compares them with saved ones."""
    absent = dict.fromkeys(option.name for option in OPERATIONS[operation].options)
    return Namespace(**absent | options)


def _number(text: str | None, flag: str, default: int) -> int:
    return default if text is None else read_count(text, flag)


def _setup(context: Context, given: Namespace, required: Sequence[str] = ()) -> Setup:
    if given.higher_is_better and given.metric is None:
        raise UsageError("--higher-is-better needs --metric: less wall time is always better")
    check_outputs(given.write, given.html)
    try:
        prepare = shlex.split(given.prepare or "")
    except ValueError as error:
        raise UsageError(f"--prepare: {error}") from error
    timeout = seconds_of(given.timeout or "10min", "--timeout", context)
    benchmark = Benchmark(
        given.command, prepare, given.metric, given.higher_is_better, timeout, given.user, required
    )
    return Setup(benchmark, _service(context, given), given.force)


def _service(context: Context, given: Namespace) -> Service | None:
    has_check = given.check is not None or given.check_timeout is not None
    if given.restart is None and has_check:
        raise UsageError("--check says when a service is ready, so it needs --restart")
    timeout = given.check_timeout and seconds_of(given.check_timeout, "--check-timeout", context)
    health = health_of(given.check, timeout, False, None) if has_check else None
    return None if given.restart is None else Service(given.restart, health)


def _seed(given: Namespace) -> int:
    return _number(given.seed, "--seed", random.randrange(10**6))


def _max_runs(given: Namespace, least: int) -> int | None:
    runs = None if given.max_runs is None else read_count(given.max_runs, "--max-runs")
    if runs is not None and not least <= runs <= _MOST_RUNS:
        raise UsageError(f"--max-runs takes {least} to {_MOST_RUNS:,}")
    return runs


def _save(context: Context, given: Namespace, profile: str, page: str, result: object) -> None:
    if given.write and profile:
        writing.save(given.write, profile, access.holds_private(context))
    if given.html:
        from tuneprof.report import pages

        # The page quotes the benchmark's command line.
        writing.save(given.html, getattr(pages, page)(result, context.host.uname[1]), private=True)


def trial(context: Context, **options: object) -> trying.Trial:
    given = _given("trial", options)
    if not (given.profiles and given.command):
        raise UsageError(
            "a trial needs layers and a benchmark", "write `tuneprof trial NAME -- COMMAND`"
        )
    setup = _setup(context, given)
    design = trying.Design(
        _number(given.runs, "--runs", statistics.DEFAULT_RUNS),
        _number(given.warmups, "--warmups", 1),
        given.together,
        given.keep,
        _seed(given),
    )
    if not (2 <= design.runs <= _MOST_RUNS and design.warmups <= _MOST_RUNS):
        raise UsageError("--runs takes 2 to 10,000, and --warmups up to 10,000")
    result = trying.trial(context, given.profiles, setup, design)
    _save(context, given, result.winners, "trial", result)
    return result


def bisect(context: Context, **options: object) -> bisecting.Bisection:
    given = _given("bisect", options)
    if not given.command:
        raise UsageError("bisect needs a benchmark or a test", "write `tuneprof bisect -- COMMAND`")
    good = None if given.good is None else read_count(given.good, "--good")
    setup, runs = _setup(context, given), _max_runs(given, 24)
    bisection = bisecting.bisect(context, setup, good, runs, _seed(given), given.keep)
    remedy = bisection.remedy if bisection.verdict == "found" else ""
    _save(context, given, remedy, "bisection", bisection)
    return bisection


def optimize(context: Context, **options: object) -> optimizing.Optimum:
    given = _given("optimize", options)
    for option in ("write", "html"):  # A resumed search goes back to its own folder.
        setattr(given, option, getattr(given, option) and os.path.abspath(getattr(given, option)))
    if given.resume:
        _resume(context, given)
    if not (getattr(given, "try") or given.preset) or not (given.command or given.dry_run):
        hint = "write `tuneprof optimize --try vm.swappiness=1,10,60 -- COMMAND`, or use --preset"
        raise UsageError("optimize needs settings to try, and a benchmark", hint)
    given.seed = str(_seed(given))
    required = list(map(_requirement, given.require or ()))
    setup = _setup(context, given, [regex for regex, _ in required])
    search = optimizing.Search(
        getattr(given, "try") or (),
        [name.strip() for listed in given.preset or () for name in listed.split(",")],
        _max_runs(given, optimizer.LEAST_RUNS),
        None if given.max_time is None else seconds_of(given.max_time, "--max-time", context),
        [limit for _, limit in required],
        int(given.seed),
        given.keep,
    )
    if given.dry_run:
        return optimizing.preview(context, setup, search)
    flags = {name: getattr(given, name) for name in (*_SEARCH_FLAGS, *_OUTPUT_FLAGS)}
    flags |= {"folder": os.getcwd(), "message": context.caller.message}
    optimum = optimizing.optimize(context, setup, search, flags, given.resume)
    winners = optimum.winners if optimum.verdict == "better" else ""
    _save(context, given, winners, "optimum", optimum)
    return optimum


def _resume(context: Context, given: Namespace) -> None:
    flags = checkpoint.saved_flags(context.host)
    for name in _SEARCH_FLAGS:
        if getattr(given, name) and getattr(given, name) != flags.get(name):
            what = "command" if name == "command" else f"--{name.replace('_', '-')}"
            raise RefusedError(f"the saved search had another {what}", "give --resume alone")
        setattr(given, name, flags.get(name))
    if flags.get("write") and os.path.lexists(flags["write"]):  # That search had finished.
        flags["write"] = None
    for name in _OUTPUT_FLAGS:
        setattr(given, name, getattr(given, name) or flags.get(name))
    message = context.caller.message or flags.get("message", "")
    context.caller = context.caller._replace(message=message)
    try:
        os.chdir(flags["folder"])
    except OSError as error:
        raise RefusedError(f"cannot go back to {flags['folder']}: {reason_of(error)}") from error


def _requirement(text: str) -> tuple[str, optimizer.Limit]:
    parts = re.fullmatch(r"(.*\S)\s*([<>])\s*(-?[0-9]{1,30}(?:\.[0-9]+)?)\s*", text, re.DOTALL)
    if parts is None:
        hint = "write a regex, < or >, and a number: 'p99 = ([0-9.]+)<20'"
        raise UsageError(f"--require cannot take {quoted(text)}", hint)
    return parts[1], optimizer.Limit(float(parts[3]), parts[2] == "<")


def show_trial(terminal: Terminal, result: trying.Trial, given: Namespace) -> None:
    terminal.warn(result.warnings)
    shortfalls(terminal, result.skipped, result.failures)
    rows = [
        [title.upper() for title in wording.TRIAL_HEADER],
        ["", "baseline", "", "", f"{result.baseline:.4g}", ""],
    ]
    rows += [[*row[:-1], short(row[-1])] for row in map(wording.trial_row, result.results)]
    colours = [_VERDICT_COLOURS.get(tried.verdict, "") for tried in result.results]
    terminal.table(rows, ["dim", "", *colours])
    change_table(terminal, result.changes)
    ending = "The host is as it was."
    if any(tried.kept for tried in result.results):
        kept = count(len(result.changes), "setting")
        ending = (
            f"Kept {kept}. To undo: {terminal.program} rollback --transaction {result.transaction}"
        )
    elif result.failures:
        ending = f"The winners could not be kept. See: {terminal.program} status"
    terminal.line(f"{wording.trial_verdict(result)}. {ending}", "bold")


def show_optimum(terminal: Terminal, optimum: optimizing.Optimum, given: Namespace) -> None:
    terminal.warn(optimum.warnings)
    shortfalls(terminal, (), optimum.failures)
    rows = [("SETTING", "IN FORCE", "BEST", "OWN EFFECT, ESTIMATED", "VALUES")]
    for setting in optimum.settings:
        values = ", ".join(level.value for level in setting.levels if not level.bad)
        best = setting.chosen or "-", wording.own_effect(setting)
        rows.append((setting.name, setting.in_force, *best, values))
    colours = ["dim", *("green" if setting.chosen else "" for setting in optimum.settings)]
    shown = {"planned": 2, "better": 4}.get(optimum.verdict, 3)
    terminal.table([(*row[:shown], row[-1]) for row in rows], colours)
    for setting in optimum.settings:
        for level in (level for level in setting.levels if level.bad):
            terminal.line(f"bad: {setting.name} = {level.value}: {level.bad}", "yellow")
    if optimum.verdict == "planned":
        terminal.line(f"Plan: {optimum.note}. Nothing was run.", "bold")
        return
    for line in wording.optimum_remarks(optimum, given.require or ()):
        terminal.line(line)
    change_table(terminal, optimum.changes)
    ending = "The host is as it was."
    if optimum.transaction and optimum.changes and not optimum.exit_code:
        ending = f"Kept. To undo: {terminal.program} rollback --transaction {optimum.transaction}"
    elif optimum.failures:
        ending = f"See: {terminal.program} status"
    elif optimum.verdict == "better":
        ending += f" To keep the values: {terminal.program} optimize --resume --keep"
    terminal.line(f"{wording.optimum_verdict(optimum)}. {ending}", "bold")


def show_bisection(terminal: Terminal, bisection: bisecting.Bisection, given: Namespace) -> None:
    terminal.warn(bisection.warnings)
    shortfalls(terminal, bisection.skipped, bisection.failures)
    for line in wording.bisection_evidence(bisection):
        terminal.line(line)
    for culprit in bisection.culprits:
        label = "Culprit" if bisection.verdict == "found" else "Not confirmed"
        together = ", only together" if len(culprit.suspects) > 1 else ""
        terminal.line(f"{label}{together}:", "red")
        changes = [change for suspect in culprit.suspects for change in suspect.changes]
        change_table(terminal, changes, indent="  ")
    change_table(terminal, bisection.changes)
    ending = "The host is as it was."
    if bisection.transaction and not bisection.exit_code:
        ending = f"Rolled back {count(len(bisection.changes), 'setting')}."
    elif bisection.failures:
        ending = f"See: {terminal.program} status"
    elif bisection.verdict == "found":
        ending += f" `{terminal.program} rollback NUMBER` undoes a change."
    terminal.line(f"{wording.bisection_verdict(bisection)}. {ending}", "bold")
