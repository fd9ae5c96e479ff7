"""Waits for the provider's word that it is taking a spot machine back."""

import json
import time
from contextlib import closing, suppress
from datetime import datetime
from http.client import HTTPConnection, HTTPException

from jupyter_deque.model.cloud import Provider

METADATA = "169.254.169.254"
POLL_EVERY_S = 5
AWS_NOTICE_S, GCP_NOTICE_S = 120, 30


def _ask(method: str, path: str, headers: dict[str, str], patience_s: float = 2) -> str:
    """Empty unless it has an answer. No proxy is asked."""
    with closing(HTTPConnection(METADATA, timeout=patience_s)) as connection:
        connection.request(method, path, headers=headers)
        answer = connection.getresponse()
        return answer.read().decode().strip() if answer.status == 200 else ""


def seconds_left(notice: str, now: float) -> float:
    """Of AWS's notice."""
    try:
        return min(max(datetime.fromisoformat(json.loads(notice)["time"]).timestamp() - now, 0), AWS_NOTICE_S)
    except (ValueError, KeyError, TypeError):
        return AWS_NOTICE_S - POLL_EVERY_S


def _aws() -> float | None:
    token = _ask("PUT", "/latest/api/token", {"X-aws-ec2-metadata-token-ttl-seconds": "60"})
    notice = _ask("GET", "/latest/meta-data/spot/instance-action", {"X-aws-ec2-metadata-token": token})
    return seconds_left(notice, time.time()) if notice else None


def _gcp() -> float | None:
    path, flavor = "/computeMetadata/v1/instance/preempted", {"Metadata-Flavor": "Google"}
    # The wait ends by itself, and then gives the value as it is, so a change just before it is found too.
    for query in ("", f"?wait_for_change=true&timeout_sec={POLL_EVERY_S}"):
        if _ask("GET", path + query, flavor, 2 * POLL_EVERY_S) == "TRUE":
            return GCP_NOTICE_S
    return None


def wait_for_notice(provider: Provider) -> float:
    """Blocks, and returns the seconds that are left."""
    while True:
        began_at = time.monotonic()
        with suppress(OSError, HTTPException, ValueError):
            if (left_s := _aws() if provider == "aws" else _gcp()) is not None:
                return left_s
        time.sleep(max(began_at + POLL_EVERY_S - time.monotonic(), 0))
