"""Declarative tuning profiles for Linux. The public interface is `tuneprof.api`."""

__version__ = "0.2.0"
