"""The named environments."""

from functools import partial

from jupyter_deque.controller.auth.identity import Caller
from jupyter_deque.controller.catalog.owned import PEOPLE, OwnedCatalog, Rank, Visible
from jupyter_deque.formats.environments import read_definition
from jupyter_deque.model.base import Json
from jupyter_deque.model.errors import Invalid
from jupyter_deque.model.recipe import NamedEnvironment
from jupyter_deque.protocol.api import EnvironmentChange
from jupyter_deque.transport.background import in_thread


class Environments:
    def __init__(self, catalog: OwnedCatalog[NamedEnvironment]) -> None:
        self._catalog = catalog

    def visible_to(self, caller: Caller) -> Visible[NamedEnvironment]:
        return Visible("environment", caller, self._catalog.in_order())

    async def set(
        self, caller: Caller, name: str, change: EnvironmentChange, revision: str | None
    ) -> tuple[NamedEnvironment, list[str]]:
        values: Json = {}
        warnings: list[str] = []
        if change.text is not None:
            values["kind"], values["text"], warnings = await in_thread(
                partial(read_definition, change.text, change.file_name)
            )
        visible = self.visible_to(caller)
        if change.text is None and "/" not in name and not visible.matches(name, Rank.OVERSEEN):
            raise Invalid(f'There is no environment "{name[:80]}" to change yet. Give its file.')
        old = visible.to_change(name, revision, is_whole=change.text is not None)
        values |= visible.ownership(name, old, change.model_dump(include=PEOPLE, exclude_none=True))
        environment = old.but(**values) if old else NamedEnvironment(**values)
        self._catalog.put(environment.exact_name, environment)
        warnings += [] if old else visible.hidden_by(environment)
        return environment, warnings

    def delete(self, caller: Caller, name: str) -> None:
        environment = self.visible_to(caller).to_delete(name)
        self._catalog.put(environment.exact_name, None)
