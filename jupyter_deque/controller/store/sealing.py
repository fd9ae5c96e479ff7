"""Encrypts what the database holds of variables and secrets. The key is a file beside it."""

import json
import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from cryptography.fernet import Fernet, InvalidToken

from jupyter_deque.content.disk import replacing, why
from jupyter_deque.model.errors import Conflict

_SEALED = '{"sealed":'
_PRIVATE = ("variables", "options")
"""The maps of a spec whose values may be credentials. sbatch's options hold those of `--export`."""
_USERS_OWN = ("parameters", "point")
Steps = list[str | int]


class Key:
    """Each has a name of its own, so that a restore never overwrites that of another database."""

    def __init__(self, name: str, content: bytes) -> None:
        self.name, self.content, self._fernet = name, content, Fernet(content)

    @classmethod
    def create(cls, folder: Path) -> "Key":
        key = cls(f"deque-{os.urandom(4).hex()}.key", Fernet.generate_key())
        with replacing(str(folder / key.name), synced=True) as file:
            file.write(key.content)
        return key

    @classmethod
    def read(cls, path: Path, proof: str) -> "Key":
        """`proof` was sealed with the right one."""
        try:
            (key := cls(path.name, path.read_bytes().strip())).unseal(proof)
        except (OSError, ValueError, InvalidToken) as error:
            problem = why(error) if isinstance(error, OSError) else "it is damaged"
            raise Conflict(
                f"Cannot read {path}, the key to the database's variables and secrets: {problem}. "
                "Copy it there from the home that the database came from, or from a backup that holds it."
            ) from None
        return key

    def seal(self, text: str) -> str:
        return self._fernet.encrypt(text.encode()).decode()

    def unseal(self, sealed: str) -> str:
        return self._fernet.decrypt(sealed).decode()

    def seal_variables(self, body: str) -> str:
        """JSON with specs in it, less their variables. SQL can still read all the rest."""
        if not any(f'"{name}":{{"' in body for name in _PRIVATE):
            return body
        fields = json.loads(body)
        return self._with_sealed(fields, list(_take_private(fields, [])))

    def seal_fields(self, fields: dict[str, Any], names: Collection[str]) -> str:
        taken = [([name], fields[name]) for name in names if name in fields]
        return self._with_sealed({name: value for name, value in fields.items() if name not in names}, taken)

    def _with_sealed(self, fields: dict[str, Any], taken: list[Any]) -> str:
        return json.dumps({"sealed": self.seal(json.dumps(taken))} | fields, separators=(",", ":"))

    def whole(self, body: str) -> str:
        """What was given to either of those two."""
        if not body.startswith(_SEALED):
            return body
        fields = json.loads(body)
        for (*steps, name), value in json.loads(self.unseal(fields.pop("sealed"))):
            part = fields
            for step in steps:
                part = part[step]
            part[name] = value
        return json.dumps(fields)


def _take_private(part: Any, steps: Steps) -> Iterator[tuple[Steps, Any]]:
    for step, value in list(part.items() if isinstance(part, dict) else enumerate(part)):
        if step in _PRIVATE and value:
            yield [*steps, step], part.pop(step)
        elif isinstance(value, dict | list) and step not in _USERS_OWN:
            yield from _take_private(value, [*steps, step])
