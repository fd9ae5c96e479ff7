"""What a notebook job with `--resume-cells` is told of its saves."""

import json

from jupyter_deque.launch.context import LaunchContext, runs_in_copy


def saves_folder(job_id: int) -> str:
    """In its output, which other jobs may have too."""
    return f".deque-cells-{job_id}"


def resuming_variables(context: LaunchContext) -> dict[str, str]:
    job = context.job
    if not job.spec.saves_cells:
        return {}
    earlier = job.resumes.job if job.resumes else None
    if not earlier and job.has_run:
        earlier = job.id
    settings = {
        "folder": saves_folder(job.id),
        "earlier_folder": saves_folder(earlier) if earlier else None,
        "copy": context.layout.source if runs_in_copy(context.origin, context.binding) else None,
        "park_limit": job.spec.park_limit,
    }
    return {"DEQUE_RESUME_CELLS": json.dumps(settings)}
