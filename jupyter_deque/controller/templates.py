"""The templates that jobs can name."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from jupyter_deque.model.errors import NotFound
from jupyter_deque.model.node import Node
from jupyter_deque.model.template import Template, generate_templates
from jupyter_deque.model.text import listing, suggest


class Templates:
    def __init__(self, nodes: Callable[[], Sequence[Node]]) -> None:
        self._nodes = nodes

    def all(self) -> list[Template]:
        return generate_templates(self._nodes())

    def get(self, name: str) -> Template:
        known = {template.name: template for template in self.all()}
        if name not in known:
            raise NotFound(f'There is no template "{name}".{suggest(name, known)} There are: {listing(known)}.')
        return known[name]
