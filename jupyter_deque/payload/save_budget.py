"""How long a notebook job may spend on the save after a cell."""

from __future__ import annotations

SHARE_OF_TIME = 0.045
"""A save that is given up takes a moment to stop, and 5 % is the promise."""
LEAST_S = 0.02
"""No save is quicker."""
SMALL_STATE_S = 0.5


class SaveBudget:
    """Running earns time, and saving spends it. What is not spent adds up, so a large state is saved now and then."""

    def __init__(self) -> None:
        self._credit_s = 0.0
        self._expected_s = LEAST_S

    def earn(self, ran_s: float) -> float:
        """Returns how long a save may take now. Zero: it is not worth trying."""
        self._credit_s += ran_s * SHARE_OF_TIME
        if self._credit_s >= self._expected_s:
            return self._credit_s
        # The state may have become small, so a part of what was just earned goes on a try.
        trial_s = min(ran_s * SHARE_OF_TIME / 2, self._credit_s, SMALL_STATE_S)
        return trial_s if trial_s >= LEAST_S else 0

    def spend(self, took_s: float, *, ran_out: bool) -> None:
        self._credit_s -= took_s
        self._expected_s = max(self._expected_s, 2 * took_s) if ran_out else max(took_s, LEAST_S)
