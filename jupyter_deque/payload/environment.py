"""What cells have changed in `os.environ`. Deque's own variables belong to a job, and secrets stay off the disk."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from typing import Optional

from . import own_gpus
from .credentials import NAMES_A_CREDENTIAL, PASSWORD_IN_URL
from .masking import own_secrets
from .pieces import digest_of

Changes = dict[str, Optional[list[str]]]  # noqa: UP045 (a job's Python may be 3.9)
"""None for one that was removed. Otherwise its parts, between which its first value goes, as in a longer PATH."""
DEQUES = re.compile(r"DEQUE_.*|JPY_.*|SLURM_.*|(CUDA|NVIDIA)_VISIBLE_DEVICES|CUDA_DEVICE_ORDER")


def _is_secret(name: str, value: str) -> bool:
    is_a_path = value.startswith("/") and os.path.exists(value)  # such as that of a file of credentials
    is_named = re.search(NAMES_A_CREDENTIAL, name) and not is_a_path
    return bool(name in own_secrets() or is_named or re.search(PASSWORD_IN_URL, value))


def secret_values(variables: Iterable[tuple[str, str]]) -> list[str]:
    return [value for name, value in variables if len(value) > 7 and _is_secret(name, value)]


def changes_since(first: dict[str, str]) -> tuple[Changes, dict[str, str]]:
    """Also why each of the others is left out."""
    now = dict(os.environ)
    secrets = secret_values([*first.items(), *now.items()])
    changes: Changes = {}
    left_out = {}
    for name in sorted(first.keys() | now.keys()):
        if (value := now.get(name)) == first.get(name) or own_gpus.is_followed(name):
            continue
        if DEQUES.fullmatch(name):
            left_out[f"${name}"] = "Deque sets it for each job"
        elif value is None:
            changes[name] = None
        elif _is_secret(name, value) or any(secret in value for secret in secrets):
            left_out[f"${name}"] = "secrets are not saved"
        elif name.endswith("PATH") and first.get(name):
            changes[name] = value.split(first[name])
        else:
            changes[name] = [value]
    return changes, left_out


def fingerprints() -> dict[str, str]:
    """To tell later which have changed. That of a secret tells nothing."""
    now = dict(os.environ)
    return {name: "" if _is_secret(name, value) else digest_of(os.fsencode(value)) for name, value in now.items()}


def has(name: str, parts: list[str] | None) -> bool:
    """Whether that change has been applied already."""
    if parts is None or name not in os.environ:
        return parts is None and name not in os.environ
    return bool(re.fullmatch(".*".join(map(re.escape, parts)), os.environ[name]))


def apply(changes: Changes) -> None:
    for name, parts in changes.items():
        if parts is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = os.environ.get(name, "").join(parts)
