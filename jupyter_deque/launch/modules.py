"""`module` in a Slurm batch job: the node's own if it has one, and otherwise one that knows the job's environment."""

from shlex import join, quote

from jupyter_deque.formats.slurm.modules import may_load_modules
from jupyter_deque.launch.context import LaunchContext
from jupyter_deque.protocol.tasks import PAYLOAD_IN_CONTAINER

_FIND_SITES = (
    # The submitter's function is no good on a node that lacks its program.
    '[ -e "${LMOD_CMD:-${MODULES_CMD:-${MODULESHOME:-}}}" ] || unset -f module ml',
    "for deque_file in /etc/profile.d/lmod.sh /etc/profile.d/z00_lmod.sh /etc/profile.d/modules.sh; do",
    '  [ "$(command -v module)" = module ] || [ ! -r "$deque_file" ] || . "$deque_file" || true',
    "done",
)


def module_inputs(context: LaunchContext) -> dict[str, str]:
    """A site's `module` is a function, so it comes before these programs. It finds the files, which do nothing."""
    if not (slurm := context.job.spec.slurm):
        return {}
    is_mounted = context.is_contained and not context.binding.can.task_is_container
    script = f"{PAYLOAD_IN_CONTAINER if is_mounted else context.layout.payload}/module.sh"
    start = join(["/bin/sh", script, " ".join(slurm.modules)])
    programs = {f"bin/{name}": f'#!/bin/sh\nexec {start} {name} "$@"\n' for name in ("module", "ml")}
    return programs | {f"modules/{name if '/' in name else f'{name}/deque'}": "#%Module\n" for name in slurm.modules}


def module_lines(context: LaunchContext) -> list[str]:
    """For the start script."""
    spec, file = context.job.spec, context.origin.file
    if not spec.slurm or not may_load_modules(file.text if file else str(spec.command)):
        return []
    add = f'export MODULEPATH="${{MODULEPATH:+$MODULEPATH:}}"{quote(context.layout.input)}/modules'
    return [*_FIND_SITES, add] if spec.slurm.modules else list(_FIND_SITES)
