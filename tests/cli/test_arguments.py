import pytest

from tuneprof import api
from tuneprof.cli.arguments import COMMANDS, parse
from tuneprof.cli.parser import parse_fully


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.name)
def test_the_short_cut_past_argparse_reads_the_same(command):
    def outcome(read, words):
        try:
            return read(words)
        except api.UsageError as error:
            return str(error)

    flags = [each.name for each in command.arguments if not each.value]
    for rest in ([], ["a"], ["a", "--json", "b"], flags, [*flags, ""]):
        words = [command.name, *rest]
        assert outcome(parse, words) == outcome(parse_fully, words)
