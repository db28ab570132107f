"""Splits a shell script into its commands. Pure, and it knows nothing of what they do."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Literal

from tuneprof.tuples import NamedTuple

REDIRECT = r"[0-9]*(?:>>|>&|>\||>|<<<|<<-?|<&|<>|<)(?!\()|&>>?"
_OPERATOR = re.compile(rf"{REDIRECT}|&&|\|\||;;|\(\s*\)|\((?!\()|[;&|)\n]")
_BLANK = re.compile(r"(?:[ \t\r]|\\\n)*(?:#[^\n]*)?")
_PLAIN = re.compile(r"""\$(?:[A-Za-z_]\w*|[0-9@*?#!$-])|[\w/.=,:+%-]+|.""", re.DOTALL)
_CLOSERS = {"$(": ")", "${": "}", '"': '"', "`": "`", "(": ")"}
_ENDS = ("then", "elif", "else", "fi", "do", "done", "esac", "}", ")", ";;", "")
_DEEPEST = 30


class UnreadableError(Exception):
    """The shell would stop here, or this reader does not know the construct."""


class Command(NamedTuple):
    """By its form, `parts` are in a row, joined by `words`, or alternate with their conditions."""

    form: Literal[
        "simple", "list", "chain", "pipe", "not", "if", "for", "case", "branch", "loop", "subshell",
        "background", "function",
    ]  # fmt: skip
    line: int
    words: Sequence[str] = ()  # as they are written
    parts: Sequence[Command] = ()


def piece_end(text: str, at: int, is_quoted: bool = False, depth: int = 0) -> int:
    """Find the end of the quotation, expansion, escape or plain text that starts here."""
    if text[at] == "\\":
        return at + 2
    if text[at] == "'" and not is_quoted:
        end = text.find("'", at + 1) + 1
    elif opener := next((mark for mark in _CLOSERS if text.startswith(mark, at)), ""):
        if opener == "(" and is_quoted:
            return at + 1
        if depth > _DEEPEST:
            raise UnreadableError("it is nested too deeply")
        end = at + len(opener)
        while end < len(text) and text[end] != _CLOSERS[opener]:
            end = piece_end(text, end, opener == '"' or (is_quoted and opener == "${"), depth + 1)
        end += 1
    else:
        plain = _PLAIN.match(text, at)
        end = plain.end() if plain else at + 1
    if not 0 < end <= len(text):
        raise UnreadableError("a quote or a bracket is not closed")
    return end


def pieces(word: str, is_quoted: bool = False) -> Iterator[str]:
    at = 0
    while at < len(word):
        start, at = at, piece_end(word, at, is_quoted)
        yield word[start:at]


class Parser:
    def __init__(self, text: str) -> None:
        self._text = text
        self._at = self._depth = 0
        self._line = 1
        self._documents: list[str] = []  # the last lines of the here-documents that are due
        self._next: str | None = None
        self.first_line = 1  # of the command that is being read

    def commands(self) -> Iterator[tuple[range, Command]]:
        """Yield what the shell reads at one go, with its lines. Raises UnreadableError."""
        while True:
            self.first_line = self._line
            if not self._peek():
                return
            if not self._accept("\n"):
                command = self._list(within_line=True)
                is_ended = self._accept("\n")
                if not is_ended and self._peek():
                    raise UnreadableError(f"{self._peek()[:40]} is out of place")
                yield range(self.first_line, self._line + (0 if is_ended else 1)), command

    def _peek(self) -> str:
        if self._next is None:
            blank = _BLANK.match(self._text, self._at)
            self._move(blank.end() if blank else self._at)
            operator = _OPERATOR.match(self._text, self._at)
            self._next = operator[0] if operator else self._text[self._at : self._word_end()]
        return self._next

    def _word_end(self) -> int:
        text, end = self._text, self._at + self._text.startswith(("<(", ">("), self._at)
        while end < len(text) and text[end] not in " \t\r\n;&|<>)":
            # Brackets are part of a word in an array, a sum, and a process's substitution.
            if text[end] == "(" and end > self._at and text[end - 1] not in "=<>":
                break
            end = piece_end(text, end)
        return end

    def _move(self, end: int) -> None:
        self._line += self._text.count("\n", self._at, end)
        self._at = end

    def _take(self) -> str:
        token = self._peek()
        if not token:
            raise UnreadableError("the script ends in the middle of a command")
        self._move(self._at + len(token))
        self._next = None
        while token == "\n" and self._documents:
            last = re.compile(rf"(?m)^\t*{re.escape(self._documents.pop(0))}(\n|\Z)")
            match = last.search(self._text, self._at)
            self._move(match.end() if match else len(self._text))
        return token

    def _accept(self, *tokens: str) -> str:
        return self._take() if self._peek() in tokens else ""

    def _expect(self, token: str) -> None:
        self._skip_newlines()
        if not self._accept(token):
            raise UnreadableError(f"a `{token}` is missing")

    def _skip_newlines(self) -> None:
        while self._accept("\n"):
            pass

    def _is_at_word(self) -> bool:
        return bool(self._peek()) and not _OPERATOR.fullmatch(self._peek())

    def _list(self, within_line: bool = False) -> Command:
        parts: list[Command] = []
        while True:
            if not within_line:
                self._skip_newlines()
            if self._peek() in (*_ENDS, "\n"):
                return Command("list", self._line, (), parts)
            command = self._chain()
            if self._accept(";", "&") == "&":
                command = Command("background", command.line, (), [command])
            parts.append(command)

    def _chain(self) -> Command:
        parts, joints = [self._pipe()], ["&&"]
        while joint := self._accept("&&", "||"):
            self._skip_newlines()
            parts.append(self._pipe())
            joints.append(joint)
        return Command("chain", parts[0].line, joints, parts)

    def _pipe(self) -> Command:
        is_negated = self._accept("!")
        parts = [self._command()]
        while self._accept("|"):
            self._skip_newlines()
            parts.append(self._command())
        pipe = Command("pipe", parts[0].line, (), parts) if parts[1:] else parts[0]
        return Command("not", pipe.line, (), [pipe]) if is_negated else pipe

    def _command(self) -> Command:
        self._peek()
        line = self._line
        self._depth += 1
        if self._depth > _DEEPEST:
            raise UnreadableError("it is nested too deeply")
        command, words = self._compound(line), self._words()
        if command and words:  # Its redirections reach all that is in it.
            redirections = Command("simple", line, [":", *words])
            command = Command("list", line, (), [redirections, command])
        elif not (command or words):
            raise UnreadableError(f"{self._peek().strip() or 'the end'} is out of place")
        elif len(words) == 1 and re.fullmatch(r"\(\s*\)", self._peek()):
            command = self._function(line, words[0])
        self._depth -= 1
        return command or Command("simple", line, words)

    def _words(self) -> list[str]:
        words: list[str] = []
        if self._peek() in _ENDS:
            return words
        while self._is_at_word() or re.fullmatch(REDIRECT, self._peek()):
            words.append(self._take())
            if words[-1] in ("<<", "<<-"):
                self._documents.append(re.sub(r"""['"\\]""", "", self._peek()))
            while words[0] == "[[" and words[-1] != "]]":
                words.append(self._take())
            if words[0] == "[[":
                return [*words, *self._words()] if re.fullmatch(REDIRECT, self._peek()) else words
        return words

    def _function(self, line: int, name: str) -> Command:
        if re.fullmatch(r"\(\s*\)", self._peek()):
            self._take()
        self._skip_newlines()
        return Command("function", line, [name], [self._command()])

    def _compound(self, line: int) -> Command | None:
        keyword = self._accept("{", "(", "if", "for", "while", "until", "case", "function")
        if keyword == "{":
            return self._up_to("}")
        if keyword == "(":
            return Command("subshell", line, (), [self._up_to(")")])
        if keyword == "function":
            return self._function(line, self._take())
        if keyword in ("while", "until"):
            return Command("loop", line, (), [self._up_to("do"), self._up_to("done")])
        readers = {"if": self._if, "for": self._for, "case": self._case}
        return readers[keyword](line) if keyword else None

    def _up_to(self, end: str) -> Command:
        body = self._list()
        self._expect(end)
        return body

    def _if(self, line: int) -> Command:
        parts = [self._up_to("then"), self._list()]
        while self._accept("elif"):
            parts += [self._up_to("then"), self._list()]
        if self._accept("else"):
            parts += [Command("simple", line, [":"]), self._list()]
        self._expect("fi")
        return Command("if", line, (), parts)

    def _for(self, line: int) -> Command:
        words = [self._take()]
        self._skip_newlines()
        if not self._accept("in"):
            words.append("$@")
        while self._is_at_word() and self._peek() != "do":
            words.append(self._take())
        self._accept(";")
        self._expect("do")
        return Command("for", line, words, [self._up_to("done")])

    def _case(self, line: int) -> Command:
        word, branches = self._take(), []
        self._expect("in")
        self._skip_newlines()
        while not self._accept("esac"):
            self._accept("(")
            labels = [self._take()]
            while self._accept("|"):
                labels.append(self._take())
            self._expect(")")
            branches.append(Command("branch", line, labels, [self._list()]))
            self._accept(";;")
            self._skip_newlines()
        return Command("case", line, [word], branches)
