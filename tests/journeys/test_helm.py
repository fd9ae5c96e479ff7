"""The chart, on a real cluster. The image is made from this machine's files, since no registry is in reach."""

import base64
import json
from contextlib import suppress
from ipaddress import ip_address, ip_network

import pytest
import yaml

from jupyter_deque.backends.kubernetes.rights import EVERYWHERE, FOR_GANGS, IN_NAMESPACE
from jupyter_deque.client.connection import Connection
from jupyter_deque.controller.app import check_settings
from jupyter_deque.model.errors import DequeError
from tests.rig import images, mkimage
from tests.support import cluster as clusters
from tests.support import wait_for

cluster = clusters.cluster
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("cluster")]
CHART = images.ROOT / "deploy/helm/deque"
FOR_A_HUB = CHART.parent / "zero-to-jupyterhub/deque.yaml"
IMAGE = "rig/deque:1"


def write_image(path):
    """With the account and the command that deploy/Dockerfile gives."""
    modules = images._modules(set(images._required("jupyter-deque")) - {"jupyterlab", "tensorboard"})
    for source, target in (("jupyter_deque", "jupyter_deque"), ("templates", "jupyter_deque/templates")):
        files = [file for file in (images.ROOT / source).rglob("*") if file.is_file()]
        modules |= {f"{target}/{file.relative_to(images.ROOT / source)}": file for file in files}

    def contents(layer):
        mkimage.fill(layer, modules, b"deque:x:999:999::/var/lib/deque:/bin/sh\n")
        layer.folder("/usr/local/bin")
        layer.create("/usr/local/bin/deque", b'#!/bin/sh\nexec python3 -m jupyter_deque "$@"\n')

    mkimage.pack(IMAGE, path, contents, mkimage.SETTINGS)
    return path


def render(cluster, *flags):
    text = cluster.helm("template", "deque", CHART, "--namespace=hub", f"--set=image={IMAGE}", *flags)
    return [one for one in yaml.safe_load_all(text) if one]


def of_kind(objects, kind):
    return [one for one in objects if one["kind"] == kind]


def rights_of(objects, kind):
    rules = [rule for role in of_kind(objects, kind) for rule in role["rules"]]
    named = ((f"{what}.{rule['apiGroups'][0]}".rstrip("."), rule) for rule in rules for what in rule["resources"])
    return {what: tuple(rule["verbs"]) for what, rule in named}


def settings_of(objects):
    (secret,) = of_kind(objects, "Secret")
    return json.loads(base64.b64decode(secret["data"]["deque_config.json"]))["Controller"]


@pytest.fixture
def namespace(cluster, tmp_path):
    """With a volume for the chart's claim, of a class of the same name."""
    name, folder = cluster.namespace(), tmp_path / "volume"
    folder.mkdir()
    folder.chmod(0o777)  # the kubelet gives a host path to no fsGroup
    volume = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "50Gi"}, "storageClassName": name}
    spec = volume | {"hostPath": {"path": str(folder)}}
    cluster.apply({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec})
    cluster.kubectl("label", "namespace", name, "pod-security.kubernetes.io/enforce=restricted")
    yield name
    cluster.helm("uninstall", "deque", "--namespace", name, "--ignore-not-found")
    cluster.delete_namespace(name)
    cluster.kubectl("delete", "persistentvolume", name, "--wait=false")
    with suppress(AssertionError):  # an install that failed has made none
        cluster.delete_namespace(f"{name}-jobs")


def test_the_chart_grants_just_the_rights_that_deque_asks_for(cluster):
    objects = render(cluster)
    assert (rights_of(objects, "Role"), rights_of(objects, "ClusterRole")) == (IN_NAMESPACE | FOR_GANGS, EVERYWHERE)
    assert of_kind(objects, "Role")[0]["metadata"]["namespace"] == "hub-jobs"

    capacity = ["gpus=8,cpus=64,memory=500GiB"]
    objects = render(cluster, f"--set-json=pool.capacity={json.dumps(capacity)}", "--set=jobs.namespace=hub")
    assert not {one["kind"] for one in objects} & {"ClusterRole", "ClusterRoleBinding", "Namespace"}
    kubernetes = {"in_cluster": True, "namespace": "hub", "capacity": capacity}
    assert settings_of(objects)["pools"] == {"cluster": {"kubernetes": kubernetes}}
    with pytest.raises(AssertionError, match="capasity"):
        render(cluster, "--set=pool.capasity=1")


def test_network_policies_admit_only_those_named(cluster):
    def ingress(objects):
        return [policy["spec"].get("ingress") for policy in of_kind(objects, "NetworkPolicy")]

    assert ingress(render(cluster, "--set-json=networkPolicy.clients=[]")) == [None, None]
    objects = render(cluster, "--values", FOR_A_HUB)
    servers = {"podSelector": {"matchLabels": {"component": "singleuser-server"}}}
    assert ingress(objects) == [[{"from": [servers], "ports": [{"port": "api"}, {"port": "apps"}]}], None]
    check_settings(settings_of(objects))


def test_the_hubs_token_is_mounted_where_the_controller_looks(cluster):
    objects = render(cluster, "--values", FOR_A_HUB)
    pod = of_kind(objects, "Deployment")[0]["spec"]["template"]["spec"]
    (mount,) = (one for one in pod["containers"][0]["volumeMounts"] if one["name"] == "hub-token")
    (item,) = next(one for one in pod["volumes"] if one["name"] == "hub-token")["secret"]["items"]
    assert f"{mount['mountPath']}/{item['path']}" == settings_of(objects)["hub_token_file"]


def test_an_ingress_leads_each_apps_subdomain_to_the_gateway(cluster):
    plain = render(cluster, "--set=apps=null")  # as in an upgrade with --reuse-values
    assert (of_kind(plain, "Ingress"), settings_of(plain)["apps_url"]) == ([], "https://deque.hub.svc:8471")
    with pytest.raises(AssertionError, match=r"Set apps\.domain"):
        render(cluster, "--set=apps.ingress.enabled=true")

    objects = render(cluster, "--set=apps.ingress.enabled=true", "--set=apps.domain=apps.example.net")
    (ingress,), settings = of_kind(objects, "Ingress"), settings_of(objects)
    assert [rule["host"] for rule in ingress["spec"]["rules"]] == ["apps.example.net", "*.apps.example.net"]
    cluster.kubectl("apply", "--dry-run=server", "--filename=-", stdin=json.dumps(ingress))
    assert (settings["apps_url"], settings["apps_tls"]) == ("https://apps.example.net", False)
    check_settings(settings)
    rule = of_kind(objects, "NetworkPolicy")[0]["spec"]["ingress"][1]
    assert rule == {"from": [{"namespaceSelector": {}}], "ports": [{"port": "apps"}]}


def policy_of_jobs(cluster, **values):
    flags = [f"--set-json=networkPolicy.{name}={json.dumps(value)}" for name, value in values.items()]
    policy = of_kind(render(cluster, *flags), "NetworkPolicy")[1]
    assert (policy["metadata"]["namespace"], policy["spec"]["policyTypes"]) == ("hub-jobs", ["Ingress", "Egress"])
    return policy


def opens(policy, address, port):
    """By the policy's text alone. Nothing is dialled."""

    def is_in(block):
        inside = [ip_address(address) in ip_network(cidr) for cidr in (block["cidr"], *block.get("except", ()))]
        return inside[0] and not any(inside[1:])

    return any(
        ("ports" not in rule or port in [one["port"] for one in rule["ports"]])
        and ("to" not in rule or any(is_in(peer["ipBlock"]) for peer in rule["to"] if "ipBlock" in peer))
        for rule in policy["spec"]["egress"]
    )


def test_jobs_reach_dns_and_the_internet_but_no_private_address_unless_the_values_say_so(cluster):
    public = ["203.0.113.7", "2001:db8::7"]
    private = ["10.1.2.3", "172.31.0.1", "192.168.0.1", "100.64.0.1", "fd00::1"]
    metadata = ["169.254.169.254", "169.254.170.23", "168.63.129.16", "100.100.100.200", "fd00:ec2::254"]

    def reached(policy, port=80):
        return [address for address in (*public, *private, *metadata) if opens(policy, address, port)]

    policy = policy_of_jobs(cluster)
    assert (reached(policy), reached(policy, 53)) == (public, public + private + metadata)
    assert {one["protocol"] for one in policy["spec"]["egress"][0]["ports"]} == {"UDP", "TCP"}
    # An upgrade with --reuse-values has none of the new values.
    assert policy_of_jobs(cluster, egress=None, privateRanges=None) == policy

    mirror = {"to": [{"ipBlock": {"cidr": "10.1.2.0/24"}}], "ports": [{"port": 80}]}
    policy = policy_of_jobs(cluster, egress=[mirror], privateRanges=["203.0.113.0/24", "2001:db8::/32"])
    assert (reached(policy), reached(policy, 22)) == (["10.1.2.3"], [])
    policy["metadata"]["namespace"] = "default"
    cluster.kubectl("apply", "--dry-run=server", "--filename=-", stdin=json.dumps(policy))
    assert reached(policy_of_jobs(cluster, egress=[{}])) == public + private + metadata
    with pytest.raises(AssertionError, match="cidr"):  # the API server might drop it, and so open everything
        policy_of_jobs(cluster, egress=[{"cidr": "10.1.2.0/24"}])


def test_of_the_clusters_pods_jobs_reach_only_the_controller_and_where_allowed_each_other(cluster):
    def to_pods(policy):
        return [rule for rule in policy["spec"]["egress"] if any("podSelector" in peer for peer in rule.get("to", ()))]

    (deployment,) = of_kind(render(cluster), "Deployment")
    where = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "hub"}}}
    port = deployment["spec"]["template"]["spec"]["containers"][0]["ports"][0]["containerPort"]
    peer = where | {"podSelector": deployment["spec"]["selector"]}
    controller = {"to": [peer], "ports": [{"port": port, "protocol": "TCP"}]}
    policy = policy_of_jobs(cluster)
    jobs = [{"podSelector": policy["spec"]["podSelector"]}]
    assert (to_pods(policy), "ingress" in policy["spec"]) == ([controller, {"to": jobs}], False)
    assert policy_of_jobs(cluster, betweenJobs=True)["spec"]["ingress"] == [{"from": jobs}]


def variables_of_servers(cluster, namespace):
    """As the kubelet would work them out from our values for the Hub's chart."""
    wanted = yaml.safe_load(FOR_A_HUB.with_name("jupyterhub.yaml").read_text())["singleuser"]["extraEnv"]
    keys = {name: variable["valueFrom"]["configMapKeyRef"] for name, variable in wanted.items()}
    return {
        name: cluster.get("configmap", key["name"], namespace=namespace)["data"][key["key"]]
        for name, key in keys.items()
    }


def test_a_release_keeps_the_port_and_the_fingerprint_that_its_home_had(cluster, namespace, tmp_path):
    """No pod is needed, so none can be placed."""
    flags = ["--namespace", namespace, f"--set=image={IMAGE}", "--set=nodeSelector.is=nowhere"]

    def release(verb, *more):
        cluster.helm(verb, "deque", CHART, *flags, *more)
        told, secret = variables_of_servers(cluster, namespace), cluster.get("secret", "deque", namespace=namespace)
        return told["DEQUE_URL"].partition(":")[0], settings_of([secret]).get("tls"), told["DEQUE_FINGERPRINT"]

    # What a release from before TLS was the default has left: no word of TLS, and no ConfigMap.
    assert release("install", "--set=controller.public_url=http://old:8470") == ("http", None, "")
    cluster.kubectl("--namespace", namespace, "delete", "configmap", "deque-client")
    assert release("upgrade") == ("http", False, "")

    scheme, tls, fingerprint = release("upgrade", "--set=controller.tls=true")
    assert (scheme, tls, len(fingerprint)) == ("https", True, 40)
    cluster.helm("uninstall", "deque", "--namespace", namespace)
    assert release("install") == ("https", True, fingerprint)


def test_a_user_without_an_account_runs_a_job_through_a_restart(idle, cluster, namespace, tmp_path):
    cluster.load(archive := write_image(tmp_path / "image.tar"))
    archive.unlink()
    values = {"image": IMAGE, "storage.className": namespace, "pool.settings.kubernetes.image": cluster.image}
    flags = [f"--set={name}={value}" for name, value in values.items()]
    cluster.helm("install", "deque", CHART, "--namespace", namespace, *flags)

    def kubectl(*words, namespace=namespace):
        return cluster.kubectl("--namespace", namespace, *words)

    def has_its_nodes():
        with suppress(DequeError):
            return [node["state"] for node in idle.api("GET", "nodes")] == ["online", "online"]

    kubectl("rollout", "status", "deploy/deque", "--timeout=90s")
    create = ("exec", "deploy/deque", "--", "deque", "token", "create", "--user")
    admin, token = kubectl(*create, "boss", "--admin").strip(), kubectl(*create, "ada").strip()
    told = {"DEQUE_URL": f"https://deque.{namespace}.svc:8470", "DEQUE_FINGERPRINT": token.partition(".")[2]}
    assert variables_of_servers(cluster, namespace) == told
    cluster.helm("upgrade", "deque", CHART, "--namespace", namespace, "--reuse-values")
    kubectl("rollout", "status", "deploy/deque", "--timeout=90s")
    assert variables_of_servers(cluster, namespace) == told
    url = f"https://{cluster.get('service', 'deque', namespace=namespace)['spec']['clusterIP']}:8470"
    idle.env |= {"DEQUE_URL": url, "DEQUE_TOKEN": token}
    personal, idle.connection = idle.connection, Connection(url, token)
    try:
        wait_for(has_its_nodes, lambda: (kubectl("logs", "deploy/deque"), idle.call("node", "list")))
        assert "system account" in idle.refused("token", "create", "--user", "deque", env={"DEQUE_TOKEN": admin})
        idle.write("words.txt", "from the laptop\n")
        line = "cp words.txt $DEQUE_OUTPUT; echo up; until [ -e /tmp/go ]; do sleep 0.1; done; echo end"
        idle.until_logged(job_id := idle.submit("--gpus", 4, "--cpus", 0.1, "--", line), "up")
        held = idle.submit("--hold", "--cpus", 0.1, "--", "cat words.txt")

        kubectl("delete", "pods", "--selector=app.kubernetes.io/name=deque")
        wait_for(has_its_nodes, lambda: kubectl("describe", "pods"))
        pod = kubectl("get", "pods", "--output=name", namespace=f"{namespace}-jobs").strip()
        kubectl("exec", pod, "--", "touch", "/tmp/go", namespace=f"{namespace}-jobs")
        idle("release", held)
        job = idle.until(job_id, "succeeded")
        assert (job["user"], len(job["attempts"]), idle.log(job_id)) == ("ada", 1, "up\nend\n")
        idle("fetch", job_id, "out")
        assert (idle.work / "out/words.txt").read_text() == "from the laptop\n"
        idle.until(held, "succeeded")
        assert idle.log(held) == "from the laptop\n"
        assert "Traceback" not in kubectl("logs", "deploy/deque")
    finally:
        idle.connection = personal
