"""Numbers that options take."""

from __future__ import annotations

from tuneprof.errors import UsageError, quoted


def whole_number(text: str | None, option: str, default: int) -> int:
    if text is not None and not (text.isascii() and text.isdigit()):
        raise UsageError(f"{option} takes a number, not {quoted(text)}")
    return default if text is None else int(text[:15])
