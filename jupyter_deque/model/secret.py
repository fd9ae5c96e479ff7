"""A secret is a variable whose value Deque keeps: a user's own, or a group's."""

import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from jupyter_deque.model.base import Label, Model, Text, Time, comma_list
from jupyter_deque.model.declaration import Secret as Masked

MAX_VALUE_BYTES = 64 * 1024
MAX_PER_JOB = 32
MAX_PER_OWNER = 200
_DEQUES_OWN = re.compile(r"DEQUE_.*|CUDA_VISIBLE_DEVICES|CUDA_DEVICE_ORDER|PATH|HOME|USER|PWD")


def _reference(text: str) -> str:
    if "=" in text:  # what follows is probably the value, and must not be shown
        raise ValueError("name the secret alone. Store its value with: deque secret set NAME")
    if not (match := re.fullmatch(r"(?:@[^/,\x00-\x1f]{1,100}/)?([A-Za-z_][A-Za-z0-9_]{0,98})", text)):
        raise ValueError('a secret is named as its variable is, such as HF_TOKEN: by letters, digits and "_".')
    if _DEQUES_OWN.fullmatch(match[1]):
        raise ValueError(f"Deque sets {match[1]} for each job. Give the secret another name.")
    return text


def _value(text: str) -> str:
    if not text.strip():
        raise ValueError("this is empty. Type the value at the prompt, or pipe it in.")
    if len(text.encode(errors="replace")) > MAX_VALUE_BYTES:
        raise ValueError(f"a secret may have {MAX_VALUE_BYTES // 1024} KiB. Keep a larger one in a private file.")
    return text


SecretReference = Annotated[Label, AfterValidator(_reference)]
"""NAME, or @GROUP/NAME."""
SecretReferences = Annotated[list[SecretReference], Field(max_length=MAX_PER_JOB), BeforeValidator(comma_list)]


def variable_of(reference: str) -> str:
    return reference.rpartition("/")[2]


class SecretFacts(Model):
    """All that the API tells of a secret."""

    name: str
    owner: str
    """A user, or @GROUP."""
    set_at: Time
    set_by: str

    @property
    def exact_name(self) -> str:
        return f"{self.owner}/{self.name}"


class SecretSaved(SecretFacts):
    warnings: list[str] = []


class StoredSecret(SecretFacts):
    value: Annotated[str, Field(repr=False)]

    def facts(self) -> SecretFacts:
        return SecretFacts(**self.model_dump(exclude={"value"}))


class SecretValue(Model):
    value: Annotated[Text, AfterValidator(_value), Masked]


class SecretName(Model):
    name: SecretReference
