"""A job's inputs: their names, their fingerprints, and how they reach nodes that don't see them."""

from jupyter_deque.controller.jobs.admission.datasets import as_input, exists
from jupyter_deque.controller.jobs.admission.draft import Draft, files_needed
from jupyter_deque.model.errors import FilesNeeded, refuse
from jupyter_deque.model.provenance import Input, input_name, paths_among
from jupyter_deque.model.spec import Spec


def _asking(spec: Spec, paths: list[str], *, send: bool) -> FilesNeeded:
    need = files_needed(spec.given(), "its inputs" if send else "its inputs' fingerprints")
    need.details |= {"inputs": paths, "send": send}
    return need


def settle_inputs(draft: Draft, spec: Spec) -> Spec:
    """A bare HTTP request has no fingerprints. Its node takes them at the start."""
    inputs = list(dict.fromkeys(as_input(draft, given, draft.origin.folder) for given in spec.inputs))
    names, paths = [input_name(given) for given in inputs], paths_among(inputs)
    if "" in names:
        raise refuse("inputs", "The whole disk can't be an input. Name a file or a folder.")
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise refuse(
            "inputs",
            f'Two inputs would be called "{twice}". Leave one out, or name a path by a link with another name.',
        )
    known = draft.origin.inputs
    if draft.is_preview and known is not None:  # it reads no data, but the client is to refuse what is missing
        paths = [path for path in paths if not exists(draft, path)]
    if known is not None and not {one.path for one in known}.issuperset(paths):
        need = _asking(spec, list(dict.fromkeys([*(one.path for one in known), *paths])), send=False)
        need.details["datasets"] = list(draft.known.datasets.visible_to(draft.caller).by_name())
        raise need
    return spec.but(inputs=inputs)


def inputs_of(draft: Draft, specs: list[Spec]) -> list[Input]:
    known = {one.path: one for one in draft.origin.inputs or ()}
    paths = dict.fromkeys(path for spec in specs for path in paths_among(spec.inputs))
    return [known.get(path) or Input(path=path) for path in paths]


def has_copies(draft: Draft) -> bool:
    return bool(draft.origin.input_copies and draft.known.snapshots.has(draft.caller.name, draft.origin.input_copies))


def ask_for_copies(draft: Draft, spec: Spec) -> None:
    """Unless they are here, or can't be sent."""
    origin = draft.origin
    if origin.inputs and not origin.inputs_are_too_large and not has_copies(draft):
        raise _asking(spec, [one.path for one in origin.inputs], send=True)
