"""Each field of the JSON, with the types that a reader must expect of it."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path

from tests.project.surface import Tree

_TYPES = {str: "string", int: "integer", bool: "boolean", type(None): "null"}


def documents(checkout: Path) -> Tree:
    schemas = (json.loads(p.read_text()) for p in sorted(checkout.glob("tuneprof/schemas/*.json")))
    return {each["properties"]["schema"]["const"]: fields(each) for each in schemas}


def fields(schema: Tree) -> dict[str, list[str]]:
    # A document has either a result's fields or an error, and the result is named first.
    always = [*schema["required"], *schema["anyOf"][0]["required"]]
    top = {"properties": schema["properties"], "required": always}
    found: dict[str, list[str]] = {}
    for path, kind in _walk(top, "", schema["$defs"], ()):
        found[path] = sorted({*found.get(path, ()), kind})
    return found


def _walk(
    node: Tree, path: str, definitions: Tree, within: tuple[str, ...]
) -> Iterator[tuple[str, str]]:
    if name := node.get("$ref", "").rpartition("/")[2]:
        node = {"type": "object"} if name in within else definitions[name]
        within = (*within, name)
    kinds = node.get("type", [])
    yield from ((path, each) for each in ([kinds] if isinstance(kinds, str) else kinds))
    values = [node["const"]] if "const" in node else node.get("enum", ())
    yield from ((path, _TYPES[type(each)]) for each in values)
    below = [(path, each) for each in node.get("anyOf", ())]
    for key, suffix in (("items", "[]"), ("additionalProperties", ".*")):
        if node.get(key):
            below.append((path + suffix, node[key]))
    for field, each in node.get("properties", {}).items():
        below.append((f"{path}.{field}", each))
        if field not in node.get("required", ()):
            yield f"{path}.{field}", "absent"
    for inner, each in below:
        yield from _walk(each, inner, definitions, within)
