"""How tuneprof's words go into, and come out of, each kind of boot loader file.

Each function gives the text with these words as tuneprof's part, and every other byte as it was.
"""

from __future__ import annotations

import errno
import re
import shlex

from tuneprof.plugin import daemon_link
from tuneprof.plugin.boot_arguments import BEGIN, BLOCK, END
from tuneprof.plugin.dropin import HEADER

_GRUB_LINE = 'GRUB_CMDLINE_LINUX_DEFAULT="$GRUB_CMDLINE_LINUX_DEFAULT{}"'
_ENTRY_LINE = "options{}"
_OPTIONS = r"^[ \t]*options\b[^\r\n]*"
# Up to the closing quote of a whole assignment on one line.
_GRUB_VALUE = r"""^[ \t]*(?:export +)?GRUB_CMDLINE_LINUX_DEFAULT=(["'])[^"'\\\n]*(?=\1\s*$)"""
_ZIPL_VALUE = r"""^[ \t]*parameters[ \t]*=[ \t]*(?:"[^"\n]*|'[^'\n]*|[^\r\n]*)"""


def _block(words: str) -> str:
    return f" {BEGIN} {words} {END}" if words else ""


def _inserted(text: str, line: re.Match[str], words: str) -> str:
    for_init = re.search(r"[ \t]--(?!\S)", line[0])  # the kernel reads no further
    at = line.start() + for_init.start() if for_init else line.end()
    return text[:at] + _block(words) + text[at:]


def _last(pattern: str, text: str) -> re.Match[str] | None:
    return [None, *re.finditer(pattern, text, re.MULTILINE)][-1]


def _with_line(text: str, line: str, words: str) -> str:
    if not words:
        return text
    line = line.format(_block(words))
    return f"{text}{line}\n" if text[-1:] in "\n" else f"{text}\n{line}"


def _without(text: str, line: str) -> str:
    own = BLOCK.join(map(re.escape, line.split("{}")))
    return re.sub(BLOCK, "", re.sub(rf"^{own}\n|\n{own}\Z", "", text, flags=re.MULTILINE))


def plain(text: str, words: str) -> str:
    text = re.sub(BLOCK, "", text)
    if line := _last(r"^[ \t]*[^#\s][^\r\n]*", text):
        return _inserted(text, line, words)
    if words and text.strip():
        raise OSError(errno.EINVAL, "it has no command line to add to")
    return _block(words) + text


def entry(text: str, words: str) -> str:
    text = _without(text, _ENTRY_LINE)
    line = _last(_OPTIONS, text)
    return _inserted(text, line, words) if line else _with_line(text, _ENTRY_LINE, words)


def cleared_entry(text: str, words: str) -> str:
    """For an entry that must not hold them."""
    return entry(text, "")


def options_of(entry: str) -> str:
    return " ".join(re.findall(_OPTIONS, entry, re.MULTILINE))


def grub_drop_in(text: str, words: str) -> str | None:
    return _with_line(HEADER, _GRUB_LINE, words) if words else None


def grub_defaults(text: str, words: str) -> str:
    """Within the existing assignment if that is plain, since YaST reads the file too."""
    text = _without(text, _GRUB_LINE)
    last, value = _last(r"^[^#\n]*GRUB_CMDLINE_LINUX_DEFAULT\+?=", text), _last(_GRUB_VALUE, text)
    # With a variable in it, it could pass for our own line.
    if last and value and last.start() == value.start() and "$" not in value[0]:
        return _inserted(text, value, words)
    return _with_line(text, _GRUB_LINE, words)


def kernelopts(text: str) -> re.Match[str] | None:
    return _last(r"^kernelopts=.*", text)


def grub_environment(text: str, words: str) -> str:
    """The file keeps its size, since GRUB writes to it in place. It is padded with #."""
    variables = re.sub(BLOCK, "", text).rstrip("#")
    if line := kernelopts(variables):
        variables = _inserted(variables, line, words)
    padding = _size(text) - _size(variables)
    if padding < 0:
        raise OSError(errno.EINVAL, f"the arguments are {-padding} characters too long for it")
    return variables + "#" * padding


def _size(text: str) -> int:
    return len(text.encode(errors="surrogateescape"))


def zipl(text: str, words: str) -> str:
    def edited(section: str) -> str:
        line = _last(_ZIPL_VALUE, section)
        is_rescue = re.match(r"\s*\[.*(rescue|dump)", section)
        return _inserted(section, line, words) if line and not is_rescue else section

    return "".join(map(edited, re.split(r"(?m)^(?=[ \t]*[\[:])", re.sub(BLOCK, "", text))))


def hook_text(python: list[str]) -> str:
    """A failure here must not fail the kernel's installation."""
    command = shlex.join([*python, "-m", "tuneprof.commands.kernel_hook"])
    return (
        "#!/bin/sh\n# Written by tuneprof. It gives a new kernel's entry the boot arguments.\n"
        f'[ "$1" != add ] || {command} ||\n'
        '    echo "tuneprof: the new kernel may lack boot arguments: run tuneprof verify" >&2\n'
    )


def hook(text: str, words: str) -> str | None:
    return hook_text(daemon_link.PYTHON) if words else None
