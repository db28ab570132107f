"""What a service would have without tuneprof."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from tuneprof.plugin import BadValueError, Host, Option
from tuneprof.plugins.unit import files, manager
from tuneprof.plugins.unit.options import DEFAULTS, INFINITY, size_of


def covered(host: Host, unit: str) -> list[str]:
    """The service; or the template, and those of its instances that have files of their own."""
    return [unit, *host.once(files.instances).get(unit, ())]


def own(host: Host, unit: str, option: Option) -> tuple[str, str]:
    """Its soft and hard limit. For an option that has only one value, that value twice."""
    loaded = host.once(manager.Loaded)
    paths = loaded.paths(unit)
    shown = loaded.properties(unit)
    is_hidden = not (host.is_privileged or all(map(host.is_public, filter(host.exists, paths))))
    if is_hidden and option.path in shown:
        soft = shown.get(f"{option.path}Soft")
        texts = [f"{soft}:{shown[option.path]}" if soft else shown[option.path]]
    else:
        texts = [line.value for line in files.foreign_lines(host, paths, option.path)]
    return _last_valid(host, option, texts) or _default(host, option)


def _default(host: Host, option: Option) -> tuple[str, str]:
    if option.path.startswith("Limit"):
        value = manager.default_limit(host, option.path)
    else:
        lines = manager.configured(host, f"Default{option.path}")
        value = _last_valid(host, option, (line.value for line in lines))
    parts = DEFAULTS[option.name].split(":")
    return value or (parts[0], parts[-1])


def _last_valid(host: Host, option: Option, texts: Iterable[str]) -> tuple[str, str] | None:
    """systemd passes over a line that it cannot parse."""
    for text in reversed(list(texts)):
        if option.path.startswith("Limit"):
            if limit := manager.parse_limit(host, option.path, text):
                return limit
            continue
        try:
            value = option.kind.parse(text, host)
        except BadValueError:
            continue
        return value, value
    return None


def open_files(host: Host) -> Iterator[tuple[str, str]]:
    """The hard limits of open files that systemd sets, and for whom, apart from tuneprof's.

    Asked for `infinity` alone, it passes on its own limit without setting any.
    """
    directive = "LimitNOFILE"
    defaults = manager.default_limit(host, directive), manager.running_default(host, directive)
    limits = [(limit, f"Default{directive}") for limit in defaults]
    for name in (*host.once(files.installed), *host.once(files.with_drop_ins)):
        if files.real_name(host, name) == name:
            lines = reversed(files.foreign_lines(host, files.paths_of(host, name), directive))
            parsed = (manager.parse_limit(host, directive, line.value) for line in lines)
            limits.append((next(filter(None, parsed), None), f"{directive} of {name}"))
    for limit, origin in limits:
        if limit and size_of(limit[0]) < size_of(INFINITY):
            yield limit[1], origin
