"""The words of a kernel command line."""

from __future__ import annotations

import re
from collections.abc import Sequence

from tuneprof.plugin import BadValueError, quoted

# Nothing that a shell or GRUB's own language would interpret.
_WORD = r"(?!tuneprof\.(begin|end)|--$)[A-Za-z0-9_.,:=+/@%^!-]+"
_POOL_WORDS = ("hugepagesz=", "default_hugepagesz=", "hugepages=")
_LONGEST = 1500  # the kernel keeps 2,048 bytes in all


def joined(words: Sequence[str], value: str) -> list[str]:
    """`words`, after one more `cmdline` key."""
    new = (value[1:] if value[:1] in "+-\\" else value).split()
    if value.startswith("-"):
        return [word for word in words if word not in new]
    for word in new:
        if not re.fullmatch(_WORD, word):
            hint = "use letters, digits and _.,:=+/@%^!-"
            raise BadValueError(f"{quoted(word)} is not safe in a boot loader's files", hint)
    if len(" ".join([*words, *new])) > _LONGEST:
        raise BadValueError(f"the arguments are over the limit of {_LONGEST:,} characters")
    return [*words, *new]


def in_force(words: Sequence[str], booted: Sequence[str]) -> list[str]:
    """Those of the words that the kernel was given, as often and in the same order."""
    ours, theirs = ([w for w in each if w.startswith(_POOL_WORDS)] for each in (words, booted))
    # A count belongs to the size before it, so no other word of the kind may come between.
    is_paired = f" {' '.join(ours)} " in f" {' '.join(theirs)} "
    found, at = [], 0
    for word in words:
        if word in booted[at:] and (is_paired or word not in ours):
            found.append(word)
            at = booted.index(word, at) + 1
    return found
