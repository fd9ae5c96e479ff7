"""The variables that no job inherits."""

from collections.abc import Mapping

# Credentials, and what names the job or kernel that the submitter may be running in.
_LEFT_OUT = ("JUPYTERHUB_", "JPY_", "JUPYTER_TOKEN", "JUPYTER_GATEWAY_", "CONFIGPROXY_", "DEQUE_")
_KEPT = ("DEQUE_HOME", "DEQUE_URL", "DEQUE_FINGERPRINT", "DEQUE_ETC")


def without_credentials(variables: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if name in _KEPT or not name.startswith(_LEFT_OUT)}
