"""Runs other programs on the live machine."""

from __future__ import annotations

import contextlib
import errno
import os
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tuneprof import paths
from tuneprof.host import container, files
from tuneprof.host.base import ProgramError
from tuneprof.tuples import NamedTuple

# Fixed, so that a caller's environment cannot choose what root runs.
PROGRAM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_ENVIRONMENT = {"PATH": PROGRAM_PATH, "LC_ALL": "C"}


class Ending(NamedTuple):
    code: int
    output: str
    complaint: str


def find_program(name: str) -> str:
    places = [name] if "/" in name else [f"{folder}/{name}" for folder in PROGRAM_PATH.split(":")]
    for path in places:
        real = container.real(path)
        if os.path.isabs(path) and os.access(real, os.X_OK) and os.path.isfile(real):
            return path
    raise FileNotFoundError(errno.ENOENT, f"there is no program {name}")


def output_of(name: str, ending: Ending) -> str:
    if ending.code:
        last_words = (ending.complaint.strip() or ending.output.strip()).rpartition("\n")[2]
        raise ProgramError(f"{name} exited with {ending.code}: {last_words}".rstrip(": "))
    return ending.output


def kill_group(group: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(group, signal.SIGKILL)


@contextlib.contextmanager
def process_group(
    argv: Sequence[str], patience: float = 5, **options: Any
) -> Iterator[subprocess.Popen[Any]]:
    """Start a program in a group of its own, and kill the group unless the block saw it end.

    `options` are those of `Popen`. A killed program is given `patience` seconds to go.
    """
    child = subprocess.Popen(argv, stdin=subprocess.DEVNULL, start_new_session=True, **options)
    has_ended = False
    try:
        yield child
        has_ended = child.poll() is not None
    finally:
        if not has_ended:
            kill_group(child.pid)
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.communicate(timeout=patience)


def run(
    argv: Sequence[str], variables: Mapping[str, str], folder: str, timeout: float, name: str = ""
) -> Ending:
    words = [find_program(argv[0]), *argv[1:]]
    if container.TOP:  # It is the machine's program, and needs the machine's files.
        words, folder = ["nsenter", "--target=1", "--mount", f"--wdns={folder}", "--", *words], "/"
    try:
        with process_group(
            words,
            patience=1,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=folder,
            env={**_ENVIRONMENT, **variables},
            encoding="utf-8",
            errors="surrogateescape",
        ) as child:
            output, complaint = child.communicate(timeout=timeout)
    except subprocess.TimeoutExpired:
        raise ProgramError(f"{name or argv[0]} gave no answer in {timeout:g} s") from None
    return Ending(child.returncode, output, complaint)


def run_as_unit(
    argv: Sequence[str], variables: Mapping[str, str], folder: str, timeout: float
) -> Ending:
    """Run a program outside the daemon's sandbox.

    The output goes to files, since SELinux keeps the bus from passing a service's pipes on.
    """
    *outputs, environment = (
        f"{paths.RUNTIME}/{name}-{os.getpid()}" for name in ("output", "complaint", "environment")
    )
    words = [find_program(argv[0]), *argv[1:]]
    command = [
        *("systemd-run", "--wait", "--quiet", "--collect", f"--working-directory={folder}"),
        f"--property=StandardOutput=file:{outputs[0]}",
        f"--property=StandardError=file:{outputs[1]}",
        # What a script leaves running stays, as it does when the command runs the script.
        *("--property=KillMode=process", f"--property=RuntimeMaxSec={timeout:g}"),
        # Every user can read a command line, and a unit's `Environment=`.
        f"--property=EnvironmentFile={environment}",
        # SELinux lets systemd start what is in /usr/bin, and not a script in /etc.
        *("--", find_program("nice"), "-n0"),
        *(word.replace("$", "$$") for word in words),
    ]
    try:
        for path in outputs:
            files.replace(path, "", 0o600, durable=False)
        files.replace(environment, environment_file(variables), 0o600, durable=False)
        ending = run(command, {}, "/", timeout, name=argv[0])
        output, complaint = map(files.read_text, outputs)
        return Ending(ending.code, output, complaint or ending.complaint)
    finally:
        for path in (*outputs, environment):
            files.remove(path)


def environment_file(variables: Mapping[str, str]) -> str:
    # Between double quotes, systemd takes all but four characters as they are.
    escapes = str.maketrans({character: "\\" + character for character in '"\\`$'})
    pairs = {**_ENVIRONMENT, **variables}.items()
    return "".join(f'{name}="{value.translate(escapes)}"\n' for name, value in pairs)
