#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: audit_period
short_description: Report whether a host was compliant over a period
description: Runs C(tuneprof audit), which needs root. A failed audit is a result, not a failure.
author: The tuneprof project
extends_documentation_fragment: tuneprof.linux.common
options:
  since:
    description: The period's start, such as C(7d). By default a week before its end.
    type: str
  until:
    description: The period's end. By default now.
    type: str
  allow_gap:
    description: The longest unobserved time that passes. By default five minutes.
    type: str
"""

EXAMPLES = r"""
- name: Audit the last month
  tuneprof.linux.audit_period:
    since: 30d
  register: last_month
"""

RETURN = r"""
passed:
  description: Whether the period had no drift, no untuned time and no long unobserved gap.
  type: bool
  returned: success
audit:
  description: What C(tuneprof audit --json) prints.
  type: dict
  returned: success
"""

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.tuneprof.linux.plugins.module_utils.command import COMMON, tuneprof

_OPTIONS = ("since", "until", "allow_gap")


def main() -> None:
    options = {name: {"type": "str"} for name in _OPTIONS}
    module = AnsibleModule({**options, **COMMON}, supports_check_mode=True)
    given = (name for name in _OPTIONS if module.params[name] is not None)
    flags = (f"--{name.replace('_', '-')}={module.params[name]}" for name in given)
    audit = tuneprof(module, "audit", *flags, tolerated=(1,))
    module.exit_json(changed=False, passed=not audit["exit_code"], audit=audit)


if __name__ == "__main__":
    main()
