"""Where a profile's text comes from: the disk, or the copy that `apply` stored."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from tuneprof.errors import BadValueError, Problem, ProfileError, Source, reason_of
from tuneprof.host import Host, files
from tuneprof.profile import text, tuned_copy
from tuneprof.tuples import NamedTuple

BUILT_IN = "built-in"
BUILT_IN_FOLDER = os.path.realpath(os.path.join(os.path.dirname(__file__), "..", "profiles"))
DEFAULT_FOLDERS = (
    "/etc/tuneprof/profiles",
    "/etc/tuned/profiles",
    "/etc/tuned",
    "/usr/lib/tuneprof/profiles",
    BUILT_IN,
    "/usr/lib/tuned/profiles",
    "/usr/lib/tuned",
)
# Their *.conf files are TuneD's own configuration, not profiles.
_TUNED_FOLDERS: tuple[str, ...] = (
    "/etc/tuned",
    "/etc/tuned/profiles",
    "/usr/lib/tuned",
    "/usr/lib/tuned/profiles",
)
_TUNED_FOLDERS += (tuned_copy.FOLDER, f"{tuned_copy.FOLDER}/profiles")
_NAME = r"[A-Za-z0-9_][A-Za-z0-9_.-]*"


class NotRunError(Exception):
    """The value needs a program's output, and this command may not run programs."""


class Layers(NamedTuple):
    """The active profiles, with all that is needed to load them again without the disk."""

    names: list[str]
    variables: dict[str, str]
    lookups: dict[str, list[str]]
    texts: dict[str, str | None]
    outputs: dict[str, str]
    private: bool = False  # some of it is not for every user to read
    attached: dict[str, tuple[str, bool]] = {}  # files that lines name: the text, and if private
    public_variables: list[str] = []  # those that every user may see, although it is private


def is_name(word: str) -> bool:
    return bool(re.fullmatch(_NAME, word)) and not word.endswith(".conf")


class Library:
    """Replays stored layers. It never touches the disk."""

    is_stored = True

    def __init__(self, layers: Layers) -> None:
        self.layers = layers

    def find(self, name: str) -> list[str]:
        """Every file that a name or an absolute path may mean, best first."""
        return self.layers.lookups.get(name, [])

    def text(self, path: str) -> str | None:
        return self.layers.texts.get(path)

    def output(self, argv: Sequence[str]) -> str:
        try:
            return self.layers.outputs["\0".join(argv)]
        except KeyError:
            raise NotRunError from None

    def attachment(self, path: str) -> tuple[str, bool] | None:
        """A file that a line names: its exact text, and whether it is private."""
        return self.layers.attached.get(path)

    def attach(self, path: str, content: tuple[str, bool]) -> None:
        """Keep such a file with the layers that are being read."""

    def names(self) -> list[str]:
        return []


class DiskLibrary(Library):
    """Reads the disk, and notes in `layers` all that it was asked for. `kept` goes before it."""

    is_stored = False

    def __init__(
        self,
        host: Host,
        folders: Sequence[str],
        may_run: bool = False,
        opens_private: bool = True,
        kept: Layers | None = None,
    ) -> None:
        self._kept = kept or Layers([], {}, {}, {}, {})
        super().__init__(Layers([], {}, {}, {}, {}, self._kept.private, {}))
        self.host = host
        self.folders = folders
        self.may_run = may_run
        self.opens_private = opens_private

    def find(self, name: str) -> list[str]:
        if name in self._kept.lookups:
            self.layers.lookups[name] = self._kept.lookups[name]
        elif name not in self.layers.lookups:
            if name.startswith("/"):
                places = [f"{name}/tuned.conf" if os.path.isdir(name) else name]
            else:
                places = [path for folder in self.folders for path in self._places(folder, name)]
            self.layers.lookups[name] = [path for path in places if _is_there(path)]
        return self.layers.lookups[name]

    def _places(self, folder: str, name: str) -> list[str]:
        if not is_name(name):
            return []
        if folder == BUILT_IN:
            return [f"{BUILT_IN_FOLDER}/{name}.conf"]
        flat = [] if folder in _TUNED_FOLDERS else [f"{self.host.real(folder)}/{name}.conf"]
        return [*flat, f"{self.host.real(folder)}/{name}/tuned.conf"]

    def names(self) -> list[str]:
        listed = set()
        for folder in filter(self._may_list, self.folders):
            listed |= set(
                os.listdir(BUILT_IN_FOLDER) if folder == BUILT_IN else self.host.names_in(folder)
            )
        return sorted(
            name
            for name in {each.removesuffix(".conf") for each in listed}
            if any(
                _is_there(path) for folder in self.folders for path in self._places(folder, name)
            )
        )

    def _may_list(self, folder: str) -> bool:
        return self.opens_private or folder == BUILT_IN or self.host.is_public(folder)

    def text(self, path: str) -> str | None:
        if path in self._kept.texts:
            self.layers.texts[path] = self._kept.texts[path]
        elif path not in self.layers.texts:
            is_built_in = os.path.dirname(path) == BUILT_IN_FOLDER
            if os.path.exists(path) and not (is_built_in or files.readable_by_all(path)):
                if not self.opens_private:
                    raise ProfileError(Problem(Source(path), "only root may read this"))
                self.layers = self.layers._replace(private=True)
            self.layers.texts[path] = text.read(path) if _is_there(path) else None
        return self.layers.texts[path]

    def output(self, argv: Sequence[str]) -> str:
        key = "\0".join(argv)
        if key in self._kept.outputs:
            self.layers.outputs[key] = self._kept.outputs[key]
        elif key not in self.layers.outputs:
            if not (self.may_run and self.host.runs_programs):
                raise NotRunError
            try:
                self._check_trust(argv[0])
                self.layers.outputs[key] = self.host.run(argv)
            except OSError as error:
                raise BadValueError(reason_of(error)) from error
        return self.layers.outputs[key]

    def attachment(self, path: str) -> tuple[str, bool] | None:
        return self.layers.attached.get(path) or self._kept.attached.get(path)

    def attach(self, path: str, content: tuple[str, bool]) -> None:
        if content[1] and not self.opens_private:
            raise ProfileError(Problem(Source(path), "only root may read this"))
        self.layers.attached[path] = content
        self.layers = self.layers._replace(private=self.layers.private or content[1])

    def _check_trust(self, program: str) -> None:
        from tuneprof.host.programs import find_program

        if os.geteuid() != 0:
            return
        # Every file, because any layer's variable can become an argument.
        read = [
            path
            for path, content in self.layers.texts.items()
            if content is not None and os.path.exists(path)
        ]
        for path in [*read, find_program(program)]:
            if weak := files.writable_by_others(path):
                message = f"will not run {program} as root, because others can write {weak}"
                hint = "keep the profile and the program where root alone can write"
                raise ProfileError(Problem(Source(path), message, hint, "untrusted"))


def _is_there(path: str) -> bool:
    """A broken link or a closed folder counts, or a lower copy would silently take its place."""
    try:
        os.lstat(path)
    except PermissionError:
        return True
    except (OSError, ValueError):
        return False
    return True


def changed_files(layers: Layers, disk: DiskLibrary) -> list[str]:
    """The files that would make the next `apply` differ from the stored layers."""
    changed = []
    for name, paths in layers.lookups.items():
        if (now := disk.find(name))[:1] != paths[:1]:
            changed += now[:1] or paths[:1]
    for path, stored in layers.texts.items():
        try:
            if disk.text(path) != stored:
                changed.append(path)
        except ProfileError:
            if os.access(path, os.R_OK):
                changed.append(path)
    for path, (stored, _) in layers.attached.items():
        try:
            if disk.host.local_text(path) != stored:
                changed.append(path)
        except FileNotFoundError:
            changed.append(path)
        except OSError:
            continue
    return list(dict.fromkeys(changed))
