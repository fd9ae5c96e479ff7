"""Merges a job's layers. Later wins: defaults, template, what its files say, the request."""

import copy
import os
from typing import NamedTuple

from jupyter_deque.controller.catalog.templates import check_admin_fields
from jupyter_deque.controller.jobs.admission.datasets import as_input
from jupyter_deque.controller.jobs.admission.draft import Draft, files_needed
from jupyter_deque.controller.jobs.admission.serving import NOT_FOR_A_SERVICE
from jupyter_deque.controller.jobs.admission.slurm import slurm_layer
from jupyter_deque.formats import notebook
from jupyter_deque.formats.spec_file import read_spec_file
from jupyter_deque.model.base import Json
from jupyter_deque.model.errors import Conflict, NotFound, refuse
from jupyter_deque.model.job import Choice, JobRecord, MountRule
from jupyter_deque.model.raw_spec import is_job_file, is_path, paths_with_dots
from jupyter_deque.model.resources import Resources
from jupyter_deque.model.secret import variable_of
from jupyter_deque.model.spec import OF_A_SWEEP, Spec, merge
from jupyter_deque.model.template import Template
from jupyter_deque.model.text import listing, names_r

_OF_A_BATCH_JOB = (
    "sweep",
    "max_running",
    "metric",
    "goal",
    "max_steps",
    "begin",
    *OF_A_SWEEP,
)
_WHAT_IT_RUNS = ("command", "file", "args", "parameters", "kernel", "main_class")
_RESOURCES = {f"resources.{field}": field for field in Resources.model_fields}


class Merged(NamedTuple):
    template: str | None
    spec: Json
    vouched_mounts: list[Json]
    """Those that an admin's template brought."""
    mount_rules: dict[str, MountRule]
    """Those that were judged when an earlier job was submitted."""
    template_owner: str | None = None
    earlier: Choice | None = None
    """That of an earlier job, whose environment this one is to have."""
    has_templates_limit: bool = False
    """Its time limit is its template's, and not the submitter's own."""


def expand_job_file(draft: Draft, request: Json) -> Json:
    """The request over the job file that it names, if it names one."""
    file = draft.origin.job_file
    if not file or not is_job_file(request.get("file") or ""):
        return request
    name = os.path.relpath(file.path, draft.origin.folder)
    spec, warnings = draft.aside.compute(file.text, read_spec_file, Spec, file.text, name)
    draft.warn(*warnings)
    if spec.service and request.get("kind", spec.kind) != "service":
        raise refuse("file", f"{name} has a `service:`. Remove that, or start it with: deque service up NAME {name}")
    own = {key: value for key, value in request.items() if key != "file"}
    given = spec.given() if spec.source.git else anchored(draft, spec.given(), os.path.dirname(file.path))
    return merge(given, own)


def anchored(draft: Draft, spec: Json, folder: str) -> Json:
    """The paths in a file start from that file's folder."""

    def anchor(part: Json, *keys: str) -> Json:
        paths = {key: part[key] for key in keys if isinstance(part.get(key), str) and part[key][:1] != "~"}
        return part | {key: os.path.join(folder, path) for key, path in paths.items()}

    environment = spec.get("environment", {})
    nested = {
        "environment": anchor(
            environment, "requirements", *(["name"] if is_path(environment.get("name") or "") else [])
        ),
        "inputs": [as_input(draft, given, folder) for given in spec.get("inputs", [])],
        "bind_mounts": [anchor(mount, "host_path") for mount in spec.get("bind_mounts", [])],
    }
    return anchor(spec, "file", "work_dir", "output") | {key: value for key, value in nested.items() if value}


def merge_layers(draft: Draft, request: Json) -> list[Merged]:
    known, file = draft.known, draft.origin.file
    check_admin_fields(draft.caller, Spec.parse(request))
    if not request.get("templates") and file and file.path.lower().endswith(".ipynb"):
        made_for = draft.aside.compute(file.text, notebook.template_of, file.text)
        request = request | {"templates": [made_for]} if made_for else request
    stacks: dict[str | None, list[Template]] = {}
    visible = known.templates.visible_to(draft.caller)
    try:
        for name in request.get("templates", []):
            for stack in known.templates.stacks(draft.caller, known.templates.get(draft.caller, name)):
                stacks.setdefault(visible.name_of(stack[0]), stack)
    except (NotFound, Conflict) as error:
        raise refuse("templates", f"{error} Choose one with --template.") from None
    merged = []
    for name, stack in (stacks or {None: []}).items():
        # A template's description is of the template, not of its jobs.
        part = merge(*(template.spec | {"description": None} for template in stack))
        part = part if request.get("kind", "batch") == "batch" else _without_its_job(draft, part, request)
        directives = slurm_layer(draft, part, request)
        spec = _with_pool_defaults(draft, _with_links_followed(draft, merge(part, directives, request)))
        vouched = [mount for template in stack if template.vouched for mount in template.spec.get("bind_mounts", [])]
        owner = stack[0].owner if stack else None
        is_templates = not (request.get("time_limit") or directives.get("time_limit"))
        merged.append(Merged(name, spec, vouched, {}, owner, has_templates_limit=is_templates))
    return merged


def _with_links_followed(draft: Draft, spec: Json) -> Json:
    """Only the submitter's side can tell where `link/..` leads."""
    if (resolved := draft.origin.resolved) is None:
        return spec
    spec = copy.deepcopy(spec) if (paths := paths_with_dots(spec)) else spec
    for field, path in paths.items():
        if path not in resolved:
            raise files_needed(spec, f"where {path} leads")
        part = spec[field[0]] if field[1:] else spec
        part[field[-1]] = resolved[path]
    return spec


def _without_its_job(draft: Draft, template: Json, request: Json) -> Json:
    """The other kinds take a template's compute, but nothing meant for batch. Only a service takes what it runs."""
    dropped = (*_OF_A_BATCH_JOB, *(NOT_FOR_A_SERVICE if request["kind"] == "service" else _WHAT_IT_RUNS))
    kept = ["kernel"] if request["kind"] == "kernel" and names_r(template.get("kernel")) else []
    template = {key: value for key, value in template.items() if key not in dropped or key in kept}
    spec = Spec.parse(merge(template, request))
    queue = draft.known.queues.all().get(spec.queue)
    if (most_s := queue and queue.longest_for(spec)) and (Spec.parse(template).time_limit or 0) > most_s:
        del template["time_limit"]
    return template


def stripped(job: JobRecord, names: list[str]) -> JobRecord:
    """Less the parameters, variables, secrets and mounts of these names, and resources such as `resources.gpus`."""
    spec = job.spec
    has_names = [*spec.parameters, *spec.environment.variables, *(mount.container_path for mount in spec.bind_mounts)]
    has_names += map(variable_of, spec.secrets)
    if unknown := [name for name in names if name not in has_names and name not in _RESOURCES]:
        has = f"It has: {listing(has_names)}." if has_names else "It has none."
        raise refuse("without", f'Job {job.id} has no parameter, variable, secret or mount "{unknown[0]}". {has}')

    def strip(part: Json) -> Json:
        part = copy.deepcopy(part)
        for name in names:
            part.get("parameters", {}).pop(name, None)
            part.get("resources", {}).pop(_RESOURCES.get(name), None)
            part.get("environment", {}).get("variables", {}).pop(name, None)
        if "secrets" in part:
            part["secrets"] = [secret for secret in part["secrets"] if variable_of(secret) not in names]
        mounts = [mount for mount in part.get("bind_mounts", []) if mount["container_path"] not in names]
        return part | ({"bind_mounts": mounts} if "bind_mounts" in part else {})

    choices = [choice.but(spec=Spec.parse(strip(choice.spec.model_dump(mode="json")))) for choice in job.choices]
    return job.but(request=strip(job.request), choices=choices)


def merge_over(draft: Draft, old: JobRecord, request: Json) -> list[Merged]:
    """For a rerun, the old job's specs hold, whatever became of their templates."""
    check_admin_fields(draft.caller, Spec.parse(request))
    replaced = {mount["container_path"] for mount in request.get("bind_mounts", [])}
    fresh: Json = {"hold": False, "begin": None} | ({} if old.sets_time_limit else {"time_limit": None})
    return [
        Merged(
            choice.template,
            merge(choice.spec.model_dump(mode="json") | fresh | {"output": choice.output_pattern}, request),
            [],
            {path: rule for path, rule in choice.mount_rules.items() if path not in replaced},
            choice.template_owner,
            None if "name" in request.get("environment", {}) else choice,
        )
        for choice in old.choices
    ]


def _with_pool_defaults(draft: Draft, spec: Json) -> Json:
    resources = dict(spec.get("resources", {}))
    if resources.get("gpu_model") or resources.get("gpu_memory"):
        resources.setdefault("gpus", 1)
    named, with_nodes = (
        spec.get("placement", {}).get("pool"),
        {n.pool for n in draft.known.nodes.possible_for(draft.caller.name) if not n.rented},
    )
    if (gpus := resources.get("gpus")) and (named or len(with_nodes) == 1):
        pool = draft.known.nodes.pool(named or with_nodes.pop())
        if pool.cpus_per_gpu:
            resources.setdefault("cpus", pool.cpus_per_gpu * gpus)
        if pool.memory_per_gpu:
            resources.setdefault("memory", f"{pool.memory_per_gpu * gpus}B")
    return spec | {"resources": resources}
