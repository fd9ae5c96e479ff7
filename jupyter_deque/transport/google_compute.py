"""Clients of Compute Engine."""

import os
from typing import Any


def compute_client(kind: Any, credentials: Any = None) -> Any:
    """`kind` is a client class of google-cloud-compute. It goes where gcloud does, as to a private endpoint."""
    url = os.environ.get("CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE", "").partition("/compute/")[0]
    return kind(credentials=credentials, client_options={"api_endpoint": url} if url else None)
