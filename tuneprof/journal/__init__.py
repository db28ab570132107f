"""What tuneprof remembers: the journal, and the copy of its state that any user may read."""

FORMAT = 4  # of the JSON that it stores
TABLES_FORMAT = 5
