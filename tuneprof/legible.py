"""Text for people and for other programs, from text that may hold any bytes.

A byte that is not UTF-8 travels through tuneprof as a surrogate, and reaches the kernel unchanged.
"""

from collections.abc import Collection


def as_unicode(text: str) -> str:
    """Write each byte that is not UTF-8 as `\\xe9`."""
    if text.isascii():
        return text
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")


def visible(text: str) -> str:
    """Escape such bytes, and also what could steer a terminal or reorder a line."""
    if _is_plain(text):
        return text
    text = as_unicode(text)
    return text.translate({ord(odd): ascii(odd)[1:-1] for odd in set(text) if not _is_plain(odd)})


def each_visible(texts: Collection[str]) -> Collection[str]:
    """Give `visible` of very many texts, of which few need it."""
    return texts if _is_plain("".join(set(texts))) else list(map(visible, texts))


def _is_plain(text: str) -> bool:
    return text.replace("\n", "").replace("\t", "").isprintable()
