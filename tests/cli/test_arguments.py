import pytest

from tuneprof import api
from tuneprof.cli.arguments import COMMANDS
from tuneprof.cli.parser import parse_fully
from tuneprof.cli.plain_parser import parse_plainly


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.name)
def test_the_short_cut_past_argparse_reads_the_same(command):
    def outcome(read, words):
        try:
            return read(words)
        except api.UsageError as error:
            return str(error)

    flags = [each.name for each in command.arguments if not each.value]
    rests = [[], ["a"], ["a", "--json", "b"], flags, [*flags, ""]]
    for option in ("--root", *(each.name for each in command.arguments if each.value)):
        rests += [[option], [option, "--json"], [option, ""], [option, "a", "b", option, "c"]]
    for start in ([], ["--root", "plan"], ["--root", "--json"], ["--root"]):
        for words in ([*start, command.name, *rest] for rest in rests):
            assert parse_plainly(words) in (None, outcome(parse_fully, words))


def test_an_everyday_command_takes_the_short_cut():
    command, given = parse_plainly(["plan", "a", "--json", "--var", "heap=1G", "b"])
    assert (command.name, given.names, given.json) == ("plan", ["a", "b"], True)
    assert given.var == ["heap=1G"]
    assert parse_plainly(["--root", "copy", "verify"])[1].root == "copy"
