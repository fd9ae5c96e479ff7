"""The variables that no job inherits, and a job's own token."""

from collections.abc import Mapping

JOB_TOKEN_PREFIX = "deque_job"
JOB_TOKEN_FILE = "DEQUE_JOB_TOKEN_FILE"
"""The variable that says where a job has its token."""

# Credentials, and what names the job or kernel that the submitter may be running in.
_LEFT_OUT = ("JUPYTERHUB_", "JPY_", "JUPYTER_TOKEN", "JUPYTER_GATEWAY_", "CONFIGPROXY_", "DEQUE_")
_KEPT = ("DEQUE_HOME", "DEQUE_URL", "DEQUE_FINGERPRINT", "DEQUE_ETC")


def without_credentials(variables: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if name in _KEPT or not name.startswith(_LEFT_OUT)}
