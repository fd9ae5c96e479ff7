"""A pool whose machines are rented from AWS or GCP."""

from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field

from jupyter_deque.model.base import Duration, Label, Model, Size, Text, comma_list

Provider = Literal["aws", "gcp"]
Labels = Annotated[list[Label], Field(max_length=32), BeforeValidator(comma_list)]
OWNER_TAG = "deque-controller"
"""On each machine and disk, with the id of the controller's database. Deque touches nothing that lacks it."""
POOL_TAG, NODE_TAG = "deque-pool", "deque-node"
INSTANCE_TYPE_LABEL = "node.kubernetes.io/instance-type"
SHARED_FOLDER = "/shared"


class Permissions(NamedTuple):
    """What the controller's credentials need for a pool."""

    always: tuple[str, ...]
    own_network: tuple[str, ...]
    """Unless both `subnets` and `firewall` are given."""
    bucket: tuple[str, ...]
    """On the objects of `bucket`, if there is one. s3:ListBucket is on the bucket itself."""


AWS_PERMISSIONS = Permissions(
    always=(
        "ec2:CreateTags",
        "ec2:DescribeImages",
        "ec2:DescribeInstanceTypes",
        "ec2:DescribeInstances",
        "ec2:DescribeSecurityGroups",
        "ec2:RunInstances",
        "ec2:StartInstances",
        "ec2:TerminateInstances",
        "ssm:GetParameter",
    ),
    own_network=(
        "ec2:AuthorizeSecurityGroupIngress",
        "ec2:CreateSecurityGroup",
        "ec2:DeleteSecurityGroup",
        "ec2:DescribeSubnets",
        "ec2:RevokeSecurityGroupIngress",
    ),
    bucket=("s3:DeleteObject", "s3:GetObject", "s3:ListBucket", "s3:PutObject"),
)
GCP_PERMISSIONS = Permissions(
    always=(
        "compute.disks.create",
        "compute.disks.setLabels",
        "compute.images.useReadOnly",
        "compute.instances.create",
        "compute.instances.delete",
        "compute.instances.list",
        "compute.instances.setLabels",
        "compute.instances.setMetadata",
        "compute.instances.setTags",
        "compute.instances.start",
        "compute.machineTypes.list",
        "compute.subnetworks.use",
        "compute.subnetworks.useExternalIp",
        "compute.zoneOperations.get",
    ),
    own_network=(
        "compute.firewalls.create",
        "compute.firewalls.delete",
        "compute.firewalls.get",
        "compute.globalOperations.get",
        "compute.networks.updatePolicy",
        "compute.subnetworks.get",
    ),
    bucket=("storage.objects.create", "storage.objects.delete", "storage.objects.get"),
)
GCP_SIGNING_PERMISSION = "iam.serviceAccounts.signBlob"
"""With a bucket, a service account that has no key file needs this on itself."""


def _disk_size(size: int) -> int:
    if not 10 * 2**30 <= size <= 16 * 2**40:
        raise ValueError("give from 10GiB to 16TiB.")
    return size


def _lifetime(seconds: float) -> float:
    if not 2 * 3600 <= seconds <= 120 * 86400:
        raise ValueError("give from 2h to 120d.")
    return seconds


def _prices(given: object) -> object:
    if not isinstance(given, str | list):
        return given
    pairs = [str(item).partition("=") for item in (given.split(",") if isinstance(given, str) else given)]
    if not all(equals for _, equals, _ in pairs):
        raise ValueError("write each as TYPE=PRICE, such as g5.xlarge=1.01.")
    return {name.strip(): price.strip() for name, _, price in pairs}


class CloudSettings(Model):
    """The pool's `region` says where."""

    provider: Provider
    project: Label | None = None
    """GCP's."""
    instance_types: Labels
    spot: bool = False
    machine_image: Label | None = None
    """Unset: the provider's own image for GPUs."""
    disk_size: Annotated[Size, AfterValidator(_disk_size)] = Field(default_factory=lambda: 200 * 2**30)
    """Of each machine. Unset: 200GiB."""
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
    max_lifetime: Annotated[Duration, AfterValidator(_lifetime)] = Field(default_factory=lambda: 15 * 86400.0)
    """GCP stops a machine that has run for this long, so it takes only jobs that end before. Unset: 15d."""
    max_node_hours: Annotated[float, Field(gt=0)] | None = None
    """The pool starts only jobs whose time limits fit what is left of these."""
    prices: Annotated[dict[Label, Annotated[float, Field(ge=0, le=1e9)]], BeforeValidator(_prices)] = {}
    """For an hour of each instance type."""

    @property
    def lifetime_s(self) -> float | None:
        """What is sure to be left of a machine's time once it has joined."""
        return self.max_lifetime - 3600 if self.provider == "gcp" else None


class CloudChange(CloudSettings):
    provider: Provider | None = None  # type: ignore[assignment]
    """A new pool needs it."""
    instance_types: Labels = []
    """A new pool needs them."""
