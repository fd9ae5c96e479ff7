"""Routes for templates. A name in a path may be OWNER/NAME."""

from dataclasses import dataclass

from jupyter_deque.controller.api.routing import Call, route
from jupyter_deque.controller.api.views.catalog import CatalogViews
from jupyter_deque.controller.auth.directory import Directory
from jupyter_deque.controller.catalog.templates import Templates
from jupyter_deque.formats.notebook import starter_for
from jupyter_deque.model.base import Json
from jupyter_deque.protocol.api import (
    Basis,
    Clone,
    TemplateChange,
    TemplateUse,
    YamlText,
)


@dataclass
class TemplateRoutes:
    templates: Templates
    views: CatalogViews
    directory: Directory

    @route("GET", "templates")
    async def list_templates(self, call: Call) -> list[TemplateUse]:
        """List the compute templates that the caller may use."""
        return await self.views.usable_templates(call.caller)

    @route("GET", "templates/{name}")
    def show_template(self, call: Call) -> TemplateUse:
        """Show a template, with its variables masked."""
        return self.views.template(call.caller, self.templates.get(call.caller, call.path["name"]))

    @route("PUT", "templates/{name}")
    async def set_template(self, call: Call, query: Basis, body: TemplateChange) -> TemplateUse:
        """Create or change a template. Jobs that were submitted with it stay as they are."""
        template, warnings = await self.templates.set(call.caller, call.path["name"], body, query.revision)
        warnings += [] if template.is_private else await self.directory.unknown_people(template)
        return self.views.template(call.caller, template, warnings)

    @route("DELETE", "templates/{name}", status=204)
    def delete_template(self, call: Call) -> None:
        """Delete a template. A built-in one stays away until it is reset."""
        self.templates.delete(call.caller, call.path["name"])

    @route("POST", "templates/{name}/clone", status=201)
    def clone_template(self, call: Call, body: Clone) -> TemplateUse:
        """Copy a template under a new name, as the caller's own."""
        return self.views.template(call.caller, *self.templates.clone(call.caller, call.path["name"], body.name))

    @route("POST", "templates/{name}/reset")
    def reset_template(self, call: Call) -> TemplateUse:
        """Bring back a built-in template as it was."""
        return self.views.template(call.caller, self.templates.reset(call.caller, call.path["name"]))

    @route("GET", "templates/{name}/export")
    def export_template(self, call: Call) -> YamlText:
        """A template as YAML. Its owner and admins get the values of its variables."""
        return self.templates.export(call.caller, call.path["name"])

    @route("GET", "templates/{name}/notebook")
    def new_notebook(self, call: Call) -> Json:
        """A new notebook that runs on this template: its starter, or a blank one."""
        template = self.templates.get(call.caller, call.path["name"])
        return starter_for(call.path["name"], template.notebook)
