"""What a release promises to scripts, plugins and clients, as a tree that can be compared.

A dict holds what is offered, and may gain keys. A list holds what a caller must give or must
cope with, and may lose items. Any other value must stay as it is.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

Tree = dict[str, Any]


def offered(names: Iterable[str]) -> Tree:
    return dict.fromkeys(sorted(names), True)


def breaks(released: Any, today: Any, where: tuple[str, ...] = ()) -> Iterator[str]:
    place = " > ".join(where)
    if isinstance(released, dict) and isinstance(today, dict):
        for name, each in released.items():
            if name in today:
                yield from breaks(each, today[name], (*where, name))
            else:
                yield f"{' > '.join((*where, name))} is gone"
    elif isinstance(released, list) and isinstance(today, list):
        yield from (f"{place} now has {each}" for each in today if each not in released)
    elif released != today:
        yield f"{place} was {released!r}, and is {today!r}"
