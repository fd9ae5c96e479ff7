"""A recipe, as a task: pulling an image, or building an environment."""

import json
import os
from collections.abc import Mapping
from urllib.parse import quote

from jupyter_deque.launch.container import asked_binds, built, implied, own_binds, project_binds, same_path
from jupyter_deque.launch.context import LaunchContext
from jupyter_deque.launch.frozen_code import lay_out_step
from jupyter_deque.model.base import Json
from jupyter_deque.model.credentials import without_credentials
from jupyter_deque.model.recipe import Recipe
from jupyter_deque.protocol.tasks import PAYLOAD_IN_CONTAINER, Bind, Container, Launch

_PIP_IN_CONTAINER, _CERTIFICATES_IN_CONTAINER = "/deque/pip", "/deque/certificates.pem"
# How to reach the packages, which a container would otherwise not know.
_NETWORK: tuple[str, ...] = (
    "PIP_INDEX_URL",
    "PIP_EXTRA_INDEX_URL",
    "PIP_TRUSTED_HOST",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
)
_NETWORK += ("UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_INSECURE_HOST")
_INSTALLERS = ("PIP_", "CONDA_", "MAMBA_", "SSL_CERT_", "REQUESTS_CA_", "CURL_CA_", "PATH", "LANG")


def _in_snapshot(context: LaunchContext, text: str) -> str:
    """Where it names files of a folder that the node doesn't have, it names them in the snapshot."""
    packed, source = context.origin.packed, context.layout.source
    if not packed or (context.binding.sees and not packed.git):
        return text
    return text.replace(quote(packed.root), quote(source)).replace(packed.root, source)


def work_of(context: LaunchContext, recipe: Recipe) -> Json:
    """What `payload/build.py` is told of a recipe."""
    work = {"kind": recipe.kind, "text": recipe.text if recipe.shared else _in_snapshot(context, recipe.text)}
    if recipe.kind != "project" or not (project := context.project):
        return work
    files = {_in_snapshot(context, path): text for path, text in project.files.items()}
    told = project.model_dump(include={"requirements", "requires_python"})
    return work | told | {"files": files, "is_script": project.kind == "script", "in_container": context.is_contained}


def build_launch(context: LaunchContext, controller_variables: Mapping[str, str]) -> Launch:
    """For the first of the job's recipes that isn't among its `builds`. The layout is the build's own."""
    job, layout = context.job, context.layout
    recipe, image = job.choice.recipes[len(context.binding.builds)], job.spec.environment.image
    user = recipe.owner if recipe.owner not in ("", job.user) else context.binding.account
    launch = Launch(
        user=user, argv=[], work_dir=layout.output, variables={}, output=layout.output, grace_s=2, own_log=True
    )
    if recipe.kind == "image":
        return launch.but(container=Container(image=recipe.text, pull_only=True))

    if recipe.owner == job.user or context.binding.python:  # a pilot builds for one user, who can read what it gets
        given = context.pool.variables | job.spec.environment.variables
        variables = without_credentials(context.origin.variables) | given
    else:  # what another user will own, and all will share, takes nothing from this submitter
        given = context.pool.variables
        kept = (*_INSTALLERS, *_NETWORK)
        variables = {name: text for name, text in controller_variables.items() if name.upper().startswith(kept)} | given
        variables["HOME"] = layout.output
    # With these, pip would count packages as installed that the next job lacks.
    variables = {name: text for name, text in variables.items() if name not in ("PYTHONPATH", "PYTHONHOME")}

    work = work_of(context, recipe)
    steps = [lay_out_step(context)] if work["text"] != recipe.text else []
    in_container = image is not None and recipe.kind != "conda"
    beneath = context.environment_python or (
        "python3" if in_container else recipe.base_python and context.program(recipe.base_python)
    )
    work |= {
        "prefix": f"{layout.output}/env",
        "adds": beneath is not None,
        "pip": _PIP_IN_CONTAINER if in_container else layout.pip,
    }
    python = beneath if beneath and recipe.kind != "conda" else layout.python
    payload = PAYLOAD_IN_CONTAINER if in_container else layout.payload
    launch = launch.but(
        steps=steps,
        argv=[python, "-u", f"{payload}/start.py", "build", f"{layout.input}/recipe.json"],
        inputs={"recipe.json": json.dumps(work)},
        variables=variables | {"CUDA_VISIBLE_DEVICES": "", "PYTHONUNBUFFERED": "1"},
        shared=recipe.shared,
    )
    if not in_container:
        return launch
    variables = {name: text for name, text in variables.items() if name.upper() in _NETWORK} | given
    return _in_container(launch, context, variables)


def _in_container(launch: Launch, context: LaunchContext, variables: dict[str, str]) -> Launch:
    layout = context.layout
    binds = [
        *own_binds(layout),
        same_path(layout.output),
        Bind(source=layout.pip, target=_PIP_IN_CONTAINER, read_only=True),
    ]
    if layout.certificates:  # a local proxy or mirror is trusted by the host, not by a stock image
        binds.append(Bind(source=layout.certificates, target=_CERTIFICATES_IN_CONTAINER, read_only=True))
        variables = dict.fromkeys(("PIP_CERT", "SSL_CERT_FILE"), _CERTIFICATES_IN_CONTAINER) | variables
    for _, prefix in context.prefixes:
        is_the_users = prefix == context.job.choice.conda_prefix
        binds.append(implied(context, prefix).but(read_only=True) if is_the_users else built(prefix, read_only=True))
    if launch.steps:
        binds.append(same_path(layout.source))
    else:
        paths = {path for requirements in context.origin.requirements.values() for path in requirements.paths}
        binds += [implied(context, os.path.normpath(path)).but(optional=True) for path in sorted(paths)]
        binds += project_binds(context)
    binds += asked_binds(context)
    work = json.loads(launch.inputs["recipe.json"]) | {"variables": variables}
    container = Container(image=str(context.job.spec.environment.image), binds=binds)
    return launch.but(container=container, variables={}, inputs={"recipe.json": json.dumps(work)})
