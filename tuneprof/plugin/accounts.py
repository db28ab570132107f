"""For plugins that name users and groups."""

from tuneprof.host.accounts import Accounts, Group, copy_accounts

__all__ = ["Accounts", "Group", "copy_accounts"]
