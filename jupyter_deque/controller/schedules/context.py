"""What a schedule keeps of the place where it was set, for runs that come much later."""

import os
import shlex

from jupyter_deque.controller.jobs.admission.records import Admitted
from jupyter_deque.model.origin import Origin


def lasting(origin: Origin, admitted: Admitted) -> Origin:
    """Less what would go stale. Each run's node fingerprints its inputs, and must see them for itself.

    A node's proof that it sees the folder lasts only until it reboots, so those that gave one are noted.
    """
    choices = admitted.pattern.choices
    seen_by = dict.fromkeys(node for choice in choices if choice.probe for node in choice.probe.seen_by)
    origin = origin.but(inputs=None, input_copies=None, fingerprints={}, seen_by=list(seen_by)[:64])
    if admitted.pattern.spec.source.live:
        origin = origin.but(commit=None, dirty=None)
    if origin.packed or origin.unpackable:
        return origin
    return origin.but(unpackable="The schedule has no copy of the folder for other nodes. Set it again to make one.")


def what_runs(origin: Origin, admitted: Admitted) -> str:
    spec = admitted.pattern.spec
    if origin.job_file:
        return origin.job_file.path
    command = [spec.file] if spec.file else spec.command or []
    return f"{command if isinstance(command, str) else shlex.join(command)} {shlex.join(spec.args)}".strip()[:1000]


def which_code(origin: Origin, admitted: Admitted) -> str:
    """Of an origin as admission has left it."""
    spec, then = admitted.pattern.spec, "when the schedule was set"
    commit = f" (commit {origin.commit[:10]}{', with changes' if origin.dirty else ''})" if origin.commit else ""
    if spec.source.git:
        return f"{spec.source.git} as it was {then}{commit}."
    if spec.source.snapshot:
        return f"A snapshot of {origin.packed.root if origin.packed else spec.work_dir} from {then}{commit}."
    if origin.code:
        said = f"The source in {origin.code.roots[0]} as it was {then}{commit}."
    elif origin.file and (spec.is_notebook or not origin.file.runs_in_place):
        name = os.path.basename(origin.file.path)
        said = f"{name} as it was {then}, and the rest of {spec.work_dir} as it is at each run."
    else:
        said = f"{spec.work_dir} as it is at each run."
    return f"{said} A node that can't see that folder gets a copy from {then}." if origin.packed else said
