"""Checks each of a job's merged specs, the quickest refusals first."""

from __future__ import annotations

from jupyter_deque.controller.admission.code import settle_code
from jupyter_deque.controller.admission.draft import Draft, refuse
from jupyter_deque.controller.admission.layers import Merged
from jupyter_deque.controller.admission.mounts import settle_mounts
from jupyter_deque.controller.admission.software import settle_software
from jupyter_deque.model.job import Choice
from jupyter_deque.model.spec import Spec
from jupyter_deque.scheduler.explain import why_never
from jupyter_deque.scheduler.snapshot import Need


def admit(draft: Draft, layers: list[Merged]) -> list[Choice]:
    specs = [Spec.parse(merged.spec) for merged in layers]
    problems = [why_never(Need.of(spec), draft.core.loop.nodes) for spec in specs]
    if all(problems):
        raise refuse("resources", str(problems[0]))
    if len({(spec.file, spec.source) for spec in specs}) > 1:
        raise refuse("templates", "These templates run different files. Name one of them, or give the file yourself.")
    choices = []
    for merged, spec, problem in zip(layers, specs, problems, strict=True):
        if problem:
            draft.warn(f'Template "{merged.template}" cannot run now. {problem}')
        spec = settle_code(draft, spec)
        choice = Choice(template=merged.template, spec=spec, output_pattern=spec.output)
        choices.append(settle_mounts(draft, settle_software(draft, choice), merged))
    return choices
