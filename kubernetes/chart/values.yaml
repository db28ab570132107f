# `make image` builds it. Push it to your own registry, and name it here.
image: localhost/tuneprof:latest
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# Let policies run scripts and ${f:exec} on the nodes.
allowScripts: false

# The controller takes a taint with this key off each node once it is tuned, such as
# tuneprof.org/untuned. It may change Node objects only if this is set.
startupTaint: ""

agent:
  # Time between the checks for drift.
  interval: 1min
  nodeSelector:
    kubernetes.io/os: linux
  resources:
    requests: {cpu: 10m, memory: 64Mi}

controller:
  nodeSelector:
    kubernetes.io/os: linux
  tolerations: []
  resources:
    requests: {cpu: 10m, memory: 64Mi}
