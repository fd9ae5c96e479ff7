"""Puts `payload/site` on a job's Python path, for its record, the Hydra plugin and TensorBoard's events."""

from shlex import quote

from jupyter_deque.launch.context import LaunchContext
from jupyter_deque.protocol.tasks import Launch


def with_site(launch: Launch, context: LaunchContext) -> Launch:
    """Of a task that runs on the host itself."""
    site = f"{context.layout.payload}/site"
    paths = launch.variables.get("PYTHONPATH", "")
    if launch.container or site in paths.split(":"):
        return launch
    return launch.but(variables=launch.variables | {"PYTHONPATH": f"{site}:{paths}" if paths else site})


def site_lines(context: LaunchContext, payload: str) -> list[str]:
    """For the start script, where an image or a set-up has a PYTHONPATH of its own."""
    if not context.is_contained and not context.job.spec.environment.setup:
        return []
    return [f'export PYTHONPATH={quote(payload)}/site"${{PYTHONPATH:+:$PYTHONPATH}}"']
