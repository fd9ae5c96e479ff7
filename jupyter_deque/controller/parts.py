"""Builds the controller's parts, from the store upward, and hands each what it needs. Only `app` holds them all."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any, NamedTuple

from jupyter_deque.backends.kubernetes.clusters import Clusters, Limits
from jupyter_deque.backends.registry import Backends
from jupyter_deque.controller.api.admin import AdminRoutes
from jupyter_deque.controller.api.agents import AgentRoutes
from jupyter_deque.controller.api.app_tickets import AppTicketRoutes
from jupyter_deque.controller.api.cluster import ClusterRoutes
from jupyter_deque.controller.api.datasets import DatasetRoutes
from jupyter_deque.controller.api.environments import EnvironmentRoutes
from jupyter_deque.controller.api.executors import ExecutorRoutes
from jupyter_deque.controller.api.files import FileRoutes
from jupyter_deque.controller.api.flows import FlowRoutes
from jupyter_deque.controller.api.history import HistoryRoutes
from jupyter_deque.controller.api.jobs import JobRoutes
from jupyter_deque.controller.api.listeners import Listeners, Port
from jupyter_deque.controller.api.nodes import NodeRoutes
from jupyter_deque.controller.api.openapi import DescriptionRoutes
from jupyter_deque.controller.api.pools import PoolRoutes
from jupyter_deque.controller.api.previews import PreviewRoutes
from jupyter_deque.controller.api.provenance import ProvenanceRoutes
from jupyter_deque.controller.api.queues import QueueRoutes
from jupyter_deque.controller.api.schedules import ScheduleRoutes
from jupyter_deque.controller.api.secrets import SecretRoutes
from jupyter_deque.controller.api.server import Api
from jupyter_deque.controller.api.services import ServiceRoutes
from jupyter_deque.controller.api.shares import ShareRoutes
from jupyter_deque.controller.api.spark_clusters import SparkClusterRoutes
from jupyter_deque.controller.api.storage import StorageRoutes
from jupyter_deque.controller.api.suspensions import SuspensionRoutes
from jupyter_deque.controller.api.sweeps import SweepRoutes
from jupyter_deque.controller.api.templates import TemplateRoutes
from jupyter_deque.controller.api.tunnels import TunnelRoutes
from jupyter_deque.controller.api.usage import UsageRoutes
from jupyter_deque.controller.api.views.cluster import ClusterViews
from jupyter_deque.controller.api.views.jobs import JobViews
from jupyter_deque.controller.api.views.metrics import Metrics
from jupyter_deque.controller.api.views.services import ServiceViews
from jupyter_deque.controller.api.views.status import StatusView
from jupyter_deque.controller.api.views.waits import Waits
from jupyter_deque.controller.apps.gateway import Gateway
from jupyter_deque.controller.apps.ports import Ports
from jupyter_deque.controller.apps.questions import Questions
from jupyter_deque.controller.apps.sign_in import SignIn
from jupyter_deque.controller.auth.directory import Directory
from jupyter_deque.controller.auth.hub import Hub, HubUser
from jupyter_deque.controller.auth.job_tokens import JobTokens
from jupyter_deque.controller.auth.tokens import Tokens
from jupyter_deque.controller.catalog.dataset_files import DatasetFiles
from jupyter_deque.controller.catalog.datasets import Datasets
from jupyter_deque.controller.catalog.environments import Environments
from jupyter_deque.controller.catalog.owned import OwnedCatalog, is_known_admin
from jupyter_deque.controller.catalog.queues import Queues
from jupyter_deque.controller.catalog.secrets import Secrets
from jupyter_deque.controller.catalog.snapshots import Snapshots
from jupyter_deque.controller.catalog.templates import Templates
from jupyter_deque.controller.fleet.health import Health
from jupyter_deque.controller.fleet.lost_attempts import LostAttempt, LostAttempts
from jupyter_deque.controller.fleet.membership import Membership
from jupyter_deque.controller.fleet.nodes import Nodes
from jupyter_deque.controller.fleet.pools import Pools
from jupyter_deque.controller.fleet.probes import Probes
from jupyter_deque.controller.fleet.provisioners.base import Provisioner
from jupyter_deque.controller.fleet.provisioners.cloud.guests import Guests
from jupyter_deque.controller.fleet.provisioners.cloud.providers import api_for
from jupyter_deque.controller.fleet.provisioners.cloud.provisioner import Cloud
from jupyter_deque.controller.fleet.provisioners.commands import Commands
from jupyter_deque.controller.fleet.provisioners.slurm import Slurm
from jupyter_deque.controller.fleet.rent import PoolRent, Rent
from jupyter_deque.controller.fleet.scaler import Scaler
from jupyter_deque.controller.fleet.spark_clusters import SparkClusters
from jupyter_deque.controller.housekeeping import Chore, OwnersKernels, keep_house, tidy_backends
from jupyter_deque.controller.job_sets.flows import Flows
from jupyter_deque.controller.job_sets.proposals import Proposals
from jupyter_deque.controller.job_sets.sets import JobSets
from jupyter_deque.controller.job_sets.step_inputs import StepInputFinder
from jupyter_deque.controller.job_sets.trials import Trials
from jupyter_deque.controller.jobs.actions import Actions
from jupyter_deque.controller.jobs.admission.draft import Known
from jupyter_deque.controller.jobs.callbacks import Callbacks
from jupyter_deque.controller.jobs.deletion import Deleter
from jupyter_deque.controller.jobs.dependencies import Dependencies
from jupyter_deque.controller.jobs.disk import DiskWatch
from jupyter_deque.controller.jobs.outputs import Outputs
from jupyter_deque.controller.jobs.predecessors import Predecessors
from jupyter_deque.controller.jobs.staging import Stagings
from jupyter_deque.controller.jobs.submissions import Gather, Submissions
from jupyter_deque.controller.jobs.tunnels import Tunnels
from jupyter_deque.controller.reconcile.assignments import Assignments
from jupyter_deque.controller.reconcile.builds import Builds
from jupyter_deque.controller.reconcile.cached_copies import CachedCopies
from jupyter_deque.controller.reconcile.fetches import Fetches
from jupyter_deque.controller.reconcile.gang_logs import GangLogs
from jupyter_deque.controller.reconcile.idling import Idling
from jupyter_deque.controller.reconcile.late_files import LateFiles
from jupyter_deque.controller.reconcile.loop import Loop, Step
from jupyter_deque.controller.reconcile.observer import Observer
from jupyter_deque.controller.reconcile.planner import Planner
from jupyter_deque.controller.reconcile.spark_executors import SparkExecutors
from jupyter_deque.controller.reconcile.timers import Timers
from jupyter_deque.controller.schedules.owners import Owners
from jupyter_deque.controller.schedules.runner import Runner
from jupyter_deque.controller.schedules.schedules import Schedules
from jupyter_deque.controller.services.replicas import Replicas
from jupyter_deque.controller.services.routes import Routes
from jupyter_deque.controller.services.services import Services
from jupyter_deque.controller.settings import Controller
from jupyter_deque.controller.store.database import Database
from jupyter_deque.controller.store.events import Events
from jupyter_deque.controller.store.job_folders import JobFolders
from jupyter_deque.controller.store.job_search import JobSearch
from jupyter_deque.controller.store.jobs import JobRepository
from jupyter_deque.controller.store.named import NamedRepository
from jupyter_deque.controller.store.origins import Receipts
from jupyter_deque.controller.store.usage import UsageRepository
from jupyter_deque.controller.telemetry.accounting import Accounting
from jupyter_deque.controller.telemetry.charts import Charts
from jupyter_deque.controller.telemetry.event_stream import EventStream
from jupyter_deque.controller.telemetry.histories import Histories
from jupyter_deque.controller.telemetry.json_logs import JsonLogs
from jupyter_deque.controller.telemetry.log_links import LogLinks
from jupyter_deque.controller.telemetry.notifications.outbox import Outbox
from jupyter_deque.controller.telemetry.usage import UsageReports
from jupyter_deque.controller.wakeup import Wakeup
from jupyter_deque.model.datasets import Dataset
from jupyter_deque.model.node import NodeRecord
from jupyter_deque.model.pool import ClusterRecord, Pool, PoolChange
from jupyter_deque.model.queue import Queue
from jupyter_deque.model.recipe import NamedEnvironment
from jupyter_deque.model.secret import StoredSecret
from jupyter_deque.model.spark import SparkCluster
from jupyter_deque.model.template import Template
from jupyter_deque.model.token import Token
from jupyter_deque.node.home import Home
from jupyter_deque.protocol.api import Clone
from jupyter_deque.protocol.tasks import Report

Work = Callable[[], Coroutine[Any, Any, None]]


class Parts(NamedTuple):
    loop: Loop
    api: Api
    listeners: Listeners
    beside: list[Work]
    """What goes on beside the loop, until it is cancelled."""
    stopping: asyncio.Event


def build(
    home: Home,
    settings: Controller,
    database: Database,
    port: Port,
    backends: Backends,
    wakeup: Wakeup,
    gather: Gather,
    clock: Callable[[], float] = time.time,
) -> Parts:
    started_at, stopping, backoff_s, url = clock(), asyncio.Event(), settings.retry_backoff, port.public_url

    # store/
    events = Events(database)
    jobs = JobRepository(database, events)
    active, search, folders = jobs.active, JobSearch(database, jobs), JobFolders(home.path, database.id)
    stored_pools, receipts = NamedRepository(Pool, database, events), Receipts(database)

    # auth/
    stored_tokens = NamedRepository(Token, database, events)
    directory = Directory(settings, stored_tokens.entries)
    for user, _, _ in active.tally:
        directory.files_owner(user)
    tokens = Tokens(stored_tokens, directory, port.fingerprint)
    hub = Hub(settings, directory, NamedRepository(HubUser, database, events)) if settings.hub_api_url else None
    owners = Owners(settings, directory, tokens, hub)

    # telemetry/
    accounting = Accounting(UsageRepository(database), jobs)
    usage = UsageReports(UsageRepository(database), accounting, active)
    outbox, histories = Outbox(database, jobs, settings), Histories(folders)
    log_links = LogLinks(settings.log_search_url)

    # catalog/ and fleet/
    nodes = Nodes(NamedRepository(NodeRecord, database, events), stored_pools, backends, accounting, events, wakeup)
    is_admin = partial(is_known_admin, settings, tokens)
    templates = Templates(OwnedCatalog(Template, database, events, is_admin), nodes, settings.template_folders)
    environments = Environments(OwnedCatalog(NamedEnvironment, database, events, is_admin))
    queues = Queues(NamedRepository(Queue, database, events), shared=settings.shared)
    secrets = Secrets(NamedRepository(StoredSecret, database, events, key="exact_name"), database)
    snapshots = Snapshots(home.path, jobs.origins, settings)
    datasets = Datasets(
        OwnedCatalog(Dataset, database, events, is_admin), DatasetFiles(snapshots), jobs, database, clock
    )
    probes = Probes(nodes, jobs, wakeup, clock)
    health = Health(settings, database, events, jobs, outbox, nodes, backends)
    spark = SparkClusters(NamedRepository(SparkCluster, database, events), jobs, health, settings.check_every)
    lost = LostAttempts(NamedRepository(LostAttempt, database, events), jobs, settings)
    agents = backends.agents
    membership = Membership(nodes, agents, active, tokens, health, lost)

    def provisioner_for(pool: Pool, on_news: Callable[[], None]) -> Provisioner:
        if pool.cloud:
            cloud = api_for(pool, database.id)
            guests = Guests(pool, cloud, database.id, partial(listeners.admit, "pilot"), on_news, home.path, agents)
            return Cloud(pool, cloud, guests, lambda name: nodes.record(name).elastic_pool == pool.name, clock)
        return (
            Slurm(pool, database.id, partial(listeners.admit, "pilot"), on_news) if pool.slurm else Commands(pool, url)
        )

    rent = Rent(NamedRepository(PoolRent, database, events))
    scaler = Scaler(nodes, membership, probes, health, tokens, rent, wakeup, provisioner_for, backoff_s, clock)
    limits = Limits(settings.start_deadline, settings.build_time_limit, settings.log_cap, settings.lost_after)
    records = NamedRepository(ClusterRecord, database, events)
    clusters = Clusters(
        home.path / "kubernetes", database.id, limits, records, backends, wakeup, health.check_pool_soon
    )
    pools = Pools(
        stored_pools, database, nodes, active, backends, clusters, scaler, health, lost, wakeup, settings.user_pools
    )
    for pool in nodes.defined_pools():
        if pool.kubernetes:
            clusters.connect(pool)

    # jobs/ and job_sets/
    reports: dict[int, Report] = {}
    proposals = Proposals(jobs, trials := Trials(jobs, histories))
    dependencies, job_sets = Dependencies(jobs), JobSets(jobs, proposals, wakeup, clock)
    disk = DiskWatch(settings, database, jobs, folders, outbox, wakeup)
    known = Known(
        settings, jobs, queues, templates, environments, secrets, snapshots, datasets, nodes, probes, spark.repository
    )
    submissions = Submissions(known, receipts, dependencies, disk, directory, gather, clock)
    actions = Actions(jobs, queues, nodes, clock)
    deleter = Deleter(settings, database, jobs, folders, disk)
    outputs = Outputs(jobs, folders, nodes, backends, reports, directory)
    tunnels = Tunnels(jobs, events, backends, wakeup)
    callbacks = Callbacks(tunnels)
    predecessors = Predecessors(jobs, folders, nodes, backends, directory)
    flows, step_inputs = Flows(jobs, job_sets, deleter, clock), StepInputFinder(jobs, predecessors)
    stagings = Stagings(settings, jobs, folders, nodes, backends, snapshots, predecessors, step_inputs.of, disk)

    # apps/
    routes = Routes(wakeup)
    gateway = Gateway(Ports(home.path, settings, database), routes, events)
    sign_in = SignIn(
        gateway, routes, jobs, reports, tokens, owners, database.key, lambda text: listeners.holder_of(text), clock
    )

    # schedules/
    runner = Runner(database, events, jobs, submissions, owners, outbox, clock)

    # reconcile/
    charts, gang_logs = Charts(folders, nodes.by_name, settings.idle_gpus_after), GangLogs(active, folders)
    assignments = Assignments(settings, jobs, secrets, nodes, backends, stagings, gang_logs, wakeup)
    observer = Observer(
        jobs, events, backends, assignments, reports, charts, gang_logs, trials, callbacks, wakeup, backoff_s
    )
    idling = Idling(jobs, nodes, reports, tunnels, wakeup, settings.client_timeout, settings.lost_after, started_at)
    late_files = LateFiles(jobs, folders, backends, stagings, outputs, disk, trials, wakeup, backoff_s)
    copies = CachedCopies(database, nodes, datasets)
    fetches = Fetches(settings, jobs, nodes, probes, stagings, copies, wakeup)
    builds = Builds(settings, jobs, events, folders, nodes, probes, backends, stagings, assignments, fetches, wakeup)
    planner = Planner(
        jobs,
        events,
        queues,
        nodes,
        probes,
        scaler.allowance,
        builds,
        idling,
        accounting,
        disk,
        wakeup,
        settings.reserve_after,
        clock,
    )
    waits = Waits(active, nodes, probes, scaler, lost, disk, builds, planner, health)
    replicas = Replicas(
        jobs,
        events,
        queues,
        nodes,
        reports,
        routes,
        wakeup,
        planner.snapshot,
        waits.for_visitors,
        backoff_s,
        started_at,
    )
    services = Services(jobs, submissions, replicas, owners, clock)
    executors = SparkExecutors(jobs, nodes, reports, submissions.check_limits, backoff_s)
    # Probes are last, since each other step may put a job in line that no node has been asked about.
    steps: list[Step] = [observer, Timers(jobs), idling, late_files, disk, dependencies, job_sets, replicas]
    steps += [executors, probes]
    loop = Loop(database, active, nodes, steps, builds, planner, scaler, agents, assignments, wakeup, clock)

    # api/
    job_views = JobViews(
        active, jobs.shares, templates, nodes, outputs, reports, charts, trials, idling, waits, log_links, started_at
    )
    service_views = ServiceViews(replicas, job_views, folders, log_links)
    cluster_views = ClusterViews(jobs, nodes, backends, health, planner, scaler, log_links)
    status = StatusView(
        home, settings, events, active, backends, templates, pools, disk, outbox, gateway, url, started_at
    )
    resources = [
        JobRoutes(jobs, search, events, submissions, flows, actions, deleter, charts, planner, job_views, wakeup),
        SuspensionRoutes(jobs, idling, job_views, wakeup, clock),
        SweepRoutes(jobs, job_sets, actions, deleter, job_views, wakeup),
        ExecutorRoutes(jobs, events, submissions, clock),
        FlowRoutes(jobs, flows, submissions, actions, wakeup),
        ScheduleRoutes(schedules := Schedules(runner, jobs, submissions, flows), wakeup),
        PreviewRoutes(jobs, submissions, schedules, services, waits),
        ServiceRoutes(services, job_sets, service_views, gateway, directory, wakeup),
        AppTicketRoutes(sign_in),
        FileRoutes(jobs, events, folders, outputs, late_files, snapshots, directory),
        HistoryRoutes(jobs, histories),
        ShareRoutes(jobs, directory),
        ProvenanceRoutes(jobs, snapshots, job_views),
        TunnelRoutes(jobs, tunnels),
        StorageRoutes(disk, deleter),
        TemplateRoutes(templates, queues, environments, planner, directory),
        EnvironmentRoutes(environments, directory),
        SecretRoutes(secrets, directory),
        DatasetRoutes(datasets, disk, directory),
        QueueRoutes(queues, actions, active, directory, wakeup),
        UsageRoutes(usage, templates),
        ClusterRoutes(status, cluster_views, EventStream(events), stopping),
        NodeRoutes(settings, jobs, tokens, nodes, membership, health, cluster_views, wakeup),
        PoolRoutes(nodes, pools, health, cluster_views, wakeup),
        SparkClusterRoutes(spark, health),
        AdminRoutes(home.path, database, tokens, Metrics(jobs, queues, nodes, health, planner), url),
        AgentRoutes(settings, database.id, agents, nodes, membership, scaler, tokens, directory),
        DescriptionRoutes(),
    ]
    api = Api(settings, resources, tokens, disk, snapshots)
    listeners: Listeners = Listeners(api, port, hub, tokens, JobTokens(jobs, directory), directory)

    named_pools = {
        Clone.parse({"name": n}).name: PoolChange.parse(given).given() for n, given in settings.pools.items()
    }
    chores: list[Chore] = [
        disk.set_space_aside,
        disk.look,
        deleter.expire_jobs,
        deleter.expire_parks,
        deleter.remove_resumed_parks,
        partial(disk.measure_ended, most_s=1),
        partial(database.write, events.prune),
        partial(database.write, receipts.prune),
        partial(snapshots.prune, datasets.keys_in_use),
        services.check_rights,
        probes.prune,
        lost.expire,
        partial(charts.keep_only, active.running),
        clusters.remember_nodes,
        partial(tidy_backends, backends, settings.leftovers_s),
        partial(usage.sum_up, most_s=5),
    ]
    beside: list[Work] = [OwnersKernels(templates, nodes, events).run, partial(keep_house, chores), copies.run]
    beside += [health.run, spark.run, outbox.run, proposals.run, runner.run, partial(pools.configure, named_pools)]
    beside.append(partial(callbacks.run, partial(listeners.admit, "task")))
    questions = Questions(sign_in, jobs, tunnels, lambda job: idling.wake(job, clock()))
    beside.append(partial(gateway.run, questions.answer))
    if settings.json_logs:
        beside.append(JsonLogs(settings.json_logs, jobs, search, folders, nodes.by_name, events).run)
    return Parts(loop, api, listeners, beside, stopping)
