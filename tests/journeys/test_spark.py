"""Real Spark: executors that come and go, its shells and files, and a cluster that Deque doesn't run.

No host here has a route to the outside.
"""

import contextlib
import importlib.util
import json
import os
import re
import select
import subprocess
import sys
import termios
import urllib.request
from pathlib import Path

import pytest

from jupyter_deque.client.api import Client
from tests.journeys.test_frameworks import BRIEF_JAVA, need_package
from tests.support import Deque, need, wait_for
from tests.support import cluster as clusters
from tests.support.kernels import kernel
from tests.support.team import team

cluster = clusters.cluster
pytestmark = pytest.mark.slow
on_agents = pytest.mark.xdist_group("spark")
GROWING = """
resources: {gpus: 0, cpus: 1}
distributed:
  max_executors: 2
  conf: {spark.log.level: WARN, spark.dynamicAllocation.executorIdleTimeout: 2s, spark.cleaner.periodicGC.interval: 3s}
"""
# Each task waits until both run, so the first executor can't do it alone. Their results go through a shuffle.
NEEDS_TWO = """
import os, socket, threading
meeting = socket.create_server(("", 0))
place = sc.getConf().get("spark.driver.host"), meeting.getsockname()[1]
threading.Thread(target=lambda: [one.close() for one in [meeting.accept()[0] for _ in "ab"]], daemon=True).start()
def meet(_):
    socket.create_connection(place).recv(1)
    return os.environ["DEQUE_JOB_ID"], 1
shuffled = sc.parallelize("ab", 2).map(meet).partitionBy(1)
print("Jobs", *sorted(shuffled.keys().collect(), key=int))
"""
JAVA = """
import org.apache.spark.api.java.JavaSparkContext;
public class Count {
    public static void main(String[] args) throws Exception {
        if (args[0].equals("fail")) System.exit(7);
        if (args[0].equals("sleep")) Thread.sleep(999000);
        try (JavaSparkContext sc = new JavaSparkContext()) {
            int sum = sc.parallelize(java.util.List.of(1, 2, 3)).reduce((a, b) -> a + b);
            System.out.println("Sum " + sum + " " + sc.master() + " " + System.getenv("WORD"));
        }
    }
}
"""


def spark_home():
    return Path(importlib.util.find_spec("pyspark").origin).parent


@pytest.fixture(scope="module")
def deque(tmp_path_factory):
    need_package("pyspark")
    deque = Deque(tmp_path_factory.mktemp("spark"), JAVA_TOOL_OPTIONS=BRIEF_JAVA)
    with team(deque) as lab:
        for name in ("one", "two"):
            lab.agent(name, "--gpu-ids", "", "--cpus", "1")
        deque.lab = lab
        yield deque


@on_agents
def test_a_kernel_gains_an_executor_from_the_queue_and_gives_it_back(deque):
    deque("template", "set", "growing", deque.write("t.yaml", GROWING))
    with kernel(deque, "deque-growing") as run:
        driver = run("import os; print(os.environ['DEQUE_JOB_ID'])").strip()
        assert deque.job(driver)["executors"] is None
        said = run(NEEDS_TWO)
        extra = deque.job(driver)["executors"]
        assert f"Jobs {driver} {extra}" in said
        deque.lab.restart_controller()
        assert "2" in run("print(shuffled.count())")  # from the shuffle's files, or its tasks would wait for ever
        assert deque.job(extra)["state"] == "running"
        run("del shuffled; import gc; gc.collect()")
        assert deque.until(extra, "succeeded", timeout=120)["reason"] == "Its driver had no more work for it."
        assert "45" in run("print(sc.range(10).sum())")
    deque.until(driver)


@on_agents
@pytest.mark.extended
def test_a_job_outlives_the_loss_of_an_extra_executor_and_takes_the_rest_along(deque):
    script = """
import os, time
from pyspark import SparkContext
def work(_):
    extra = os.environ["DEQUE_JOB_ID"] != driver
    os.system(f"echo '{{\\"metrics\\": {{\\"attempt\\": {os.environ['DEQUE_ATTEMPT']}}}}}' >>$DEQUE_REPORTS")
    time.sleep(999 if extra and os.environ["DEQUE_ATTEMPT"] == "1" else 1 if extra else 20)
    return 1
driver = os.environ["DEQUE_JOB_ID"]
print("Sum", SparkContext().range(20, numSlices=20).map(work).sum())
"""
    driver = deque.submit("--max-executors", 2, "--conf", "spark.task.maxFailures=1", deque.write("a.py", script))
    extra = wait_for(lambda: deque.job(driver)["executors"], "an extra executor", timeout=120)
    wait_for(lambda: deque.job(extra)["metrics"], "a task in it", timeout=120)
    deque.api("POST", f"jobs/{extra}/requeue")
    deque.until(driver, "succeeded", timeout=250)
    assert "Sum 20" in deque.log(driver)
    assert [one["outcome"] for one in deque.until(extra)["attempts"]] == ["requeued", "succeeded"]


@pytest.mark.extended
@pytest.mark.xdist_group("second-cluster")
def test_executors_come_and_go_on_kubernetes(idle, cluster):
    need_package("pyspark")
    namespace = cluster.namespace()
    try:
        mounts = [f"--mount={m['host_path']}:{m['container_path']}:ro" for m in clusters.machine_mounts()]
        where = ("--kubeconfig", cluster.kubeconfig, "--namespace", namespace, "--image", cluster.image)
        variables = ("-e", f"PATH={sys.prefix}/bin:/usr/bin:/bin", "-e", f"JAVA_TOOL_OPTIONS={BRIEF_JAVA}")
        idle.serve("--no-local")("pool", "add", "cloud", *where, *mounts, *variables)
        idle("template", "set", "growing", idle.write("t.yaml", GROWING))
        lines = ["from pyspark import SparkContext; sc = SparkContext()", NEEDS_TWO, "del shuffled; import gc, time"]
        driver = idle.submit("-t", "growing", idle.write("a.py", "\n".join([*lines, "gc.collect(); time.sleep(999)"])))
        idle.until_logged(driver, "Jobs 1 2", timeout=250)
        assert idle.until(2, "succeeded", timeout=120)["reason"] == "Its driver had no more work for it."
        wait_for(lambda: len(cluster.get("pods", namespace=namespace)["items"]) == 1, "its pod to go")
        assert idle.job(driver)["state"] == "running"
    finally:
        idle.close()
        cluster.delete_namespace(namespace)


@pytest.fixture(scope="module")
def sparkr(tmp_path_factory):
    """The flags that give a job conda-forge's SparkR, which is plain R."""
    need("Rscript")
    prefix = tmp_path_factory.mktemp("sparkr") / "env"
    install = [need("micromamba"), "create", "-yq", "-p", prefix, "--no-deps", "--override-channels", "-c"]
    subprocess.run([*install, "conda-forge", "r-sparkr"], capture_output=True, check=True)
    return "-e", f"R_LIBS={prefix}/lib/R/library"


R_SUM = "node <- spark.lapply(1, function(x) Sys.getenv('DEQUE_NODE'))[[1]]; "
R_SUM += "cat('Ran in', node, sparkR.conf('spark.master')[[1]], '\\n')"
SHELLS = {
    "pyspark": "import os; print('Ran in', sc.range(1).map(lambda _: os.environ['DEQUE_NODE']).first(), spark.conf.get('spark.master'))",  # noqa: E501
    "spark-shell": 'println("Ran " + "in " + sc.range(0, 1).map(_ => sys.env("DEQUE_NODE")).first + " " + spark.conf.get("spark.master"))',  # noqa: E501
    "sparkR": f"stopifnot(exists('spark'), exists('sc')); {R_SUM}",
}


@on_agents
@pytest.mark.extended
@pytest.mark.parametrize("shell", SHELLS)
def test_a_shell_has_spark_and_sc_on_the_jobs_executors(deque, request, shell):
    more = request.getfixturevalue("sparkr") if shell == "sparkR" else ()
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (50, 300))
    process = deque.start(
        "shell", "-t", "example-spark", "--nodes", 1, *more, stdin=theirs, stdout=theirs, stderr=theirs
    )
    os.close(theirs)
    with open(ours, "r+b", buffering=0) as terminal:

        def answer(prompt, line):
            said = b""
            while not re.search(prompt, said):
                assert select.select([terminal], [], [], 90)[0], said
                said += terminal.read(2**16)
            terminal.write(f"{line}\n".encode())

        answer(rb"[$#] $", f"exec {shell}")
        answer(rb"(?s)available as 'spark'.*>", SHELLS[shell])
        answer(rb"Ran in (one|two) spark://", {"pyspark": "exit()", "spark-shell": ":quit", "sparkR": "q('no')"}[shell])
        assert process.wait(120) == 0


@on_agents
@pytest.mark.extended
def test_an_r_file_runs_on_spark(deque, sparkr):
    deque.write("a.R", f"library(SparkR); sparkR.session(); {R_SUM}")
    assert "needs R with the package SparkR" in deque.until(deque.submit("--framework", "spark", "a.R"))["reason"]
    job = deque.until(deque.submit("--framework", "spark", *sparkr, "a.R"), "succeeded", timeout=250)
    assert f"Ran in {job['attempts'][0]['tasks'][0]['node']} spark://" in deque.log(job["id"])


@pytest.fixture(scope="module")
def jar(deque, tmp_path_factory):
    """Where a build leaves it, which a snapshot leaves out."""
    (source := tmp_path_factory.mktemp("jar") / "Count.java").write_text(JAVA)
    subprocess.run([need("javac"), "-proc:none", "-cp", f"{spark_home()}/jars/*", source], check=True)
    (deque.work / "target").mkdir()
    deque.write(".dequeignore", "target/\n")
    subprocess.run(
        [need("jar"), "cfe", deque.work / "target/a.jar", "Count", "Count.class"], cwd=source.parent, check=True
    )
    return "target/a.jar"


@on_agents
@pytest.mark.extended
def test_a_jar_runs_on_a_cluster_of_its_own(deque, jar):
    assert "not a jar" in deque.refused("submit", deque.write("b.jar", "text"))
    job = deque.until(deque.submit(jar, "count"), "succeeded", timeout=250)
    assert "Sum 6 spark://" in deque.log(job["id"])


@pytest.fixture(scope="module")
def outside(deque, tmp_path_factory):
    """A standalone master and its worker, on a host that sees none of our files. Yields what its page says."""
    host, folder = deque.lab.net.host("big", hide=[deque.work, deque.lab.private]), tmp_path_factory.mktemp("big")
    master, at = f"spark://{host.address}:7077", f"http://{host.address}"
    env = os.environ | {
        "SPARK_HOME": str(spark_home()),
        "SPARK_LOCAL_IP": host.address,
        "SPARK_LOCAL_DIRS": str(folder),
    }
    env |= {"JAVA_TOOL_OPTIONS": BRIEF_JAVA, "SPARK_DAEMON_MEMORY": "256m", "SPARK_SCALA_VERSION": "2.13"}
    env["SPARK_MASTER_OPTS"] = "-Dspark.master.rest.enabled=true"
    daemons = {"master.Master": [], "worker.Worker": ["--cores", "2", "--memory", "4g", "--work-dir", folder, master]}

    def state():
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{at}:8080/json/") as answer:
            return json.load(answer)

    with contextlib.ExitStack() as stack:
        log = stack.enter_context((folder / "log").open("w"))
        for name, words in daemons.items():
            program = [*host.command, spark_home() / "bin/spark-class", f"org.apache.spark.deploy.{name}"]
            daemon = subprocess.Popen([*program, "--host", host.address, *words], env=env, stdout=log, stderr=log)
            stack.enter_context(daemon)
            stack.callback(daemon.kill)
        deque("spark", "add", "big", master, "--rest-url", f"{at}:6066", "--ui-url", f"{at}:8080")
        wait_for(lambda: deque.json("spark", "show", "big", "--check")["status"] == "healthy", "it", timeout=120)
        yield state


@on_agents
@pytest.mark.extended
def test_templates_submit_to_an_added_cluster_in_client_mode(deque, outside):
    assert "1 worker" in deque("spark", "show", "big")
    [added] = Client(deque.lab.url, deque("token", "create", "--user", "ada").strip()).spark_clusters()
    deque.write("a.py", "from pyspark import SparkContext; sc = SparkContext(); print(sc.master, sc.range(4).sum())")
    deque("template", "set", "client", deque.write("t.yaml", "distributed: {cluster: big}"))
    python, by_conf = ("--conf", f"spark.pyspark.python={sys.executable}"), f"spark.master={added['master']}"
    for flags in (["-t", "client"], ["--framework", "spark", "--conf", by_conf]):
        job = deque.until(deque.submit(*flags, *python, "-e", f"PYSPARK_PYTHON={sys.executable}", "a.py"), timeout=250)
        assert f"{added['master']} 6\n" in deque.log(job["id"])
    assert len(outside()["completedapps"]) == 2


@on_agents
@pytest.mark.extended
def test_in_cluster_mode_a_job_follows_its_driver_and_kills_it(deque, outside, jar):
    deque("template", "set", "far", deque.write("t.yaml", "distributed: {cluster: big, deploy_mode: cluster}"))
    assert "no Python" in deque.refused("submit", "-t", "far", deque.write("a.py", ""))
    job = deque.until(deque.submit("-t", "far", "-e", "WORD=hello", jar, "count"), "succeeded", timeout=250)
    assert f"Sum 6 {outside()['url']} hello" in deque.log(job["id"])
    assert "failed on big" in deque.until(deque.submit("-t", "far", jar, "fail"), "failed", timeout=120)["reason"]
    deque.until_logged(job_id := deque.submit("-t", "far", jar, "sleep"), "is running")
    deque("cancel", job_id)
    deque.until(job_id, "cancelled")
    assert not outside()["activedrivers"]
    deque.until(deque.submit("-t", "far", "--time", "5s", jar, "sleep"), "timed_out")
    assert sorted(one["state"] for one in outside()["completeddrivers"]) == ["FAILED", "FINISHED", "KILLED", "KILLED"]
