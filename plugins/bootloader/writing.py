"""Puts the words into the boot loader's files, and has its programs take them up."""

from __future__ import annotations

import errno
import re
from collections.abc import Callable, Sequence

from tuneprof.plugin import BadValueError, Host, paths
from tuneprof.plugin.boot_arguments import for_kernel, has_marker, known_values, own_words
from tuneprof.plugin.dropin import change_files, text_of
from tuneprof.plugins.bootloader import files, lines, loaders
from tuneprof.plugins.bootloader.loaders import Loader
from tuneprof.plugins.bootloader.probation import grub
from tuneprof.plugins.bootloader.probation.record import Probation
from tuneprof.plugins.bootloader.words import checked, in_force

_REMEMBERED = 20  # values, so that the words in a file from a backup are still known
_SCRIPTS = (loaders.HOOK, grub.SCRIPT)


def gives(line: str, words: list[str], written: Sequence[str]) -> bool:
    """Would a kernel with this command line have these words in force, as tuneprof's part?"""
    is_whole = files.block(" ".join(words)).strip() in line and own_words(line, written) == words
    return is_whole and in_force(words, for_kernel(line)) == words


def has_entry(menu: str, words: list[str], written: Sequence[str], tried: Probation | None) -> bool:
    """Does an entry give these words, to every boot or to the one that tries them?"""
    marked = filter(
        has_marker, re.split(r"[\n\0]", grub.menu_as_tried(menu, tried) if tried else menu)
    )
    return any(gives(line, words, written) for line in marked)


def _under_grub(tried: Probation | None) -> Probation | None:
    return tried if tried and tried.loader == grub.NAME else None


def edited(
    host: Host, loader: Loader, words: str, tried: Probation | None
) -> dict[str, str | None]:
    """Give each file's new text. For the length of a probation they hold its fallback."""
    usual, by_grub = tried.fallback if tried else words, _under_grub(tried)
    try:
        # An undo gives stored text that no profile has checked, and root's shell reads it.
        for value in (words, usual):
            checked(value.split())
    except BadValueError as error:
        raise OSError(errno.EINVAL, error.message) from error
    texts, written = {grub.SCRIPT: grub.script(by_grub) if by_grub else None}, known_values(host)
    for path, edit, command_lines in loader.places:
        text = text_of(host, path) or ""
        try:
            if by_grub and command_lines is lines.grub_defaults:
                texts[path] = files.with_grub_variable(edit(text, "", written))
            else:
                texts[path] = edit(text, words if path == loaders.HOOK else usual, written)
        except OSError as error:
            raise OSError(error.errno, f"{path}: {error.strerror}") from error
    return texts


def remembering(earlier: Sequence[str], words: str, tried: Probation | None) -> str:
    """Give the text of the list of values, once it ends with this one."""
    fallback = [tried.fallback] if tried and tried.fallback else []
    kept = [value for value in dict.fromkeys(earlier) if value not in ("", words, *fallback)]
    return "".join(f"{value}\n" for value in [*kept[-_REMEMBERED:], *fallback, words])


def put(
    host: Host,
    loader: Loader,
    words: str,
    tried: Probation | None,
    known: str,
    at_last: Callable[[], None] = lambda: None,
) -> None:
    """Write all the files, or none. `known` is the list of values, from `remembering`."""
    texts = edited(host, loader, words, tried)
    scripts = {path: texts.pop(path) for path in _SCRIPTS if path in texts}

    def write_files() -> None:
        if loaders.HOOK in scripts and not loaders.is_hook_usable(host):
            host.replace_file(loaders.HOOK, None)  # a rewrite would keep its mode
        if not (host.mode(grub.SCRIPT) or 0o100) & 0o100:
            host.replace_file(grub.SCRIPT, None)
        change_files(host, scripts, lambda: change_files(host, texts, activate), mode=0o755)

    def activate() -> None:
        if loader.menus and host.runs_programs:
            by_grub = _under_grub(tried)
            in_menu = tried.fallback if tried and not by_grub else words
            menu = _new_menu(host, loader, in_menu, by_grub)
            change_files(host, dict.fromkeys(loader.menus, menu), after_the_menu)
        else:
            after_the_menu()

    def after_the_menu() -> None:
        if loader.has_zipl and host.runs_programs:
            host.run(["zipl", "--noninteractive"], timeout=300, unconfined=True)
        at_last()

    # These come first, so that after a crash no file has words that they do not account for.
    records = {paths.BOOT_ARGUMENTS: known} | ({paths.BOOT_PROBATION: tried.text} if tried else {})
    change_files(host, records, write_files)


def _new_menu(host: Host, loader: Loader, words: str, tried: Probation | None) -> str:
    """Make GRUB's menu without update-grub, which overwrites grub.cfg in place."""
    program = f"{loader.grub}-mkconfig"
    host.progress("making GRUB's configuration")
    # The menu is made in the caller's language, and must stay in the one that it has.
    language = re.search(r"^ *set lang=(\w+)$", host.read_or(loader.menus[0]), re.MULTILINE)
    locale = {"LANG": f"{language[1]}.UTF-8", "LC_ALL": ""} if language else None
    text = host.run([program], timeout=300, unconfined=True, variables=locale)
    if words and not has_entry(text, words.split(), known_values(host), tried):
        why = "did not put them in a boot entry, or put a word that overrules one after them"
        raise OSError(errno.EINVAL, f"{program} {why}")
    draft = paths.GRUB_DRAFT
    host.replace_file(draft, text)
    try:
        host.run([f"{loader.grub}-script-check", draft])
    finally:
        host.replace_file(draft, None)
    return text
