"""The options that each Ansible module hands to AnsibleModule."""

from __future__ import annotations

import json
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest import mock

from tests.project.surface import Tree, offered

_MODULES = "ansible_collections/tuneprof/linux/plugins/modules"


def modules(checkout: Path) -> Tree:
    sys.path.insert(0, str(checkout / "ansible"))
    declare = mock.Mock(side_effect=SystemExit)
    sys.modules["ansible.module_utils.basic"] = mock.Mock(AnsibleModule=declare)
    found = {}
    for path in sorted((checkout / "ansible" / _MODULES).glob("*.py")):
        with suppress(SystemExit):
            import_module(f"{_MODULES}/{path.stem}".replace("/", ".")).main()
        found[path.stem] = described(*declare.call_args.args, **declare.call_args.kwargs)
    return found


def described(
    argument_spec: Tree,
    required_if: Sequence[Any] = (),
    supports_check_mode: bool = False,
    **_: Any,
) -> Tree:
    required = [name for name, spec in argument_spec.items() if spec.get("required")]
    options = {name: _option(spec) for name, spec in argument_spec.items()}
    for name, value, others, *_ in required_if:
        options[name].setdefault("choices", {}).setdefault(value, {"requires": []})
        options[name]["choices"][value]["requires"] += others
    return {"requires": required, "options": options, **offered(["check"] * supports_check_mode)}


def _option(spec: Tree) -> Tree:
    found = {
        "type": " of ".join(filter(None, (spec.get("type", "str"), spec.get("elements")))),
        "default": json.dumps(spec.get("default")),
    }
    if "choices" in spec:
        return {**found, "choices": {each: {"requires": []} for each in spec["choices"]}}
    return {**found, "any value": True}
