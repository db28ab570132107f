"""capture --from: one profile with the effect of other programs' files."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from tuneprof import cpulist
from tuneprof.commands.capture import Capture, CapturedKey, Removable, Staying
from tuneprof.commands.capture_files import reading, removal
from tuneprof.commands.capture_files.reading import Line
from tuneprof.commands.capture_files.translating import LISTS, translated
from tuneprof.commands.drafting import Draft, Form
from tuneprof.engine.context import Context
from tuneprof.errors import Problem, Source
from tuneprof.host import files
from tuneprof.plugin import Want
from tuneprof.plugins.sysctl.catalogue import EXCLUDE
from tuneprof.profile.text import LARGEST_FILE

_SILENT = ("frame", "support")


def from_files(context: Context, given: Sequence[str]) -> Capture:
    """Make one profile of the given files and folders, or else of the host's sysctl files."""
    named = reading.named_files(context.host, given)
    scripts = [file.path for file in named if file.kind == "rc.local"]
    at_boot = reading.lines_at_boot(context, named)
    lines = translated(context, at_boot, scripts)
    draft = _drafted(context, lines)
    is_of_host = any(line.is_captured and line.path_on_host and line.wants for line in lines)
    removable, staying = removal.judged(context, lines, draft.wants(context) if is_of_host else {})
    shown = [line for line in lines if line.is_named and line.statement.role not in _SILENT]
    turns = {
        file: n
        for n, file in enumerate(dict.fromkeys(line.statement.source.file for line in at_boot))
    }
    shown.sort(key=lambda line: (turns[line.statement.source.file], line.statement.source.line))
    left_out = [line for line in shown if not line.is_captured]
    tuning = {line.statement.source for line in shown if line.statement.role == "tunes"}
    closed = {file.path for file in named if not files.readable_by_all(file.path)}
    # One remark is enough for a line, and that of a part which tunes says the most.
    explained = {line.statement.source for line in left_out if line.statement.role == "tunes"}
    telling = (
        n for n in left_out if n.statement.role == "tunes" or n.statement.source not in explained
    )
    remarks = list(dict.fromkeys(_remark(line, tuning, closed) for line in telling))
    remarks += advice(removable, staying)
    warnings = [
        Problem(line.statement.source, f"{_subject(line)} is left out: {line.note}")
        if line.statement.source.line
        else Problem(line.statement.source, line.note)
        for line in left_out
        if line.statement.role != "other"
    ]
    warnings += (Problem(line.statement.source, line.doubt) for line in shown if line.doubt)
    kinds = ", ".join(dict.fromkeys(file.kind for file in named if file.kind)) or "no"
    text = draft.text(f"Captured from {kinds.replace('sysctl.d', 'sysctl')} files", remarks)
    if len(text) > LARGEST_FILE:
        message = "the profile is over the limit of 1 MiB, so it will not load"
        warnings.append(Problem(Source("capture"), message, "capture fewer lines at a time"))
    keys, problems = tuple(map(_key, shown)), tuple(dict.fromkeys(warnings))
    return Capture(text, None, keys, problems, removable, bool(closed), staying)


def advice(removable: Sequence[Removable], staying: Sequence[Staying]) -> list[str]:
    """Say what to do with the old lines."""

    def place(file: str, numbers: Sequence[int]) -> str:
        return f"{file}: {'lines' if len(numbers) > 1 else 'line'} {cpulist.pack(numbers)}"

    rows = ["These are captured, but keep them:"] if staying else []
    rows += (f"  {place(file, numbers)} ({why})" for file, numbers, why in staying)
    rows += ["Once this profile is applied, these can be removed together:"] if removable else []
    for file, numbers, is_whole in removable:
        rows.append(f"  {file}: the whole file" if is_whole else f"  {place(file, numbers)}")
    return rows


def _remark(line: Line, tuning: set[Source], closed: Collection[str]) -> str:
    source, note = line.statement.source, line.note
    if source.file in closed:  # the text may be redirected into any file
        return f"left out, {source}: not quoted, since that file is closed to other users"
    if line.statement.role == "other" and source in tuning:
        note = f"of one part: {note}"
    return f"left out, {source}: {line.statement.text[:200]}  # {note}"


def _drafted(context: Context, lines: Sequence[Line]) -> Draft:
    draft = Draft()
    lists: dict[Form, dict[Source, list[str]]] = {}
    expected: dict[str, Want] = {}
    for line in lines:
        source = line.statement.source
        note = f"by {line.replaced_by}" if line.replaced_by else line.note
        reason = "; ".join(filter(None, (f"from {source}", note)))
        for form in line.forms:
            if form.section in LISTS or form.key == EXCLUDE:
                by_source = lists.setdefault(form._replace(value=""), {})
                by_source.setdefault(source, []).append(form.value)
            else:
                draft.add(form, reason, is_off=bool(line.replaced_by))
        if line.is_captured and not line.replaced_by and line.forms[0].section not in LISTS:
            expected |= line.wants
    for form, by_source in lists.items():
        # Boot loaders keep one command line in several files.
        values = reversed(dict.fromkeys(map(" ".join, reversed(by_source.values()))))
        draft.add(form._replace(value=" ".join(values)), f"from {', '.join(map(str, by_source))}")
    if settable := [want for want in expected.values() if not want.status]:
        draft.settle(context, [(w.knob, w.goal, f"from {w.source}") for w in settable if w.goal])
    return draft


def _subject(line: Line) -> str:
    statement = line.statement
    return _key(line).key if statement.effect or "=" not in statement.text else "a line"


def _key(line: Line) -> CapturedKey:
    statement, source = line.statement, str(line.statement.source)
    forms = line.forms or statement.effect
    key, _, value = (part.strip() for part in statement.text[:200].partition("="))
    if forms:
        key, value = forms[0].key, forms[0].value
    if key == EXCLUDE and line.is_captured:
        return CapturedKey(value, "", source, "excluded")
    captured = CapturedKey(key.removeprefix("-"), value, source, "left-out", line.note)
    if line.replaced_by:
        return captured._replace(outcome="replaced", note=f"by {line.replaced_by}")
    if line.is_captured:
        return captured._replace(outcome="optional" if key.startswith("-") else "kept")
    return captured
