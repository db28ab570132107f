"""Replaces `${name}`, `${f:function:argument}` and `${i:PROFILE_DIR}`."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping

from tuneprof.errors import BadValueError, Problem, ProfileError, Source, quoted, suggest
from tuneprof.host import Host
from tuneprof.profile.library import Library, NotRunError
from tuneprof.profile.model import Entry, Findings
from tuneprof.profile.text import unquote

LONGEST_VALUE = 64 << 10
EARLIER = "'"  # ends the name of a definition that a later one has replaced
_ALL_VALUES = 16 << 20
_DEEPEST = 64
_TOKEN = r"(\\\$\{|\\:|\$\{|[}:])"


class _LimitError(BadValueError):
    """Ends the load at once, since each further value may cost as much."""

    code = "limit"


class Expander:
    def __init__(
        self, host: Host, library: Library, findings: Findings, variables: Mapping[str, Entry] = {}
    ) -> None:
        self.host = host
        self.library = library
        self.findings = findings
        self.variables = variables
        self._values: dict[str, str | Exception] = {}
        self._resolving: list[str] = []
        self._produced = 0
        self._positions = {name: position for position, name in enumerate(variables)}
        self._users: dict[str, set[Source]] = {}  # by variable: the lines that name it
        self._named: dict[Source, set[str]] = {}  # by line: the variables that it names

    def expand(self, entry: Entry) -> Entry | None:
        """Give the entry with its final value, or None after adding the fault to the findings."""
        try:
            is_variable = self.variables.get(entry.key) is entry
            value = self._variable(entry.key) if is_variable else self._text(entry)
            return entry._replace(value=value.strip())
        except NotRunError:
            return entry._replace(unknown=True)
        except ProfileError as error:
            if error.problems[0].code == _LimitError.code:
                raise
            self.findings.errors += error.problems
            if not self.library.is_stored:
                return None
            cause = error.problems[0]
            where = "" if cause.source == entry.source else f"it needs {cause.source}: "
            return entry._replace(unknown=True, fault=where + cause.message)

    def lines_using(self, names: Iterable[str]) -> dict[Source, frozenset[str]]:
        """Find the lines expanded so far that rest on these variables, even through others."""
        defined = {entry.source: name for name, entry in self.variables.items()}
        uses: dict[Source, frozenset[str]] = {}
        for name in names:
            reached, waiting = set(), list(self._users.get(name, ()))
            while waiting:
                if (source := waiting.pop()) not in reached:
                    reached.add(source)
                    waiting += self._users.get(defined.get(source, ""), ())
            for source in reached - defined.keys():
                uses[source] = uses.get(source, frozenset()) | {name}
        return uses

    def variables_under(self, source: Source) -> set[str]:
        """Find the variables that an expanded line rests on, even through others."""
        reached, waiting = set(), list(self._named.get(source, ()))
        while waiting:
            if (name := waiting.pop()) not in reached:
                reached.add(name)
                waiting += self._named.get(self.variables[name].source, ())
        return reached

    def _value_for(self, entry: Entry, name: str) -> str:
        self._named.setdefault(entry.source, set()).add(name)
        self._users.setdefault(name, set()).add(entry.source)
        return self._variable(name)

    def _text(self, entry: Entry) -> str:
        text = entry.value
        try:
            if "${" in text:
                if entry.lenient:
                    text = self._substitute_like_tuned(entry)
                text = self._evaluate(entry, text)
            return self._measured(text)
        except BadValueError as error:
            raise ProfileError(error.at(entry.source, entry.key)) from error

    def _measured(self, text: str) -> str:
        self._produced += len(text)
        if len(text) > LONGEST_VALUE:
            raise _LimitError("the value is over the limit of 64 KiB")
        if self._produced > _ALL_VALUES:
            raise _LimitError("the values together are over the limit of 16 MiB")
        return text

    def _variable(self, name: str) -> str:
        if name in self._resolving:
            loop = [*self._resolving[self._resolving.index(name) :], name]
            raise BadValueError("these variables need each other: " + " -> ".join(loop))
        if name not in self._values:
            if len(self._resolving) > _DEEPEST:
                raise _LimitError(f"variables depend on each other more than {_DEEPEST} deep")
            entry = self.variables[name]
            self._resolving.append(name)
            try:
                if entry.unknown:  # in the layer that has lent it
                    raise NotRunError
                if not entry.lenient:
                    entry = entry._replace(value=unquote(entry.value))
                self._values[name] = self._text(entry)
            except (ProfileError, NotRunError) as error:
                self._values[name] = error
            finally:
                self._resolving.pop()
        value = self._values[name]
        if isinstance(value, Exception):
            raise value.with_traceback(None)
        return value

    def _substitute_like_tuned(self, entry: Entry) -> str:
        """Paste in the variables defined so far, as TuneD does before it looks for functions."""
        horizon = self._positions[self._resolving[-1]] if self._resolving else len(self._positions)

        def paste(match: re.Match[str]) -> str:
            for name in (match[1], match[1] + EARLIER):
                if self._positions.get(name, horizon) < horizon:
                    return self._measured(self._value_for(entry, name))
            message = (
                f"{entry.key}: {match[0]} is not defined here, so as in TuneD it stays literal"
            )
            self.findings.warn(Problem(entry.source, message, code="undefined"))
            return match[0]

        pasted = re.sub(r"(?<!\\)\$\{(\w+)\}", paste, entry.value)
        return re.sub(r"\\(\$\{\w+\})", r"\1", pasted)

    def _evaluate(self, entry: Entry, text: str) -> str:
        # Each open `${` has a list of arguments; each argument is a list of pieces.
        stack: list[list[list[str]]] = [[[]]]
        escaped = 0
        for token in re.split(_TOKEN, text):
            inside = len(stack) > 1
            if token == "${":
                stack.append([[]])
            elif token == ":" and inside:
                stack[-1].append([])
            elif token == "}" and inside and not escaped:
                words = [self._measured("".join(pieces)) for pieces in stack.pop()]
                stack[-1][-1].append(self._measured(self._reference(entry, words)))
            elif token == "\\${":
                escaped += 1
                stack[-1][-1].append(token if entry.lenient else "${")
            else:
                if token == "}" and escaped:
                    escaped -= 1
                stack[-1][-1].append(":" if token == "\\:" and inside else token)
        if len(stack) == 1:
            return "".join(stack[0][0])
        if not entry.lenient:
            raise BadValueError("a ${ is not closed", "write \\${ to keep it as text")
        self.findings.warn(Problem(entry.source, f"{entry.key}: a ${{ is not closed"))
        return text

    def _reference(self, entry: Entry, words: list[str]) -> str:
        if words == ["i", "PROFILE_DIR"]:
            return os.path.dirname(entry.source.file)
        if words[0] == "f" and len(words) > 1:
            return self._call(entry, words)
        name = ":".join(words)
        if entry.lenient:
            return "${" + name + "}"
        if name not in self.variables:
            hint = self.findings.suggest("variable", name, self.variables)
            hint = hint or "define it under [variables]"
            raise BadValueError(f"the variable {quoted(name)} is not defined", hint)
        return self._value_for(entry, name)

    def _call(self, entry: Entry, words: list[str]) -> str:
        from tuneprof.profile.functions import FUNCTIONS, AssertionFailedError

        name, arguments = words[1], words[2:]
        try:
            if name == "exec" and arguments:
                return self.library.output(arguments)
            if name not in FUNCTIONS:
                hint = suggest(name, [*FUNCTIONS, "exec"])
                raise BadValueError(f"there is no function {quoted(name)}", hint)
            function = FUNCTIONS[name]
            most = function.__code__.co_argcount - 1
            fewest = most - len(function.__defaults__ or ())
            takes_any_number = function.__code__.co_flags & 0x04
            if len(arguments) < fewest or (len(arguments) > most and not takes_any_number):
                message = f"{name} takes {most} arguments, not {len(arguments)}"
                raise BadValueError(message, "write \\: for a colon inside one")
            return function(self.host, *arguments)
        except BadValueError as error:
            if not entry.lenient or isinstance(error, AssertionFailedError):
                raise
            # TuneD reads a malformed CPU list as an empty one, and leaves other failures as text.
            is_cpu_list = name in FUNCTIONS and name.startswith("cpulist")
            outcome = "counts as empty" if is_cpu_list else "stays literal"
            hint = f"as in TuneD, it {outcome}"
            self.findings.warn(Problem(entry.source, f"{entry.key}: {error.message}", hint))
            return FUNCTIONS[name](self.host) if is_cpu_list else "${" + ":".join(words) + "}"
