"""What a job with a `metric` or `max_steps` has achieved. It follows from its history, row by row."""

from jupyter_deque.model.base import Model


class Score(Model):
    """Of a job's `metric`, over all its attempts. What it reported after the step that stopped it doesn't count."""

    best: float | None = None
    """Null until it has reported a finite value."""
    best_step: float | None = None
    last: float | None = None


class Trial(Model):
    score: Score | None = None
    attempt: int = 1
    offset: int = 0
    """How much of that attempt's history has been judged."""
    step: float | None = None
    """The latest in it."""
    metrics: dict[str, float | None] = {}
    """The latest value of each, up to the verdict."""
    rungs: list[float | None] = []
    """Its metric at each rung that it has reached, with the sign that makes lower better."""
    verdict: str = ""
    """Why it is to end. It then succeeds."""
    is_outdone: bool = False
    """That verdict is a rung's."""
