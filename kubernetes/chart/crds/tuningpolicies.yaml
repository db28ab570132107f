apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: tuningpolicies.tuneprof.org
spec:
  group: tuneprof.org
  scope: Cluster
  names: {kind: TuningPolicy, plural: tuningpolicies, singular: tuningpolicy, categories: [tuneprof]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Nodes, type: integer, jsonPath: .status.nodes}
        - {name: Updated, type: integer, jsonPath: .status.updated}
        - {name: Priority, type: integer, jsonPath: .spec.priority}
        - {name: Revision, type: string, jsonPath: .status.revision, priority: 1}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Message, type: string, jsonPath: .status.message}
      schema:
        openAPIV3Schema:
          description: A profile that is one layer on each node that it selects. It is as powerful as root there.
          type: object
          required: [spec]
          x-kubernetes-validations:
            - {rule: "!self.metadata.name.contains('.') && size(self.metadata.name) <= 63", message: "the name takes up to 63 characters, and no dot"}
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [nodeSelector, profile]
              properties:
                nodeSelector:
                  description: The nodes to tune. {} selects them all.
                  type: object
                  properties:
                    matchLabels:
                      type: object
                      additionalProperties: {type: string}
                    matchExpressions:
                      type: array
                      maxItems: 64
                      items:
                        type: object
                        required: [key, operator]
                        x-kubernetes-validations:
                          - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                            message: In and NotIn take values, and Exists and DoesNotExist take none
                        properties:
                          key: {type: string}
                          operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                          values: {type: array, items: {type: string}}
                profile:
                  description: The text of a tuneprof profile.
                  type: string
                  minLength: 1
                  maxLength: 32768
                variables:
                  description: Values for the profile's variables, as --var gives them.
                  type: object
                  maxProperties: 64
                  additionalProperties: {x-kubernetes-int-or-string: true}
                priority:
                  description: Where two policies set the same thing, the higher wins, and then the later name.
                  type: integer
                  format: int32
                  default: 0
                paused:
                  description: Begin no new batch.
                  type: boolean
                  default: false
                dryRun:
                  description: Change nothing, and put each node's plan in its NodeTuning.
                  type: boolean
                  default: false
                rollout:
                  type: object
                  default: {}
                  properties:
                    batch:
                      description: How many nodes try an edit at a time, as a number or a share.
                      x-kubernetes-int-or-string: true
                      default: 10%
                      x-kubernetes-validations:
                        - rule: "type(self) == int ? self >= 1 : self.matches('^([1-9][0-9]?|100)%$')"
                          message: write a number from 1 without quotes, or a share from 1% to 100%
                    soak:
                      description: How long a node must stay Ready before it keeps the edit, such as 90s, 5m or 1h.
                      type: string
                      x-kubernetes-validations:
                        - {rule: "self.matches('^[0-9]{1,4}(s|m|min|h)$')", message: "write one number and one unit, such as 90s, 5m or 1h"}
                      default: 5m
                    grace:
                      description: How long after the soak a node may take to reach the API server, before it reverts.
                      type: string
                      x-kubernetes-validations:
                        - {rule: "self.matches('^[1-9][0-9]{0,3}(s|m|min|h)$')", message: "write one number from 1 and one unit, such as 90s or 2m"}
                      default: 2m
            status:
              type: object
              properties:
                observedGeneration: {type: integer, format: int64}
                phase: {type: string, description: "RollingOut, Complete, Waiting, Stopped, Paused or DryRun."}
                message: {type: string}
                revision: {type: string, description: "A digest of the profile, the variables and the priority."}
                nodes: {type: integer, description: How many nodes it selects.}
                updated: {type: integer, description: How many of those have this revision in force.}
                nodeSelector:
                  description: The selector in force. An edit of it waits during a pause or a dry run.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                proven:
                  description: The last revision that was rolled out to the end. A new node gets it at once.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}
