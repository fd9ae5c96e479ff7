"""What a task needs to run its code as submitted, on a node that sees the submitter's files."""

import json
import os
import shlex
from pathlib import PurePath

from jupyter_deque.launch.context import LaunchContext
from jupyter_deque.launch.site import keeping_site
from jupyter_deque.model.job import set_ref
from jupyter_deque.model.source_files import SETTINGS
from jupyter_deque.payload.site.deque_commands import Effects
from jupyter_deque.payload.site.deque_writers import FOLDERS
from jupyter_deque.protocol.tasks import FrozenCode, Launch, Layout, Lineage, SnapshotPaths, StepInPlace

MAX_COMMAND_CHARS = 10_000
MAX_WATCHED = 100
CONTAINERS_STORE = ".deque-source"
_SITE = "/jupyter_deque/payload/site"


def without_guard(variables: dict[str, str]) -> dict[str, str]:
    """Those of a job that was submitted from within another."""
    kept = {name: value for name, value in variables.items() if not name.startswith("DEQUE_CODE")}
    paths = [path for path in kept.get("PYTHONPATH", "").split(":") if not path.endswith(_SITE)]
    if not paths:
        del kept["PYTHONPATH"]
    return kept | {"PYTHONPATH": ":".join(paths)} if "PYTHONPATH" in kept else kept


def lay_out_step(context: LaunchContext) -> list[str]:
    """Makes the job's copy of its code."""
    layout, packed = context.layout, context.origin.packed
    sight = (
        "unseen" if not context.binding.shares_files else "mounted" if context.job.spec.environment.image else "seen"
    )
    snapshot = [context.store, packed.key if packed else "", packed.root if packed else "", sight]
    return [*program(layout, "lay_out"), *snapshot, context.output, layout.source, layout.scratch]


def program(layout: Layout, module: str) -> list[str]:
    code = f"import sys; sys.path.append(sys.argv.pop(1)); from jupyter_deque.node.{module} import main; main()"
    return [layout.python, "-I", "-S", "-c", code, os.path.dirname(os.path.dirname(layout.payload))]


def with_frozen_code(launch: Launch, context: LaunchContext) -> Launch:
    if not (code := _frozen_code(context, launch)):
        return launch
    if context.origin.code and (since := context.origin.code.scheduled_at):
        window = [since, context.job.submitted_at if context.job.needs else None]
        maker = "service" if context.job.spec.kind == "service" else "schedule"
        launch = launch.but(variables=launch.variables | {"DEQUE_CODE_NEW": json.dumps([maker, *window])})
    snapshot, submitted = code["snapshot"], context.origin.code
    guard = {
        "store": os.path.dirname(code["journal"]) if launch.container else code["store"],
        "key": code["key"],
        "roots": code["roots"],
        "marks_root": code["marks_root"],
        "changed_ns": submitted.changed_ns if submitted else "0",
        "moved": {snapshot["root"]: snapshot["copy"]} if snapshot else {},
        "view": snapshot["view"] if snapshot else "",
        "held": code["held"],
        "counted": code["counted"],
        "held_ns": code["held_ns"],
        "listings": code["listings"],
        "is_service": context.job.spec.kind == "service",
        "journal": code["journal"],
        "command": code["command"],
        "settings": SETTINGS,
        "step": code["step"],
    }
    variables = {"DEQUE_CODE": json.dumps(guard)}
    launch = launch.but(code=code, variables=launch.variables | variables)
    if not (container := launch.container):
        return launch
    command = [*code["program"], json.dumps(code)]
    watcher = [*command, "watch"] if guard["is_service"] else []
    return launch.but(
        steps=[[*command, "container", *launch.argv], *launch.steps],
        container=container.but(variables=container.variables | variables, watcher=watcher),
    )


def _command(context: LaunchContext) -> str:
    """As a shell line, from which the guard tells what the job itself might change."""
    spec = context.job.spec
    if spec.file:
        line = "python" if spec.file.lower().endswith((".py", ".ipynb")) else shlex.join(["sh", spec.file])
    else:
        command = keeping_site(spec.command, context.layout.payload)
        line = command if isinstance(command, str) else shlex.join(command or [])
    lines = f"{spec.environment.setup or ''}\n{line} {shlex.join(spec.args)}"
    return lines if len(lines) <= MAX_COMMAND_CHARS else "unknown"


def _queue(context: LaunchContext) -> str:
    """Another database counts its jobs from 1 too."""
    return f"{PurePath(context.layout.scratch).parent.parent.name}-{context.job.user}"


def _lineage(context: LaunchContext) -> Lineage:
    job, code = context.job, context.origin.code
    return Lineage(
        queue=_queue(context),
        names=[str(job.id), *([set_ref(job.sweep)] if job.sweep else [])],
        follows=[str(ref) for ref in (job.id, *context.follows, *([job.resumes.job] if job.resumes else []))],
        schedule=[f"at-{code.scheduled_at}"] if code and code.scheduled_at and job.spec.kind == "batch" else [],
        since_ns=code.changed_ns if code else "0",
        brought_at=job.attempts[-1].placed_at if context.follows_a_copy else None,
    )


def _writes_settings(context: LaunchContext) -> bool:
    """If they are new, its stamp can't tell."""
    file = context.origin.file
    effects = Effects(_command(context), lambda name: file.text if file and name == file.path else None)
    return any(output.lower().endswith(SETTINGS) for output in effects.outputs)


def _step(context: LaunchContext, root: str, journal: str) -> StepInPlace:
    job, effects = context.job, Effects(_command(context), lambda _: None)
    follows = job.earlier_steps or [*job.step_inputs.values()]
    files = [name for name, file in (context.origin.step_code or {}).items() if file.may_write]
    return StepInPlace(
        root=root,
        notes=f"{job.spec.work_dir}/{FOLDERS}{_queue(context)}",
        written=f"{journal}-files",
        job=job.id,
        step=set_ref(job.sweep) if job.sweep else job.id,
        follows=follows,
        run=job.flow or job.id,
        watched=[os.path.normpath(f"{root}/{name}") for name in files[:MAX_WATCHED]],
        has_other_programs=bool(effects.replaced or not effects.is_known or (follows and effects.read)),
    )


def _frozen_code(context: LaunchContext, launch: Launch) -> FrozenCode | None:
    origin, layout, job = context.origin, context.layout, context.job
    code = origin.code if origin.code and not origin.code.is_empty else None
    packed = origin.packed if origin.packed and not origin.packed.git else None
    is_mounted = not origin.packed and job.choice.mounts_work_dir
    if not context.binding.shares_files or not (code or packed) or (launch.container and not is_mounted):
        return None
    view = f"{layout.scratch}/view"
    own_copy = [origin.file.path] if origin.file and (job.spec.is_notebook or not origin.file.runs_in_place) else []
    projects = [*(code.roots[:1] if code else ()), *([packed.root] if packed else ())]
    pythons = [os.path.dirname(os.path.dirname(origin.python)), job.choice.own_prefix]
    guards_folder = f"{layout.home}/{CONTAINERS_STORE}" if launch.container else layout.scratch
    journal = f"{guards_folder}/journal-{len(job.attempts)}"
    return FrozenCode(
        program=program(layout, "submitted.program"),
        store=context.store,
        key=code.key if code else "",
        roots=code.roots if code else projects,
        stamp=code.stamp if code and not code.scheduled_at and not _writes_settings(context) else "",  # for new files
        held=code.held if code else {},
        listings=code.listings if code else {},
        counted=code.counted if code else [],
        held_ns=code.held_ns if code else "0",
        copied=[*own_copy, *([packed.root] if packed else ())],
        snapshot=SnapshotPaths(root=packed.root, copy=layout.source, view=view) if packed else None,
        work_dir=launch.work_dir,
        marks_root=launch.work_dir if launch.container else projects[0],
        mirror=f"{layout.scratch}/mirror" if packed else layout.source,
        scratch=layout.scratch,
        reports=layout.reports,
        journal=journal,
        command=_command(context),
        file=job.spec.file or "",
        lineage=_lineage(context),
        step=_step(context, code.roots[0], journal) if code and not packed and (job.step or job.step_inputs) else None,
        prefixes=[*filter(None, pythons), *(f"{project}/.venv" for project in projects)],
    )
