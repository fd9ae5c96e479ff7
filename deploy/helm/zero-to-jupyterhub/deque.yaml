# Values for Deque's chart, installed as the release `deque` in the Hub's namespace.
controller:
  hub_api_url: http://hub:8081/hub/api
  # The Hub as browsers reach it, through which visitors of apps sign in:
  # hub_url: https://hub.example.org

# For services, dashboards and editors in a browser. Take a domain apart from the Hub's:
# apps: {domain: apps.example.net, ingress: {enabled: true, tlsSecret: apps-tls}}

# The Hub's network policy admits pods with this label.
podLabels:
  hub.jupyter.org/network-access-hub: "true"

networkPolicy:
  clients:
    - podSelector:
        matchLabels:
          component: singleuser-server
