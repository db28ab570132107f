"""From the bytes that an editor saved to clean lines."""

import json
import os
import re
import stat

from tuneprof import units
from tuneprof.errors import Problem, ProfileError, Source, reason_of
from tuneprof.host import files

LARGEST_FILE = 1 << 20
_QUOTES = {'"': '"', "'": "'", "\u201c": "\u201d", "\u2018": "\u2019", "\u201e": "\u201c"}
# What word processors and web pages leave in pasted text.
_PASTED = str.maketrans(
    dict.fromkeys("\u00a0\u2002\u2003\u2007\u2009\u202f\u3000\f\v", " ")
    | dict.fromkeys("\u200b\u200c\u200d\u200e\u200f\u2060\ufeff\u00ad\x1a", "")
    | dict.fromkeys("\u2010\u2011\u2212", "-")
    # The same, and curly quotes, as the single bytes of a Latin-1 or Windows-1252 file.
    | dict(zip("\udca0\udc91\udc92\udc93\udc94\udcad", [*" \u2018\u2019\u201c\u201d", ""]))
)


def read(path: str) -> str:
    return decode(read_bytes(path), path)


def read_bytes(path: str, limit: int = LARGEST_FILE) -> bytes:
    """Read a file that a user has named. Raises ProfileError, also if it is over the limit."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise ProfileError(Problem(Source(path), "this is not a regular file"))
        # A file of /proc gives no size.
        if status.st_size <= limit and len(data := files.read_bytes(path, limit)) <= limit:
            return data
    except OSError as error:
        raise ProfileError(Problem(Source(path), f"cannot read it: {reason_of(error)}")) from error
    message = f"the file is over the limit of {units.show_size(limit)}"
    raise ProfileError(Problem(Source(path), message))


def decode(data: bytes, path: str) -> str:
    """Decode a user's file as its editor saved it. Raises ProfileError if it is not text."""
    try:
        text = data.decode(json.detect_encoding(data), "surrogateescape")
    except UnicodeDecodeError as error:
        message = f"it starts as {error.encoding.upper()} text, but byte {error.start:,} is not"
        raise ProfileError(Problem(Source(path), message, "save the file as UTF-8 text")) from error
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n").translate(_PASTED)
    if control := re.search(r"[\x00-\x08\x0e-\x1f\x7f]", text):
        source = Source(path, text.count("\n", 0, control.start()) + 1)
        message = f"there is a control character ({control[0]!r})"
        raise ProfileError(Problem(source, message, "save the file as UTF-8 text"))
    return text


def path_beside(file: str, value: str) -> str:
    """Give the whole path that a value of this file names, or nothing if it is empty."""
    folder = os.path.dirname(file)
    # An inherited line has not been expanded.
    named = unquote(value).replace("${i:PROFILE_DIR}", folder)
    return named and os.path.normpath(os.path.join(folder, named))


def unquote(value: str) -> str:
    """Drop one pair of quotes that encloses the whole value."""
    closing = _QUOTES.get(value[:1])
    if closing and len(value) > 1 and value.find(closing, 1) == len(value) - 1:
        return value[1:-1]
    return value


def split_list(value: str) -> list[str]:
    return [unquote(item.strip()) for item in re.split(r"[,;\n]", value) if item.strip()]
