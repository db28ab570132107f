apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: tuneprof-agent
  namespace: {{ .Release.Namespace }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: tuneprof-agent}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tuneprof-agent}
    spec:
      serviceAccountName: tuneprof-agent
      priorityClassName: system-node-critical
      hostPID: true
      hostNetwork: true
      hostIPC: true
      # A change that is under way may finish.
      terminationGracePeriodSeconds: 120
      nodeSelector: {{ toJson .Values.agent.nodeSelector }}
      tolerations: [{operator: Exists}]
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      containers:
        - name: agent
          image: {{ quote .Values.image }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          command:
            - tuneprof
            - kubernetes
            - agent
            - --node=$(NODE)
            - --interval={{ .Values.agent.interval }}
            {{- if .Values.allowScripts }}
            - --allow-scripts
            {{- end }}
          env:
            - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: TUNEPROF_NODE, value: /host}
          securityContext: {privileged: true}
          resources: {{ toJson .Values.agent.resources }}
          volumeMounts:
            - {name: root, mountPath: /host, mountPropagation: HostToContainer}
            - {name: sys, mountPath: /sys, mountPropagation: HostToContainer}
            - {name: udev, mountPath: /run/udev, readOnly: true}
            - {name: state, mountPath: /var/lib/tuneprof}
            - {name: runtime, mountPath: /run/tuneprof}
      volumes:
        - {name: root, hostPath: {path: /}}
        - {name: sys, hostPath: {path: /sys}}
        - {name: udev, hostPath: {path: /run/udev, type: DirectoryOrCreate}}
        - {name: state, hostPath: {path: /var/lib/tuneprof, type: DirectoryOrCreate}}
        - {name: runtime, hostPath: {path: /run/tuneprof, type: DirectoryOrCreate}}
