"""What goes around a job's command for its framework and its tracking.

The frameworks themselves are in `payload/frameworks`, since only the job's environment knows where their programs are.
"""

import json
import re
import shlex

from jupyter_deque.launch.command import Command, Tools
from jupyter_deque.launch.context import LaunchContext
from jupyter_deque.launch.named_python import question_for
from jupyter_deque.launch.slurm import as_batch_script
from jupyter_deque.model.base import Json
from jupyter_deque.model.job import Task
from jupyter_deque.model.parameters import as_typed
from jupyter_deque.model.text import PROGRAM_SUFFIXES

PORTS = 6
_PACKAGES = {"pytorch": "torch", "tensorflow": "tensorflow", "ray": "ray", "modin": "modin", "spark": "pyspark"}
_LAUNCHERS = {
    "pytorch": r"torchrun|accelerate(\s+|\.commands\.)launch|torch\.distributed\.(run|launch)",
    "mpi": r"mpirun|mpiexec",
}


def _peers_file(context: LaunchContext) -> str:
    return f"{context.layout.input}/peers-{len(context.job.attempts)}.json"


def meeting_step(context: LaunchContext) -> list[list[str]]:
    """As a step, so that neither the job's code nor its time limit starts before all ranks can."""
    layout = context.layout
    start = [layout.python, "-E", "-s", f"{layout.payload}/start.py"]
    step = [*start, "meet", str(PORTS), layout.reports, _peers_file(context)]
    return [step] if context.job.spec.distributed.is_on else []


def tracking_variables(context: LaunchContext) -> dict[str, str]:
    if context.job.spec.tracking == "tensorboard":  # the last is the one that Transformers reads
        names = ("DEQUE_TENSORBOARD_DIR", "TENSORBOARD_LOGDIR", "TENSORBOARD_LOGGING_DIR")
        return dict.fromkeys(names, f"{context.output}/tensorboard")
    is_on_server = context.job.spec.tracking == "mlflow" and context.mlflow_url
    return {"MLFLOW_TRACKING_URI": context.mlflow_url} if is_on_server else {}


def _launches_itself(context: LaunchContext) -> bool:
    """A notebook or an interactive job is one process on each node, which may start more."""
    spec, file = context.job.spec, context.origin.file
    if spec.kind != "batch" or spec.is_notebook or spec.distributed.no_wrap:
        return True
    if file and spec.file and not spec.file.lower().endswith(".py"):
        text = file.text
    else:
        text = " ".join(spec.command) if isinstance(spec.command, list) else spec.command or ""
    pattern = _LAUNCHERS.get(spec.distributed.framework or "")
    return bool(pattern and re.search(rf"(?<![\w.-])({pattern})(?![\w.-])", re.sub(r"(?m)^\s*#.*", "", text)))


def _script_of(command: Command, context: LaunchContext) -> str:
    """What the job runs, as lines of a shell."""
    spec, file = context.job.spec, context.origin.file
    if isinstance(spec.command, str):
        return command.argv[-1]
    if spec.command or not file:
        return shlex.join(command.argv)
    if file.path.lower().endswith(PROGRAM_SUFFIXES):
        return ""  # the job's own Python runs it
    first_line = file.text.partition("\n")[0]
    return first_line[2:] if re.match(r"#!.*python", first_line) else file.text


def _for_spark(context: LaunchContext) -> Json:
    job, gang, cluster = context.job, context.job.spec.distributed, context.job.choice.spark_cluster
    bounds = gang.executor_range
    return {
        "spark_master": cluster.master if cluster else gang.spark_setting("spark.master"),
        "spark_cluster": cluster.model_dump() if cluster and gang.is_in_cluster_mode else None,
        "deploy_mode": gang.deploy_mode,
        "own_variables": list(job.spec.environment.variables),
        "executors": bounds if gang.most_executors or gang.grows else None,
        "grows": gang.grows,
        "joins": job.joins and job.joins.master,
    }


def wrapped(command: Command, context: LaunchContext, tools: Tools, task: Task) -> Command:
    job, spec = context.job, context.job.spec
    argv, inputs = command.argv, dict(command.inputs)
    kernel = context.origin.kernels.get(spec.kernel or "") if tools.own_kernels and spec.is_notebook else None
    python = kernel.argv[0] if kernel and kernel.language == "python" and "python" in kernel.argv[0] else tools.python
    has_command = spec.kind == "batch" and not spec.is_notebook

    def start(module: str, file: str, package: str | None) -> list[str]:
        """In the Python that the command names, if the module needs a package."""
        if not (question := package and has_command and question_for(_script_of(command, context))):
            return tools.start([python], module, f"{tools.input}/{file}")
        told = {
            "argv": [*tools.shell, "-c", question, tools.file or tools.shell[0]],
            "package": package,
            "must_match": module == "gang",  # any Python that has MLflow can open the job's run
        }
        inputs[name := f"{module}-python.json"] = json.dumps(told)
        return tools.start([python], "named_python", f"{tools.input}/{name}", module, f"{tools.input}/{file}")

    if spec.distributed.is_on and not spec.has_steps:
        gang = {
            **spec.distributed.model_dump(include={"framework", "conf"}),
            "argv": argv,
            "launches_itself": _launches_itself(context),
            "is_interactive": spec.kind in ("kernel", "cell", "notebook", "editor") or spec.is_notebook,
            "name": job.name,
            "rank": task.rank,
            "secret": job.secret,
            "has_own_network": context.binding.can.task_is_container,
            "peers_file": _peers_file(context),
            "worker": {name: getattr(spec.resources, name) for name in ("gpus", "cpus", "memory")},
            "master": dict(spec.distributed.master),
        } | _for_spark(context)
        inputs["gang.json"] = json.dumps(gang)
        argv = start("gang", "gang.json", _PACKAGES.get(spec.distributed.framework or ""))
    batch = as_batch_script(Command(argv, inputs), context, tools, task, _peers_file(context))
    argv, inputs = batch.argv, batch.inputs
    if spec.tracking == "mlflow":
        tags = {"deque.job": job.id, "deque.user": job.user, "deque.queue": job.queue, "deque.template": job.template}
        tags |= {"deque.sweep": job.sweep, "mlflow.source.git.commit": job.commit, "mlflow.user": job.user}
        tags |= {f"deque.parameter.{name}": as_typed(value) for name, value in spec.parameters.items()}
        run = {
            "name": job.name,
            "tags": {name: str(value)[:5000] for name, value in tags.items() if value is not None},
            "rank": task.rank,
            "argv": argv,
        }
        inputs["run.json"] = json.dumps(run)
        argv = start("mlflow_run", "run.json", "mlflow")
    return Command(argv, inputs)
