"""Runs tuneprof for a module."""

from __future__ import annotations

import json
from typing import Any

COMMON = {"root": {"type": "path"}, "executable": {"type": "str", "default": "tuneprof"}}


def tuneprof(module: Any, *words: str, tolerated: tuple[int, ...] = ()) -> dict[str, Any]:
    """Its JSON. The module fails with its message, unless the exit code is 0 or `tolerated`."""
    program = module.get_bin_path(
        module.params["executable"], required=True, opt_dirs=["/usr/local/bin"]
    )
    root = ["--root=" + module.params["root"]] if module.params["root"] else []
    code, output, complaint = module.run_command(
        [program, "--json", *root, *words], expand_user_and_vars=False
    )
    try:
        document = dict(json.loads(output))
    except ValueError:
        module.fail_json(msg=f"tuneprof exited with {code}: {complaint.strip()}", rc=code)
    if code and code not in tolerated:
        message = document.get("error", {}).get("message", f"tuneprof exited with {code}")
        partly = code == 4 and words[0] in ("apply", "off", "repair", "rollback")
        module.fail_json(msg=message, rc=code, changed=partly, changes=document.get("changes", []))
    return document
