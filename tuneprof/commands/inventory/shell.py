"""Follows the plain part of a shell script: commands, variables, `for`, and tests of kernel files.

Whatever rests on anything else only may run, or has unknown words. That is never worked out.
"""

from __future__ import annotations

import contextlib
import posixpath
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from tuneprof.commands.inventory import programs
from tuneprof.commands.inventory.statement import (
    ANYTHING,
    FRAME,
    LONGEST_LINE,
    OTHER,
    SUPPORT,
    UNKNOWN,
    Acts,
    Deed,
    Statement,
    idle,
    is_kernel_file,
    unclear,
    under_condition,
    writes,
)
from tuneprof.commands.inventory.syntax import REDIRECT, Command, Parser, UnreadableError, pieces
from tuneprof.errors import Source
from tuneprof.plugin import Host, is_glob

NO, MAYBE, YES = Acts.NO, Acts.MAYBE, Acts.YES
Status = tuple[Acts, Acts]  # whether a command succeeds, and whether it fails
_TRUE, _FALSE, _EITHER = (YES, NO), (NO, YES), (MAYBE, MAYBE)
_SPLIT = "\1"  # where the shell splits an unquoted variable
_ASSIGNMENT = r"[A-Za-z_]\w*\+?="
_MAY_SET_ANY = """read eval let declare typeset local readonly . source getopts shift unset
    mapfile readarray""".split()
_MOST_COMMANDS, _MOST_SHELLS = 50_000, 3


def read(text: str, path: str, host: Host | None, arguments: Sequence[str] = ()) -> list[Statement]:
    rows = text.split("\n")
    return [
        deed.at(Source(path, line), rows[line - 1][:LONGEST_LINE].strip(), lines)
        for lines, line, deed in _Script(text, host, arguments).deeds()
    ]


def deeds_of_line(text: str, host: Host | None, depth: int = 0) -> list[Deed]:
    return [deed for _, _, deed in _Script(text, host, (), depth).deeds()] or [FRAME]


def deeds_of_words(
    argv: Sequence[str], host: Host | None, piped: str = UNKNOWN, depth: int = 0
) -> list[Deed]:
    """Say what a command does that no shell starts, although it may start one."""
    inner = programs.script_of(argv)
    if inner is None or depth >= _MOST_SHELLS:
        return programs.deeds_of(argv, host, piped)
    return deeds_of_line(inner, host, depth + 1)


class _Script:
    def __init__(
        self, text: str, host: Host | None, arguments: Sequence[str], depth: int = 0
    ) -> None:
        self._text, self._host, self._depth = text, host, depth
        self._names_kernel = bool(re.search(programs.OF_THE_KERNEL, text))
        self._variables = {str(n): word for n, word in enumerate(arguments, 1)} | {"PWD": "/"}
        self._goes_on = YES  # no `exit` has come
        self._loop_goes_on = YES  # nor a `break` or `continue`
        self._globs: list[str] = []  # of the loops that are open; each stands for one file
        self._functions: set[str] = set()
        self._functions_exit = self._functions_tune = False
        self._done: list[tuple[int, Deed]] = []
        self._count = 0

    def deeds(self) -> Iterator[tuple[range, int, Deed]]:
        """Yield each deed with its line, after the lines that can only be removed together."""
        parser = Parser(self._text)
        try:
            for lines, command in parser.commands():
                self._done = []
                self._run(command, YES)
                yield from ((lines, line, deed) for line, deed in dict.fromkeys(self._done))
        except UnreadableError as error:
            why = f"the script is not followed from here on: {error}"
            deed = unclear(why, ANYTHING) if self._names_kernel else OTHER._replace(why_not=why)
            yield range(parser.first_line, self._text.count("\n") + 2), parser.first_line, deed

    def _run(self, command: Command, runs: Acts) -> Status:
        self._count += 1
        if self._count > _MOST_COMMANDS:
            raise UnreadableError(f"it is over the limit of {_MOST_COMMANDS:,} steps")
        runs = min(runs, self._goes_on, self._loop_goes_on)
        status: Status = getattr(self, f"_{command.form}")(command, runs)
        return status

    def _note(self, command: Command, runs: Acts, *deeds: Deed) -> None:
        self._done += ((command.line, under_condition(deed, runs)) for deed in deeds)

    def _list(self, command: Command, runs: Acts) -> Status:
        return [_TRUE, *(self._run(part, runs) for part in command.parts)][-1]

    def _chain(self, command: Command, runs: Acts) -> Status:
        succeeds, fails = _TRUE
        for joint, part in zip(command.words, command.parts):
            is_reached = succeeds if joint == "&&" else fails
            good, bad = (min(is_reached, end) for end in self._run(part, min(runs, is_reached)))
            succeeds, fails = (
                (good, max(fails, bad)) if joint == "&&" else (max(succeeds, good), bad)
            )
        return succeeds, fails

    def _not(self, command: Command, runs: Acts) -> Status:
        succeeds, fails = self._list(command, runs)
        return fails, succeeds

    def _if(self, command: Command, runs: Acts) -> Status:
        for condition, body in zip(command.parts[::2], command.parts[1::2]):
            succeeds, fails = self._run(condition, runs)
            self._run(body, min(runs, succeeds))
            runs = min(runs, fails)
        return _EITHER

    def _case(self, command: Command, runs: Acts) -> Status:
        word = self._word(command.words[0])
        for branch in command.parts:
            labels = list(map(self._word, branch.words))
            succeeds, fails = _EITHER
            if not (is_glob(word) or re.search(rf"[{UNKNOWN}\[]", "".join([word, *labels]))):
                succeeds, fails = _TRUE if any(fnmatchcase(word, g) for g in labels) else _FALSE
            self._list(branch, min(runs, succeeds))
            runs = min(runs, fails)
        return _EITHER

    def _for(self, command: Command, runs: Acts) -> Status:
        """Follow each turn. A glob stays one, and so reaches the devices that come later."""
        name, words = command.words[0], self._fields(command.words[1:])
        if any(
            is_glob(word) and (word[0] != "/" or "[^" in word or "[:" in word) for word in words
        ):
            words = [UNKNOWN]
        if not words or any(UNKNOWN in word for word in words):
            words, runs = [UNKNOWN], min(runs, MAYBE)
        outer, globs = self._loop_goes_on, self._globs
        for word in words:
            self._set(name, word, runs)
            self._globs = [word, *globs] if is_glob(word) else globs
            self._list(command, runs)
        self._loop_goes_on, self._globs = outer, globs
        for known, value in self._variables.items():
            if known == name or any(is_glob(word) and word in value for word in words):
                self._set(known, UNKNOWN, runs)
        return _EITHER

    def _loop(self, command: Command, runs: Acts) -> Status:
        outer = self._loop_goes_on
        self._list(command, min(runs, MAYBE))
        self._loop_goes_on = outer
        return _EITHER

    @contextlib.contextmanager
    def _apart(self) -> Iterator[None]:
        """Keep what the block sets, and its `exit`, from the rest of the script."""
        saved = self._variables, self._goes_on, self._loop_goes_on
        self._variables = dict(self._variables)
        yield
        self._variables, self._goes_on, self._loop_goes_on = saved

    def _subshell(self, command: Command, runs: Acts) -> Status:
        with self._apart():
            self._list(command, runs)
        return _EITHER

    def _background(self, command: Command, runs: Acts) -> Status:
        return self._subshell(command, min(runs, MAYBE))

    def _function(self, command: Command, runs: Acts) -> Status:
        first = len(self._done)
        with self._apart():
            self._variables, self._goes_on = {}, YES
            self._list(command, min(runs, MAYBE))
        self._functions.add(command.words[0])
        self._functions_exit |= _has_exit(command)
        self._functions_tune |= any(deed.role == "tunes" for _, deed in self._done[first:])
        self._note(command, runs, SUPPORT)
        return _TRUE

    def _pipe(self, command: Command, runs: Acts) -> Status:
        piped, status = UNKNOWN, _EITHER
        for part in command.parts:
            with self._apart():
                if part.form == "simple":
                    status = self._simple(part, runs, piped, part is not command.parts[-1])
                    argv, targets = self._redirected(part.words)
                    piped = UNKNOWN if targets else self._printed(argv)
                else:
                    self._run(part, min(runs, MAYBE))
                    piped, status = UNKNOWN, _EITHER
        return status

    def _simple(
        self, command: Command, runs: Acts, piped: str = UNKNOWN, feeds_pipe: bool = False
    ) -> Status:
        argv, targets = self._redirected(command.words)
        printed = self._printed(argv)
        deeds = list(self._written(argv, targets, printed))
        if any(re.search(r"`|[$<>]\(", word) for word in command.words):
            deeds.append(OTHER)  # the program in it
        status = self._built_in(command, argv, runs)
        if status is None and not (printed != UNKNOWN and (deeds or feeds_pipe)):
            deeds += deeds_of_words(argv, self._host, piped, self._depth)
        if not self._names_kernel:  # So a file whose name is unknown is none of the kernel's.
            deeds = [d._replace(reach=()) if d.role == "other" else d for d in deeds]
        self._note(command, runs, *deeds)
        if argv[:1] == ["exec"] and argv[1:]:
            self._end(runs)
        # The live values show whether a write succeeded, but not what its failure would start.
        is_write = deeds and all(deed.effect for deed in deeds)
        return status or ((YES, MAYBE) if is_write else _EITHER)

    def _built_in(self, command: Command, argv: Sequence[str], runs: Acts) -> Status | None:
        """Follow a command that acts on the shell itself, if it is one."""
        name = argv[0] if argv else ":"
        settings = command.words[1:] if name == "export" else command.words
        if name in ("test", "[", "[["):
            return self._test([word for word in argv[1:] if word not in ("]", "]]")])
        if name in (":", "true", "false", "sleep"):
            return _FALSE if name == "false" else _TRUE
        if name in self._functions:
            self._forget(runs)
            self._end(min(runs, MAYBE) if self._functions_exit else NO)
            why = "a function's call is not translated"
            deed = unclear(why) if self._functions_tune else OTHER._replace(why_not=why)
            self._note(command, runs, deed)
            return _EITHER
        if all(re.match(_ASSIGNMENT, word) for word in settings):
            for variable, _, value in (word.partition("=") for word in settings):
                known = UNKNOWN if variable.endswith("+") else self._word(value)
                self._set(variable.removesuffix("+"), known, runs)
        elif name == "cd":
            self._set("PWD", posixpath.join(self._folder, [*argv, UNKNOWN][1]), runs)
        elif name in ("exit", "return"):
            self._end(runs)
        elif name in ("break", "continue"):
            self._loop_goes_on = MAYBE if runs != NO else self._loop_goes_on
        elif name != "set" or not re.fullmatch(r"set( [-+][euxvo]+| pipefail)+", " ".join(argv)):
            if (
                name in (*_MAY_SET_ANY, "set", "export", "pushd", "popd")
                or "((" in command.words[0]
            ):
                self._forget(runs)
            return None
        self._note(command, runs, SUPPORT)
        return _EITHER if UNKNOWN in "".join(argv) or name == "cd" else _TRUE

    def _end(self, runs: Acts) -> None:
        if runs != NO:
            self._goes_on = min(self._goes_on, NO if runs == YES else MAYBE)

    def _set(self, name: str, value: str, runs: Acts) -> None:
        if runs != NO:
            self._variables[name] = value if runs == YES else UNKNOWN

    def _forget(self, runs: Acts) -> None:
        for name in self._variables:
            self._set(name, UNKNOWN, runs)

    @property
    def _folder(self) -> str:
        return self._variables.get("PWD", UNKNOWN)

    def _test(self, words: Sequence[str]) -> Status:
        """Look whether a kernel file is there. In a loop over a glob, it must be for each turn."""
        if len(words) == 3 and words[0] == "!":
            fails, succeeds = self._test(words[1:])
            return succeeds, fails
        host, path = self._host, "".join(words[1:2])
        wanted = {"-e": 0o170000, "-f": 0o100000, "-d": 0o040000, "-w": 0o222}
        if not (host and len(words) == 2 and words[0] in wanted and is_kernel_file(path)):
            return _EITHER
        if UNKNOWN in path or ".." in path:
            return _EITHER
        passing = [file for file in host.glob(path) if (host.mode(file) or 0) & wanted[words[0]]]
        if not is_glob(path):
            return _TRUE if passing else _FALSE
        glob = next((glob for glob in self._globs if path.startswith(glob)), "")
        is_for_all = (
            glob and not is_glob(path[len(glob) :]) and len(passing) == len(host.glob(glob))
        )
        return _TRUE if passing and is_for_all else _EITHER

    def _printed(self, argv: Sequence[str]) -> str:
        text = programs.printed_by(argv)
        return UNKNOWN if any(glob in text for glob in self._globs) else text

    def _written(
        self, argv: Sequence[str], targets: Sequence[tuple[str, str]], printed: str
    ) -> Iterator[Deed]:
        outputs = [operator for operator, _ in targets if not re.match(r"[2-9]>", operator)]
        for operator, target in targets:
            if target in ("/dev/null", "&"):
                continue
            path = posixpath.join(self._folder, target)
            deed, rest = writes(path, printed), path
            for glob in self._globs:
                rest = rest.replace(glob, "", 1)
            if not deed.effect:
                yield deed
            elif re.match(r"[0-9]>", operator) and (len(argv) == 1 or operator not in outputs):
                yield idle("the shell takes the digit for a descriptor, and writes no value")
            elif is_glob(rest) or len(outputs) > 1 or re.match(r"[0-9]{2}", operator):
                why = "what this redirection writes depends on the shell"
                yield unclear(why, writes(path, UNKNOWN).reach)
            else:
                yield deed

    def _redirected(self, words: Sequence[str]) -> tuple[list[str], list[tuple[str, str]]]:
        """Give the command's words, and the operator and the name of each file that it writes."""
        plain, targets = [], []
        rest = iter(words)
        for word in rest:
            if not re.fullmatch(REDIRECT, word):
                plain.append(word)
                continue
            target = self._word(next(rest, ""))
            if ">" in word:
                is_copy = word.endswith("&") and re.fullmatch(r"[0-9]+|-", target)
                targets.append((word, "&" if is_copy else target))
        return self._fields(plain), targets

    def _fields(self, words: Sequence[str]) -> list[str]:
        fields: list[str] = []
        for word in words:
            text = self._word(word, splits=True)
            fields += filter(None, text.split(_SPLIT)) if text or "$" in word else [text]
        return fields

    def _word(self, word: str, splits: bool = False, is_quoted: bool = False) -> str:
        if len(word) > LONGEST_LINE:
            return UNKNOWN
        text = ""
        for piece in pieces(word, is_quoted):
            if variable := re.fullmatch(r"\$(\w+)|\$\{(\w+)\}", piece):
                value = self._variables.get(variable[1] or variable[2], UNKNOWN)
                if splits and "IFS" in self._variables:
                    value = UNKNOWN
                text += re.sub(r"\s", _SPLIT, value) if splits else value
            elif piece[0] in "$`" or (piece[0] in "{(~" and not is_quoted):
                text += UNKNOWN
            elif piece[0] == "\\":
                is_escape = not is_quoted or piece[1:] in '$`"\\\n'
                text += piece[1:].replace("\n", "") if is_escape else piece
            elif piece[0] == '"':
                text += self._word(piece[1:-1], is_quoted=True)
            else:
                text += piece if is_quoted or piece[0] != "'" else piece[1:-1]
            if len(text) > LONGEST_LINE:
                return UNKNOWN
        return text


def _has_exit(command: Command) -> bool:
    is_exit = command.form == "simple" and command.words[0] in ("exit", "exec")
    return is_exit or any(map(_has_exit, command.parts))
