"""The settings of the controller, an agent and the panel, from their traits."""

from collections.abc import Iterator
from typing import Any

from traitlets import TraitType, Undefined

from jupyter_deque.controller.settings import Controller
from jupyter_deque.jupyter.extension import DequePanel
from jupyter_deque.node.settings import Agent, Host
from scripts.reference.markdown import blocks, code, prose, table


def _default(trait: TraitType[Any, Any]) -> str:
    """As it is declared, never as it works out on this host."""
    value = trait.default_value
    return "" if value is Undefined or value in (None, "") else code(f'"{value}"' if isinstance(value, str) else value)


def _table(traits: dict[str, TraitType[Any, Any]]) -> str:
    rows = [(code(name), _default(trait), prose(trait.help)) for name, trait in sorted(traits.items())]
    return table(["Setting", "Default", "Meaning"], rows)


def page() -> str:
    return blocks(
        "# Settings",
        "[The controller](../controller.md#settings) says which files these are read from.",
        "## The controller",
        "Written `c.Controller.NAME = VALUE`.",
        _table(Controller.class_own_traits(config=True)),
        "## An agent",
        "Written `c.Agent.NAME = VALUE`.",
        _table(Agent.class_own_traits(config=True)),
        "## The host of either",
        "Written with `c.Controller` or `c.Agent`.",
        _table(Host.class_traits(config=True)),
        "## The panel",
        "Written `c.DequePanel.NAME = VALUE`, in Jupyter's own configuration.",
        _table(DequePanel.class_traits(config=True)),
    )


def names() -> Iterator[tuple[str, list[str]]]:
    for kind in (Controller, Agent, DequePanel):
        yield f"settings {kind.__name__}", kind.class_trait_names(config=True)
