"""Where a profile's text comes from: the disk, or the copy that `apply` stored."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from tuneprof.errors import BadValueError, Problem, ProfileError, Source, reason_of
from tuneprof.host import Host, files
from tuneprof.host.base import LACKED
from tuneprof.paths import LOCAL_PROFILES, PACKAGED_PROFILES, TUNED_COPY
from tuneprof.profile import text
from tuneprof.profile.layer import Layer, unread

BUILT_IN = "built-in"
BUILT_IN_FOLDER = os.path.realpath(os.path.join(os.path.dirname(__file__), "..", "profiles"))
_INSTALLED = "-packages/tuneprof/profiles/"
DEFAULT_FOLDERS = (
    LOCAL_PROFILES,
    "/etc/tuned/profiles",
    "/etc/tuned",
    PACKAGED_PROFILES,
    BUILT_IN,
    "/usr/lib/tuned/profiles",
    "/usr/lib/tuned",
)
TUNED_FOLDERS = tuple(folder for folder in DEFAULT_FOLDERS if "/tuned" in folder)
# Their *.conf files are TuneD's own configuration, not profiles.
_WITHOUT_FLAT_FILES = (*TUNED_FOLDERS, TUNED_COPY, f"{TUNED_COPY}/profiles")
_OF_PACKAGES = (BUILT_IN, "/usr/", TUNED_COPY)
_NAME = r"(?a)\w[\w.-]*"


class NotRunError(Exception):
    """The value needs a program's output, and this command may not run programs."""


def is_name(word: str) -> bool:
    return bool(re.fullmatch(_NAME, word)) and not word.endswith(".conf")


def is_built_in(word: str) -> bool:
    """Is it `built-in/NAME`, which no other profile can hide?"""
    return word.startswith(f"{BUILT_IN}/") and is_name(word.partition("/")[2])


def is_shipped(path: str) -> bool:
    return os.path.dirname(path) == BUILT_IN_FOLDER


def short(source: str) -> str:
    """Shorten a built-in profile's path, which says nothing that its name does not."""
    source = source.replace(f"{BUILT_IN_FOLDER}/", f"{BUILT_IN}/")
    # Another installation may have stored the layer, such as the Kubernetes agent's.
    return re.sub(rf"/\S*{_INSTALLED}", f"{BUILT_IN}/", source) if _INSTALLED in source else source


def beside(name: str, path: str) -> str:
    """Spell a name for `find` to seek next to a file that is in no profile folder."""
    return f"{name}:{path}"


class Library:
    """Replays a stored layer. It never touches the disk."""

    is_stored = True

    def __init__(self, layer: Layer) -> None:
        self.layer = layer
        self.lenders: Sequence[Library] = ()  # of the other layers that give it variables

    def find(self, name: str) -> list[str]:
        """List every file that a name or an absolute path may mean, best first."""
        return self.layer.lookups.get(name, [])

    def holds(self, path: str) -> bool:
        return path in self.layer.lookups

    def text(self, path: str) -> str | None:
        return self.layer.texts.get(path)

    def output(self, argv: Sequence[str]) -> str:
        try:
            return self.layer.outputs["\0".join(argv)]
        except KeyError:
            raise NotRunError from None

    def attachment(self, path: str) -> tuple[str, bool] | None:
        """Give the exact text of a file that a line names, and whether it is private."""
        return self.layer.attached.get(path)

    def attach(self, path: str, content: tuple[str, bool]) -> None:
        """Keep such a file with the layer that is being read."""

    def differ(self, path: str, other: str) -> bool:
        """Are these two files known to differ? Neither is thereby part of the layer."""
        return False

    def names(self) -> list[str]:
        return []


class DiskLibrary(Library):
    """Reads the disk, and notes in `layer` all that it was asked for. `kept` goes before it."""

    is_stored = False

    def __init__(
        self,
        host: Host,
        folders: Sequence[str],
        may_run: bool = False,
        opens_private: bool = True,
        kept: Sequence[Layer] = (),
        checkouts: Sequence[str] = (),
    ) -> None:
        super().__init__(unread(()))
        self._kept, self._closed, self._owned = unread(()), set[str](), set[str]()
        for layer in reversed(kept):
            self._kept.lookups.update(layer.lookups)
            self._kept.texts.update(layer.texts)
            self._kept.outputs.update(layer.outputs)
            self._kept.attached.update(layer.attached)
            self._closed.update(p for p in layer.texts if layer.private and not is_shipped(p))
            self._owned.update(layer.lookups.get(layer.names[0], ()) if layer.is_owned else ())
        self.host = host
        self.folders = folders
        self.checkouts = checkouts
        self.may_run = may_run
        self.opens_private = opens_private

    def find(self, name: str) -> list[str]:
        if name in self._kept.lookups:
            self.layer.lookups[name] = self._kept.lookups[name]
        elif name not in self.layer.lookups:
            if name.startswith("/"):
                places = [f"{name}/tuned.conf" if os.path.isdir(name) else name]
            elif is_built_in(name):
                places = self._places(*name.split("/"))
            elif ":" in name:
                places = self._places_beside(*name.split(":", 1))
                if not places:
                    return []
            else:
                places = self._in_search_order(name)
            self.layer.lookups[name] = list(filter(self._is_there, places))
        copies = self.layer.lookups[name]
        if any(path.startswith(f"{folder}/") for folder in self.checkouts for path in copies):
            self.layer = self.layer._replace(checkouts=list(self.checkouts))
        return copies

    def find_as(self, layer: Layer, name: str) -> list[str]:
        """Find a name as the next reading of that layer would."""
        if self.checkouts or not layer.checkouts:
            return self.find(name)
        return DiskLibrary(self.host, self.folders, checkouts=layer.checkouts).find(name)

    def _in_search_order(self, name: str) -> list[str]:
        """List the copies. One in a checkout stands for the one that was installed from it."""
        own = (path for top in self.checkouts if is_name(name) for path in _both_forms(top, name))
        first = list(filter(_is_there, own))
        installed = [
            (f, p) for f in self.folders for p in self._places(f, name) if self._is_there(p)
        ]
        # Otherwise a profile that includes its own name would get its last version.
        if first and installed and not installed[0][0].startswith(_OF_PACKAGES):
            del installed[0]
        return list(dict.fromkeys([*first, *(path for _, path in installed)]))

    def holds(self, path: str) -> bool:
        return path in self._kept.lookups or self._is_there(path)

    def _is_there(self, path: str) -> bool:
        return _is_there(path) or self.host.lacks(path)

    def _places(self, folder: str, name: str) -> list[str]:
        if not is_name(name):
            return []
        if folder == BUILT_IN:
            return [f"{BUILT_IN_FOLDER}/{name}.conf"]
        flat, nested = _both_forms(self.host.real(folder), name)
        return [nested] if folder in _WITHOUT_FLAT_FILES else [flat, nested]

    def _places_beside(self, name: str, path: str) -> list[str]:
        installed = (BUILT_IN_FOLDER if f == BUILT_IN else self.host.real(f) for f in self.folders)
        folder = os.path.dirname(path)
        if f"{os.path.realpath(folder)}/".startswith(
            tuple(f"{os.path.realpath(top)}/" for top in (*self.checkouts, *installed))
        ):
            return []
        # A tuned.conf has a folder to itself, so its neighbours are one level up.
        above = os.path.dirname(folder) if path.endswith("/tuned.conf") else folder
        return [os.path.join(folder, f"{name}.conf"), os.path.join(above, name, "tuned.conf")]

    def differ(self, path: str, other: str) -> bool:
        try:
            return text.read(path) != text.read(other)
        except ProfileError:
            return True

    def names(self) -> list[str]:
        listed = [name for top in self.checkouts if os.path.isdir(top) for name in os.listdir(top)]
        for folder in self.folders:
            if folder == BUILT_IN:
                listed += os.listdir(BUILT_IN_FOLDER)
            elif self.opens_private or self.host.is_public(folder):
                listed += self.host.names_in(folder)
        return sorted(filter(self._in_search_order, {f.removesuffix(".conf") for f in listed}))

    def text(self, path: str) -> str | None:
        if path in self._kept.texts:
            self.layer.texts[path] = self._kept.texts[path]
            if path in self._closed or (path in self._owned and not self.layer.is_owned):
                self.layer = self.layer._replace(private=True)
        elif path not in self.layer.texts:
            if self.host.lacks(path):
                raise ProfileError(Problem(Source(path), LACKED))
            if os.path.exists(path) and not (is_shipped(path) or files.readable_by_all(path)):
                if not self.opens_private:
                    raise ProfileError(Problem(Source(path), "only root may read this"))
                self.layer = self.layer._replace(private=True)
            self.layer.texts[path] = text.read(path) if _is_there(path) else None
        return self.layer.texts[path]

    def output(self, argv: Sequence[str]) -> str:
        key = "\0".join(argv)
        if key in self._kept.outputs:
            self.layer.outputs[key] = self._kept.outputs[key]
        elif key not in self.layer.outputs:
            if not (self.may_run and self.host.runs_programs):
                raise NotRunError
            try:
                self._check_trust(argv[0])
                self.layer.outputs[key] = self.host.run(argv)
            except OSError as error:
                raise BadValueError(reason_of(error)) from error
        return self.layer.outputs[key]

    def attachment(self, path: str) -> tuple[str, bool] | None:
        return self.layer.attached.get(path) or self._kept.attached.get(path)

    def attach(self, path: str, content: tuple[str, bool]) -> None:
        if content[1] and not self.opens_private:
            raise ProfileError(Problem(Source(path), "only root may read this"))
        self.layer.attached[path] = content
        self.layer = self.layer._replace(private=self.layer.private or content[1])

    def _check_trust(self, program: str) -> None:
        from tuneprof.host.programs import find_program

        if os.geteuid() != 0:
            return
        # Every file, because any file's variable can become an argument.
        read = [
            path
            for library in (self, *self.lenders)
            for path, content in library.layer.texts.items()
            if content is not None and os.path.exists(path)
        ]
        for path in [*read, self.host.real(find_program(program))]:
            if weak := files.writable_by_others(path):
                message = f"will not run {program} as root, because others can write {weak}"
                hint = "keep the profile and the program where root alone can write"
                raise ProfileError(Problem(Source(path), message, hint, "untrusted"))


def _both_forms(folder: str, name: str) -> tuple[str, str]:
    return f"{folder}/{name}.conf", f"{folder}/{name}/tuned.conf"


def _is_there(path: str) -> bool:
    # A broken link or a closed folder counts, or a lower copy would silently take its place.
    try:
        os.lstat(path)
    except PermissionError:
        return True
    except (OSError, ValueError):
        return False
    return True


def changed_files(layers: Sequence[Layer], disk: DiskLibrary) -> list[str]:
    """List the files that would make the next `apply` differ from the stored layers."""
    on_disk = (layer for layer in layers if not layer.is_owned)
    return list(dict.fromkeys(path for layer in on_disk for path in _changed(layer, disk)))


def _changed(layer: Layer, disk: DiskLibrary) -> list[str]:
    changed = []
    for name, paths in layer.lookups.items():
        if (now := disk.find_as(layer, name))[:1] != paths[:1]:
            changed += now[:1] or paths[:1]
    for path, stored in layer.texts.items():
        try:
            if disk.text(path) != stored:
                changed.append(path)
        except ProfileError:
            if os.access(path, os.R_OK):
                changed.append(path)
    for path, (stored, _) in layer.attached.items():
        try:
            if disk.host.local_text(path) != stored:
                changed.append(path)
        except FileNotFoundError:
            changed.append(path)
        except OSError:
            continue
    return changed
