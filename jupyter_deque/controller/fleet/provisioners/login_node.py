"""One session on a cluster's login node, through the system's `ssh` or on this host, with its owner's rights."""

import asyncio
import inspect
import json
import os
import shlex
import signal
import socket
import sys
from contextlib import suppress
from functools import partial
from subprocess import PIPE
from typing import IO, Any

from jupyter_deque.controller.fleet.provisioners.base import ProvisionerError
from jupyter_deque.model.credentials import without_credentials
from jupyter_deque.model.pool import Pool, SlurmSettings
from jupyter_deque.model.text import printable
from jupyter_deque.node.accounts import Account, find_account
from jupyter_deque.node.pilot import login
from jupyter_deque.payload import multiplex
from jupyter_deque.transport.background import in_thread, spawn
from jupyter_deque.transport.streams import CHUNK_BYTES, end_sending, read_line

MAX_ANSWER_BYTES = 2**20
PATIENCE_S = login.COMMAND_PATIENCE_S + 30
PYTHONS = ("python3", f"python3.{sys.version_info.minor}", "python3.14", "python3.13", "python3.12", "python3.11")
_SSH_OPTIONS = (
    "BatchMode=yes",  # nobody is there to answer
    "ControlMaster=no",  # the user's master connection is used, but ours never becomes one
    "ConnectTimeout=20",
    "ServerAliveInterval=15",
    "ClearAllForwardings=yes",
    "ForwardAgent=no",
    "ForwardX11=no",
    "RemoteCommand=none",
)
_BOOT = 'import os; exec(b"".join(iter(lambda: os.read(0, 1) or os._exit(1), bytes(1))))'
_SHIPPED = (multiplex, login)


def command_for(slurm: SlurmSettings, *, is_own: bool) -> list[str]:
    """A login shell, as sites put Slurm and `module` there. Our own variables have been through one already."""
    is_here = is_own and not slurm.ssh
    pythons = [slurm.python.removeprefix("~/")] if slurm.python else [sys.executable] if is_here else PYTHONS
    lacking = f"{slurm.python} is missing, or is not" if slurm.python else "Found no"
    script = (
        f"cd; eval {shlex.quote(slurm.setup or '')} </dev/null >&2 || exit; for python in {shlex.join(pythons)}; do "
        '"$python" -c "import sys; sys.exit(sys.version_info < (3, 11))" </dev/null 2>/dev/null && '
        f'exec "$python" -P -c {shlex.quote(_BOOT)}; done; '
        f"echo {shlex.quote(f'{lacking} Python 3.11 or later. Name one with --python, or load it with --setup.')} >&2"
    )
    shell = ["bash", "-c" if is_here else "-lc", script]
    if not slurm.ssh:
        return shell
    return ["ssh", "-T", *(f"-o{option}" for option in _SSH_OPTIONS), "--", slurm.ssh, f"exec {shlex.join(shell)}"]


def _program() -> bytes:
    lines = ["import sys, types"]
    for module in _SHIPPED:
        lines.append(f"module = sys.modules[{module.__name__!a}] = types.ModuleType({module.__name__!a})")
        lines.append(f"exec({inspect.getsource(module)!a}, vars(module))")
    return "\n".join([*lines, "module.main()\0"]).encode()


def _as_owner(owner: str) -> tuple[Account, dict[str, Any]]:
    """How to start a process of theirs. Another user gets none of our variables, such as our SSH agent's. Blocks."""
    account = find_account(owner)
    if account and account.is_own:
        return account, {"env": without_credentials(os.environ)}
    if not account or account.is_system or os.geteuid() != 0:
        raise ProvisionerError(
            f"A Slurm pool runs ssh and sbatch as {owner}, who needs an account on the controller's host, "
            "and the controller must run as root. Ask an admin."
        )
    own = {"HOME": account.home, "USER": account.name, "LOGNAME": account.name, "SHELL": "/bin/sh"}
    ids = {"user": account.uid, "group": account.gid, "extra_groups": account.group_ids()}
    return account, ids | {"env": own | {"PATH": "/usr/local/bin:/usr/bin:/bin"}}


class LoginNode:
    """It is made for one session. After that has ended, all its calls fail."""

    def __init__(self, pool: Pool, process: asyncio.subprocess.Process, wire: socket.socket) -> None:
        self._pool, self._process, self._wire = pool, process, wire
        self._multiplexer = multiplex.Multiplexer(wire.fileno(), wire.fileno())
        self._said = b""
        self._watching = spawn(self._watch())

    @classmethod
    async def connect(cls, pool: Pool) -> "LoginNode":
        assert pool.slurm
        account, how = await in_thread(partial(_as_owner, str(pool.owner)))
        argv = command_for(pool.slurm, is_own=account.is_own)
        how["env"] |= {"SSH_ASKPASS_REQUIRE": "never"}  # for a jump host's ssh too
        ours, theirs = socket.socketpair()
        ours.setblocking(False)
        pipes: dict[str, Any] = {"stdin": theirs, "stdout": theirs, "stderr": PIPE}
        try:
            with theirs:
                process = await asyncio.create_subprocess_exec(
                    argv[0], *argv[1:], **pipes, cwd="/", umask=0o077, start_new_session=True, **how
                )
        except OSError as error:
            ours.close()
            raise ProvisionerError(f"Cannot run {argv[0]}: {error.strerror}.") from None
        with suppress(OSError):  # it has ended, and the first call says why
            await asyncio.get_running_loop().sock_sendall(ours, await in_thread(_program))
        return cls(pool, process, ours)

    @property
    def is_open(self) -> bool:
        return not self._multiplexer.closed.is_set()

    def close(self) -> None:
        self._multiplexer.close()

    async def _watch(self) -> None:
        async def listen() -> None:
            assert self._process.stderr
            while data := await self._process.stderr.read(CHUNK_BYTES):
                self._said = (self._said + data)[-2000:]

        listening = spawn(listen())
        try:
            await self._multiplexer.closed.wait()
            end_sending(self._wire)
            await asyncio.wait([listening], timeout=1)
        finally:
            self._multiplexer.close()
            self._wire.close()
            listening.cancel()
            if self._process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(self._process.pid, signal.SIGKILL)

    async def open(self, do: str, **fields: object) -> socket.socket:
        """The channel, once the request has gone."""
        channel = self._multiplexer.open()
        with suppress(OSError):
            await asyncio.get_running_loop().sock_sendall(channel, json.dumps({"do": do, **fields}).encode() + b"\n")
        return channel

    async def call(
        self, do: str, *, upload: IO[bytes] | None = None, patience_s: float | None = PATIENCE_S, **fields: object
    ) -> Any:
        try:
            with await self.open(do, **fields) as channel:
                async with asyncio.timeout(patience_s):
                    if upload:
                        with suppress(BrokenPipeError):  # its answer says why
                            await asyncio.get_running_loop().sock_sendfile(channel, upload)
                        end_sending(channel)
                    answer = dict(json.loads(await read_line(channel, MAX_ANSWER_BYTES)))
        except (OSError, ValueError, TypeError):
            self.close()
            await asyncio.wait([self._watching])
            raise ProvisionerError(self._why_closed()) from None
        if "error" in answer:
            raise ProvisionerError(f"On the login node: {printable(str(answer['error'])[:500])}.")
        return answer.get("value")

    def _why_closed(self) -> str:
        assert self._pool.slurm
        said, host = self._said.decode(errors="replace").strip(), self._pool.slurm.ssh
        last_line = printable(said.rpartition("\n")[2].strip()[:300]).rstrip(".") or "the connection broke"
        if host and any(words in said for words in ("Permission denied (", "Host key verification", "authentication")):
            return (
                f"ssh cannot log in to {host} by itself: {last_line}. If your master connection has expired, open it "
                f"again with `ssh -fN {host}`, on the controller's host."
            )
        return f"No session on {host or 'this login node'}: {last_line}."
