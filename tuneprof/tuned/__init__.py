"""TuneD's files and operations on tuneprof's engine, and the move from one to the other."""
