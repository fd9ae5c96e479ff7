"""The latest that each running job has said, with a gang's ranks as one."""

from jupyter_deque.protocol.tasks import Report, Use


class JobReports(dict[int, Report]):
    """By job. The loop writes it."""


def as_one(ranks: list[Report]) -> Report:
    """A gang's progress and metrics are its first rank's."""
    if len(ranks) == 1:
        return ranks[0]
    note = next((f"Rank {rank}: {report.note}" for rank, report in enumerate(ranks) if report.note), "")
    uses = [report.use for report in ranks if report.use and not report.result]
    cpus, memory_bytes = round(sum(use.cpus for use in uses), 2), sum(use.memory_bytes for use in uses)
    return ranks[0].but(
        use=Use(uses[0].time, cpus, memory_bytes) if uses else None,
        note=note,
        collecting=any(report.collecting for report in ranks),
        output_is_back=all(report.output_is_back for report in ranks),
    )
