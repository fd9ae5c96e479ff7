"""Checks what a job says about its nodes and its framework."""

import re

from jupyter_deque.controller.jobs.admission.draft import Draft
from jupyter_deque.controller.jobs.admission.spark import settle_spark
from jupyter_deque.model.distributed import Distributed, Master
from jupyter_deque.model.errors import refuse
from jupyter_deque.model.spec import Spec

_FOR_ONE_NODE = re.compile(
    r"(?m)^[^#\n]*?(?:torchrun|torch\.distributed\.run)(?:.|\\\n){0,500}?(--standalone|--nnodes[= ]1\b(?!:))"
)


def settle_gang(draft: Draft, spec: Spec) -> Spec:
    script = draft.origin.file.text if draft.origin.file and (spec.file or "").lower().endswith(".sh") else ""
    text = script or (" ".join(spec.command) if isinstance(spec.command, list) else spec.command) or ""
    gang = (spec := settle_spark(draft, spec, text)).distributed
    if gang.conf.strip() and gang.framework != "spark":
        raise refuse("distributed.conf", "`conf` is Spark's. Add --framework spark, or remove it.")
    if gang.master != Master() and not gang.is_led:
        raise refuse(
            "distributed.master", "Only mpi, ray, modin and spark have a master. Remove it, or name one of them."
        )
    is_alone = not gang.is_led or spec.kind == "worker" or (gang.framework == "mpi" and spec.kind == "cell")
    if gang.is_on and spec.kind != "batch" and is_alone:
        draft.warn(f"{spec.a_kind} is one process, so it runs on one node. Ray and Spark work interactively.")
        gang = Distributed()
    try:
        gang.requested_cpus(1)
    except ValueError as error:
        raise refuse("distributed.conf", f"spark.kubernetes.executor.request.cores: {error}") from None
    if gang.master.memory and not spec.resources.memory and gang.framework != "spark":
        draft.warn("The master's memory is not reserved, since the workers' is unlimited. Give --memory too.")
    if gang.framework == "pytorch" and spec.is_notebook and spec.resources.gpus > 1:
        draft.warn("A notebook runs once on each node. For one process per GPU, submit a script.")
    if gang.framework == "mpi" and spec.is_notebook:
        draft.warn("A notebook runs once, on the first node. It reaches the others with: !mpirun PROGRAM")
    if gang.framework == "pytorch" and gang.nodes > 1 and (found := _FOR_ONE_NODE.search(text)):
        raise refuse(
            "command", f"With {found[1]}, torchrun keeps to one node. Remove it: Deque gives torchrun its nodes."
        )
    return spec.but(distributed=gang)
