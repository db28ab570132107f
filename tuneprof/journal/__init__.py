"""What tuneprof remembers: the journal, and the copy of its state that any user may read."""

FORMAT = 4
