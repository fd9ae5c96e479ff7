# Add these lines to the end of your jupyterhub_config.py. docs/jupyterhub.md has the rest.
c = get_config()  # noqa: F821

# No `command`: the Hub stops the services that it starts, and the queue must outlive it.
c.JupyterHub.services.append({"name": "deque", "display": False})

# A server's token has this scope only if both roles do. If you define them already, add it there instead.
deque_access = "access:services!service=deque"
c.JupyterHub.load_roles.append({"name": "user", "scopes": ["self", deque_access]})
c.JupyterHub.load_roles.append(
    {"name": "server", "scopes": ["users:activity!user", "access:servers!server", deque_access]}
)

# Servers on the controller's host, or on a node, find it through /etc/deque/url. Others need:
# c.Spawner.environment.update({"DEQUE_URL": "https://head:8470", "DEQUE_FINGERPRINT": "..."})

# Visitors of apps sign in through the Hub, which needs nothing more for that. Tell the controller where it is:
# sudo deque setup controller --hub-url https://hub.example.org
