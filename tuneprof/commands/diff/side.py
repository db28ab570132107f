"""What one side of a comparison has for a setting."""

from tuneprof.tuples import NamedTuple


class Side(NamedTuple):
    name: str
    value: str
    value_text: str
    source: str
