"""tuneprof's part of a kernel command line, for plugins."""

from tuneprof.host.boot_arguments import BEGIN, BLOCK, END, booted_with, of_others, own_words

__all__ = ["BEGIN", "BLOCK", "END", "booted_with", "of_others", "own_words"]
