"""A deployment as two Terraform modules, in JSON. Filestore belongs to a network, so that stays with the data."""

from jupyter_deque.deploy import start_up
from jupyter_deque.deploy.options import APPS_PORTS, CONTROLLER_PORT, HEAD_ADDRESS, HUB_PORT, NETWORK, Options, Place
from jupyter_deque.model.base import Json
from jupyter_deque.model.cloud import GCP_PERMISSIONS

STATE_FOLDER = "terraform"
# What the provisioner does to its own machines, which IAM tells by their names.
_OF_MACHINES = ["compute.instances.delete", "compute.instances.start"]
_OF_THE_SUBNET = ["compute.subnetworks.use", "compute.subnetworks.useExternalIp"]
_OF_THE_PROJECT = [one for one in GCP_PERMISSIONS.always if one not in _OF_MACHINES + _OF_THE_SUBNET]


def machines_tag(place: Place) -> str:
    return f"{place.prefix}--machine"


def _module(place: Place, bucket: str, part: str, resources: Json, outputs: dict[str, str]) -> Json:
    return {
        "terraform": {
            "required_version": ">= 1.5",
            "required_providers": {"google": {"source": "hashicorp/google", "version": "~> 7.0"}},
            "backend": {"gcs": {"bucket": bucket, "prefix": f"{STATE_FOLDER}/{part}"}},
        },
        "provider": {
            "google": {
                "project": place.project,
                "region": place.region,
                "default_labels": {"deque-deployment": place.name},
            }
        },
        "resource": resources,
        "output": {name: {"value": f"${{{value}}}"} for name, value in outputs.items()},
    }


def data(place: Place, options: Options, zones: list[str], bucket: str) -> Json:
    name, network = place.prefix, "${google_compute_network.network.name}"
    resources = {
        "google_project_service": {
            service: {"service": f"{service}.googleapis.com", "disable_on_destroy": False}
            for service in ("file", "iam", "iamcredentials")
        },
        "google_compute_network": {"network": {"name": name, "auto_create_subnetworks": False}},
        "google_compute_subnetwork": {"subnet": {"name": name, "network": network, "ip_cidr_range": NETWORK}},
        "google_filestore_instance": {
            "shared_folder": {
                "name": name,
                "location": zones[0],
                "tier": "BASIC_HDD",
                "file_shares": {"name": "shared", "capacity_gb": 1024},  # the least that there is
                "networks": [{"network": network, "modes": ["MODE_IPV4"]}],
                "depends_on": ["google_project_service.file", "google_compute_subnetwork.subnet"],
            }
        },
        "google_compute_disk": {
            "disk": {"name": f"{name}--data", "zone": zones[0], "type": "pd-balanced", "size": options.disk_gib}
        },
    }
    return _module(
        place, bucket, "data", resources, {"nfs": "google_filestore_instance.shared_folder.networks[0].ip_addresses[0]"}
    )


def _firewalls(place: Place, options: Options) -> Json:
    head, machines = [f"{place.prefix}--head"], [machines_tag(place)]

    def rule(name: str, targets: list[str], allow: Json, **source: list[str]) -> Json:
        own = {"name": f"{place.prefix}--{name}", "network": place.prefix}
        return own | {"target_tags": targets, "allow": [allow], **source}

    for_people = {"protocol": "tcp", "ports": [str(HUB_PORT), "{}-{}".format(*APPS_PORTS)]}
    return {
        "people": rule("people", head, for_people, source_ranges=options.allow_from),
        "agents": rule("agents", head, {"protocol": "tcp", "ports": [str(CONTROLLER_PORT)]}, source_tags=machines),
        "between": rule("between", machines, {"protocol": "all"}, source_tags=machines),
    }


def _heads_rights(place: Place, bucket: str) -> Json:
    """It can't act as any account, so its machines get none. It may sign as itself, for upload addresses."""
    member = {"member": "${google_service_account.head.member}"}
    role_id = f"{place.prefix.replace('-', '_')}_${{substr(google_service_account.head.unique_id, -8, 8)}}"
    permissions = {"renting": _OF_THE_PROJECT, "machines": _OF_MACHINES}
    is_a_machine = 'resource.name.extract("/instances/{name}").startsWith("cloud-")'
    is_no_state = f'!resource.name.startsWith("projects/_/buckets/{bucket}/objects/{STATE_FOLDER}/")'
    return {
        "google_service_account": {"head": {"account_id": place.prefix, "display_name": f"Deque's {place.name}"}},
        # A deleted role's id is taken for weeks, so each head has its own.
        "google_project_iam_custom_role": {
            name: {"role_id": f"{role_id}_{name}", "title": f"Deque: {name}", "permissions": granted}
            for name, granted in permissions.items()
        },
        "google_project_iam_member": {
            name: member
            | {"project": place.project, "role": f"${{google_project_iam_custom_role.{name}.name}}"}
            | ({"condition": {"title": "Its machines", "expression": is_a_machine}} if name == "machines" else {})
            for name in permissions
        },
        "google_compute_subnetwork_iam_member": {
            "head": member | {"subnetwork": place.prefix, "role": "roles/compute.networkUser"}
        },
        "google_storage_bucket_iam_member": {
            "head": member
            | {"bucket": bucket, "role": "roles/storage.objectUser"}
            | {"condition": {"title": "All but the state", "expression": is_no_state}}
        },
        "google_service_account_iam_member": {
            "signing": member
            | {"service_account_id": "${google_service_account.head.name}"}
            | {"role": "roles/iam.serviceAccountTokenCreator"}
        },
    }


def running(place: Place, options: Options, zones: list[str], bucket: str) -> Json:
    script = start_up.script("gcp", place.region, bucket)
    head = {
        "name": f"{place.prefix}--head",
        "zone": zones[0],
        "machine_type": options.head_type,
        "tags": [f"{place.prefix}--head"],
        "allow_stopping_for_update": True,
        "boot_disk": {"initialize_params": {"image": "ubuntu-os-cloud/ubuntu-2404-lts-amd64", "size": 40}},
        "attached_disk": [{"source": f"{place.prefix}--data", "device_name": "data"}],
        "network_interface": [
            {
                "subnetwork": place.prefix,
                "network_ip": HEAD_ADDRESS,
                "access_config": [{"nat_ip": "${google_compute_address.head.address}"}],
            }
        ],
        "service_account": {"email": "${google_service_account.head.email}", "scopes": ["cloud-platform"]},
        "metadata": {"startup-script": script.replace("${", "$${").replace("%{", "%%{")},
        "lifecycle": {"ignore_changes": ["boot_disk"]},  # a newer image would replace it
    }
    resources = _heads_rights(place, bucket) | {
        "google_compute_firewall": _firewalls(place, options),
        "google_compute_address": {"head": {"name": f"{place.prefix}--head"}},
        "google_compute_instance": {"head": head},
    }
    return _module(place, bucket, "running", resources, {"address": "google_compute_address.head.address"})
