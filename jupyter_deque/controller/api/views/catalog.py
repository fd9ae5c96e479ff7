"""Templates, environments and queues as the API shows them."""

from __future__ import annotations

from collections.abc import Sequence

from jupyter_deque.controller.api.views.base import View
from jupyter_deque.controller.store.named import revision_of
from jupyter_deque.model.errors import DequeError
from jupyter_deque.model.git_url import without_login
from jupyter_deque.model.queue import Queue
from jupyter_deque.model.recipe import NamedEnvironment
from jupyter_deque.model.spec import masked
from jupyter_deque.model.template import Template, TemplateFacts
from jupyter_deque.protocol.api import EnvironmentUse, QueueUse, TemplateUse


class CatalogView(View):
    def templates(self) -> list[TemplateUse]:
        return [self._template(*item) for item in self._core.templates.usable_by(self._caller).items()]

    def template(self, template: Template, warnings: Sequence[str] = ()) -> TemplateUse:
        name = self._core.templates.visible_to(self._caller).name_of(template)
        return self._template(name, template).but(warnings=list(warnings))

    def _template(self, name: str, template: Template) -> TemplateUse:
        facts = {field: getattr(template, field) for field in TemplateFacts.model_fields}
        editable = self._caller.may_manage(template.owner)
        return TemplateUse(
            **facts | {"name": name, "spec": masked(template.spec)},
            free=self._free(template),
            has_notebook=template.notebook is not None,
            editable=editable,
            revision=revision_of(template) if editable else "",
        )

    def _free(self, template: Template) -> int:
        try:
            needs = self._core.templates.needs(self._caller, template)
        except DequeError:  # a template that it names has gone, which a submission is told
            return 0
        return max(map(self._core.loop.outlook().free, needs))

    def environments(self) -> list[EnvironmentUse]:
        return [self._environment(*item) for item in self._core.environments.visible_to(self._caller).by_name().items()]

    def environment(self, environment: NamedEnvironment, warnings: Sequence[str] = ()) -> EnvironmentUse:
        name = self._core.environments.visible_to(self._caller).name_of(environment)
        return self._environment(name, environment).but(warnings=list(warnings))

    def _environment(self, name: str, environment: NamedEnvironment) -> EnvironmentUse:
        use = EnvironmentUse(**dict(environment) | {"name": name})
        if self._caller.may_manage(environment.owner):
            return use.but(revision=revision_of(environment))
        return use.but(text=without_login(environment.text))

    def queue(self, queue: Queue) -> QueueUse:
        states = self._core.ledger.active.count(queue=queue.name)
        counts = {"waiting": states["pending"], "running": states.total() - states["pending"]}
        revision = revision_of(queue) if self._caller.admin else ""
        return QueueUse.parse(queue.model_dump(mode="json") | counts | {"revision": revision})
