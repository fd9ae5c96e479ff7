# Required: an image built from deploy/Dockerfile, such as registry.example.org/lab/deque:0.2.0.
image: ""
imagePullSecrets: []

# Any setting of `deque serve --help-config`, such as admin_users or hub_api_url.
controller: {}

# What users' servers are told to expect. Unset: that of the certificate that the chart made for a new home.
# Set it for a home that brought its own, or where Helm only renders the chart. It follows the dot in any token.
fingerprint: ""

jobs:
  # Unset: the release's namespace with "-jobs" added. Whoever may create pods in a namespace can read its
  # Secrets and volumes, so keep it apart from the controller's and the Hub's.
  namespace: ""
  createNamespace: true

pool:
  name: cluster
  # As `PUT pools/NAME` takes them, such as {provider: aws, kubernetes: {image: IMAGE, claim: NAME}}.
  settings: {}
  # What Deque may use, such as ["nodes=2,gpus=8,cpus=64,memory=500GiB"]. With this, it gets no cluster-wide rights.
  capacity: []

# The controller's home: its database, logs, snapshots and outputs. Use block storage, since it holds SQLite.
storage:
  size: 50Gi
  # Null: the cluster's default.
  className: null
  existingClaim: ""

service:
  type: ClusterIP
  port: 8470

# Services, dashboards and editors. Without a domain, only callers with a token reach them, inside the cluster.
apps:
  # Such as apps.example.net. It and each of its subdomains must lead to the Ingress, or to your own proxy.
  domain: ""
  port: 8471
  ingress:
    enabled: false
    className: ""
    # A Secret with a certificate for the domain and *.domain. Unset: the Ingress controller's own.
    tlsSecret: ""
    # Bodies must stream, and a request may wait ten minutes for a service to wake.
    annotations:
      nginx.ingress.kubernetes.io/proxy-body-size: "0"
      nginx.ingress.kubernetes.io/proxy-buffering: "off"
      nginx.ingress.kubernetes.io/proxy-request-buffering: "off"
      nginx.ingress.kubernetes.io/proxy-read-timeout: "3600"

networkPolicy:
  enabled: true
  # Who may reach the controller, as the peers of a NetworkPolicy. Empty: nobody.
  clients:
    - podSelector: {}
  # Who else may reach apps, such as the Ingress controller. Empty: with apps.ingress any pod, and otherwise nobody.
  appClients: []
  # Jobs' pods take connections only from their own gang. With this, from all jobs' pods, whoever owns them.
  betweenJobs: false
  # Jobs' pods reach DNS and the internet, but no private address and no cloud's metadata server.
  # What else they may reach, as the egress rules of a NetworkPolicy. [{}] is everything.
  egress: []
  # Ranges to close as well, where the cluster or your own network has public addresses.
  privateRanges: []

resources:
  requests: {cpu: 500m, memory: 512Mi}
podLabels: {}
nodeSelector: {}
tolerations: []

# The `secret` and `key` with the token of Deque's service in JupyterHub. It is mounted as /etc/deque-hub/token.
hubToken: {}
