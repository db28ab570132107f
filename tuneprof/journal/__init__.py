"""What tuneprof remembers: the journal, and the copy of its state that any user may read."""

FORMAT = 4  # of the JSON that it stores
TABLES_FORMAT = 5


def split_state(data: bytes) -> tuple[bytes, list[bytes]]:
    """Give a stored state's JSON without the batches of its records, and those batches.

    Each batch stands between tabs, which JSON allows only outside its strings.
    """
    start, opening, rest = data.partition(b'"records":{\t')
    batches, _, end = rest.rpartition(b"\t")
    return start + opening + end, batches.split(b",\t") if batches else []
