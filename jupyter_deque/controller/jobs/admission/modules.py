"""A batch script's `module load NAME`, as the named environment that it stands for."""

import re

from jupyter_deque.controller.catalog.owned import Rank
from jupyter_deque.controller.jobs.admission.draft import Draft
from jupyter_deque.formats.slurm.modules import loaded_modules
from jupyter_deque.model.errors import Conflict, refuse
from jupyter_deque.model.recipe import NamedEnvironment
from jupyter_deque.model.slurm import MODULE_NAME
from jupyter_deque.model.spec import Spec
from jupyter_deque.model.text import listing

_OF_A_SITE = ("LMOD_CMD", "MODULES_CMD", "MODULESHOME")


def _environment_for(draft: Draft, module: str) -> NamedEnvironment | None:
    """The user's own, or an admin's. Or else anyone could share a "cuda", and have others' scripts run it."""
    visible = draft.known.environments.visible_to(draft.caller)
    whole, bare = module.replace("/", "-"), module.partition("/")[0]
    for name in (whole, whole.lower(), bare, bare.lower()) if re.fullmatch(MODULE_NAME, module) else ():
        try:
            found = visible.find(name, Rank.BUILT_IN)
        except Conflict as error:
            raise refuse("environment.name", f"module load {module}: {error.message}") from None
        if found:
            if name.lower() != whole.lower():
                draft.warn(f'module load {module} gives the environment "{name}", whichever version that has.')
            return found
    return None


def _with_environments(draft: Draft, spec: Spec, wanted: list[NamedEnvironment]) -> Spec:
    """A job has one environment, so the packages of the others are added to it."""
    environment, visible = spec.environment, draft.known.environments.visible_to(draft.caller)
    name = environment.name or min(wanted, key=lambda one: one.kind != "conda").exact_name
    others = [one for one in wanted if one not in visible.matches(name)]
    if others and (isinstance(environment.requirements, str) or any(one.kind == "conda" for one in others)):
        raise refuse(
            "environment.name",
            f'The job runs in "{name}", and its modules {listing(sorted({one.name for one in others}))} can\'t be '
            "added to that. Define one environment that has all that it needs, and load that alone.",
        )
    lines = [line for one in others for line in one.text.splitlines()]
    added = {"requirements": list(dict.fromkeys([*(environment.requirements or ()), *lines]))} if lines else {}
    return spec.but(environment=environment.but(name=name, **added))


def settle_modules(draft: Draft, spec: Spec) -> Spec:
    """Where the submitter's shell has a site's `module`, that one alone decides."""
    is_at_a_site = not draft.origin.variables.keys().isdisjoint(_OF_A_SITE)
    if not spec.slurm or (is_at_a_site and not spec.environment.image and not draft.may_be_in_cluster):
        return spec
    file = draft.origin.file
    script = file.text if file else spec.command if isinstance(spec.command, str) else ""
    modules = draft.aside.compute(script, loaded_modules, script) if re.search("module|ml", script) else []
    found = {module: _environment_for(draft, module) for module in modules}
    if missing := [module[:80] for module, environment in found.items() if not environment]:
        draft.warn(
            f"There is no environment for these modules: {listing(missing)}. Unless the node has them, loading them "
            "fails. Remove them, or define each with: deque environment set NAME FILE"
        )
    provided = {module: environment for module, environment in found.items() if environment}
    spec = spec.but(slurm=spec.slurm.but(modules=list(provided)))
    return _with_environments(draft, spec, list(provided.values())) if provided else spec
