"""Text for people and for other programs, from text that may hold any bytes.

A byte that is not UTF-8 travels through tuneprof as a surrogate, and reaches the kernel unchanged.
"""


def as_unicode(text: str) -> str:
    """Write each byte that is not UTF-8 as `\\xe9`."""
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")


def visible(text: str) -> str:
    """Escape such bytes, and also what could steer a terminal or reorder a line."""
    if text.replace("\n", "").isprintable():
        return text
    return "".join(
        character if character.isprintable() or character in "\t\n" else ascii(character)[1:-1]
        for character in as_unicode(text)
    )
