"""Each real framework on two nodes, with a result that needs both. No host here has a route to the outside."""

import errno
import importlib.util
import json
import os
import re
import shutil
import socket
import sys
import urllib.error
import urllib.request
from contextlib import suppress

import pytest

from jupyter_deque.client.connection import Connection
from jupyter_deque.client.tunnel import open_tunnel
from jupyter_deque.payload.frameworks import mpi, ray
from tests.support import Deque, need, wait_for, web_app
from tests.support import cluster as clusters
from tests.support.kernels import kernel
from tests.support.team import team

cluster = clusters.cluster
pytestmark = pytest.mark.slow
on_agents, on_cluster = pytest.mark.xdist_group("frameworks"), pytest.mark.xdist_group("second-cluster")
# These JVMs live for seconds, in which their optimising compiler would take more CPU than it saves.
BRIEF_JAVA = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
# Ray gives up on a node whose twenty processes take 30 s to start, and has no setting for that. So a busy host must
# favour the task's session, where it shares its CPUs by those.
FAVOURED = "echo -15 >/proc/self/autogroup || true"
RAY_ACTOR_WITH_A_VARIABLE = """
@ray.remote(num_cpus=0, runtime_env={"env_vars": {"PASSWORD": "hunter2"}})
class Keeper:
    def wake(self): pass
keeper = Keeper.remote()
ray.get(keeper.wake.remote())
"""
EXAMPLES = {
    "pytorch": ("torch", "2 processes add up to 3"),
    "tensorflow": ("tensorflow", "2 replicas add up to 3"),
    "mpi": ("mpi4py", "2 ranks add up to 3 on {} {}"),
    "modin": ("modin", "The sum is 4999950000, on 2 nodes"),
    "spark": ("pyspark", "Tasks ran on {} {}"),
}


def need_package(name):
    if not importlib.util.find_spec(name):
        pytest.skip(f"needs {name}, from `make frameworks`")
    for program in {"mpi4py": ["mpirun"], "pyspark": ["java"]}.get(name, ()):
        need(program)


@pytest.fixture(scope="module")
def deque(tmp_path_factory):
    deque = Deque(tmp_path_factory.mktemp("frameworks"), JAVA_TOOL_OPTIONS=BRIEF_JAVA)
    with team(deque) as lab:
        for name in ("one", "two"):
            lab.agent(name)
        deque.lab = lab
        yield deque


def dashboard(deque, job_id, path):
    with open_tunnel(deque.connection, job_id, "dashboard", start=False) as tunnel:
        tunnel.sendall(f"GET {path} HTTP/1.0\r\nHost: localhost\r\n\r\n".encode())
        with tunnel.makefile("rb") as answer:
            return answer.read().decode()


def as_reader(deque, job_id):
    """Gets a path of the dashboard through the gateway, as a colleague with whom the job is shared."""
    deque("share", job_id, "cy")
    cy = Connection(deque.lab.url, deque.api("POST", "tokens", {"user": "cy"})["token"])
    ticket = cy.request("POST", "app-tickets", {"job": int(job_id), "page": "dashboard"})
    session = web_app.session_from(ticket["url"])
    return lambda path: web_app.call(ticket["origin"] + path, session)


@on_agents
@pytest.mark.parametrize("framework", ["pytorch", "tensorflow", "mpi", "modin"])
def test_the_built_in_example_runs_on_agents(deque, framework):
    package, expected = EXAMPLES[framework]
    need_package(package)
    setup = ["--setup", FAVOURED] if framework == "modin" else []
    assert expected.format("one", "two") in deque.succeed("-t", f"example-{framework}", *setup)


@on_agents
def test_pytorch_gets_a_process_per_gpu_is_not_wrapped_twice_and_names_the_rank_that_failed(deque):
    need_package("accelerate")
    script = """
import os, sys, torch, torch.distributed as dist
dist.init_process_group("gloo")
dist.all_reduce(total := torch.tensor(1))
print("world", total.item())
if sys.argv[1:] and dist.get_rank() == 3:
    os._exit(7)
dist.barrier()
dist.destroy_process_group()
"""
    deque.write("train.py", script)
    flags = ("--framework", "pytorch", "--nodes", 2)
    job = deque.until(deque.submit(*flags, "--gpus", 2, "train.py", "fail"), "failed", timeout=200)
    assert job["reason"] == "Rank 1, on two, failed first. Its process 1 exited with code 7."
    assert ("world 4" in deque.log(job["id"]), job["exit_code"]) == (True, 7)
    assert "With --standalone" in deque.refused("submit", *flags, "--", "torchrun", "--standalone", "train.py")
    for launcher in (["torchrun"], ["accelerate", "launch"]):
        assert deque.succeed(*flags, "--", *launcher, "train.py").count("world 2") == 2


@on_agents
@pytest.mark.parametrize(("nodes", "gpus"), [(1, 2), (2, 1)])
def test_pytorchs_port_admits_its_ranks_and_no_other_process(deque, nodes, gpus):
    need_package("torch")
    script = """
import os, time, torch, torch.distributed as dist
dist.init_process_group("gloo")
print(f"at {os.environ['MASTER_ADDR']} {os.environ['MASTER_PORT']}\\n", end="")
while dist.get_rank() == 0 and not os.path.exists(os.environ["DEQUE_OUTPUT"] + "/go-on"):
    time.sleep(0.05)
dist.all_reduce(total := torch.tensor(1), group=dist.new_group())
print(f"world {total.item()}\\n", end="")
dist.destroy_process_group()
"""
    deque.write("private.py", script)
    job_id = deque.submit("--framework", "pytorch", "--nodes", nodes, "--gpus", gpus, "private.py")
    place = wait_for(lambda: re.search(r"at (\S+) (\d+)", deque.log(job_id)), "the ranks to meet", 200).groups()
    knock = f"import socket; (one := socket.socket()).settimeout(2); print(one.connect_ex(('{place[0]}', {place[1]})))"
    assert deque("exec", job_id, "--", sys.executable, "-c", knock).strip() == str(errno.EAGAIN)
    deque("exec", job_id, "--", "sh", "-c", "touch $DEQUE_OUTPUT/go-on")
    deque.until(job_id, "succeeded", timeout=200)
    assert deque.log(job_id).count("world 2") == 2


@on_agents
def test_a_jobs_own_mpirun_finds_its_slots_and_a_stranger_runs_nothing(deque):
    need("mpirun")
    deque.write("where.sh", "echo $OMPI_COMM_WORLD_SIZE $DEQUE_NODE $DEQUE_JOB_ID $CUDA_VISIBLE_DEVICES")
    line = "cat $(dirname $DEQUE_HOSTFILE)/peers.json; echo; mpirun sh where.sh; echo done; sleep 999"
    job_id = deque.submit("--framework", "mpi", "--nodes", 2, "--cpus", 2, "--master-cpus", 1, "--", line)
    deque.until_logged(job_id, "done")
    peers, *lines = deque("logs", job_id, "--rank", 0).splitlines()
    lines = [line for line in lines if "setpgid" not in line]  # mpirun warns when its own child is quicker
    assert sorted(lines[:4]) == [f"4 {node} {job_id}" for node in ("one", "one", "two", "two")]
    with socket.create_connection(tuple(json.loads(peers)["places"][1])) as task, task.makefile("rb") as stream:
        stream.read(32)
        task.sendall(b'wrong "true"\n')
        assert stream.read() == b""
    deque("cancel", job_id)
    deque.until(job_id, "cancelled")

    flags = ("--framework", "mpi", "--nodes", 2)
    line = "echo on $DEQUE_NODE; [ $DEQUE_RANK = 0 ] && exec sleep 999; exit 7"
    job = deque.until(deque.submit(*flags, "--", line), "failed")
    assert job["reason"] == "Rank 1, on two, failed first. Its process 1 exited with code 7."
    assert deque("logs", job["id"], "--rank", 1) == "on two\n"
    deque.write("inner.sh", "mpirun sh where.sh")
    assert "--no-wrap" in deque.log(deque.until(deque.submit(*flags, "--", "sh inner.sh"), "failed")["id"])
    assert "2 two" in deque.succeed(*flags, "--no-wrap", "--", "sh inner.sh")


def test_another_mpi_is_refused_by_name(tmp_path, monkeypatch, capsys):
    (mpirun := tmp_path / "mpirun").write_text("#!/bin/sh\necho HYDRA build details:")
    mpirun.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SystemExit):
        mpi.require_open_mpi()
    assert f"{mpirun} is another MPI's" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("version", "given", "mode"),
    [
        ("2.52.0", "", "token"),
        ("3.0.dev0", "disabled", "token"),
        ("2.9.3", "disabled", "disabled"),
        ("2.51.1", "", ""),
    ],
)
def test_a_ray_without_tokens_runs_only_if_its_user_says_so(monkeypatch, capsys, version, given, mode):
    monkeypatch.setenv("RAY_AUTH_MODE", given)
    with suppress(SystemExit):
        ray.require_token(version)
    assert (os.environ["RAY_AUTH_MODE"], "Install Ray 2.52" in capsys.readouterr().out) == (mode, not mode)


def test_rays_object_store_fits_in_shared_memory():
    assert ray.object_store_bytes(2**60) < shutil.disk_usage("/dev/shm").total


@on_agents
def test_ray_works_as_a_kernel_with_its_dashboard_and_its_token(deque):
    need_package("ray")
    spec = deque.api("GET", "templates/example-ray")["spec"]
    deque("template", "set", "ray", deque.write("ray.yaml", json.dumps(spec | {"environment": {"setup": FAVOURED}})))
    with kernel(deque, "deque-ray") as run:
        assert "Tasks ran on one two" in run(spec["command"][-1])
        job_id, cpus, mode = run(
            "print(os.environ['DEQUE_JOB_ID'], ray.cluster_resources()['CPU'], os.environ['RAY_AUTH_MODE'])"
        ).split()
        assert (cpus, mode) == ("2.0", "token")
        wait_for(lambda: deque.job(job_id)["dashboard"] == "Ray dashboard", "the dashboard")
        wait_for(lambda: dashboard(deque, job_id, "/nodes?view=summary").count('"ALIVE"') == 2, "both nodes to show")
        run(RAY_ACTOR_WITH_A_VARIABLE)
        read = as_reader(deque, job_id)
        actors = wait_for(lambda: "Keeper" in (text := read("/logical/actors").text) and text, "the actor to show")
        assert "hunter2" not in actors + read("/nodes?view=summary").text + read("/api/v0/actors?detail=1").text
        assert [read(path).status for path in ("/", "/api/jobs/", "/api/v0/runtime_envs")] == [200, 200, 404]
    deque.until(job_id)


@on_agents
def test_spark_works_as_a_kernel_with_its_ui_for_the_owner_alone(deque):
    need_package("pyspark")
    with kernel(deque, "deque-example-spark") as run:
        assert "True" in run("print(spark.sparkContext is sc)")
        assert "Tasks ran on one two" in run(deque.api("GET", "templates/example-spark")["spec"]["command"][-1])
        job_id, url, level = run(
            "print(os.environ['DEQUE_JOB_ID'], sc.uiWebUrl, spark.conf.get('spark.log.level'))"
        ).split()[-3:]
        wait_for(lambda: deque.job(job_id)["dashboard"] == "Spark UI", "the UI")
        assert (level, "Spark Jobs" in dashboard(deque, job_id, "/jobs/")) == ("WARN", True)
        read = as_reader(deque, job_id)
        assert (read("/").getheader("Location"), "Spark Jobs" in read("/jobs/").text) == ("/jobs/", True)
        assert [read(path).status for path in ("/environment/", "/jobs/job/kill/?id=0")] == [404, 404]
        address = f"http://{deque.lab.agents['one'].host.address}:{url.rpartition(':')[2]}/jobs/"
        with pytest.raises(urllib.error.HTTPError, match="403"):
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address, timeout=60)
        run("spark.stop()")
        wait_for(lambda: deque.job(job_id)["dashboard"] is None, "the UI to go")
    deque.until(job_id)


@on_agents
def test_spark_submit_uses_the_master_that_the_conf_names(deque):
    need_package("pyspark")
    deque.write("a.py", "from pyspark import SparkContext; sc = SparkContext(); print(sc.master, sc.range(4).sum())")
    log = deque.succeed(
        "--framework", "spark", "--nodes", 2, "--conf", "spark.master=local[1]", "--", "spark-submit", "a.py"
    )
    assert "\nlocal[1] 6\n" in log


@on_cluster
@pytest.mark.parametrize("framework", ["pytorch", "mpi", "spark"])
@pytest.mark.extended_for("mpi", "spark")
def test_the_built_in_example_runs_on_kubernetes(idle, cluster, framework):
    package, expected = EXAMPLES[framework]
    need_package(package)
    namespace = cluster.namespace()
    try:
        mounts = [f"--mount={m['host_path']}:{m['container_path']}:ro" for m in clusters.machine_mounts()]
        where = ("--kubeconfig", cluster.kubeconfig, "--namespace", namespace, "--image", cluster.image)
        idle.serve("--no-local")("pool", "add", "cloud", *where, *mounts)
        variables = ("-e", f"PATH={sys.prefix}/bin:/usr/bin:/bin", "-e", f"JAVA_TOOL_OPTIONS={BRIEF_JAVA}")
        job_id = idle.submit("-t", f"example-{framework}", *variables, "--cpus", 1.5)
        idle.until(job_id, "running", timeout=120)
        for pod in cluster.get("pods", namespace=namespace)["items"]:
            assert pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] == (
                "1350m" if framework == "spark" else "1500m"
            )
        idle.until(job_id, "succeeded", timeout=250)
        assert expected.format("node1", "node2") in idle.log(job_id)
    finally:
        idle.close()
        cluster.delete_namespace(namespace)
