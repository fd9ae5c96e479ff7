"""Settles whose secret each name stands for. Its value is read when the job starts."""

from jupyter_deque.controller.jobs.admission.draft import Draft
from jupyter_deque.model.errors import Conflict, NotFound, refuse
from jupyter_deque.model.job import Choice
from jupyter_deque.model.secret import variable_of
from jupyter_deque.payload.masking import NAMES


def settle_secrets(draft: Draft, choice: Choice) -> Choice:
    """A job that is submitted from another has that one's secrets too, as it has its variables."""
    spec, found = choice.spec, {}
    references = {variable_of(reference): reference for reference in spec.secrets}
    if clashes := [name for name in references if name in spec.environment.variables]:
        raise refuse("secrets", f"{clashes[0]} is given both as a secret and as a variable. Remove one of the two.")
    for name, reference in references.items():
        try:
            found[name] = draft.known.secrets.find(draft.caller, reference).exact_name
        except (NotFound, Conflict) as error:
            raise refuse("secrets", error.message) from None
    for name in draft.origin.variables.get(NAMES, "").split(","):
        if name and name not in references and name not in spec.environment.variables:
            try:
                found[name], references[name] = draft.known.secrets.find(draft.caller, name).exact_name, name
            except (NotFound, Conflict) as error:
                draft.warn(f"It does not get {name} from the job that submitted it. {error.message}")
    return choice.but(spec=spec.but(secrets=list(references.values())), secrets=found)
