"""Templates, environments and queues as the API shows them."""

from collections.abc import Sequence
from dataclasses import dataclass

from jupyter_deque.controller.auth.identity import Caller
from jupyter_deque.controller.catalog.environments import Environments
from jupyter_deque.controller.catalog.templates import Templates
from jupyter_deque.controller.pacing import paced
from jupyter_deque.controller.reconcile.planner import Planner
from jupyter_deque.controller.store.active_jobs import ActiveJobs
from jupyter_deque.controller.store.named import revision_of
from jupyter_deque.model.errors import DequeError
from jupyter_deque.model.git_url import without_login
from jupyter_deque.model.queue import Queue
from jupyter_deque.model.recipe import NamedEnvironment
from jupyter_deque.model.spec import masked
from jupyter_deque.model.template import Template, TemplateFacts
from jupyter_deque.protocol.api import EnvironmentUse, QueueUse, TemplateUse


@dataclass
class CatalogViews:
    templates: Templates
    environments: Environments
    active: ActiveJobs
    planner: Planner

    async def usable_templates(self, caller: Caller) -> list[TemplateUse]:
        return [self._template(caller, *item) async for item in paced(self.templates.usable_by(caller).items())]

    def template(self, caller: Caller, template: Template, warnings: Sequence[str] = ()) -> TemplateUse:
        name = self.templates.visible_to(caller).name_of(template)
        return self._template(caller, name, template).but(warnings=list(warnings))

    def _template(self, caller: Caller, name: str, template: Template) -> TemplateUse:
        facts = {field: getattr(template, field) for field in TemplateFacts.model_fields}
        editable = caller.may_manage(template.owner)
        return TemplateUse(
            **facts | {"name": name, "spec": masked(template.spec)},
            free=self._free(caller, template),
            has_notebook=template.notebook is not None,
            editable=editable,
            revision=revision_of(template) if editable else "",
        )

    def _free(self, caller: Caller, template: Template) -> int:
        try:
            needs = self.templates.needs(caller, template)
        except DequeError:  # a template that it names has gone, which a submission is told
            return 0
        return max(map(self.planner.outlook().free, needs))

    def usable_environments(self, caller: Caller) -> list[EnvironmentUse]:
        return [self._environment(caller, *item) for item in self.environments.visible_to(caller).by_name().items()]

    def environment(
        self, caller: Caller, environment: NamedEnvironment, warnings: Sequence[str] = ()
    ) -> EnvironmentUse:
        name = self.environments.visible_to(caller).name_of(environment)
        return self._environment(caller, name, environment).but(warnings=list(warnings))

    def _environment(self, caller: Caller, name: str, environment: NamedEnvironment) -> EnvironmentUse:
        use = EnvironmentUse(**dict(environment) | {"name": name})
        if caller.may_manage(environment.owner):
            return use.but(revision=revision_of(environment))
        return use.but(text=without_login(environment.text))

    def queue(self, caller: Caller, queue: Queue) -> QueueUse:
        states = self.active.count(queue=queue.name)
        counts = {"waiting": states["pending"], "running": states.total() - states["pending"]}
        revision = revision_of(queue) if caller.admin else ""
        return QueueUse.parse(queue.model_dump(mode="json") | counts | {"revision": revision})
