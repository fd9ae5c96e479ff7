"""Spark: a standalone cluster of the job's own, with one executor on each node, or a driver for another master."""

from __future__ import annotations

import atexit
import base64
import hashlib
import hmac
import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

from ..children import give_up
from ..reporting import tell_deque
from . import Gang, is_open, own_python, spark_remote, spark_scaling
from .dashboard import offer_dashboard

HEAP_SHARE = 0.7  # the rest is for the JVM itself, and for Python
NO_SPARKR = "R on Spark needs R with the package SparkR on each node. Install it, or set SPARK_HOME to a full Spark."
_STARTUP = "from pyspark.sql import SparkSession\nspark = SparkSession.builder.getOrCreate()\nsc = spark.sparkContext\n"


def _spark_home(gang: Gang) -> Path:
    if not os.environ.get("JAVA_HOME") and not shutil.which("java"):
        give_up("--framework spark needs Java, which is not on the job's PATH. Install it on the node or in the image.")
    if home := os.environ.get("SPARK_HOME"):
        if not importlib.util.find_spec("pyspark"):
            parts = [f"{home}/python", *map(str, Path(home).glob("python/lib/py4j*")), os.environ.get("PYTHONPATH")]
            os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, parts))
        return Path(home)
    gang.require("pyspark", "pyspark")
    found = importlib.util.find_spec("pyspark")
    return Path(str(found and found.origin)).parent


def _heap(memory: int | None) -> str:
    return f"{max(int(memory * HEAP_SHARE) >> 20, 512)}m" if memory else "1g"


def _encoded(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def _ui_token(secret: str) -> str:
    signed = _encoded(b'{"alg":"HS256"}') + "." + _encoded(b"{}")
    return f"{signed}.{_encoded(hmac.new(secret.encode(), signed.encode(), hashlib.sha256).digest())}"


def _with_sparkr(home: Path, gang: Gang) -> Path:
    """pip's Spark has no SparkR, and Spark looks for that only in its home. So R's own copy is linked into a twin."""
    if (home / "R/lib/SparkR").exists() or not shutil.which("Rscript"):
        return home
    question = ["Rscript", "--default-packages=NULL", "-e", "cat('\\n', find.package('SparkR'), sep='')"]
    answer = subprocess.run(question, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if answer.returncode:
        return home
    (twin := gang.scratch / "spark").joinpath("R/lib").mkdir(parents=True)
    (twin / "R/lib/SparkR").symlink_to(os.fsdecode(answer.stdout.rpartition(b"\n")[2]))
    for part in (part for part in home.iterdir() if part.name != "R"):
        (twin / part.name).symlink_to(part)
    return twin


def _check_sparkr(home: Path, gang: Gang) -> None:
    if not (home / "R/lib/SparkR").exists():
        gang.add_program("sparkR", f'echo "{NO_SPARKR}" >&2; exit 1')
        if gang.argv[:1] == ["spark-submit"] and "".join(gang.argv[1:2]).lower().endswith(".r"):
            give_up(NO_SPARKR)


def _lines(conf: dict[str, object]) -> str:
    return "".join(f"spark.{name} {value}\n" for name, value in conf.items())


def _conf(gang: Gang, master: str, *, has_tokens: bool) -> str:
    """The job's conf goes over our defaults, and its other fields over that."""
    told = gang.told
    conf: dict[str, object] = {"master": master, "app.name": " ".join(told["name"].split())}
    conf |= {"driver.host": gang.addresses[0], "driver.memory": _heap(told["master"]["memory"])}
    conf |= {"ui.port": gang.port(0, 2), "ui.killEnabled": "false", "ui.showConsoleProgress": "false"}
    if has_tokens:
        guard = "org.apache.spark.ui.JWSFilter"
        conf |= {"ui.filters": guard, f"{guard}.param.secretKey": _encoded(gang.secret.encode())}
    if not told["spark_master"]:
        conf |= {"authenticate": "true", "authenticate.secret": gang.secret, "master.rest.enabled": "false"}
        conf |= {"executor.cores": gang.cores, "executor.memory": _heap(told["worker"]["memory"])}
    if not told["spark_master"] and not told["grows"]:
        conf |= {"cores.max": gang.cores * gang.nodes, "scheduler.minRegisteredResourcesRatio": 1}
        conf["scheduler.maxRegisteredResourcesWaitingTime"] = "120s"
    settled = _allocation(gang) | ({"submit.deployMode": told["deploy_mode"]} if told["deploy_mode"] else {})
    return f"{_lines(conf | (spark_scaling.DEFAULTS if told['executors'] else {}))}{told['conf']}\n\n{_lines(settled)}"


def _allocation(gang: Gang) -> dict[str, object]:
    if not gang.told["executors"]:
        return {}
    least, most = gang.told["executors"]
    settings = {"enabled": "true", "minExecutors": least, "maxExecutors": most}
    if gang.told["grows"]:
        # Deque keeps the minimum, as workers. Spark would keep any executors, and so an extra job beside an empty node.
        settings |= {"minExecutors": 0, "initialExecutors": max(least, gang.nodes)}
    return {f"dynamicAllocation.{name}": value for name, value in settings.items()}


def prepare(gang: Gang) -> list[str] | None:
    told = gang.told
    if told["spark_cluster"]:
        told["conf"] += f"\n\n{_lines(_allocation(gang))}"
        sys.exit(spark_remote.follow(gang))
    home = _with_sparkr(_spark_home(gang), gang)
    _check_sparkr(home, gang)
    master = told["spark_master"] or told["joins"] or f"spark://{gang.addresses[0]}:{gang.port(0, 1)}"
    has_tokens = any(home.glob("jars/jjwt-impl*"))  # from Spark 4 on
    if not has_tokens:
        gang.keep_private((0, 2), (0, 3), *((rank, 4) for rank in range(gang.nodes)))  # its web pages
    (gang.scratch / "spark-defaults.conf").write_text(_conf(gang, master, has_tokens=has_tokens))
    os.environ.update(SPARK_HOME=str(home), SPARK_CONF_DIR=str(gang.scratch), SPARK_LOCAL_IP=gang.address)
    os.environ["PATH"] += f":{home}/bin"
    gang.suggest(PYSPARK_DRIVER_PYTHON=sys.executable, SPARK_LOCAL_DIRS=gang.scratch, SPARK_DAEMON_MEMORY="256m")
    if not told["spark_master"]:
        # Executors get this name from the driver, and each finds its own node's Python by it.
        gang.add_program("deque-python", f'exec {own_python()} "$@"')
        gang.suggest(PYSPARK_PYTHON="deque-python")
        (_join_cluster if told["joins"] else _start_cluster)(gang, f"{home}/bin/spark-class", master)
    if gang.rank or told["joins"]:
        return None
    if told["is_interactive"]:
        (gang.scratch / "startup.py").write_text(_STARTUP)
        os.environ["PYTHONSTARTUP"] = str(gang.scratch / "startup.py")
    token = _ui_token(gang.secret) if has_tokens else None
    offer_dashboard("Spark UI", gang.address, gang.port(0, 2), token)
    if told["grows"]:
        spark_scaling.request_executors(master, f"http://{gang.address}:{gang.port(0, 2)}", token)
    return gang.argv


def _start_cluster(gang: Gang, program: str, master: str) -> None:
    if gang.rank == 0:
        ports = ["--port", str(gang.port(0, 1)), "--webui-port", str(gang.port(0, 3))]
        gang.serve("Spark's master", [program, "org.apache.spark.deploy.master.Master", "--host", gang.address, *ports])
    gang.wait_for_port(0, 1, "Spark's master")
    _start_worker(gang, program, master)


def _join_cluster(gang: Gang, program: str, master: str) -> None:
    host, _, port = master.removeprefix("spark://").rpartition(":")
    tell_deque(spare=True)
    gang.wait_until(lambda: is_open(host, int(port)), f"Its driver's master, {master}, did not answer")
    worker = _start_worker(gang, program, master)
    atexit.register(spark_scaling.vanish, worker)
    spark_scaling.tell_if_spare(worker)


def _start_worker(gang: Gang, program: str, master: str) -> int:
    # The job's own limit holds the memory. The worker is told of plenty, so that it turns down no executor of the conf.
    flags = {"host": gang.address, "webui-port": gang.port(gang.rank, 4), "cores": gang.cores, "memory": "4t"}
    words = [str(word) for name, value in (flags | {"work-dir": gang.scratch}).items() for word in (f"--{name}", value)]
    return gang.serve_worker("Spark's worker", [program, "org.apache.spark.deploy.worker.Worker", *words, master])
