"""What the form that adds a node over SSH sends."""

from typing import Annotated

from pydantic import Field

from jupyter_deque.model.base import Label, Model, Name, Text


class AgentSettings(Model):
    node_name: Name | None = None
    pool: Name | None = None


class SshRequest(Model):
    target: Label
    port: Annotated[int, Field(ge=1, le=65535)] | None = None
    key: Text | None = None
    password: Text | None = Field(default=None, repr=False)
    host_key: Label | None = None
    python: Text | None = None
    prefix: Text | None = None
    url: Text | None = None
    settings: AgentSettings = AgentSettings()
