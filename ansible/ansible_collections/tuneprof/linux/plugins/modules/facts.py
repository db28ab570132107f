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
    description: Also count the settings that the host does not support as problems.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Verify the tuning
  tuneprof.linux.facts:
"""

RETURN = r"""
ansible_facts:
  description: >-
    C(tuneprof), with C(profiles), C(variables), C(overrides), C(matches), C(settings) as in
    tuneprof's JSON, and C(problems), which are the settings that are not as wanted.
  type: dict
  returned: success
"""

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.tuneprof.linux.plugins.module_utils.command import COMMON, tuneprof


def main() -> None:
    module = AnsibleModule(
        {"strict": {"type": "bool", "default": False}, **COMMON}, supports_check_mode=True
    )
    status = tuneprof(module, "status")
    is_tuned = status["profiles"] or status["overrides"]
    settings = tuneprof(module, "verify", tolerated=(1, 4)).get("settings") if is_tuned else []
    if settings is None:
        module.fail_json(msg="tuneprof verify gave no result")
    fine = ("ok", "held") if module.params["strict"] else ("ok", "held", "unsupported")
    problems = [each for each in settings if each["status"] not in fine]
    facts = {key: status[key] for key in ("profiles", "variables", "overrides")}
    facts.update(
        settings=settings, problems=problems, matches=not (problems or status["unfinished"])
    )
    module.exit_json(changed=False, ansible_facts={"tuneprof": facts})


if __name__ == "__main__":
    main()
