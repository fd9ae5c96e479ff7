"""The templates. Of the built-in ones, an admin's change hides one from a folder, which hides one from the hardware."""

import json
from collections.abc import Callable
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Protocol

from jupyter_deque.controller.auth.identity import Caller
from jupyter_deque.controller.catalog.owned import PEOPLE, OwnedCatalog, Rank, Visible
from jupyter_deque.controller.catalog.template_folders import read_folders
from jupyter_deque.controller.store.named import look_up, revision_of
from jupyter_deque.formats.notebook import read_notebook
from jupyter_deque.formats.shipped import shipped_folder
from jupyter_deque.formats.spec_file import read_spec_file
from jupyter_deque.formats.yaml_file import write_yaml
from jupyter_deque.model.base import Json, merge_maps
from jupyter_deque.model.environment import MASK
from jupyter_deque.model.errors import Conflict, FilesNeeded, Forbidden, Invalid, NotFound, refuse
from jupyter_deque.model.node import Node
from jupyter_deque.model.spec import Spec, masked, merge, with_secrets
from jupyter_deque.model.template import Template, TemplateFile, generate_templates, without_outdated_size
from jupyter_deque.protocol.api import NEW, TemplateChange, YamlText
from jupyter_deque.scheduler.snapshot import Need
from jupyter_deque.transport.background import in_thread


class Hardware(Protocol):
    generation: int
    possible: list[Node]

    def possible_for(self, user: str | None) -> list[Node]: ...

    def why_never(self, need: Need) -> str | None: ...


class Templates:
    def __init__(self, catalog: OwnedCatalog[Template], nodes: Hardware, folders: list[str]) -> None:
        self._catalog, self._nodes = catalog, nodes
        self._made: tuple[int, dict[str | None, dict[str, Template]]] = -1, {}
        self._node_owners: set[str | None] = set()
        self._from_folders, self.problems = read_folders(map(Path, folders))

    @cached_property
    def _shipped(self) -> list[Template]:
        return read_folders([shipped_folder() / name for name in ("starters", "distributed")])[0]

    def _built_in(self, caller: Caller) -> dict[str, Template]:
        """They follow from the nodes that the caller may use, which are the same for all who have no pool."""
        if self._made[0] != self._nodes.generation:
            self._made, self._node_owners = (self._nodes.generation, {}), {node.owner for node in self._nodes.possible}
        if (user := caller.name if caller.name in self._node_owners else None) not in self._made[1]:
            needs = (Need.of(Spec.parse(template.spec))._replace(user=user) for template in self._shipped)
            shipped = [t for t, need in zip(self._shipped, needs, strict=True) if not self._nodes.why_never(need)]
            templates = [*generate_templates(self._nodes.possible_for(user)), *shipped, *self._from_folders]
            self._made[1][user] = {template.name: template for template in templates}
        return self._made[1][user]

    def visible_to(self, caller: Caller) -> Visible[Template]:
        everything = self._built_in(caller) | {template.exact_name: template for template in self._catalog.in_order()}
        return Visible("template", caller, (template for template in everything.values() if not template.deleted))

    def names_for(self, caller: Caller) -> Callable[[str | None, str], str | None]:
        """`Visible.name_of_used` for one answer, which may ask it of a million attempts, or of none."""
        visible = cache(lambda: self.visible_to(caller))
        return cache(lambda recorded, user: recorded and visible().name_of_used(recorded, user))

    def usable_by(self, caller: Caller) -> dict[str, Template]:
        return self.visible_to(caller).by_name()

    def get(self, caller: Caller, name: str) -> Template:
        try:
            return self.visible_to(caller).get(name)
        except NotFound as error:
            for pool in dict.fromkeys(node.pool for node in self._nodes.possible if node.rented):
                if (rented := f"{pool}-{name}") in self._built_in(caller):
                    mend = f'The cloud pool {pool} has that size, at a cost, as "{rented}".'
                    raise NotFound(f'There is no template "{name}". {mend}') from None
            if name.startswith("gpu-") and not any(node.gpus for node in self._nodes.possible_for(caller.name)):
                raise NotFound(f"{error.message} No node has a GPU. See why with: deque doctor") from None
            raise

    def stacks(self, caller: Caller, template: Template) -> list[list[Template]]:
        """For each way to run it, what to merge: a compute template that it names, if any, and then itself."""
        stacks = []
        for name in template.spec.get("templates", []):
            try:
                compute = self.get(caller, name)
            except (NotFound, Conflict) as error:
                raise type(error)(f'Template "{template.name}" runs on "{name}". {error}') from None
            is_itself = compute.exact_name == template.exact_name or (
                name == template.name and template.owner == caller.name
            )
            if is_itself or compute.spec.get("templates"):
                raise Invalid(f'Template "{template.name}" cannot run on "{name}", which names templates itself.')
            stacks.append([compute, template])
        return stacks or [[template]]

    def needs(self, caller: Caller, template: Template) -> list[Need]:
        stacks = self.stacks(caller, template)
        specs = (Spec.parse(merge(*(part.spec for part in stack))) for stack in stacks)
        return [Need.of(spec)._replace(user=caller.name) for spec in specs]

    async def set(
        self, caller: Caller, name: str, change: TemplateChange, revision: str | None
    ) -> tuple[Template, list[str]]:
        values, warnings = await in_thread(partial(_read_change, change))
        visible, is_whole = self.visible_to(caller), change.spec is not None or change.text is not None
        if not is_whole and "/" not in name and not visible.matches(name, Rank.OVERSEEN):
            raise Invalid(f'There is no template "{name[:80]}" to change yet. Give its spec, or a YAML file.')
        old = visible.to_change(name, revision, is_whole=is_whole)
        people: Json = {key: values.pop(key) for key in PEOPLE if key in values}
        ownership = visible.ownership(name, old, people)
        base = old or Template(**ownership, spec={})
        template = base.but(**values, **ownership, made_by="user")
        if is_whole:
            # Only its owner answers for its mounts. An admin who changes another field has not looked at them.
            vouched = caller.admin and (base.owner == caller.name or base.vouched)
            template = template.but(spec=without_outdated_size(with_secrets(template.spec, base.spec)), vouched=vouched)
            now, before = _variables(template.spec), _variables(base.spec)
            template = template.but(hidden_variables=[n for n in base.hidden_variables if now.get(n) == before[n]])
        spec = Spec.parse(template.spec)
        if spec.templates and not (spec.command or spec.file):
            raise Invalid("Only a saved job can name other templates. Remove `templates`, or clone that one.")
        if is_whole:
            check_admin_fields(caller, spec)
        kept = [key for key in ("users", "groups") if old and getattr(old, key) and key not in people]
        if change.text is not None and kept:
            warnings.append(f"It stays private. To open it, write `{kept[0]}: []`.")
        if revision is None and (gone := sorted(base.spec.keys() - template.spec.keys())):  # an editor has seen them
            warnings.append(f"That replaced all its settings, so it no longer has: {', '.join(gone)}.")
        warnings += self._why_it_cannot_run(caller, template)
        warnings += [] if old else visible.hidden_by(template)
        self._catalog.put(template.exact_name, template)
        return template, warnings

    def _why_it_cannot_run(self, caller: Caller, template: Template) -> list[str]:
        try:
            problems = [self._nodes.why_never(need) for need in self.needs(caller, template)]
        except (NotFound, Conflict) as error:
            if template.owner in (caller.name, None):
                raise refuse("templates", error.message) from None
            return [error.message]  # its owner may have such a template
        return [f"No node can run this template now. {problems[0]}"] if all(problems) else []

    def clone(self, caller: Caller, name: str, new_name: str) -> tuple[Template, list[str]]:
        source, visible = self.get(caller, name), self.visible_to(caller)
        visible.to_change(new_name, NEW, is_whole=True)
        check_admin_fields(caller, Spec.parse(source.spec))
        hidden, warnings = source.hidden_variables, []
        if not caller.may_manage(source.owner):
            hidden = list(_variables(source.spec))
            if source.spec.get("bind_mounts") and source.vouched:
                warnings.append("As your own, it may mount only beneath the folders that an admin allows.")
        clone = source.but(
            **visible.ownership(new_name, None, {}),
            made_by="user",
            vouched=caller.admin and source.vouched,
            hidden_variables=hidden,
        )
        self._catalog.put(clone.exact_name, clone)
        return clone, warnings + visible.hidden_by(clone)

    def delete(self, caller: Caller, name: str) -> None:
        template = self.visible_to(caller).to_delete(name)
        would_return = template.exact_name in self._built_in(caller)
        self._catalog.put(template.exact_name, Template(name=name, spec={}, deleted=True) if would_return else None)

    def reset(self, caller: Caller, name: str) -> Template:
        caller.require_admin("reset a template")
        template = look_up("built-in template", name, self._built_in(caller))
        if others := self.visible_to(caller).matches(name, Rank.ADMINS):
            raise Conflict(f"{others[0].exact_name} hides it. First: deque template delete {others[0].exact_name}")
        self._catalog.put(name, None)
        return template

    def resettable(self, caller: Caller) -> list[str]:
        """The built-in ones that have been changed or deleted."""
        return [name for name in self._built_in(caller) if name in self._catalog.entries] if caller.admin else []

    def export(self, caller: Caller, name: str) -> YamlText:
        """YAML that `set` reads back as the same template."""
        template = self.get(caller, name)
        more = {"users": template.users, "groups": template.groups, "notebook": template.notebook}
        given = {key: value for key, value in more.items() if value}
        if caller.may_manage(template.owner):
            hidden = {"environment": {"variables": dict.fromkeys(template.hidden_variables, MASK)}}
            spec = merge_maps(template.spec, hidden) if template.hidden_variables else template.spec
            return YamlText(text=write_yaml(spec | given), revision=revision_of(template))
        return YamlText(text=write_yaml(masked(template.spec) | given))


def check_admin_fields(caller: Caller, spec: Spec) -> None:
    if (fields := spec.admin_fields()) and not caller.admin:
        raise Forbidden(f"Only an admin may set {fields[0]}. Ask one for a template that has it.")


def _read_change(change: TemplateChange) -> tuple[Json, list[str]]:
    values: Json = {}
    warnings: list[str] = []
    notebook = change.notebook
    if change.text is not None:
        file, warnings = read_spec_file(TemplateFile, change.text, change.file_name)
        values = {"spec": file.spec()} | file.model_dump(include=PEOPLE, exclude_none=True)
        if notebook is None and file.notebook and not file.notebook.lstrip().startswith("{"):
            raise FilesNeeded(f"Send the text of {file.notebook} as `notebook`.", notebook=file.notebook)
        notebook = file.notebook if notebook is None else notebook
    elif change.spec is not None:
        values = {"spec": change.spec.given()}
    if notebook is not None:
        values["notebook"] = json.dumps(read_notebook(notebook, "The starter"), indent=1) + "\n" if notebook else None
    return values | change.model_dump(include=PEOPLE, exclude_none=True), warnings


def _variables(spec: Json) -> dict[str, str]:
    return dict(spec.get("environment", {}).get("variables", {}))
