"""Tunes a cluster's nodes. Nothing else imports this package.

The controller turns each TuningPolicy into the specs of NodeTunings, a batch at a time. Each node's
agent brings its layers to its spec, and reports in the status. Only `cluster.py` needs the extra.
"""
