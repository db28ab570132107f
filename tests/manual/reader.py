"""Follows a page of the manual from top to bottom, as its reader would, on a snapshot."""

import re
from fnmatch import fnmatchcase

from tests.manual import pages
from tuneprof import paths
from tuneprof.cli import main
from tuneprof.cli.parser import parse

# The only commands that are not run. Where one is tuneprof's, its flags are still parsed.
NOT_ON_A_SNAPSHOT = (
    "make *",
    "apt install *",
    "dnf install *",
    "pip install *",
    "systemctl *",
    "journalctl *",
    "busctl *",
    "ansible-*",
    "helm *",
    "skopeo *",
    "tuneprof advise --seconds *",  # a snapshot has no load to sample
    "tuneprof * -- pgbench *",
)
# Blocks for other programs to read, and plain text.
NOT_EXAMPLES = ("", "text", "toml", "yaml")


def is_left_out(command):
    return any(fnmatchcase(str(command), pattern) for pattern in NOT_ON_A_SNAPSHOT)


class Reader:
    def __init__(self, host, capsys):
        self.host = host
        self.capsys = capsys

    def follow(self, page):
        blocks = pages.blocks(page)
        for block, following in zip(blocks, [*blocks[1:], None]):
            if block.language == "ini":
                self._save(block.text)
            elif block.language == "python":
                shows_output = following and following.language == "text"
                self._python(block.text, following.text.splitlines() if shows_output else [])
            elif block.language in ("sh", "console"):
                for command in pages.commands(block):
                    self._shell(command)
            else:
                assert block.language in NOT_EXAMPLES, f"nothing runs a {block.language} block"

    def _save(self, text):
        """A first line such as `# /etc/tuneprof/profiles/orders.conf` says where the file goes."""
        named = re.match(r"# (\S+\.conf)\n", text)
        path = named[1] if named else "/etc/tuneprof/profiles/example.conf"
        if path.startswith("/"):
            self.host[path] = text
            profile = path.rpartition("/")[2].removesuffix(".conf")
        else:
            with open(path, "w") as file:
                file.write(text)
            profile = path
        # Every command reads the config, and refuses a faulty one.
        checks = [["list"]] if path == paths.CONFIG else [["lint", profile], ["plan", profile]]
        for words in checks:
            self._shell(pages.Command(["tuneprof", *words], 0, []))

    def _python(self, text, shown):
        exec(compile(text, "<the page's example>", "exec"), {"__name__": "example"})
        self._compare("the Python example", shown, self.capsys.readouterr().out)

    def _shell(self, command):
        program, *words = command.words
        if is_left_out(command):
            if program == "tuneprof":
                parse(words)
        elif program == "tuneprof":
            self._tuneprof(command, words)
        elif program == "echo" and words[1:2] == [">"]:
            value, _, path = words
            assert self.host.path(path).exists(), f"`{command}` names a file that the host lacks"
            self.host[path] = value
        elif program == "cat":
            self._compare(command, command.shown, self.host.path(*words).read_text())
        else:
            raise AssertionError(f"`{command}` cannot be run, and is not in NOT_ON_A_SNAPSHOT")

    def _tuneprof(self, command, words):
        root = str(self.host.root)
        names_a_snapshot = "--root" in words[: [*words, "--"].index("--")]
        code = main(words if names_a_snapshot else ["--root", root, *words])
        # On a real host, neither paths nor suggested commands mention the snapshot.
        printed = re.sub(f"( --root )?{re.escape(root)}", "", self.capsys.readouterr().out)
        assert code == command.exits, f"`{command}` exits {code}:\n{printed}"
        self._compare(command, command.shown, printed)

    def _compare(self, example, shown, printed):
        missing = pages.first_missing(shown, printed)
        assert missing is None, f"`{example}` does not print\n{missing}\nIt prints:\n{printed}"
