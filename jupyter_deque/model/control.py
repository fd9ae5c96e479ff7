"""The parts of a spec that say what happens around a job: warnings, dependencies and notices."""

import re
import signal
from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from jupyter_deque.model.base import Duration, Label, Model, Text, comma_list, positive
from jupyter_deque.model.text import suggest

Occasion = Literal["start", "failure", "end", "preemption", "limit"]
_OCCASIONS: tuple[str, ...] = get_args(Occasion)
_SPELLINGS = {
    "start": ("begin", "started"),
    "failure": ("fail", "failed"),
    "end": ("ended", "done", "finish", "finished"),
    "preemption": ("preempt", "preempted", "requeue"),
    "limit": ("time_limit", "near_limit", "nearing_limit", "warning"),
}


def _occasions(given: object) -> object:
    if not isinstance(words := comma_list(given), list):
        return given
    found: list[str] = []
    for word in (str(word).lower().replace("-", "_") for word in words):
        known = [name for name in _OCCASIONS if word in ("all", name, *_SPELLINGS[name])]
        if not known and word != "none":
            raise ValueError(
                f'"{word[:40]}" is no occasion.{suggest(word, _OCCASIONS)} Use {", ".join(_OCCASIONS)} or all.'
            )
        found += known
    return list(dict.fromkeys(found))


def _recipient(text: str) -> str:
    if not re.fullmatch(r"https?://[!-~]+|[\w.!#$%&'*+/=?^`{|}~-]+@[A-Za-z0-9.-]+", text, re.ASCII):
        raise ValueError(f'"{text[:80]}" is neither an e-mail address nor a webhook\'s URL.')
    return text


def _job_or_sweep(given: object) -> object:
    if not re.fullmatch(r"[sf]?[0-9]{1,18}", text := str(given).strip().lower()):
        raise ValueError(f'"{text[:40]}" is not the id of a job, such as 7, of a sweep, such as s7, or of a flow.')
    return int(text) if text.isdecimal() else text


def _signal_name(text: str) -> str:
    names = {number.name.removeprefix("SIG"): str(number.value) for number in signal.Signals}
    name = next((name for name, number in names.items() if text.upper().removeprefix("SIG") in (name, number)), None)
    if name in (None, "KILL", "STOP"):
        raise ValueError(f'"{text}" is not a signal that a job can catch. Use one such as USR1.')
    return str(name)


Occasions = Annotated[list[Occasion], BeforeValidator(_occasions)]
Recipients = Annotated[
    list[Annotated[Text, AfterValidator(_recipient)]], Field(max_length=10), BeforeValidator(comma_list)
]
JobIds = Annotated[
    list[Annotated[int | str, BeforeValidator(_job_or_sweep)]], Field(max_length=10_000), BeforeValidator(comma_list)
]


class LimitWarning(Model):
    """A signal before the time limit, to each process that handles it. It may be written `USR1@5m`."""

    signal: Annotated[Label, AfterValidator(_signal_name)] = "USR1"
    before: Annotated[Duration, AfterValidator(positive)] = Field(default_factory=lambda: 60.0)
    """Unset: 1m."""

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: object) -> object:
        if not isinstance(given, str):
            return given
        name, at, before = given.partition("@")
        return {"signal": name, "before": before} if at else {"signal" if name[:1].isalpha() else "before": name}
