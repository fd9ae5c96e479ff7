"""A sweep's axes as a sampler sees them: each a range of numbers. Of a list, those are the places in it."""

import json
import math
from typing import Any, Literal

from pydantic import JsonValue

from jupyter_deque.model.base import Model
from jupyter_deque.model.parameters import as_typed


class Axis(Model):
    kind: Literal["uniform", "loguniform", "randint", "choice"]
    low: float = 0
    high: float = 0
    choices: list[JsonValue] = []
    """As a job gets them."""
    is_text: bool = False
    """A notebook takes these numbers as text, as its default is."""

    def number_of(self, shown: object) -> float:
        """`shown` is as a job's `point` has it."""
        if self.kind == "choice":
            return [json.dumps(as_typed(choice)) for choice in self.choices].index(json.dumps(shown))
        return float(str(shown))

    def value_at(self, number: float) -> Any:
        if self.kind == "choice":
            return self.choices[int(number)]
        value = round(number) if self.kind == "randint" else rounded(number, self.low, self.high)
        return str(value) if self.is_text else value

    def for_sampler(self) -> tuple[str, float, float]:
        if self.kind == "randint":
            return self.kind, math.ceil(self.low), math.floor(self.high)
        return self.kind, self.low, len(self.choices) - 1 if self.kind == "choice" else self.high


def rounded(value: float, low: float, high: float) -> float:
    """To as many digits as a person would copy."""
    return min(max(float(f"{value:.6g}"), low), high)
