"""An Ansible connection to a snapshot, which a certain swappiness cuts off."""

import os
from pathlib import Path

from ansible.errors import AnsibleConnectionFailure
from ansible.plugins.connection import local

DOCUMENTATION = local.DOCUMENTATION


class Connection(local.Connection):
    def exec_command(self, cmd, in_data=None, sudoable=True):
        root = Path(os.environ["FLEET"]) / self._play_context.remote_addr
        fatal = root / "cut-off-at"
        if fatal.exists() and fatal.read_text() == (root / "proc/sys/vm/swappiness").read_text():
            raise AnsibleConnectionFailure("no route to the host")
        return super().exec_command(f"export SNAPSHOT={root}; {cmd}", in_data, sudoable)
