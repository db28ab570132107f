#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: facts
short_description: Return tuneprof's verify results as facts
description: Sets C(ansible_facts.tuneprof). Drift is a result, not a failure.
author: The tuneprof project
extends_documentation_fragment: tuneprof.linux.common
options:
  strict:
    description: Also count unsupported settings and skipped lines as problems.
    type: bool
    default: false
  fail_on:
    description: Remarks that also make C(matches) false.
    type: list
    elements: str
    choices: [overrides, unsupported, skipped, changed-files]
    default: []
"""

EXAMPLES = r"""
- name: Verify the tuning
  tuneprof.linux.facts:
"""

RETURN = r"""
ansible_facts:
  description: >-
    C(tuneprof), with C(profiles), C(variables), C(overrides), C(matches), C(settings) as in
    tuneprof's JSON, C(problems), which are the settings that are not as wanted,
    C(failed_on), which are the remarks that were found, and C(digest), which is equal on hosts
    with the same layers, variables and overrides.
  type: dict
  returned: success
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.tuneprof.linux.plugins.module_utils.command import COMMON, tuneprof


def main() -> None:
    remarks = ["overrides", "unsupported", "skipped", "changed-files"]
    module = AnsibleModule(
        {
            "strict": {"type": "bool", "default": False},
            "fail_on": {"type": "list", "elements": "str", "choices": remarks, "default": []},
            **COMMON,
        },
        supports_check_mode=True,
    )
    status = tuneprof(module, "status")
    asked = [*module.params["fail_on"], *["unsupported", "skipped"] * module.params["strict"]]
    verified: dict[str, Any] = {"settings": []}
    if status["profiles"] or status["overrides"] or status.get("fallback"):
        flags = [f"--fail-on={each}" for each in asked]
        verified = tuneprof(module, "verify", *flags, tolerated=(1, 4))
    if "settings" not in verified:
        module.fail_json(msg="tuneprof verify gave no result")
    settings, failed_on = verified["settings"], verified.get("failed_on", [])
    fine = {"ok", "held", "unsupported", "skipped"} - set(asked)
    problems = [s for s in (*settings, *verified.get("skipped", ())) if s["status"] not in fine]
    facts = {key: status[key] for key in ("profiles", "variables", "overrides")}
    matches = not (problems or failed_on or status["unfinished"])
    facts.update(settings=settings, problems=problems, failed_on=failed_on, matches=matches)
    facts["digest"] = verified.get("digest")
    module.exit_json(changed=False, ansible_facts={"tuneprof": facts})


if __name__ == "__main__":
    main()
