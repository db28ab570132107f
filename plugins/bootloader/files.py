"""How tuneprof's words go into, and come out of, each kind of boot loader file.

Each function gives the text with these words as tuneprof's part, and every other byte as it was.
`written` holds the values that tuneprof has written before, by which it knows its own words.
"""

from __future__ import annotations

import errno
import re
import shlex
from collections.abc import Sequence

from tuneprof.plugin import daemon_link
from tuneprof.plugin.boot_arguments import BEGIN, END, VARIABLE, has_marker, without_own
from tuneprof.plugin.dropin import HEADER
from tuneprof.plugins.bootloader.lines import KERNELOPTS, OPTIONS, PLAIN, zipl_parameters

HOOK_MODULE = "tuneprof.commands.kernel_hook"
# Some versions of grubby overwrite every line that starts with GRUB_CMDLINE_LINUX.
_GRUB_LINE = 'export GRUB_CMDLINE_LINUX_DEFAULT="$GRUB_CMDLINE_LINUX_DEFAULT{}"'
_ENTRY_LINE = "options{}"
# Up to the closing quote of a whole assignment on one line.
_GRUB_VALUE = r"""^[ \t]*(?:export +)?GRUB_CMDLINE_LINUX_DEFAULT=(["'])[^"'\\\n]*(?=\1\s*$)"""


def block(words: str) -> str:
    return f" {BEGIN} {words} {END}" if words else ""


def _inserted(text: str, line: re.Match[str], words: str) -> str:
    for_init = re.search(r"[ \t]--(?!\S)", line[0])  # the kernel reads no further
    at = line.start() + for_init.start() if for_init else line.end()
    return text[:at] + block(words) + text[at:]


def _last(pattern: str, text: str) -> re.Match[str] | None:
    return [None, *re.finditer(pattern, text, re.MULTILINE)][-1]


def _with_line(text: str, line: str, words: str) -> str:
    return _appended(text, line.format(block(words))) if words else text


def _appended(text: str, line: str) -> str:
    return f"{text}{line}\n" if text[-1:] in "\n" else f"{text}\n{line}"


def _without(text: str, line: str, written: Sequence[str]) -> str:
    """Take our words out, and a line that we added unless someone else has put words in it."""
    bare = line.format("").removeprefix("export ")

    def cleared(old: re.Match[str]) -> str:
        rest = without_own(old[0], written)
        return "" if has_marker(old[0]) and rest.strip().removeprefix("export ") == bare else rest

    # Where the file does not end with a newline, tuneprof's line has brought the one before it.
    return re.sub(r".*\n" if text.endswith("\n") else r"\n?.*", cleared, text)


def plain(text: str, words: str, written: Sequence[str]) -> str:
    text = without_own(text, written)
    if line := _last(PLAIN, text):
        return _inserted(text, line, words)
    if words and text.strip():
        raise OSError(errno.EINVAL, "it has no command line to add to")
    return block(words) + text


def entry(text: str, words: str, written: Sequence[str]) -> str:
    text = _without(text, _ENTRY_LINE, written)
    line = _last(OPTIONS, text)
    return _inserted(text, line, words) if line else _with_line(text, _ENTRY_LINE, words)


def cleared_entry(text: str, words: str, written: Sequence[str]) -> str:
    """Take the words out of an entry that must not hold them."""
    return entry(text, "", written)


def grub_drop_in(text: str, words: str, written: Sequence[str]) -> str | None:
    text = _with_line(_without(text or HEADER, _GRUB_LINE, written), _GRUB_LINE, words)
    return text if text.removeprefix(HEADER).strip() else None


def grub_defaults(text: str, words: str, written: Sequence[str]) -> str:
    """Add the words within the existing assignment if that is plain, since YaST reads it too."""
    text = _without(text, _GRUB_LINE, written)
    last, value = _last(r"^[^#\n]*GRUB_CMDLINE_LINUX_DEFAULT\+?=", text), _last(_GRUB_VALUE, text)
    # With a variable in it, it could pass for our own line.
    if last and value and last.start() == value.start() and "$" not in value[0]:
        return _inserted(text, value, words)
    return _with_line(text, _GRUB_LINE, words)


def with_grub_variable(text: str | None) -> str:
    """Have GRUB's entries take tuneprof's part from a variable. The text holds none of it."""
    return _appended(HEADER if text is None else text, _GRUB_LINE.format(f" \\${VARIABLE}"))


def cleared_grub_defaults(text: str, words: str, written: Sequence[str]) -> str:
    """Take the words out of someone's copy of /proc/cmdline, where a drop-in holds them."""
    return grub_defaults(text, "", written)


def grub_environment(text: str, words: str, written: Sequence[str]) -> str:
    """Add the words, and pad with # to keep the size, since GRUB writes to the file in place."""
    variables = without_own(text, written).rstrip("#")
    if line := _last(KERNELOPTS, variables):
        variables = _inserted(variables, line, words)
    padding = _size(text) - _size(variables)
    if padding < 0:
        raise OSError(errno.EINVAL, f"the arguments are {-padding} characters too long for it")
    return variables + "#" * padding


def _size(text: str) -> int:
    return len(text.encode(errors="surrogateescape"))


def zipl(text: str, words: str, written: Sequence[str]) -> str:
    text = without_own(text, written)
    for line in reversed(zipl_parameters(text)):
        text = _inserted(text, line, words)
    return text


def hook_text(python: list[str]) -> str:
    """Give the hook's script, whose failure must not fail the kernel's installation."""
    command = shlex.join([*python, "-m", HOOK_MODULE])
    return (
        "#!/bin/sh\n# Written by tuneprof. It gives a new kernel's entry the boot arguments.\n"
        f"{command} ||\n"
        '    echo "tuneprof: the new kernel may lack boot arguments: run tuneprof verify" >&2\n'
    )


def hook(text: str, words: str, written: Sequence[str]) -> str | None:
    return hook_text(daemon_link.PYTHON) if words else None
