"""The two spellings of a sysctl key, and its file."""

from tuneprof.plugin import BadValueError

FOLDER = "/proc/sys"
EXCLUDE = "exclude"  # the one key of a section that is not a sysctl
_SWAP = str.maketrans("./", "/.")


def path_of(key: str) -> str:
    """As in sysctl.d, the first separator says which spelling this is."""
    key = key.removeprefix(FOLDER + "/").lstrip("/")
    is_dotted = "." in key.partition("/")[0]
    relative = key.translate(_SWAP) if is_dotted else key
    if any(part in ("", ".", "..") for part in relative.split("/")):
        raise BadValueError("this is not a sysctl name")
    return f"{FOLDER}/{relative}"


def key_of(path: str) -> str:
    return path.removeprefix(FOLDER + "/").translate(_SWAP)
