"""Spark: a standalone cluster of the job's own, with one executor on each node, or a driver for another master."""

from __future__ import annotations

import base64
import hashlib
import hmac
import importlib.util
import os
import shutil
import sys
from pathlib import Path

from ..children import give_up
from . import Gang, own_python
from .dashboard import offer_dashboard

HEAP_SHARE = 0.7  # the rest is for the JVM itself, and for Python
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


def prepare(gang: Gang) -> list[str] | None:
    home, told = _spark_home(gang), gang.told
    master = told["spark_master"] or f"spark://{gang.addresses[0]}:{gang.port(0, 1)}"
    heap = _heap(told["worker"]["memory"])
    conf: dict[str, object] = {
        "master": master,
        "app.name": " ".join(told["name"].split()),
        "driver.host": gang.addresses[0],
    }
    conf |= {"driver.memory": _heap(told["master"]["memory"]), "ui.port": gang.port(0, 2), "ui.killEnabled": "false"}
    conf["ui.showConsoleProgress"] = "false"
    if has_tokens := any(home.glob("jars/jjwt-impl*")):  # from Spark 4 on
        guard = "org.apache.spark.ui.JWSFilter"
        conf |= {"ui.filters": guard, f"{guard}.param.secretKey": _encoded(gang.secret.encode())}
    if not told["spark_master"]:
        conf |= {"authenticate": "true", "authenticate.secret": gang.secret, "master.rest.enabled": "false"}
        conf |= {"executor.cores": gang.cores, "executor.memory": heap, "cores.max": gang.cores * gang.nodes}
        conf |= {"scheduler.minRegisteredResourcesRatio": 1, "scheduler.maxRegisteredResourcesWaitingTime": "120s"}
        # Executors get this name from the driver, and each finds its own node's Python by it.
        gang.add_program("deque-python", f'exec {own_python()} "$@"')
        gang.suggest(PYSPARK_PYTHON="deque-python")
    lines = "".join(f"spark.{name} {value}\n" for name, value in conf.items())
    (gang.scratch / "spark-defaults.conf").write_text(f"{lines}{told['conf']}\n")
    os.environ.update(SPARK_HOME=str(home), SPARK_CONF_DIR=str(gang.scratch), SPARK_LOCAL_IP=gang.address)
    os.environ["PATH"] += f":{home}/bin"
    gang.suggest(PYSPARK_DRIVER_PYTHON=sys.executable, SPARK_LOCAL_DIRS=gang.scratch, SPARK_DAEMON_MEMORY="256m")
    if not told["spark_master"]:
        _start_cluster(gang, f"{home}/bin/spark-class", master)
    if gang.rank:
        return None
    if told["is_interactive"]:
        (gang.scratch / "startup.py").write_text(_STARTUP)
        os.environ["PYTHONSTARTUP"] = str(gang.scratch / "startup.py")
    offer_dashboard("Spark UI", gang.address, gang.port(0, 2), _ui_token(gang.secret) if has_tokens else None)
    return gang.argv


def _start_cluster(gang: Gang, program: str, master: str) -> None:
    if gang.rank == 0:
        ports = ["--port", str(gang.port(0, 1)), "--webui-port", str(gang.port(0, 3))]
        gang.serve("Spark's master", [program, "org.apache.spark.deploy.master.Master", "--host", gang.address, *ports])
    gang.wait_for_port(0, 1, "Spark's master")
    # The job's own limit holds the memory. The worker is told of plenty, so that it turns down no executor of the conf.
    flags = {"host": gang.address, "webui-port": gang.port(gang.rank, 4), "cores": gang.cores, "memory": "4t"}
    words = [str(word) for name, value in (flags | {"work-dir": gang.scratch}).items() for word in (f"--{name}", value)]
    gang.serve_worker("Spark's worker", [program, "org.apache.spark.deploy.worker.Worker", *words, master])
