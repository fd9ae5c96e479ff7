"""Each user's recent use, for fair share."""

from collections.abc import Iterable

from jupyter_deque.scheduler.snapshot import Need, Running

HALF_LIFE_S = 3 * 86400
CPUS_PER_GPU = 1000  # so CPUs decide only between users who are level on GPUs


def weight(need: Need) -> float:
    return need.total_gpus + need.nodes * need.millicpus / 1000 / CPUS_PER_GPU


class Shares:
    """GPU-seconds, each worth half as much after `HALF_LIFE_S`."""

    def __init__(self) -> None:
        self._used: dict[str, tuple[float, float]] = {}

    def add(self, user: str, need: Need, started_at: float, ended_at: float) -> None:
        self.add_use(user, ended_at, weight(need) * max(ended_at - started_at, 0), 0)

    def add_use(self, user: str, ended_at: float, gpu_s: float, millicpu_s: float) -> None:
        used, at = self._used.get(user, (0, ended_at))
        latest, more = max(at, ended_at), gpu_s + millicpu_s / 1000 / CPUS_PER_GPU
        self._used[user] = _decayed(used, latest - at) + _decayed(more, latest - ended_at), latest

    def at(self, now: float, running: Iterable[Running]) -> dict[str, float]:
        shares = {user: _decayed(used, now - at) for user, (used, at) in self._used.items()}
        for job in running:
            so_far = weight(job.booking.need) * max(now - job.started_at, 0)
            shares[job.shape.user] = shares.get(job.shape.user, 0) + so_far
        return shares


def _decayed(used: float, age_s: float) -> float:
    return float(used * 0.5 ** (max(age_s, 0) / HALF_LIFE_S))
