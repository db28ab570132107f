"""JSON Schemas of the `--json` output, one for each command."""
