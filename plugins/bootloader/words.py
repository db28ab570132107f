"""The words of a kernel command line."""

from __future__ import annotations

import re
from collections.abc import Sequence

from tuneprof.plugin import BadValueError, quoted

# Nothing that a shell or GRUB's own language would interpret.
_WORD = r"(?!.*tuneprof(\.(begin|end|probation|untried)|_arguments)|--$)[A-Za-z0-9_.,:=+/@%^!-]+"
_POOL_WORDS = ("hugepagesz=", "default_hugepagesz=", "hugepages=")
_LONGEST = 1500  # the kernel keeps 2,048 bytes in all
# Of these the last one counts, while others, such as console= and rd.lvm.lv=, add up.
_SINGLE = (
    r"(?!rd\.|systemd\.|modprobe\.)\w+\..+|transparent_hugepage|numa_balancing|mitigations"
    r"|nohz|nohz_full|rcu_nocbs|irqaffinity|skew_tick|preempt|clocksource|audit|selinux|psi"
)


def joined(words: Sequence[str], value: str) -> list[str]:
    """Apply one more `cmdline` key to the words."""
    new = (value[1:] if value[:1] in "+-\\" else value).split()
    return [word for word in words if word not in new] if value[:1] == "-" else [*words, *new]


def checked(words: list[str]) -> list[str]:
    """Return the words, or raise BadValueError if they cannot go into a boot loader's files."""
    for word in words:
        if not re.fullmatch(_WORD, word):
            hint = "use letters, digits and _.,:=+/@%^!-"
            raise BadValueError(f"{quoted(word)} is not safe in a boot loader's files", hint)
    if len(" ".join(words)) > _LONGEST:
        raise BadValueError(f"the arguments are over the limit of {_LONGEST:,} characters")
    return words


def name_of(word: str) -> str:
    """Give a word's name as the kernel sees it, to which a dash is an underscore."""
    return word.partition("=")[0].replace("-", "_")


def _overruled(words: Sequence[str], booted: Sequence[str]) -> set[str]:
    """Find the names whose last value on the command line is not the last one among the words."""
    ours, last = ({name_of(w): w.partition("=")[2] for w in line} for line in (words, booted))
    return {name for name in ours if last.get(name) != ours[name] and re.fullmatch(_SINGLE, name)}


def in_force(words: Sequence[str], booted: Sequence[str]) -> list[str]:
    """List the words that the kernel was given, as often and in the same order."""
    ours, theirs = ([w for w in line if w.startswith(_POOL_WORDS)] for line in (words, booted))
    # A count belongs to the size before it, so no other word of the kind may come between.
    is_paired = f" {' '.join(ours)} " in f" {' '.join(theirs)} "
    overruled = _overruled(words, booted)
    given, at = [], 0
    for word in words:
        if word in booted[at:] and (is_paired or word not in ours):
            given.append(word)
            at = booted.index(word, at) + 1
    return [word for word in given if name_of(word) not in overruled]


def in_force_anywhere(words: Sequence[str], booted: Sequence[str]) -> list[str]:
    """Do as `in_force`, but count the order only among words that bear on each other."""
    families: dict[str, list[str]] = {}
    for word in words:
        families.setdefault("" if word.startswith(_POOL_WORDS) else name_of(word), []).append(word)
    lacking = {
        w for family in families.values() if in_force(family, booted) != family for w in family
    }
    return [word for word in words if word not in lacking]
