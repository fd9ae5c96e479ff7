"""A job is a spec and a list of attempts; an attempt is a gang of tasks, one per node."""

import hashlib
from typing import Any, Literal, Self, get_args

from jupyter_deque.model.base import Count, Json, Label, Model, Time
from jupyter_deque.model.credentials import JOB_TOKEN_PREFIX
from jupyter_deque.model.datasets import Pin
from jupyter_deque.model.probe import Binding, Probe
from jupyter_deque.model.provenance import Given, Provenance
from jupyter_deque.model.recipe import Recipe
from jupyter_deque.model.spark import Joins, SparkCluster
from jupyter_deque.model.spec import Spec
from jupyter_deque.model.suspension import Suspended, Suspension, Tenure
from jupyter_deque.model.trial import Score, Trial

ActiveState = Literal["pending", "starting", "running", "suspended", "stopping"]
EndState = Literal["succeeded", "failed", "cancelled", "timed_out", "culled"]
State = Literal[ActiveState, EndState]
Outcome = Literal[EndState, "preempted", "requeued", "lost"]
Ref = int | str
"""A job's id, or a job set's as people write it: s7."""

ACTIVE_STATES: tuple[str, ...] = get_args(ActiveState)
END_STATES: tuple[str, ...] = get_args(EndState)

TRANSITIONS: dict[str, tuple[str, ...]] = {
    "pending": ("starting", "cancelled", "failed"),
    "starting": ("running", "stopping", "pending", *END_STATES),
    "running": ("suspended", "stopping", "pending", *END_STATES),
    "suspended": ("running", "stopping", "pending", *END_STATES),
    "stopping": ("pending", *END_STATES),
}


def set_ref(set_id: int) -> str:
    return f"s{set_id}"


def flow_ref(flow_id: int) -> str:
    return f"f{flow_id}"


def set_id_of(ref: str) -> int:
    return int(ref[1:])


def id_of(ref: Ref) -> int:
    """Jobs and sets take their ids from one sequence, so the greater came later."""
    return ref if isinstance(ref, int) else set_id_of(ref)


def ending(state: str) -> str:
    """How a job ended, as the rest of a sentence about it."""
    return "was cancelled" if state == "cancelled" else state.replace("_", " ")


class Task(Model):
    node: str
    rank: int = 0
    gpus: list[str] = []
    """As their node numbers them. In a container or a fence, the task counts them from 0."""
    gpu_ids: list[str] = []
    """As they are booked: the UUID of a detected GPU, or the id of a declared one."""
    units: dict[str, list[str]] = {}
    """Which units of each custom resource it has."""
    booked_on: str | None = None
    """Where Deque had made room for it, if a cluster's scheduler then chose `node`."""
    released: bool = False
    """Its processes are gone, and what it held is free again."""
    exit_code: int | None = None
    """Once its attempt has ended, if it exited by itself."""
    price: float | None = None
    """For an hour: its node's, times the largest share that it has of that node's GPUs, CPUs or memory."""
    files_left: bool = False
    """Its node has files of it that have not come back."""


class Peer(Model):
    """Where a gang's task can be reached."""

    address: str
    ports: list[int]
    signs_at: list[str] = []
    """Its own addresses, if it can keep ports private."""


class Attempt(Model):
    number: int
    template: str | None = None
    tasks: list[Task]
    placed_at: Time
    started_at: Time | None = None
    ended_at: Time | None = None
    outcome: Outcome | None = None
    exit_code: int | None = None
    reason: str = ""
    on_loan: bool = False
    """It runs on reserved GPUs, and is preempted when the reservation can be met."""

    @property
    def price(self) -> float | None:
        prices = [task.price for task in self.tasks if task.price is not None]
        return sum(prices) if prices else None


class Progress(Model):
    done: Count
    total: Count
    text: Label
    """Such as "cell 3 of 12"."""


class JobFacts(Model):
    id: int
    name: str
    user: str
    queue: str
    template: str | None = None
    """The template of the latest attempt; before the first, the first choice. Null if the caller may not use it."""
    state: State = "pending"
    reason: str = ""
    """A sentence for a person: why the job waits, or why it ended."""
    exit_code: int | None = None
    submitted_at: Time
    started_at: Time | None = None
    ended_at: Time | None = None
    attempts: list[Attempt] = []
    commit: str | None = None
    """The git commit of the job's folder at submission."""
    progress: Progress | None = None
    metrics: dict[str, float | None] = {}
    """The latest of each that the job has reported. Null: it was not a finite number."""
    held: bool = False
    waits_for: list[int] = []
    """Those of `after` and `after_any` that have yet to end. Of a sweep, the first 100."""
    rerun_as: int | None = None
    """The latest job that ran it again after its end."""
    retry_at: Time | None = None
    """When it joins the queue: at its `begin`, or after the pause that follows a failure."""
    tracking_url: str | None = None
    """Its run on the team's MLflow server."""
    sweep: int | None = None
    """The id of its sweep, which is that of the sweep's first job."""
    driver: int | None = None
    """The Spark job that it is an extra executor of."""
    executors: int | None = None
    """The id of the job set that has its extra Spark executors."""
    flow: int | None = None
    """The id of the flow that made it."""
    step: str | None = None
    """Its name there."""
    point: Json = {}
    """Its values of the swept parameters."""
    stopped_early: bool = False
    """A search found it poor, and ended it. Its state is `succeeded`."""
    warnings: list[str] = []
    """What was accepted at submission but will not go as written."""


class Job(JobFacts):
    """A job as the API shows it."""

    spec: Spec
    deadline: Time | None = None
    """When the running attempt reaches its time limit, or while it is stopping, the end of its grace period."""
    held_by: str | None = None
    """The admin who holds it. Only an admin can release it then."""
    score: Score | None = None
    """Of its `metric`, once it has reported that."""
    place: int | None = None
    """Among the waiting jobs; 1 is next."""
    estimated_start: Time | None = None
    """By when it should start, if each job runs to its limit and no new one passes it."""
    idle_deadline: Time | None = None
    """When interactive work is suspended, or else culled, if it stays idle. Null while it is busy."""
    can_suspend: bool = False
    suspended: Suspended | None = None
    suspended_s: float = 0
    """How long its latest attempt has been suspended, not counting a suspension that still lasts."""
    borrows_from: list[int] = []
    """The suspended jobs that can take its GPUs back."""
    url: str | None = None
    """Where its JupyterLab is, with the token. For its owner alone."""
    logs_url: str | None = None
    """Its view in the team's log search."""
    is_ready: bool = False
    """Whether the app of a replica, or the VS Code of an editor, answers."""
    gpu_percent: float | None = None
    """How busy its GPUs are now, on average."""
    gpus_idle_since: Time | None = None
    """Set when it has held GPUs for a good while without using them."""
    cost: float | None = None
    """Of all its attempts so far, on nodes that have a price."""
    dashboard: str | None = None
    """The name of what its tunnel `dashboard` leads to now, such as "Spark UI"."""
    output: str | None = None
    """The path of `$DEQUE_OUTPUT`."""
    variables_folder: str = ""
    """Where in its output a kernel or a cell saves its variables. Empty: at the top."""
    provenance: Provenance | None = None
    """Its record. Only `GET jobs/{id}` has it, for those who may read the job."""


class MountRule(Model):
    """What must hold of a mount's host path, at submission and again at the start."""

    roots: list[str] | None = None
    """With its links resolved, it lies beneath one of these. None: anywhere."""
    vouched: bool = False
    """An admin chose it, so the user need not be able to reach it on the host."""
    per_user: bool = False
    """It had `{user}` in it, and is made if it is missing."""


class Choice(Model):
    """One of a job's templates, merged with its request at submission."""

    template: str | None
    """As its submitter calls it."""
    template_owner: str | None = None
    """Unset for a built-in one."""
    spec: Spec
    output_pattern: str | None = None
    """`spec.output` before the job's id was filled in."""
    recipes: list[Recipe] = []
    """What a node must have built first."""
    datasets: list[Pin] = []
    spark_cluster: SparkCluster | None = None
    named_environment: str | None = None
    """The OWNER/NAME that `environment.name` stood for."""
    secrets: dict[str, str] = {}
    """For each variable, the OWNER/NAME of its secret."""
    conda_prefix: str | None = None
    """The conda environment of the user's that the job runs in."""
    virtual_env: str | None = None
    """Or the virtual environment. One that nobody named, found beside a notebook, counts only where the node has it."""
    mounts_work_dir: bool = True
    """False where `work_dir` is a folder of the container's own."""
    mount_rules: dict[str, MountRule] = {}
    """By `container_path`."""
    probe: Probe | None = None
    """What a node must answer before the job goes there."""
    travels: bool = False
    """Whether it can run on a node that doesn't see its folder."""

    @property
    def build(self) -> str | None:
        """One key for all that a node must have first: its recipes and its data."""
        key = self.data_key
        for recipe in self.recipes:
            key = recipe.key(after=key or "")
        return key

    @property
    def copied_data(self) -> list[Pin]:
        return [pin for pin in self.datasets if not pin.in_place]

    @property
    def data_in_place(self) -> list[str]:
        return [pin.source for pin in self.datasets if pin.in_place]

    @property
    def data_key(self) -> str | None:
        """The same for those of a user's jobs that need the same data sets fetched."""
        if not (folders := sorted(pin.cached_as for pin in self.copied_data)):
            return None
        return f"data-{hashlib.sha256(ascii([self.probe and self.probe.user, folders]).encode()).hexdigest()[:20]}"

    @property
    def own_prefix(self) -> str | None:
        return self.conda_prefix or self.virtual_env

    @property
    def template_for_all(self) -> str | None:
        """A name that tells it from other users' templates."""
        if self.template and self.template_owner:
            return f"{self.template_owner}/{self.template.rpartition('/')[2]}"
        return self.template

    @property
    def time_limit_s(self) -> float:
        assert self.spec.time_limit is not None, "admission gives every job a limit"
        return self.spec.time_limit


class Stop(Model):
    """A request to stop, kept beside what was observed until the attempt has ended."""

    outcome: Outcome
    reason: str
    since: float


class Resumption(Model):
    """The earlier job whose output this one starts with."""

    job: int
    variables_folder: str = ""
    """That job's."""


class JobRecord(JobFacts):
    """A job as the controller stores it."""

    request: Json
    choices: list[Choice]
    origin_key: str
    given_at_submission: Given = Given()
    mount_roots: list[str] | None = None
    """Where its submitter may mount from. None: anywhere."""
    waits_for_sets: list[int] = []
    """The job sets of `after` and `after_any` that have yet to end. Their jobs are not in `waits_for`."""
    step_inputs: dict[str, Ref] = {}
    """The steps whose outputs it finds under `$DEQUE_INPUTS`, by name."""
    earlier_steps: list[Ref] = []
    """Those and all that they came after."""
    bindings: dict[str, Binding] = {}
    """For each node of its attempts."""
    peers: dict[int, Peer] = {}
    """By rank. The tasks of a gang begin once all are here."""
    secret: str = ""
    """What the latest attempt's tasks know each other by."""
    token_secret: str = ""
    """Of the latest attempt's token."""
    joins: Joins | None = None
    spark_driver: str | None = None
    """In cluster mode, the latest attempt's, as that cluster calls it."""
    resumes: Resumption | None = None
    variables_folder: str = ""
    """A kernel's or a cell's own place in an output folder that other jobs may have too."""
    stop: Stop | None = None
    suspension: Suspension | None = None
    tenure: Tenure = Tenure()
    held_by: str | None = None
    """While it is held: the admin who did that, if it is not their own job."""
    released_at: float | None = None
    """When it was released, its `begin` came, or the last job that it waited for ended."""
    sets_time_limit: bool = True
    """False while it has the default, which a queue with a shorter limit may cut."""
    unattended: bool = False
    """A kernel or shell whose client is away. It keeps its turn, but takes nothing meanwhile."""
    failed_builds: int = 0
    """How many of its retries have gone on builds that failed on every node."""
    trial: Trial | None = None
    awaits_point: bool = False
    """A sampler has yet to choose its parameters. Until then it has random ones."""
    lost_loan: bool = False
    told_of_deadline: float | None = None
    """The deadline whose nearing has been notified."""

    @property
    def choice(self) -> Choice:
        return next(choice for choice in self.choices if choice.template == self.template)

    @property
    def spec(self) -> Spec:
        return self.choice.spec

    @property
    def ended(self) -> bool:
        return self.state in END_STATES

    @property
    def attempt(self) -> Attempt | None:
        """The attempt that holds resources now."""
        return self.attempts[-1] if self.attempts and self.attempts[-1].outcome is None else None

    def cost(self, now: float) -> float | None:
        priced = [(one.price, (one.ended_at or now) - one.placed_at) for one in self.attempts if one.price is not None]
        return round(sum(price * max(seconds, 0) / 3600 for price, seconds in priced), 4) if priced else None

    @property
    def token(self) -> str:
        return f"{JOB_TOKEN_PREFIX}{self.id}_{self.token_secret}"

    @property
    def is_in_line(self) -> bool:
        """Whether it waits for nothing but room."""
        is_kept_back = self.held or self.unattended or self.waits_for or self.waits_for_sets or self.retry_at
        return (self.state == "pending" and not is_kept_back and not self.awaits_point) or self.waits_to_resume

    @property
    def waits_to_begin(self) -> bool:
        return bool(self.retry_at and self.spec.begin and not self.attempts and not self.failed_builds)

    @property
    def is_being_cancelled(self) -> bool:
        return self.stop is not None and self.stop.outcome == "cancelled"

    @property
    def is_stopping_for_good(self) -> bool:
        """One that is preempted or requeued comes back by itself."""
        return self.stop is not None and self.stop.outcome not in ("preempted", "requeued")

    @property
    def failed_attempts(self) -> int:
        return sum(attempt.outcome in ("failed", "lost") for attempt in self.attempts)

    @property
    def is_away(self) -> bool:
        """It has an attempt, which holds no GPU or CPU now."""
        return self.suspension is not None and self.suspension.phase == "away"

    @property
    def waits_to_resume(self) -> bool:
        return bool(self.suspension and self.suspension.wanted_at and self.is_away and not self.stop)

    @property
    def can_suspend(self) -> bool:
        if not (attempt := self.attempt) or not self.spec.is_suspendable or self.tenure.refusal:
            return False
        return self.bindings[attempt.tasks[0].node].can.suspend

    @property
    def has_run(self) -> bool:
        return any(attempt.started_at for attempt in self.attempts)

    @property
    def last_run(self) -> Attempt:
        """The latest attempt that started. Ask only if it `has_run`."""
        return next(attempt for attempt in reversed(self.attempts) if attempt.started_at)

    @property
    def last_node(self) -> str:
        return self.last_run.tasks[0].node

    @property
    def last_binding(self) -> Binding:
        return self.bindings[self.last_node]

    @property
    def needs(self) -> list[Ref]:
        """The jobs and job sets that it comes after."""
        return [*self.spec.after, *self.spec.after_any]

    @property
    def deadline(self) -> float | None:
        started_at = self.attempt.started_at if self.attempt else None
        if started_at is None or (self.suspension and self.suspension.phase != "leaving"):
            return None
        return (self.tenure.placed_at or started_at) + self.time_left_s

    @property
    def ends_by(self) -> float | None:
        """The `deadline` that people are shown. A job that was told to stop has only its grace period left."""
        if self.deadline and self.stop:
            return min(self.deadline, self.stop.since + self.spec.grace_period)
        return self.deadline

    @property
    def time_left_s(self) -> float:
        """Of its limit, when it last started or resumed."""
        return self.choice.time_limit_s - self.tenure.used_s

    def to(self, state: State, **changes: Any) -> Self:
        """The job in a new state. Every change of state comes through here."""
        if state not in TRANSITIONS.get(self.state, ()):
            raise RuntimeError(f"job {self.id} cannot go from {self.state} to {state}: {self.attempts}")
        return self.but(state=state, **changes)

    def with_attempt(self, **changes: Any) -> Self:
        return self.but(attempts=[*self.attempts[:-1], self.attempts[-1].but(**changes)])

    def with_specs(self, **changes: Any) -> Self:
        return self.but(choices=[choice.but(spec=choice.spec.but(**changes)) for choice in self.choices])
