"""Answers the gateway, which knows no user and reaches no node by itself."""

import asyncio
import socket
from collections.abc import Callable
from dataclasses import dataclass

from jupyter_deque.controller.apps.sign_in import SignIn
from jupyter_deque.controller.jobs.tunnels import Tunnels
from jupyter_deque.controller.store.jobs import JobRepository
from jupyter_deque.model.errors import DequeError, NotFound, Unreachable
from jupyter_deque.model.job import JobRecord
from jupyter_deque.protocol.apps import SERVICE_SOCKET
from jupyter_deque.protocol.gateway import Question, Reply
from jupyter_deque.protocol.origins import page_of

REACH_TIMEOUT_S = 30


@dataclass
class Questions:
    sign_in: SignIn
    jobs: JobRepository
    tunnels: Tunnels
    wake: Callable[[JobRecord], None]

    async def answer(self, question: Question) -> Reply | socket.socket:
        sign_in, app, secret = self.sign_in, question.app, question.secret
        match question.kind:
            case "bearer":
                return Reply(visitor=await sign_in.by_token(app, secret))
            case "session":
                return Reply(visitor=await sign_in.by_session(app, secret))
            case "sign_in":
                return Reply(location=(await sign_in.ticket(await sign_in.holder_of(secret), app, question.path)).url)
            case "ticket":
                return sign_in.redeem(app, secret, question.peer)
            case "move":
                return sign_in.move(app, secret, question.proof, question.peer)
            case "tunnel":
                assert question.target
                job = self.jobs.get(question.target.job)
                if not job.attempt or len(job.attempts) != question.target.attempt:
                    raise NotFound("That replica has ended.")
                return await self._reach(job, SERVICE_SOCKET)
            case "page":
                page = page_of(app)
                assert page
                return await self._reach_page(self.jobs.get(page[1]), page[0], wakes=question.wakes)

    async def _reach_page(self, job: JobRecord, page: str, *, wakes: bool) -> socket.socket:
        """Raises Unreachable if waiting may help."""
        if job.ended:
            raise NotFound(f"Job {job.id} has ended. {job.reason}".strip())
        if wakes:
            self.wake(job)
        if job.state != "running" or job.suspension:
            waits = "waits for its GPUs to go on" if wakes else "is suspended. Reload the page to wake it"
            raise Unreachable(f"Job {job.id} {waits if job.suspension else 'has yet to start'}. {job.reason}".strip())
        return await self._reach(job, page)

    async def _reach(self, job: JobRecord, target: str) -> socket.socket:
        try:
            async with asyncio.timeout(REACH_TIMEOUT_S):
                return await self.tunnels.reach(job, target)
        except (ConnectionError, TimeoutError):
            raise Unreachable(f"The node of job {job.id} does not answer.") from None
        except (OSError, DequeError):
            raise Unreachable(f"Job {job.id} is starting its {target}.") from None
