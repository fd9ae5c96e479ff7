"""Routes for environments. A name in a path may be OWNER/NAME."""

from dataclasses import dataclass

from jupyter_deque.controller.api.routing import Call, route
from jupyter_deque.controller.auth.directory import Directory
from jupyter_deque.controller.auth.identity import Caller
from jupyter_deque.controller.catalog.environments import Environments
from jupyter_deque.controller.catalog.owned import Visible
from jupyter_deque.controller.store.named import revision_of
from jupyter_deque.model.git_url import without_login
from jupyter_deque.model.recipe import NamedEnvironment
from jupyter_deque.protocol.api import Basis, EnvironmentChange, EnvironmentUse


def _shown(caller: Caller, visible: Visible[NamedEnvironment], environment: NamedEnvironment) -> EnvironmentUse:
    use = EnvironmentUse(**dict(environment) | {"name": visible.name_of(environment)})
    if caller.may_manage(environment.owner):
        return use.but(revision=revision_of(environment))
    return use.but(text=without_login(environment.text))


@dataclass
class EnvironmentRoutes:
    environments: Environments
    directory: Directory

    @route("GET", "environments")
    def list_environments(self, call: Call) -> list[EnvironmentUse]:
        """List the named environments that the caller may use."""
        visible = self.environments.visible_to(call.caller)
        return [_shown(call.caller, visible, environment) for environment in visible.by_name().values()]

    @route("GET", "environments/{name}")
    def show_environment(self, call: Call) -> EnvironmentUse:
        """Show a named environment."""
        visible = self.environments.visible_to(call.caller)
        return _shown(call.caller, visible, visible.get(call.path["name"]))

    @route("PUT", "environments/{name}")
    async def set_environment(self, call: Call, query: Basis, body: EnvironmentChange) -> EnvironmentUse:
        """Define or share an environment. A node builds it when a job first needs it."""
        environment, warnings = await self.environments.set(call.caller, call.path["name"], body, query.revision)
        warnings += [] if environment.is_private else await self.directory.unknown_people(environment)
        return _shown(call.caller, self.environments.visible_to(call.caller), environment).but(warnings=warnings)

    @route("DELETE", "environments/{name}", status=204)
    def delete_environment(self, call: Call) -> None:
        """Delete an environment's definition. Jobs that were submitted with it still get it."""
        self.environments.delete(call.caller, call.path["name"])
