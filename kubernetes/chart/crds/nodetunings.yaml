apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodetunings.tuneprof.org
spec:
  group: tuneprof.org
  scope: Cluster
  names: {kind: NodeTuning, plural: nodetunings, singular: nodetuning, categories: [tuneprof]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Layers, type: string, jsonPath: .status.layerNames}
        - {name: Drift, type: integer, jsonPath: .status.driftCount}
        - {name: Pending, type: integer, jsonPath: .status.pendingCount}
        - {name: Digest, type: string, jsonPath: .status.digest, priority: 1}
        - {name: Message, type: string, jsonPath: .status.message}
      schema:
        openAPIV3Schema:
          description: One node's tuning. The controller writes the spec, and the node's agent the status.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              properties:
                layers:
                  description: The policies that the node keeps, the weakest first.
                  type: array
                  items: &layer
                    type: object
                    required: [policy, revision]
                    properties:
                      policy: {type: string}
                      revision: {type: string}
                      priority: {type: integer}
                      profile: {type: string}
                      variables: {type: object, additionalProperties: {type: string}}
                candidate:
                  description: The revision that the node is to try.
                  type: object
                  required: [id, layer, soakSeconds, graceSeconds]
                  properties:
                    id: {type: string}
                    layer: *layer
                    soakSeconds: {type: integer}
                    graceSeconds: {type: integer}
                rejected:
                  description: By policy, the candidate with which this node has stopped the roll-out.
                  type: object
                  additionalProperties: {type: string}
                dryRuns:
                  description: The revisions to plan. An empty revision plans the layer's removal.
                  type: array
                  items: *layer
            status:
              type: object
              properties:
                observedGeneration: {type: integer, format: int64}
                phase: {type: string, description: "Tuned, Untuned, Soaking, Drifted, Failed, Overridden or Waiting."}
                message: {type: string}
                layers:
                  description: The layers in force, the weakest first. The node's own have no revision.
                  type: array
                  items:
                    type: object
                    properties: {name: {type: string}, revision: {type: string}}
                layerNames: {type: string}
                digest: {type: string, description: "Of the layers, variables and overrides, as `verify` gives it."}
                driftCount: {type: integer}
                drift:
                  type: array
                  items:
                    type: object
                    properties:
                      setting: {type: string}
                      wanted: {type: string}
                      found: {type: string}
                      source: {type: string}
                      writer: {type: string}
                pendingCount: {type: integer}
                pending: &lines {type: array, items: {type: string}}
                warnings: *lines
                overrides: *lines
                errors:
                  type: array
                  items:
                    type: object
                    required: [message]
                    properties: {policy: {type: string}, message: {type: string}}
                candidate:
                  type: object
                  required: [id, outcome]
                  properties: {id: {type: string}, outcome: {type: string, enum: [Soaking, Kept, Failed]}}
                plans:
                  description: What each dry run would do.
                  type: array
                  items:
                    type: object
                    required: [policy, revision]
                    properties:
                      policy: {type: string}
                      revision: {type: string}
                      changes: *lines
                      errors: *lines
                      warnings: *lines
