{{- range list "agent" "controller" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tuneprof-{{ . }}
  namespace: {{ $.Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tuneprof-{{ . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tuneprof-{{ . }}}
subjects:
  - {kind: ServiceAccount, name: tuneprof-{{ . }}, namespace: {{ $.Release.Namespace }}}
---
{{- end }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tuneprof-agent
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
  - {apiGroups: [tuneprof.org], resources: [nodetunings], verbs: [get, list, watch]}
  - {apiGroups: [tuneprof.org], resources: [nodetunings/status], verbs: [update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tuneprof-controller
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch{{ if .Values.startupTaint }}, patch{{ end }}]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [tuneprof.org], resources: [tuningpolicies], verbs: [list, watch]}
  - {apiGroups: [tuneprof.org], resources: [tuningpolicies/status], verbs: [update]}
  - {apiGroups: [tuneprof.org], resources: [nodetunings], verbs: [list, watch, create, update, delete]}
---
# A role cannot tell one node from another. The node's name is in each pod's token.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: tuneprof-own-node
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [tuneprof.org], apiVersions: ["*"], operations: ["*"], resources: [nodetunings/status]}
  matchConditions:
    - name: is-an-agent
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:tuneprof-agent'
  validations:
    - expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([]) == [request.name]
      message: an agent may write only its own node's status
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: tuneprof-own-node
spec:
  policyName: tuneprof-own-node
  validationActions: [Deny]
