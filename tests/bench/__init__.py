"""`make bench`. It prints figures and judges nothing: no test is timed."""
