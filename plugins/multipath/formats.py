"""The device-mapper table, and multipath.conf. Pure."""

from __future__ import annotations

import re
from typing import Union

from tuneprof.plugin import NamedTuple

Keywords = dict[str, str]


class Model(NamedTuple):
    """A kind of array, by the vendor and product that its LUNs report."""

    vendor: str
    product: str

    def __str__(self) -> str:
        return f"{self.vendor},{self.product}"

    @classmethod
    def named(cls, name: str) -> Model:
        vendor, _, product = name.partition(",")
        return cls(vendor, product)

    @property
    def is_plain(self) -> bool:
        """A device chooses these words, and must not be able to add lines to the drop-in."""
        is_text = all(self) and str(self).isascii() and str(self).isprintable()
        return is_text and '"' not in str(self) and "," not in self.vendor


# The keywords of each map's entry, by its WWID, and of each model's.
Entries = dict[Union[str, Model], Keywords]
_SPECIAL = r"[][\\.()*+?{}|^$]"
_EXACT = rf"\^((?:\\.|(?!{_SPECIAL}).)+) \*\$"


def exactly(name: str) -> str:
    """Make a regex for this name alone. multipathd keeps the padding of NVMe's names."""
    return "^" + re.sub(_SPECIAL, r"\\\g<0>", name) + " *$"


def model_of_entry(keywords: Keywords) -> Model | None:
    """Give the model of a `device` section, if it is spelled as tuneprof spells its own."""
    vendor, product = (re.fullmatch(_EXACT, keywords.get(key, "")) for key in Model._fields)
    if not (vendor and product):
        return None
    return Model(*(re.sub(r"\\(.)", r"\1", name[1]) for name in (vendor, product)))


class Group(NamedTuple):
    selector: str
    paths: tuple[str, ...]


class Table(NamedTuple):
    features: tuple[str, ...]
    groups: tuple[Group, ...]


def parse_table(line: str) -> Table:
    """Parse a map's line from `dmsetup table` by its counts. Raises OSError if they are wrong."""
    words = iter(line.split())

    def take(count: int) -> tuple[str, ...]:
        taken = tuple(word for _, word in zip(range(count), words))
        if len(taken) != count:
            raise ValueError("it ends too soon")
        return taken

    def number() -> int:
        return int(take(1)[0])

    try:
        if take(3)[2] != "multipath":
            raise ValueError("it is not a multipath table")
        features = take(number())
        take(number())  # the hardware handler
        groups = []
        group_count, _initial_group = number(), number()
        for _ in range(group_count):
            (selector,) = take(1)
            take(number())
            path_count, words_each = number(), max(number(), 0) + 1
            groups.append(Group(selector, take(path_count * words_each)[::words_each]))
    except ValueError as error:
        raise OSError(f"cannot read the map's table: {error}") from error
    return Table(features, tuple(groups))


def keyword_in(line: str) -> tuple[str, str] | None:
    """Split a line into its keyword and its value, without quotes or comment."""
    pair = re.fullmatch(r'(\w+)\s+(?:"(.*?)"(?=\s*(?:[#!]|$))|([^#!]+)).*', line)
    return (pair[1], pair[2] if pair[3] is None else pair[3].strip()) if pair else None


def parse_config(text: str) -> list[tuple[str, Keywords]]:
    """List each innermost section with its keywords, such as ("multipath", {"wwid": ...})."""
    sections: list[tuple[str, Keywords]] = []
    for line in text.splitlines():
        line = line.strip()
        if line.endswith("{") and line[0] not in "#!":
            sections.append((line[:-1].strip(), {}))
        elif sections and (pair := keyword_in(line)):
            sections[-1][1][pair[0]] = pair[1]
    return sections


def statements(text: str) -> set[tuple[str, str, str]]:
    """Parse a whole configuration, as multipathd prints it, into section, keyword and value."""
    lines: set[tuple[str, str, str]] = set()
    open_sections: list[tuple[str, list[tuple[str, str]]]] = []
    for line in map(str.strip, text.splitlines()):
        if opening := re.fullmatch(r"(\w+) \{", line):
            open_sections.append((opening[1], []))
        elif open_sections and line == "}":
            names = [name for name, _ in open_sections if name not in ("devices", "multipaths")]
            name, pairs = open_sections.pop()
            if names == ["device"] and (model := model_of_entry(dict(pairs))):
                names = ["model", str(model)]
            elif name in ("device", "multipath"):
                names += [value for key, value in pairs if key in ("wwid", "vendor", "product")]
            lines |= {(" ".join(names), key, value) for key, value in pairs}
        elif open_sections:
            key, _, value = line.partition(" ")
            open_sections[-1][1].append((key, value.strip('"')))
    return lines


def defaults(sections: list[tuple[str, Keywords]]) -> Keywords:
    return {k: v for name, keywords in sections if name == "defaults" for k, v in keywords.items()}


def entries_of(sections: list[tuple[str, Keywords]]) -> Entries:
    entries: Entries = {}
    for name, keywords in sections:
        owner: str | Model | None = keywords.get("wwid") if name == "multipath" else None
        if owner := model_of_entry(keywords) if name == "device" else owner:
            entries.setdefault(owner, {}).update(
                {k: v for k, v in keywords.items() if k not in ("wwid", *Model._fields)}
            )
    return entries


def render_drop_in(entries: Entries) -> str | None:
    """Give the drop-in's text, or None if there is nothing to say."""
    bodies = {"device": "", "multipath": ""}
    for owner in sorted(filter(entries.get, entries), key=str):
        if isinstance(owner, Model):
            name, pairs = "device", list(zip(Model._fields, map(exactly, owner)))
        else:
            name, pairs = "multipath", [("wwid", owner)]
        pairs += sorted(entries[owner].items())
        lines = "".join(f'\t\t{key} "{value}"\n' for key, value in pairs)
        bodies[name] += f"\t{name} {{\n{lines}\t}}\n"
    text = "".join(f"{name}s {{\n{body}}}\n" for name, body in bodies.items() if body)
    return f"# Written by tuneprof. Edit its profiles, not this file.\n{text}" if text else None
