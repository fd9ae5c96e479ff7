"""Routes for environments. A name in a path may be OWNER/NAME."""

from dataclasses import dataclass

from jupyter_deque.controller.api.routing import Call, route
from jupyter_deque.controller.api.views.catalog import CatalogViews
from jupyter_deque.controller.auth.directory import Directory
from jupyter_deque.controller.catalog.environments import Environments
from jupyter_deque.protocol.api import (
    Basis,
    EnvironmentChange,
    EnvironmentUse,
)


@dataclass
class EnvironmentRoutes:
    environments: Environments
    views: CatalogViews
    directory: Directory

    @route("GET", "environments")
    def list_environments(self, call: Call) -> list[EnvironmentUse]:
        """List the named environments that the caller may use."""
        return self.views.usable_environments(call.caller)

    @route("GET", "environments/{name}")
    def show_environment(self, call: Call) -> EnvironmentUse:
        """Show a named environment."""
        return self.views.environment(call.caller, self.environments.visible_to(call.caller).get(call.path["name"]))

    @route("PUT", "environments/{name}")
    async def set_environment(self, call: Call, query: Basis, body: EnvironmentChange) -> EnvironmentUse:
        """Define or share an environment. A node builds it when a job first needs it."""
        environment, warnings = await self.environments.set(call.caller, call.path["name"], body, query.revision)
        warnings += [] if environment.is_private else await self.directory.unknown_people(environment)
        return self.views.environment(call.caller, environment, warnings)

    @route("DELETE", "environments/{name}", status=204)
    def delete_environment(self, call: Call) -> None:
        """Delete an environment's definition. Jobs that were submitted with it still get it."""
        self.environments.delete(call.caller, call.path["name"])
