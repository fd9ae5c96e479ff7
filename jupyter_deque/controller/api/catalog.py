"""Routes for templates and environments. A name in a path may be OWNER/NAME."""

from __future__ import annotations

from jupyter_deque.controller.api.routing import Call, Routes
from jupyter_deque.formats.notebook import starter_for
from jupyter_deque.model.base import Json
from jupyter_deque.protocol.api import (
    Basis,
    Clone,
    EnvironmentChange,
    EnvironmentUse,
    TemplateChange,
    TemplateUse,
    YamlText,
)

routes = Routes()


@routes.add("GET", "templates")
def list_templates(call: Call) -> list[TemplateUse]:
    """List the compute templates that the caller may use."""
    return call.catalog_view.templates()


@routes.add("GET", "templates/{name}")
def show_template(call: Call) -> TemplateUse:
    """Show a template, with its variables masked."""
    return call.catalog_view.template(call.core.templates.get(call.caller, call.path["name"]))


@routes.add("PUT", "templates/{name}")
def set_template(call: Call, query: Basis, body: TemplateChange) -> TemplateUse:
    """Create or change a template. Jobs that were submitted with it stay as they are."""
    return call.catalog_view.template(*call.core.templates.set(call.caller, call.path["name"], body, query.revision))


@routes.add("DELETE", "templates/{name}", status=204)
def delete_template(call: Call) -> None:
    """Delete a template. A built-in one stays away until it is reset."""
    call.core.templates.delete(call.caller, call.path["name"])


@routes.add("POST", "templates/{name}/clone", status=201)
def clone_template(call: Call, body: Clone) -> TemplateUse:
    """Copy a template under a new name, as the caller's own."""
    return call.catalog_view.template(*call.core.templates.clone(call.caller, call.path["name"], body.name))


@routes.add("POST", "templates/{name}/reset")
def reset_template(call: Call) -> TemplateUse:
    """Bring back a built-in template as it was."""
    return call.catalog_view.template(call.core.templates.reset(call.caller, call.path["name"]))


@routes.add("GET", "templates/{name}/export")
def export_template(call: Call) -> YamlText:
    """A template as YAML. Its owner and admins get the values of its variables."""
    return call.core.templates.export(call.caller, call.path["name"])


@routes.add("GET", "templates/{name}/notebook")
def new_notebook(call: Call) -> Json:
    """A new notebook that runs on this template: its starter, or a blank one."""
    template = call.core.templates.get(call.caller, call.path["name"])
    return starter_for(call.path["name"], template.notebook)


@routes.add("GET", "environments")
def list_environments(call: Call) -> list[EnvironmentUse]:
    """List the named environments that the caller may use."""
    return call.catalog_view.environments()


@routes.add("GET", "environments/{name}")
def show_environment(call: Call) -> EnvironmentUse:
    """Show a named environment."""
    return call.catalog_view.environment(call.core.environments.visible_to(call.caller).get(call.path["name"]))


@routes.add("PUT", "environments/{name}")
def set_environment(call: Call, query: Basis, body: EnvironmentChange) -> EnvironmentUse:
    """Define or share an environment. A node builds it when a job first needs it."""
    saved = call.core.environments.set(call.caller, call.path["name"], body, query.revision)
    return call.catalog_view.environment(*saved)


@routes.add("DELETE", "environments/{name}", status=204)
def delete_environment(call: Call) -> None:
    """Delete an environment's definition. Jobs that were submitted with it still get it."""
    call.core.environments.delete(call.caller, call.path["name"])
