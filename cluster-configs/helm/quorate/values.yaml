# See docs/guides/operate/containers.md. A change to the nodes takes effect when cluster-configs/helm/roll replaces their pods.

# Required: the image that you built and pushed, with its tag.
image: ""
imagePullSecrets: []

# The number of nodes. Each needs a machine of its own.
replicas: 3

# The Secret that holds cluster.secret. The chart never makes it. Its other keys become files beside the node file, for
# settings such as tls_key. Empty means the release's name.
secretName: ""
# An optional Secret whose keys are the secrets that jobs name. Empty means the release's name, followed by -jobs.
jobSecretName: ""

# The zone of jobs that name none. It is fixed when the cluster is founded.
timezone: UTC
# With true, commands run inside the nodes' pods, where they can read cluster.secret.
shell: false
# With true, the API is plain HTTP, for use behind a proxy that ends TLS.
plainHttp: false
# How long a stopping pod waits for its attempts. Kubernetes allows it a minute more, to end and report them.
drainSeconds: 3600
# With the log, long output and room for a backup, this fits the volume below.
historyBytes: 3GiB
# More lines for the node file, in TOML, such as console_url or an [oidc] table.
extraConfig: ""

# Set it if your cluster's DNS domain is not cluster.local, so that the certificates cover it.
clusterDomain: ""

# Kubernetes refuses a change to these after the install.
storage:
  size: 10Gi
  # Empty means the cluster's default class.
  className: ""

# No two nodes share a value of this label. topology.kubernetes.io/zone gives each its own zone.
topologyKey: kubernetes.io/hostname
nodeSelector: {}
tolerations: []
podAnnotations: {}
resources:
  requests: { cpu: 250m, memory: 512Mi }

# Pods of `quorate worker`, which run commands and cannot read cluster.secret.
workers:
  replicas: 0
  # An image built from Quorate's, with your programs added. Empty means the nodes' image.
  image: ""
  # A Secret with the keys token and ca.pem. Empty means the release's name, followed by -worker.
  secretName: ""
  # For jobs' selector.
  labels: {}
  # For attempts' output, and results that are not yet delivered.
  storageSize: 2Gi
  nodeSelector: {}
  tolerations: []
  resources:
    requests: { cpu: 100m, memory: 128Mi }
