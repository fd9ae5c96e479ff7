"""This host's answer to a job that may come: whom it would run as, and what it would find."""

import os
from pathlib import Path

from jupyter_deque.content.folder_id import folder_id_of, is_same
from jupyter_deque.model.base import Json
from jupyter_deque.model.errors import Forbidden
from jupyter_deque.model.probe import Probe, ProbeResult, why_data_is_missed, why_inputs_are_missed
from jupyter_deque.node.accounts import Account, account_of_uid, acting_as, find_account


def account_for(probe: Probe, node: str) -> Account:
    """A name from afar never becomes root or a system account."""
    own, account = account_of_uid(os.geteuid()), find_account(probe.user)
    if account and (probe.trust != "remote" or not account.is_system) and (account.is_own or own.uid == 0):
        return account
    if probe.trust == "owner" and own.uid != 0:  # both accounts are the same person's, whatever they are called
        return own
    if (stand_in := find_account(probe.stand_in)) and stand_in.uid != 0 and (stand_in.is_own or own.uid == 0):
        return stand_in
    if own.uid != 0:
        raise Forbidden(f"Deque cannot run jobs as {probe.user} on {node}. An admin must start it there as root.")
    kind = "only a system account" if account else "no account"
    raise Forbidden(f"{probe.user} has {kind} on {node}. An admin can add one, or set `shared_account`.")


def _id_around(path: str) -> tuple[str, Json] | None:
    """A folder and its id. For a file, that is the folder that it is in."""
    folder = path if os.path.isdir(path) else os.path.dirname(path)
    return (folder, found) if os.path.exists(path) and (found := folder_id_of(folder)) else None


def answer_probe(probe: Probe, node: str, home: Path, missing_engine: str | None) -> ProbeResult:
    try:
        account = account_for(probe, node)
    except Forbidden as error:
        return ProbeResult(problem=error.message)
    if probe.claim:
        return ProbeResult(problem=f'The claim "{probe.claim}" needs a Kubernetes pool. Give a host_path.')
    if probe.image and missing_engine:
        return ProbeResult(
            problem=f"An image needs {missing_engine}, which is not on Deque's PATH on {node}. "
            "Install one there and restart Deque, or run without an image."
        )
    with acting_as(account):
        is_open = os.path.exists(f"{home}/.")
        missing = [path for path in probe.required if not os.path.exists(path)]
        programs = [path for path in probe.programs if "/" not in path or os.path.isfile(path)]
        folder_ids = {folder: folder_id_of(folder) for folder in (probe.folder, probe.file_folder) if folder}
        input_ids = {path: _id_around(path) for path in probe.inputs}
        lacking = [path for path in probe.data_in_place if not os.access(path, os.R_OK, effective_ids=True)]
    if not is_open:
        return ProbeResult(
            problem=f"{account.name} cannot reach {home} on {node}. An admin must set DEQUE_HOME elsewhere."
        )
    if missing:
        mend = "Give --environment a project's folder, or define the environment with: deque environment set"
        return ProbeResult(problem=f"{node} has no {missing[0]}. {mend}")
    if lacking:  # another's folder of that path is not mistaken for long, since its fingerprint is checked
        return ProbeResult(problem=why_data_is_missed(node, lacking[0]), lacks_inputs=True)

    def sees(folder: str) -> bool:
        """A folder that the submitter lacks is one of the node's, or of the container's."""
        here, there = folder_ids[folder], probe.folder_ids.get(folder)
        if here and probe.image and not os.path.exists(f"{folder}/."):
            return False  # the engine has our rights, and NFS with root_squash keeps root out
        return (
            bool(here and is_same(here, there.model_dump()))
            if there
            else bool(here) or (probe.image and probe.has_folder)
        )

    def sees_input(path: str) -> bool:
        """A file server proves to be its clients' by a time that doesn't last, so the job's folder may stand in."""
        if not (found := input_ids[path]):
            return False
        here, there = found[1], probe.folder_ids.get(found[0])
        shares_disk = node in probe.seen_by or sees(probe.folder)
        return not there or is_same(here, there.model_dump()) or (here["inode"] == there.inode and shares_disk)

    unseen = [path for path in probe.inputs if not sees_input(path)]
    if unseen and not probe.has_input_copies:
        return ProbeResult(problem=why_inputs_are_missed(node, unseen[0]), lacks_inputs=True)
    return ProbeResult(
        lacks_inputs=bool(unseen),
        account=account.name,
        home=account.home,
        sees=sees(probe.folder),
        sees_file=sees(probe.file_folder or probe.folder),
        programs=programs,
    )
