"""Who Deque is to a cluster. The `kubernetes` client reads the kubeconfig, and brings the connections."""

import shutil
import socket
import ssl
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jupyter_deque.model.base import Json
from jupyter_deque.model.pool import Kubernetes

CALLS_AT_ONCE = 8
OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_KEEP_ALIVE = {"TCP_KEEPIDLE": 5, "TCP_KEEPINTVL": 2, "TCP_KEEPCNT": 3, "TCP_NODELAY": 1}


@dataclass(frozen=True)
class Credentials:
    server: str
    namespace: str
    headers: dict[str, str]
    connections: Any
    tls: ssl.SSLContext | None
    loaded_at: float


def load_credentials(kubeconfig: str | None, settings: Kubernetes, scratch: Path) -> Credentials:
    """Blocks, and may raise anything, since a kubeconfig runs programs and reads files."""
    from kubernetes.client import Configuration, rest
    from kubernetes.config import load_incluster_config

    configuration: Any = Configuration()
    if settings.in_cluster:
        load_incluster_config(configuration)
        namespace = OWN_NAMESPACE.read_text().strip()
    else:
        namespace = _apply_kubeconfig(kubeconfig or "", settings.context, scratch, configuration)
    configuration.proxy, configuration.connection_pool_maxsize = None, 2 * CALLS_AT_ONCE
    connections = rest.RESTClientObject(configuration).pool_manager
    options = [(socket.IPPROTO_TCP, getattr(socket, k), v) for k, v in _KEEP_ALIVE.items() if hasattr(socket, k)]
    connections.connection_pool_kw["socket_options"] = [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1), *options]
    tokens = [setting["value"].strip() for setting in configuration.auth_settings().values() if setting["value"]]
    headers = {"Authorization": tokens[0]} if tokens else {}
    server = configuration.host.rstrip("/")
    tls = _tls_of(configuration) if server.startswith("https") else None
    return Credentials(server, settings.namespace or namespace, headers, connections, tls, time.monotonic())


def _apply_kubeconfig(text: str, context: str | None, scratch: Path, configuration: Any) -> str:
    """Returns the context's namespace."""
    import yaml
    from kubernetes.config import kube_config

    scratch.mkdir(0o700, exist_ok=True)
    config = yaml.safe_load(text)
    for cluster in (entry["cluster"] for entry in config["clusters"]):
        if "://" not in cluster["server"]:  # or the token would go in the clear
            cluster["server"] = f"https://{cluster['server']}"
    if context not in (None, *(names := [entry["name"] for entry in config["contexts"]])):
        raise ValueError(f"its kubeconfig has only {', '.join(names)}, so give --kubeconfig again")
    loader = kube_config.KubeConfigLoader(config, context, temp_file_path=str(scratch))
    loader.load_and_set(configuration)
    chosen = loader.current_context["context"]
    _check_plugin(config, chosen.get("user"), configuration)
    return str(chosen.get("namespace") or "default")


def _tls_of(configuration: Any) -> ssl.SSLContext:
    """The same trust, for web sockets."""

    class Named(ssl.SSLContext):
        def wrap_socket(self, *args: Any, **settings: Any) -> ssl.SSLSocket:
            settings["server_hostname"] = configuration.tls_server_name or settings.get("server_hostname")
            return super().wrap_socket(*args, **settings)

    context = Named(ssl.PROTOCOL_TLS_CLIENT)
    if configuration.ssl_ca_cert:
        context.load_verify_locations(configuration.ssl_ca_cert)
    else:
        context.load_default_certs()
    if not configuration.verify_ssl:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if configuration.cert_file:
        context.load_cert_chain(configuration.cert_file, configuration.key_file)
    return context


def _check_plugin(config: Json, user: str | None, configuration: Any) -> None:
    """When a credential program fails, the client only logs it, and goes on as nobody."""
    plugin = next((entry["user"].get("exec") for entry in config.get("users") or () if entry["name"] == user), None)
    if plugin and not (configuration.api_key or configuration.cert_file):
        why = (
            "failed, as the controller's log tells"
            if shutil.which(plugin["command"])
            else "is not on the controller's PATH"
        )
        raise ValueError(f"its program {plugin['command']} {why}")
