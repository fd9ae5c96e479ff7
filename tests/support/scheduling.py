"""One-line builders for the scheduler's snapshots."""

from jupyter_deque.model.node import Gpu, Node
from jupyter_deque.model.queue import Queue
from jupyter_deque.scheduler.capacity import Capacity
from jupyter_deque.scheduler.snapshot import Need, Running, Shape, Snapshot, Waiting

HOUR = 3600
NOON = 1000 * HOUR
QUEUES = {
    queue.name: queue
    for queue in (
        Queue(name="default"),
        Queue(name="spare", priority=-1, preemptible=True),
        Queue(name="lowest", priority=-2, preemptible=True),
        Queue(name="lends", preemptible=True),
        Queue(name="urgent", priority=9),
        Queue(name="fair", policy="fair"),
        Queue(name="capped", max_gpus_per_user=2),
    )
}


def node(name="a", gpus=4, cpus=64, model=None, **fields):
    cards = [Gpu(id=str(index), index=str(index), model=model) for index in range(gpus)]
    return Node(name=name, cpus=cpus, memory_bytes=64, gpus=cards, **fields)


def job(id, gpus=1, queue="default", *, hours=24, age=0, user="u", on="a", loan=False, stopping=False, **more):
    """`age` is the hours that it has waited or run. `gpus` may be a list, with a number for each template."""
    shape = {key: more.pop(key) for key in ("may_borrow", "cap") if key in more}
    sizes = gpus if isinstance(gpus, list) else [gpus]
    needs = tuple(Need(gpus=size, time_limit_s=hours * HOUR, **more) for size in sizes)
    return id, Shape(needs, queue, user, **shape), NOON - age * HOUR, on, loan, stopping


def snapshot(*nodes, running=(), waiting=(), **fields):
    capacities, held, lines = {node.name: Capacity(node) for node in nodes}, [], {}
    for id, shape, since, on, loan, stopping in running:
        capacities[on].take(booking := capacities[on].choose(shape.needs[0]))
        held.append(Running(id, shape, booking, since, loan, stopping, NOON + 30 if stopping else None))
    for id, shape, since, *_ in waiting:
        lines.setdefault(shape, []).append(Waiting(id, since))
    return Snapshot(nodes=nodes, queues=QUEUES, running=held, waiting=lines, **fields)
