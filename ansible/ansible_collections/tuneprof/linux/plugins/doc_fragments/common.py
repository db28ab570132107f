class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  root:
    description: A snapshot folder to act on, in place of the host.
    type: path
  executable:
    description: The tuneprof command.
    type: str
    default: tuneprof
"""
