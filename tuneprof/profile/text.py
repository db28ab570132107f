"""From the bytes that an editor saved to clean lines."""

import codecs
import os
import re
import stat

from tuneprof.errors import Problem, ProfileError, Source, reason_of
from tuneprof.host import files

LARGEST_FILE = 1 << 20
_QUOTES = {'"': '"', "'": "'", "\u201c": "\u201d", "\u2018": "\u2019", "\u201e": "\u201c"}
# What word processors and web pages leave in pasted text.
_PASTED = str.maketrans(
    dict.fromkeys("\u00a0\u2002\u2003\u2007\u2009\u202f\u3000\f\v", " ")
    | dict.fromkeys("\u200b\u200c\u200d\u200e\u200f\u2060\ufeff\u00ad\x1a", "")
    | dict.fromkeys("\u2010\u2011\u2212", "-")
)


def read(path: str) -> str:
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise ProfileError(Problem(Source(path), "this is not a regular file"))
        data = files.read_bytes(path, LARGEST_FILE)
    except OSError as error:
        raise ProfileError(Problem(Source(path), f"cannot read it: {reason_of(error)}")) from error
    if len(data) > LARGEST_FILE:
        raise ProfileError(Problem(Source(path), "the file is over the limit of 1 MiB"))
    return decode(data, path)


def decode(data: bytes, path: str) -> str:
    try:
        text = data.decode(_encoding(data))
    except UnicodeDecodeError:
        # Every key and number is ASCII, so this can only misspell prose.
        text = data.removeprefix(codecs.BOM_UTF8).decode("cp1252", errors="replace")
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n").translate(_PASTED)
    if control := re.search(r"[\x00-\x08\x0e-\x1f\x7f]", text):
        source = Source(path, text.count("\n", 0, control.start()) + 1)
        message = f"there is a control character ({control[0]!r})"
        raise ProfileError(Problem(source, message, "save the file as UTF-8 text"))
    return text


def _encoding(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if data[1:4:2] == b"\0\0" and data[0]:
        return "utf-16-le"
    if data[0:4:2] == b"\0\0" and data[1]:
        return "utf-16-be"
    return "utf-8"


def unquote(value: str) -> str:
    """Drop one pair of quotes that encloses the whole value."""
    closing = _QUOTES.get(value[:1])
    if closing and len(value) > 1 and value.find(closing, 1) == len(value) - 1:
        return value[1:-1]
    return value


def split_list(value: str) -> list[str]:
    return [unquote(item.strip()) for item in re.split(r"[,;\n]", value) if item.strip()]
