apiVersion: v2
name: tuneprof
description: Tunes a cluster's nodes, with roll-outs that stop and undo
type: application
version: 0.1.0
# Admission policies, and a node's name in its pods' tokens, are on by default from here.
kubeVersion: ">=1.30.0-0"
