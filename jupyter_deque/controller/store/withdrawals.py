"""A restored database must not give back access that was withdrawn after its backup."""

import os
import secrets
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path

from jupyter_deque.controller.store.database import FILE_NAME, Database
from jupyter_deque.controller.store.events import Events
from jupyter_deque.controller.store.job_set_table import JobSetTable
from jupyter_deque.controller.store.job_table import JobTable
from jupyter_deque.controller.store.jobs import JobRepository
from jupyter_deque.controller.store.named import NamedRepository
from jupyter_deque.model.access import Access
from jupyter_deque.model.datasets import Dataset
from jupyter_deque.model.errors import Conflict
from jupyter_deque.model.node import NodeRecord
from jupyter_deque.model.queue import Queue
from jupyter_deque.model.recipe import NamedEnvironment
from jupyter_deque.model.template import Template
from jupyter_deque.model.token import Token
from jupyter_deque.node.accounts import account_of_uid
from jupyter_deque.node.strays import is_in_use

_WITH_PEOPLE: dict[str, type[Access]] = {
    "data set": Dataset,
    "template": Template,
    "environment": NamedEnvironment,
    "queue": Queue,
}


@contextmanager
def former_database(home: Path, restored: Database, scratch: Path) -> Iterator[Database]:
    """A copy, since opening it may convert it. Raises ValueError unless it knows all that came after the backup."""
    if is_in_use(home):
        raise ValueError(f"the controller in {home} still runs. Stop it first")
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        try:
            shutil.copyfile(home / FILE_NAME, copy := Path(folder, FILE_NAME))
            with suppress(FileNotFoundError):
                shutil.copyfile(home / f"{FILE_NAME}-wal", f"{copy}-wal")
            former = Database(copy, keys=home)
        except (FileNotFoundError, Conflict):
            raise ValueError(f"{home} has no database that opens. Name another `--former-home`, or none") from None
        with closing(former):
            if former.id != restored.id or former.last_id("events") < restored.last_id("events"):
                raise ValueError(f"{home} is another controller's, or older. Name another `--former-home`, or none")
            yield former


def withdraw_access(database: Database, former: Database | None) -> Counter[str]:
    """What the former database no longer grants, or without one all. Returns how many of each kind it changed."""
    with database.together():
        return Counter(
            kind for step in (_tokens, _job_tokens, _shares, _services, _lists) for kind in step(database, former)
        )


def _tokens(database: Database, former: Database | None) -> Iterator[str]:
    tokens = NamedRepository(Token, database, Events(database))
    if former:
        left = NamedRepository(Token, former, Events(former)).entries
    else:  # nobody could give an elastic pool's machine a new one, and the scaler revokes those of machines that went
        nodes = NamedRepository(NodeRecord, database, Events(database)).entries
        elastic = {name for name, node in nodes.items() if node.elastic_pool}
        left = {name: token for name, token in tokens.entries.items() if token.facts.node in elastic or token.retired}
    for name, token in list(tokens.entries.items()):
        if left.get(name) != token:
            tokens.put(name, left.get(name))
            yield "agent token" if token.facts.agent else "user token"


def _job_tokens(database: Database, former: Database | None) -> list[str]:
    """A job that has ended since still runs here, until its node is heard from."""
    jobs, ended = JobRepository(database, Events(database)), []
    for job in map(jobs.get, jobs.active.running):
        later = former and JobTable(former).get(job.id)
        if not (later and later.attempt and later.token == job.token):
            ended.append(job.but(token_secret=secrets.token_hex(24)))
    jobs.commit(ended)
    return ["job token" for job in ended if not job.last_binding.can.shares_home]  # the others' jobs are lost anyway


def _shares(database: Database, former: Database | None) -> list[str]:
    select = "SELECT id, is_set, reader FROM shares"
    gone = set(database.execute(select)) - set(former.execute(select) if former else ())
    database.write(lambda: database.execute_many("DELETE FROM shares WHERE id = ? AND is_set = ? AND reader = ?", gone))
    return ["share"] * len(gone)


def _lists(database: Database, former: Database | None) -> Iterator[str]:
    for noun, model in _WITH_PEOPLE.items():
        key = "name" if model is Queue else "exact_name"
        stored = NamedRepository(model, database, Events(database), key)
        later = NamedRepository(model, former, Events(former), key).entries if former else {}
        for name, entry in list(stored.entries.items()):
            owner = getattr(entry, "owner", None)
            if name in later:
                now = entry.but(users=later[name].users, groups=later[name].groups)
            elif entry.users or entry.groups or (former and owner):
                now = entry.but(users=[owner or account_of_uid(os.geteuid()).name], groups=[])
            else:
                continue
            if (now.users, now.groups) != (entry.users, entry.groups):
                stored.put(name, now)
                yield noun


def _services(database: Database, former: Database | None) -> Iterator[str]:
    table = JobSetTable(database)
    for job_set in map(table.get, table.waiting()):
        if job_set and (service := job_set.service):
            later_set = former and JobSetTable(former).get(job_set.id)
            later = later_set.service if later_set else None
            allow = [name for name in service.allow if later and name in later.allow]
            tokens = [token for token in service.tokens if later and token in later.tokens]
            if (allow, tokens) != (service.allow, service.tokens):
                service = service.with_settings({"allow": allow}).but(tokens=tokens)
                database.write(partial(table.put, job_set.but(service=service)))
                yield "service"
