"""Pools, nodes, GPUs and the controller itself as the API shows them."""

from __future__ import annotations

import os
import socket
from collections import defaultdict
from collections.abc import Sequence

from jupyter_deque import __version__
from jupyter_deque.backends.names import AGENTS, LOCAL
from jupyter_deque.controller.api.views.base import View
from jupyter_deque.controller.auth.identity import owner
from jupyter_deque.controller.fleet.health import Kind
from jupyter_deque.controller.store.named import revision_of
from jupyter_deque.model.base import Json
from jupyter_deque.model.environment import MASK
from jupyter_deque.model.git_url import without_login
from jupyter_deque.model.job import ACTIVE_STATES
from jupyter_deque.model.node import Node
from jupyter_deque.model.pool import Pool
from jupyter_deque.node.inventory import network_file_system
from jupyter_deque.protocol.api import Examined, GpuUse, NodeUse, PoolUse, Status, gpu_state

_KINDS = {LOCAL: "controller", AGENTS: "agent"}
_LOOPBACK = ("127.", "localhost:", "[::1]")


class ClusterView(View):
    def _checked(self, kind: Kind, name: str) -> Json:
        if not (check := self._core.health.last(kind, name)):
            return {}
        # What a pool's command printed may hold its secrets.
        errors = [f for f in check.findings if f.level == "error" and (self._caller.admin or f.check != "commands")]
        return {"status": check.status, "checked_at": check.time, "trouble": " ".join(f.message for f in errors)}

    def examined(self, kind: Kind, name: str) -> Examined:
        health = self._core.health
        checks = [
            check.but(findings=[f for f in check.findings if self._caller.admin or f.check != "commands"])
            for check in health.log(kind, name)
        ]
        return Examined(checks=checks, samples=health.samples(kind, name))

    def pool(self, pool: Pool) -> PoolUse:
        nodes = [node.name for node in self._core.nodes.all if node.pool == pool.name and not node.planned]
        revision = revision_of(pool) if self._caller.admin else ""
        hidden = {
            name: MASK for name in ("add_command", "remove_command") if getattr(pool, name) and not self._caller.admin
        }
        if pool.kubernetes and pool.kubernetes.prometheus_url:
            pool = pool.but(
                kubernetes=pool.kubernetes.but(prometheus_url=without_login(pool.kubernetes.prometheus_url))
            )
        secrets: Json = hidden | {"variables": dict.fromkeys(pool.variables, MASK)}
        return PoolUse.model_construct(
            **dict(pool) | secrets | self._checked("pool", pool.name), nodes=nodes, revision=revision
        )

    def nodes(self, nodes: Sequence[Node]) -> list[NodeUse]:
        core, jobs, uses = self._core, defaultdict(list), []
        for job in core.ledger.running.values():
            for booking in job.held:
                jobs[booking.node].append(job.job)
        for node in nodes:
            record, kind = core.nodes.record(node.name), _KINDS.get(core.nodes.backend_of(node.name), "kubernetes")
            facts: Json = {name: getattr(record, name) for name in ("drained", "added_by", "added_at", "settings")}
            facts["added_by"] = facts["added_by"] or (owner().name if kind == "controller" else None)
            checked = self._checked("node", node.name) | (
                {"status": "unreachable"}
                if node.state == "offline"
                else {"status": "healthy"}
                if kind == "kubernetes"
                else {}
            )
            facts |= checked | {"kind": kind, "jobs": jobs[node.name]}
            facts["revision"] = revision_of(record.settings) if self._caller.admin else ""
            uses.append(NodeUse.model_construct(_fields_set=set(), **vars(node) | facts))
        return uses

    def gpus(self) -> list[GpuUse]:
        core, holders = self._core, self._core.ledger.gpu_holders()
        gpus: dict[tuple[str, str], tuple[Json, GpuUse]] = {}
        reservations = core.loop.outlook().plan.reservations if core.ledger.waiting else []
        reserved = {(kept.node, gpu): kept for kept in reservations for gpu in kept.gpu_ids}
        for node in (node for node in core.nodes.all if not node.planned):
            for gpu in node.gpus:
                job = holders.get((node.name, gpu.id))
                facts: Json = {"node": node.name, "pool": node.pool, "state": gpu_state(node, gpu, job is not None)}
                facts["user"] = ", ".join(sorted({p.user for p in gpu.outside_processes if p.user})) or None
                if job:
                    facts |= {"job": job.id, "user": job.user, "until": job.deadline}
                elif facts["state"] == "free" and (kept := reserved.get((node.name, gpu.id))):
                    user = core.ledger.active.standings[kept.job].shape.user
                    facts |= {"state": "reserved", "job": kept.job, "user": user, "until": kept.ready_at}
                fields, key = vars(gpu) | facts, (node.name, gpu.id)
                known = core.shown.gpus.get(key)
                gpus[key] = known if known and known[0] == fields else (fields, GpuUse.model_validate(fields))
        core.shown.gpus = gpus
        return [use for _, use in gpus.values()]

    def status(self) -> Status:
        core = self._core
        states = core.ledger.active.count()
        warnings = [*core.local.warnings(), *core.templates.problems, *core.pools.problems.values()]
        warnings += core.disk.warnings(self._caller)
        warnings += [
            f"Notices cannot be sent to {server}: {error}."
            for server, error in core.outbox.trouble.items()
            if self._caller.admin
        ]
        if kind := network_file_system(core.home.path):
            warnings.append(
                f"Deque's home, {core.home.path}, is on a network file system ({kind}), where writes are slow "
                "and locks may fail. Set DEQUE_HOME to a folder on a local disk."
            )
        if core.settings.shared and (closed := [p for p in core.home.path.parents if not p.stat().st_mode & 0o001]):
            warnings.append(f"Other accounts cannot pass {closed[0]}, so their jobs fail. Set DEQUE_HOME elsewhere.")
        if (
            self._caller.admin
            and (core.public_url or "").startswith("http:")
            and not core.settings.listen.startswith(_LOOPBACK)
        ):
            warnings.append("Tokens and jobs cross the network unencrypted. Start the controller with --tls.")
        return Status(
            public_url=core.public_url,
            pid=os.getpid(),
            version=__version__,
            host=socket.gethostname(),
            home=str(core.home.path),
            url=f"unix://{core.home.socket_path}",
            user=self._caller.name,
            admin=self._caller.admin,
            may_create_token=self._caller.admin or self._caller.is_local,
            shared=core.settings.shared,
            started_at=core.started_at,
            jobs=dict.fromkeys(ACTIVE_STATES, 0) | dict(states.items()),
            last_event=core.store.last_event(),
            warnings=warnings,
        )
