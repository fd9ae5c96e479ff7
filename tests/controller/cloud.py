"""A cloud pool on the bench: the real scaler and provisioner, over a provider that can be made to misbehave."""

import asyncio
import itertools
import random
from functools import partial

from jupyter_deque.controller.fleet.provisioners.cloud import provisioner
from jupyter_deque.controller.fleet.provisioners.cloud.api import (
    CloudApi,
    Ground,
    Instance,
    NoCapacity,
    Throttled,
    Unanswered,
    shape_of,
)
from jupyter_deque.model.cloud import INSTANCE_TYPE_LABEL
from jupyter_deque.model.node import Gpu
from jupyter_deque.model.probe import ProbeResult
from tests.controller.conftest import ORIGIN

TYPES = {"big": (48, 196608, 4, "L4", 22888), "small": (4, 16384, 1, "T4", 16384), "large": (16, 65536, 1, "L4", 22888)}
POOL = {"region": "us-east-1", "max_nodes": 2, "cloud": {"provider": "aws", "instance_types": list(TYPES)}}
TRAVELS = ORIGIN | {"has_folder": False}


class Provider(CloudApi):
    """Like EC2, it tells an order that comes twice only within one zone."""

    def __init__(self):
        self.machines, self.orders, self.made = {}, [], {}
        self.refusals = {}
        """By type and zone."""
        self.knows_repeats, self.has_firewall, self._ids = True, False, itertools.count()

    def shapes(self):
        return [shape_of(name, *facts) for name, facts in TYPES.items()]

    def prepare(self, instance_type):
        self.has_firewall = True
        return Ground(["a", "b"], "image")

    def clear(self):
        self.has_firewall = False

    def instances(self):
        return list(self.machines.values())

    def launch(self, order):
        self.orders.append(order)
        if order in self.made and self.knows_repeats:
            return
        if refusal := self.refusals.get((order.instance_type, order.zone)):
            raise refusal
        self.made[order] = name = f"i-{next(self._ids) * 7919 % 10007}"
        self.machines[name] = Instance(name, order.node, order.zone, "running", "192.0.2.1")

    def set(self, instance, state):
        self.machines[instance.id] = instance._replace(state=state)

    def start(self, instance):
        self.set(instance, "running")

    def terminate(self, instance):
        self.set(instance, "gone")

    upload_url = download = delete_object = None


class NoGuests:
    def __init__(self, *_):
        pass

    async def check(self):
        pass

    async def start_up_text(self, record, token):
        return "#!/bin/sh\n"

    async def release(self, record):
        return True

    def trouble(self):
        return ""

    def note(self, node):
        return ""

    attend = close = __init__


class World:
    """Stands between the controller and its provider, and plays the machines' agents."""

    def __init__(self, patch, make_bench, *nodes, api=None, pool=POOL):
        self.api, self.faults = api or Provider(), None
        self.joins, self.short_of_gpus, self._joined = True, False, {}
        patch.setattr("jupyter_deque.controller.parts.api_for", lambda *_: self.api)
        patch.setattr("jupyter_deque.controller.parts.Guests", NoGuests)
        patch.setattr(
            "jupyter_deque.controller.catalog.templates.Templates._shipped", []
        )  # slow to read at each restart
        patch.setattr(provisioner, "ask", self._ask)
        patch.setattr(provisioner, "RETRY_PAUSES_S", (0, 0, 0))
        self.bench = make_bench(*nodes)
        self._lab = self.bench.backend.all
        self.bench.call("PUT", "pools/cloud", pool, admin=True)

    async def _ask(self, method, *args):
        return await self.faults.ask(method, *args) if self.faults else method(*args)

    @property
    def nodes(self):
        return self.bench.parts.loop.nodes

    def live(self):
        return [one for one in self.api.instances() if one.state not in ("ending", "gone")]

    def submit(self, *templates, **spec):
        request = {"command": "true", "origin": TRAVELS, "templates": list(templates)} | spec
        answer = self.bench.post("jobs?brief=1", request)
        self.wait()
        return answer.get("first", answer)["id"]

    def change(self, **cloud):
        self.bench.call("PUT", "pools/cloud", {"cloud": cloud}, admin=True)
        self.wait()

    def crash(self):
        async def kill():
            for task in (tasks := asyncio.all_tasks() - {asyncio.current_task()}):
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

        self.bench.run(kill)
        self.bench.restart()

    def step(self, seconds):
        self.bench.run(partial(asyncio.sleep, 0))
        self._play_agents()
        self.bench.later(seconds)

    def wait(self, seconds=0, step_s=20):
        for _ in range(int(seconds / step_s)):
            self.step(step_s)
        for _ in range(8):
            self.step(0.5)

    def _play_agents(self):
        bench, records = self.bench, {record.name: record for record in self.nodes.provisioned_by("cloud")}
        running = {one.node for one in self.live() if one.state == "running" and self.joins}
        before, self._joined = self._joined, {name: node for name, node in self._joined.items() if name in records}
        for name in (running & records.keys()) - self._joined.keys():
            if not records[name].removed:
                self._join(records[name])
        for name, node in self._joined.items():
            self._joined[name] = node.but(state="online" if name in running else "offline")
        self._joined = {name: node for name, node in self._joined.items() if not records[name].removed}
        if self._joined != before:
            bench.backend.all = [*self._lab, *self._joined.values()]
            bench.run(bench.wakeup.nodes_changed)

    def _join(self, record):
        name, pool, kind = record.name, self.nodes.pool("cloud"), record.settings.labels[INSTANCE_TYPE_LABEL]
        (shape,) = [shape for shape in pool.shapes if shape.labels[INSTANCE_TYPE_LABEL] == kind]
        card = {"model": f"NVIDIA {shape.gpu_model}", "memory_bytes": shape.gpu_memory}
        gpus = [Gpu(id=f"{name}-{n}", index=str(n), **card) for n in range(0 if self.short_of_gpus else shape.gpus)]
        node = self._lab[0].but(name=name, gpus=gpus, cpus=shape.cpus, memory_bytes=shape.memory)
        self._joined[name], self.bench.backend.answers[name] = node, ProbeResult(account="ada")
        self.bench.run(lambda: self.nodes.put(name, record.but(detected=node)))
        self.bench.run(lambda: self.bench.parts.loop.scaler.joined(name))


class Faults:
    """Each call may be throttled, lost on either way, or carried out late, and the controller may die in it."""

    def __init__(self, world, chance, latest_s):
        self.world, self.chance, self.latest_s = world, chance, latest_s
        self.rate, self.late, self.listed_at, self.wants_crash = 0.35, [], {}, False

    async def ask(self, method, *args):
        chance, verb, now = self.chance, method.__name__, self.world.bench.clock()
        kinds = ["throttled", "lost", "unanswered", "late", "die before", "die after", "die late", "slow"]
        fault = chance.choice(kinds) if chance.random() < self.rate * (2 if verb == "launch" else 0.5) else ""
        if fault == "throttled":
            raise Throttled("Slow down.")
        if fault.endswith("late") and verb in ("launch", "terminate"):
            self.late.append((now + chance.uniform(0, self.latest_s), partial(self._do, method, *args)))
        answer = None if fault in ("lost", "die before") or fault.endswith("late") else self._do(method, *args)
        if fault.startswith("die"):
            self.wants_crash = True
            await asyncio.Event().wait()
        for _ in range(chance.randrange(12) if fault == "slow" else 0):  # so the answer is out of date
            await asyncio.sleep(0)
        if fault not in ("", "slow"):
            raise Unanswered("No answer.")
        return answer

    def _do(self, method, *args):
        now = self.world.bench.clock()
        is_sold_out = method.__name__ == "launch" and self.chance.random() < self.rate / 2
        if is_sold_out and not any(one.node == args[0].node for one in self.world.api.instances()):
            raise NoCapacity("Sold out.")
        answer = method(*args)
        if method.__name__ != "instances":
            return answer
        for one in answer:
            self.listed_at.setdefault((one.id, one.node), now + self.chance.choice([0, 0, 30, 90]))
        return [one for one in answer if now >= self.listed_at[one.id, one.node]]

    def deliver(self):
        now = self.world.bench.clock()
        due, self.late = [do for at, do in self.late if at <= now], [pair for pair in self.late if pair[0] > now]
        for do in due:
            try:
                do()
            except NoCapacity:
                continue


def run_seed(world, seed, *, is_harsh, steps=60):
    """A harsh provider also makes two machines of one order, and carries out orders long after they were given up."""
    chance, bench = random.Random(seed), world.bench
    bench.call("PUT", "pools/cloud", {"idle_period": chance.choice(["20s", "2m"])}, admin=True)
    faults = world.faults = Faults(world, chance, latest_s=1500 if is_harsh else 100)
    world.api.knows_repeats, jobs = not is_harsh, []

    def step(seconds):
        faults.deliver()
        world.step(seconds)
        if faults.wants_crash or chance.random() < faults.rate / 20:
            faults.wants_crash = False
            world.crash()
        live, recorded = world.live(), {record.name for record in world.nodes.provisioned_by("cloud")}
        assert len(recorded) <= POOL["max_nodes"], "the cap was passed"
        if not is_harsh:
            assert len({one.node for one in live}) == len(live), "a machine was doubled"
            assert {one.node for one in live} <= recorded, "a machine was forgotten"
        for job_id in list(bench.active.running):
            node = bench.backend.task_of(job_id)[0]
            assert any(one.node == node for one in live), "a job lost its machine"
            if chance.random() < 0.2:
                bench.end(job_id)
        return live, recorded

    for number in range(steps):
        if number % 15 == 0:
            request = {"command": "true", "origin": TRAVELS, "templates": ["cloud-gpu-1"]}
            jobs += [bench.post("jobs?brief=1", request)["id"] for _ in range(chance.randint(1, 2))]
        step(chance.choice([0.5, 2, 10, 45]))
    faults.rate = 0
    for _ in range(200):
        live, recorded = step(90)
        if not (live or recorded or faults.late or bench.active.entries):
            break
    assert (live, recorded) == ([], set()), "a machine was left"
    assert [bench.outcomes(job_id) for job_id in jobs] == [["succeeded"]] * len(jobs)
    assert bench.get("tokens", admin=True) == []
