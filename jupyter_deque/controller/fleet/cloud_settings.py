"""What is wrong with a cloud pool's settings, as far as that shows without asking its provider."""

import re

from jupyter_deque.model.errors import Conflict, Invalid, refuse
from jupyter_deque.model.pool import Pool


def check_cloud(old: Pool, pool: Pool) -> None:
    cloud = pool.cloud
    assert cloud
    if pool.slurm or pool.kubernetes or pool.add_command or pool.remove_command:
        raise Invalid("A cloud pool gets its nodes from its provider. Leave out the commands, Slurm and Kubernetes.")
    if not re.fullmatch(r"[a-z]([a-z\d-]{0,28}[a-z\d])?", pool.name):
        mend = 'Use up to 30 small letters, digits and "-", and start with a letter.'
        raise refuse("name", f"A cloud pool's name goes into its machines' names. {mend}")
    if not re.fullmatch(r"[a-z]+(-[a-z]+)+-\d+" if cloud.provider == "aws" else r"[a-z]+-[a-z]+\d+", pool.region or ""):
        example = "us-east-1" if cloud.provider == "aws" else "us-central1"
        raise refuse("region", f"A cloud pool needs a region, and not a zone. Give one like --region {example}.")
    if not cloud.instance_types:
        raise refuse("cloud.instance_types", "A cloud pool needs a kind of machine. Add --instance-type.")
    if len(set(cloud.instance_types)) < len(cloud.instance_types):
        raise refuse("cloud.instance_types", "An instance type is given twice. Name each once.")
    if not pool.max_nodes and not old.cloud:
        raise refuse("max_nodes", "A cloud pool needs a cap on its machines. Add --max-nodes.")
    if cloud.provider == "gcp" and not re.fullmatch(r"[a-z\d][a-z\d.:-]*", cloud.project or ""):
        raise refuse("cloud.project", "A GCP pool needs its project's id. Add --project.")
    if cloud.provider == "aws" and cloud.project:
        raise refuse("cloud.project", "AWS has no projects. Leave out --project.")
    if cloud.provider == "gcp" and cloud.subnets[1:]:
        raise refuse("cloud.subnets", "One subnetwork of GCP's serves all zones of its region. Give only one.")
    if unknown := cloud.prices.keys() - set(cloud.instance_types):
        raise refuse("cloud.prices", f'"{min(unknown)}" has a price, but is not one of --instance-type.')
    if old.cloud and (old.cloud.provider, old.cloud.project, old.region) != (
        cloud.provider,
        cloud.project,
        pool.region,
    ):
        raise Conflict(f"Pool {pool.name} would lose sight of its machines. For another place, add another pool.")


def outdates_machines(old: Pool, pool: Pool) -> bool:
    """Whether those that were launched with the old settings should take no more jobs."""
    if not old.cloud or not pool.cloud:
        return False
    if pool.cloud.instance_types[: len(old.cloud.instance_types)] != old.cloud.instance_types or not pool.max_nodes:
        return True
    harmless = {name: getattr(pool.cloud, name) for name in ("prices", "max_node_hours", "instance_types")}
    return old.cloud.but(**harmless).model_dump() != pool.cloud.model_dump()


def warnings_of(pool: Pool) -> list[str]:
    if not pool.cloud or pool.cloud.provider != "aws" or not pool.cloud.spot or pool.cloud.bucket:
        return []
    return [
        "An EC2 spot machine can't stop and keep its disk. If the controller is away when its job ends, it stays on, "
        "and is billed, until the controller is back. Add --bucket to spare that."
    ]
