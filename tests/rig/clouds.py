"""Stand-ins for AWS and GCP, for the real client libraries, in a network namespace with no route out."""

import ctypes
import json
import logging
import os
import subprocess
import threading
import urllib.request
from contextlib import contextmanager

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.rig.gce import PROJECT, Gce
from tests.support import need

CLONE_NEWNET = 0x40000000
AWS_REGION = "us-east-1"
_THEIRS = ("AWS_", "GOOGLE_", "GCLOUD_", "CLOUDSDK_", "GCE_")


@contextmanager
def no_route_out():
    """For this thread, and the threads and processes that it starts. A `Deque` in it needs `may_fork = False`."""
    libc, ip = ctypes.CDLL(None, use_errno=True), need("ip")
    with open(f"/proc/self/task/{threading.get_native_id()}/ns/net") as before, pytest.MonkeyPatch.context() as patch:
        if libc.unshare(CLONE_NEWNET):
            pytest.skip("a network namespace needs root")
        try:
            subprocess.run([ip, "link", "set", "lo", "up"], check=True)
            for name in [name for name in os.environ if name.startswith(_THEIRS) or name.lower().endswith("_proxy")]:
                patch.delenv(name)
            yield patch
        finally:
            assert not libc.setns(before.fileno(), CLONE_NEWNET)


@contextmanager
def moto_server(patch):
    """Within `no_route_out`, whose `patch` gets the variables that lead boto3 to it. Yields its URL."""
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    (server := ThreadedMotoServer("127.0.0.1", 0, verbose=False)).start()
    url = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    variables = {"ENDPOINT_URL": url, "ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test"}
    variables |= {"CONFIG_FILE": os.devnull, "SHARED_CREDENTIALS_FILE": os.devnull, "EC2_METADATA_DISABLED": "true"}
    for name, value in variables.items():
        patch.setenv(f"AWS_{name}", value)
    try:
        yield url
    finally:
        reset_moto(url)
        server.stop()


def reset_moto(url):
    urllib.request.urlopen(f"{url}/moto-api/reset", b"").close()


@contextmanager
def gce_server(patch, folder, kind=Gce):
    """The same for Google's libraries. Yields the `Gce`, which may be of a subclass with more routes."""
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    with kind() as gce:
        account = {"type": "service_account", "project_id": PROJECT, "private_key": key.decode()}
        account |= {"client_email": f"deque@{PROJECT}.iam.example", "token_uri": f"{gce.url}/token"}
        (path := folder / "gcp-account.json").write_text(json.dumps(account))
        patch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(path))
        patch.setenv("CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE", f"{gce.url}/compute/v1/")
        patch.setenv("STORAGE_EMULATOR_HOST", gce.url)
        yield gce
