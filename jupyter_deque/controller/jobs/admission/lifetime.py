"""The time limit of a job that can only run on nodes that have one themselves."""

from jupyter_deque.controller.jobs.admission.draft import Draft
from jupyter_deque.controller.jobs.admission.layers import Merged
from jupyter_deque.model.errors import refuse
from jupyter_deque.model.spec import Spec
from jupyter_deque.model.units import format_duration


def within_lifetime(draft: Draft, spec: Spec, merged: Merged) -> Spec:
    """A default is cut to half a pilot's time, since a job that needs all of it could never share or follow one."""
    need = draft.need(spec)
    if not (lifetime_s := draft.known.nodes.longest_s(need)):
        return spec
    most_s = _rounded(lifetime_s - need.grace_s)
    is_rented = any(node.rented for node in draft.known.nodes.able(need))
    what, flag = ("cloud machine", "--max-lifetime") if is_rented else ("pilot", "--pilot-time")
    mend = f"a longer {flag} for its pool"
    if most_s <= 0:
        raise refuse("grace_period", f"A {what} would not outlast this job's grace period. Shorten it, or set {mend}.")
    is_given = bool(merged.spec.get("time_limit"))
    if need.time_limit_s <= most_s and is_given:
        return spec
    if is_given and not merged.has_templates_limit:
        most = format_duration(most_s)
        raise refuse("time_limit", f"A job has at most {most} on a {what}. Use --time {most}, or set {mend}.")
    limit_s = most_s if is_given else min(_rounded(lifetime_s / 2), most_s, need.time_limit_s)
    if limit_s < need.time_limit_s:
        longer = f" --time allows up to {format_duration(most_s)}." if limit_s < most_s else ""
        draft.warn(f"Its time limit is {format_duration(limit_s)}, so that it fits a {what}.{longer}")
    return spec.but(time_limit=limit_s)


def _rounded(seconds: float) -> float:
    return seconds - seconds % (60 if seconds > 600 else 1)
