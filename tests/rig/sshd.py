"""A real OpenSSH server on loopback or on a host of the tests' own."""

import ast
import contextlib
import os
import secrets
import subprocess
import sys
import uuid
from pathlib import Path

import psutil
import pytest

from tests.support import alive, need, wait_for
from tests.support.ports import free_port

MARK = "TEST_SSHD"
ACCOUNTS = "deque-"  # how the names of throw-away accounts begin
# sshd reads a file of keys with the account's rights, which don't reach pytest's folders. A command has root's.
CONFIGURATION = """
ListenAddress {address}:{port}
HostKey "{folder}/host_key"
PidFile none
UsePAM no
UseDNS no
AllowUsers root {accounts}*
PermitRootLogin prohibit-password
PasswordAuthentication yes
KbdInteractiveAuthentication no
PermitUserRC no
PrintMotd no
PrintLastLog no
AuthorizedKeysFile none
AuthorizedKeysCommand {cat} "{folder}/%u.keys"
AuthorizedKeysCommandUser root
Subsystem sftp internal-sftp
SetEnv {variables}
"""
PIP_SETTINGS = (
    *("index-url", "extra-index-url", "no-index", "find-links", "constraint"),
    *("cert", "client-cert", "trusted-host", "proxy", "timeout", "default-timeout"),
)
NETWORK_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE")


def pip_variables():
    """What another account needs in its environment for its pip to use the index that ours does."""
    listed = subprocess.check_output([sys.executable, "-m", "pip", "config", "list"], text=True)
    settings = dict(line.split("=", 1) for line in listed.splitlines())
    variables = {name: value for name, value in os.environ.items() if name.upper() in NETWORK_VARIABLES}
    for section in ("global", "install", ":env:"):  # in pip's order: the last one wins
        for name in PIP_SETTINGS:
            if value := settings.get(f"{section}.{name}"):
                variables[f"PIP_{name.upper().replace('-', '_')}"] = " ".join(ast.literal_eval(value).split())
    return variables | {"PIP_DISABLE_PIP_VERSION_CHECK": "1"}


def _make_key(path):
    subprocess.run([need("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", path], check=True)
    return Path(f"{path}.pub").read_text().strip()


def _quoted(text):
    assert "\n" not in text, f"sshd's configuration cannot hold {text!r}"
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _change_password(user, password, *options):
    assert user.startswith(ACCOUNTS), f"{user} is not a throw-away account"
    command, results = [need("/usr/sbin/chpasswd"), *options], []

    def done():  # the account files take one writer at a time
        results.append(subprocess.run(command, input=f"{user}:{password}\n", capture_output=True, text=True))
        return results[-1].returncode == 0

    wait_for(done, lambda: results[-1], timeout=30)


def _locked(user):
    return any(line.startswith(f"{user}:!") for line in Path("/etc/shadow").read_text().splitlines())


class Server:
    def __init__(self, folder, address):
        self.folder, self.log = folder, folder / "sshd.log"
        folder.mkdir(parents=True, exist_ok=True)
        self.address, self.port = address, free_port()
        self.known_hosts_line = f"[{address}]:{self.port} {_make_key(folder / 'host_key')}"
        described = subprocess.check_output([need("ssh-keygen"), "-l", "-f", folder / "host_key.pub"], text=True)
        self.fingerprint = described.split()[1]

    def allow_key(self, user):
        """The path of a new private key that logs in as `user`."""
        if _locked(user):  # as a new account is. Without PAM, sshd refuses it even a key.
            if user == "root":
                pytest.skip("needs a root account that is not locked")
            _change_password(user, "*", "--encrypted")
        key = self.folder / f"{user}-{uuid.uuid4().hex[:8]}"
        with (self.folder / f"{user}.keys").open("a") as keys:
            keys.write(f"{_make_key(key)}\n")
        return key

    def allow_password(self, user, password=None):
        """Give a throw-away account a password, by default a random one, and return it."""
        password = password or secrets.token_urlsafe(16)
        _change_password(user, password, "--crypt-method", "SHA512")
        return password


def _end(listener, mark):
    """End the server, its connections, and what their commands left running."""
    family = []
    if listener.poll() is None:
        family = psutil.Process(listener.pid).children(recursive=True)
    listener.kill()
    listener.wait()

    def all_gone():
        marked = [p for p in psutil.process_iter(["environ"]) if (p.info["environ"] or {}).get(MARK) == mark]
        left = [process for process in family + marked if process.is_running() and alive(process.pid)]
        for process in left:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        return not left

    wait_for(all_gone, "the processes of sshd to end")


@contextlib.contextmanager
def sshd(folder, env=None, host=None):
    """Yields a running `Server` that sets `env` for each log-in. All that was started through it goes with it."""
    if os.geteuid() != 0:
        pytest.skip("needs root")
    program, mark = [*(host.command if host else ()), need("/usr/sbin/sshd")], uuid.uuid4().hex
    server = Server(Path(folder).resolve(), host.address if host else "127.0.0.1")
    Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)  # compiled into sshd, and made only by the system's service
    variables = " ".join(_quoted(f"{name}={value}") for name, value in {**(env or {}), MARK: mark}.items())
    config = server.folder / "sshd_config"
    config.write_text(
        CONFIGURATION.format(
            address=server.address,
            port=server.port,
            folder=server.folder,
            accounts=ACCOUNTS,
            cat=need("/bin/cat"),
            variables=variables,
        )
    )
    server.log.touch()
    listener = subprocess.Popen([*program, "-D", "-f", config, "-E", server.log], stdin=subprocess.DEVNULL, env={})
    try:
        wait_for(lambda: "listening on" in server.log.read_text() or listener.poll() is not None, "sshd to listen")
        assert listener.poll() is None, server.log.read_text()
        yield server
    finally:
        _end(listener, mark)
