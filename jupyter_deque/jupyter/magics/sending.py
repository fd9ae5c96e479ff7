"""A cell with the variables that it needs, packed and on its way."""

import io
import json
import os
import sys
from collections.abc import Collection
from typing import IO, Any

from jupyter_deque.client.connection import Connection
from jupyter_deque.client.own_modules import own_path
from jupyter_deque.client.uploading import TRIES, send_tree
from jupyter_deque.content.tree import Entry
from jupyter_deque.jupyter.magics import needs
from jupyter_deque.jupyter.magics.holders import Holders
from jupyter_deque.model.errors import DequeError, Invalid
from jupyter_deque.payload import environment, libraries, module_edits, saves, variables
from jupyter_deque.payload.cell import REQUEST
from jupyter_deque.payload.cell_changes import Variables
from jupyter_deque.payload.cell_random import RandomStates
from jupyter_deque.payload.cell_settings import Settings
from jupyter_deque.payload.module_changes import UNSAVED_CACHE, modules
from jupyter_deque.payload.module_places import is_a_cache, module_of
from jupyter_deque.payload.piece_file import PieceFile
from jupyter_deque.payload.pieces import digest_of
from jupyter_deque.payload.watch import Watch

SEARCH_S = 10
NOTEBOOK = os.urandom(8).hex()
"""Tells this kernel from any other that collects its cells."""
random_states = RandomStates(may_start_cuda=False)
settings = Settings()
_warned_of: set[str] = set()


def _cells_in(namespace: dict[str, Any]) -> list[str]:
    return list(namespace.get("_ih", ()))


def warn_of_edits(shell: Any) -> None:
    """Once for each edit. Autoreload may take one in without an import."""
    reloader = getattr(shell.magics_manager.registry.get("AutoreloadMagics"), "_reloader", None)
    if reloader and reloader.enabled and reloader.check_all:
        return
    if edited := {module: digest for module, digest in modules.edited().items() if digest not in _warned_of}:
        _warned_of.update(edited.values())
        mend = "This notebook has the old code until you reload."
        print(f"Imported anew in the job, with your edits since: {', '.join(sorted(edited))}. {mend}", file=sys.stderr)


def variables_now(namespace: dict[str, Any], names: Collection[str]) -> Variables:
    """Of these, the ones that the notebook has, with places in modules."""
    now = Variables(namespace, names)
    for place, value in modules.find(_cells_in(namespace), namespace).items():
        if place in names:
            now.add_value(place, value)
    return now


class _Spool(PieceFile):
    """The pieces that the other side lacks, as they were when the cell was run."""

    def __init__(self, known: Collection[str]) -> None:
        super().__init__()
        self._known = known

    def lacks(self, digest: str) -> bool:
        return digest not in self._known and super().lacks(digest)

    def put(self, data: Any) -> str:
        """Where all must be kept, copying first spares a second hash."""
        return super().put(data if self._known else bytes(data))


class _Needed(Variables):
    def __init__(self, shell: Any, source: str) -> None:
        super().__init__(shell.user_ns)
        self._shell = shell
        self._own = set(variables.users_names(shell.user_ns, shell.user_ns_hidden))
        read = needs.names_read(source)
        self.unsent = modules.unreadable(_cells_in(shell.user_ns), shell.user_ns)
        """What the cell may need, and is run without."""
        self._add_places(source, read)
        read |= {name for trial in self.trials.values() for name in trial.uses} | self._values.keys()
        self._add_with_uses(read, needs.names_mentioned(source))
        if not self.skipped:
            self._add_joined()

    def _add_places(self, source: str, read: set[str]) -> None:
        """Any code may read them. One that can't travel stops only a cell that names its package."""
        namespace = self._shell.user_ns
        for place, value in modules.find(_cells_in(namespace), namespace).items():
            self.add_value(place, value)
        named = [module for module, _ in module_edits.parse(source).imports.values()]
        for value in (namespace[name] for name in read & self._own):
            named.append(str(getattr(value, "__name__" if type(value) is type(sys) else "__module__", "")))
        packages = {module.partition(".")[0] for module in named}
        for place, why in list(self.skipped.items()):
            if is_a_cache(place) or module_of(place).partition(".")[0] not in packages:
                self.unsent[place] = why
                self._leave_out([place])

    def _add_with_uses(self, read: set[str], mentioned: set[str]) -> None:
        """And what their functions read, and so on. What is only mentioned goes if it can."""
        while wanted := ((read | mentioned) & self._own) - self._values.keys():
            self.add(sorted(wanted))
            for name in wanted & self.trials.keys():
                read |= self.trials[name].uses
                for item in [self._values[name], *self._held[name]]:
                    mentioned |= needs.names_after_at(item)
        self._leave_out(self.skipped.keys() - read)

    def _leave_out(self, names: Collection[str]) -> None:
        for name in names:
            for table in (self.trials, self.skipped, self._values, self._held, self._storages):
                table.pop(name, None)
        self._lenders = None

    def _add_joined(self) -> None:
        """What comes back is a new object. So an optimizer must travel with its model, or it would train the old."""
        self._watch = Watch(seconds=2 * SEARCH_S, patience_s=SEARCH_S / 4)
        joined, found = set[str](), set(self.trials)
        while found - joined:
            joined = found
            self._leave_out(self._values.keys() - joined)
            if others := self._holders():
                self.add(others)
                found = {name for group in self.groups(with_skipped=True) if joined & {*group} for name in group}
        for name in sorted(joined & self.skipped.keys()):
            warning = f"{name} cannot go along ({self.skipped[name]}), so it will not see what the cell changes."
            print(f"warning: {warning}", file=sys.stderr)
        self._leave_out((self._values.keys() - joined) | self.skipped.keys())
        self._watch = Watch()

    def _holders(self) -> list[str]:
        storages = [storage for some in self._storages.values() for storage in some]
        holders = Holders(self._shell, list(self._values), list(self._held.values()), storages)
        others = sorted(self._own - self._values.keys())
        return holders.among(others, SEARCH_S) if others and holders.may_be_among(others, self._values) else []


class Payload:
    """Raises SyntaxError. `known` has the pieces that need not be kept for sending."""

    def __init__(self, shell: Any, cell: str, known: Collection[str] = (), *, in_background: bool = False) -> None:
        self._shell = shell
        self._source = shell.transform_cell(cell)
        packing = _Needed(shell, self._source)
        options, unsent = settings.read()
        unsent |= {name: why for name, why in packing.unsent.items() if name not in _warned_of}
        _warned_of.update(packing.unsent)
        if unsent:
            print(variables.summary("Sent", [], unsent), file=sys.stderr)
        self.pieces = _Spool(known)
        self.request = saves.pack(
            packing,
            self.pieces,
            [] if packing.skipped else None,
            cell=cell,
            path=own_path(),
            submodules=variables.submodules(shell.user_ns.get("In", [])) + libraries.slow_imports(),
            imports=modules.of_imports(_cells_in(shell.user_ns)),
            unsent_caches=[name for name, why in packing.unsent.items() if why == UNSAVED_CACHE],
            random=random_states.read(),
            options=options,
            environ=environment.fingerprints(),
            wants_result=not in_background,
            notebook=NOTEBOOK,
            may_stay=not in_background,
            nonce=os.urandom(8).hex(),  # so that no two jobs have one upload
        )
        if packing.skipped:
            self.close()
            mend = "Nothing was queued. Make or load such a variable inside the cell."
            raise Invalid(f"{variables.summary('Sent', [], packing.skipped)}\n{mend}")
        self.request["before"] = self.fingerprints(packing) if in_background else {}

    def fingerprints(self, packing: Variables | None = None) -> dict[str, str | None]:
        """Of the variables that the cell may change, as they are now."""
        packing = packing or variables_now(self._shell.user_ns, saves.names_in(self.request))
        packing.add(sorted(needs.names_assigned(self._source) - packing.trials.keys()))
        return packing.fingerprints()

    def upload(self, connection: Connection) -> str:
        """Its key, once it is on the controller's disk."""
        text = json.dumps(self.request).encode()
        sizes = saves.pieces_of(self.request)
        tree = {digest: Entry("file", size=size, digest=digest, place=digest) for digest, size in sizes.items()}
        tree[REQUEST] = Entry("file", size=len(text), digest=digest_of(text), place=REQUEST)

        def open_place(place: str) -> IO[bytes]:
            return io.BytesIO(text if place == REQUEST else self.pieces.fetch(place))

        for _ in range(TRIES):
            key, missing = send_tree(connection, "payloads", tree, open_place)
            if not missing:
                return key
        raise DequeError("The controller keeps losing parts of the cell's variables. Try: deque doctor")

    def close(self) -> None:
        self.pieces.close()
