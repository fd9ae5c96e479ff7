"""A pool whose machines are rented from AWS or GCP."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from jupyter_deque.model.base import Label, Model, Text, comma_list

Provider = Literal["aws", "gcp"]
Labels = Annotated[list[Label], Field(max_length=32), BeforeValidator(comma_list)]
OWNER_TAG = "deque-controller"
"""On each machine and disk, with the id of the controller's database. Deque touches nothing that lacks it."""
SHARED_FOLDER = "/shared"


class CloudSettings(Model):
    """The pool's `region` says where."""

    provider: Provider
    project: Label | None = None
    """GCP's."""
    instance_types: Labels
    spot: bool = False
    machine_image: Label | None = None
    """Unset: the provider's own image for GPUs."""
    join_url: Text | None = None
    """Where machines dial the controller. Unset: the controller dials them over SSH."""
    bucket: Label | None = None
    """Where a machine whose controller has gone saves its jobs' output."""
    subnets: Labels = []
    """AWS's ids, or one subnetwork of GCP's. Unset: those of the default network."""
    firewall: Label | None = None
    """An AWS security group, or a GCP network tag, that is set up already. Unset: Deque makes one."""
    shared_folder: Label | None = None
    """An NFS export, as HOST:PATH, that each machine mounts at /shared."""
    max_node_hours: Annotated[float, Field(gt=0)] | None = None
    prices: dict[Label, Annotated[float, Field(ge=0)]] = {}
    """For an hour of each instance type."""
