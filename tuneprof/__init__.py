"""Declarative tuning profiles for Linux. The public interface is `tuneprof.api`."""

__version__ = "0.1.0"
