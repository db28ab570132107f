"""Writes profiles, and other files that a user asks for."""

import os
import re
from collections.abc import Mapping, Sequence

from tuneprof.errors import UsageError, reason_of
from tuneprof.host import files
from tuneprof.legible import as_unicode
from tuneprof.profile.text import unquote
from tuneprof.tuples import NamedTuple


class Line(NamedTuple):
    key: str
    value: str
    reason: str = ""
    is_off: bool = False  # written as a comment


def can_hold(value: str) -> bool:
    """Will the loader read it back as it is?"""
    is_printable = as_unicode(" ".join(value.split())).isprintable()
    return is_printable and not re.search(r"(^|\s)#|\\\$\{", value) and unquote(value) == value


def _one_line(text: str) -> str:
    if text.isprintable():
        return " ".join(text.split())
    return "".join(
        character if as_unicode(character).isprintable() else "?"
        for character in " ".join(text.split())
    )


def profile_text(
    summary: str,
    sections: Mapping[str, Sequence[Line]],
    includes: Sequence[str] = (),
    remarks: Sequence[str] = (),
) -> str:
    rows = ["[main]", f"summary = {_one_line(summary)}"]
    rows += [f"include = {', '.join(includes)}"] if includes else []
    for name, lines in sections.items():
        rows += ["", f"[{name}]"] if lines else []
        for line in lines:
            start = "# " if line.is_off else ""
            text = _one_line(f"{start}{line.key} = {line.value}").replace("${", "\\${")
            rows.append(f"{text:40}  # {_one_line(line.reason)}" if line.reason else text)
    rows += ["", *(f"# {_one_line(remark)}" for remark in remarks)] if remarks else []
    return "\n".join(rows) + "\n"


def require_writable(path: str, may_replace: bool = False) -> None:
    """Check the path before the work, so that its result is not lost."""
    folder = os.path.dirname(os.path.abspath(path))
    if os.path.lexists(path) and not (may_replace and os.path.isfile(path)):
        raise UsageError(f"{path} exists", "choose another name, or remove it first")
    while not os.path.lexists(folder):
        folder = os.path.dirname(folder)
    if not (os.path.isdir(folder) and os.access(folder, os.W_OK)):
        raise UsageError(f"cannot write {path}: {folder} is not a folder that you may write in")


def save(path: str, text: str, private: bool = False) -> str:
    """Write a file that is no more open than the umask, or the one that it replaces, allows."""
    path = os.path.realpath(path)
    os.umask(umask := os.umask(0o077))
    mode = (0o600 if private else 0o644) & ~umask
    try:
        files.replace(path, text, mode & os.stat(path).st_mode if os.path.exists(path) else mode)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {reason_of(error)}") from error
    return path
