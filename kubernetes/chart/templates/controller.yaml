apiVersion: apps/v1
kind: Deployment
metadata:
  name: tuneprof-controller
  namespace: {{ .Release.Namespace }}
spec:
  # Two at once could each begin a batch.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: tuneprof-controller}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tuneprof-controller}
    spec:
      serviceAccountName: tuneprof-controller
      nodeSelector: {{ toJson .Values.controller.nodeSelector }}
      {{- $tolerations := .Values.controller.tolerations }}
      {{- with .Values.startupTaint }}
      {{- $tolerations = append $tolerations (dict "key" . "operator" "Exists") }}
      {{- end }}
      tolerations: {{ toJson $tolerations }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      containers:
        - name: controller
          image: {{ quote .Values.image }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          command:
            - tuneprof
            - kubernetes
            - controller
            {{- with .Values.startupTaint }}
            - --taint={{ . }}
            {{- end }}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65534
            runAsGroup: 65534
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          resources: {{ toJson .Values.controller.resources }}
