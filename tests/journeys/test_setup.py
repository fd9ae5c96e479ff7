"""`deque setup`, and `deque node add` against a real sshd."""

import shlex
import subprocess

import pytest

from jupyter_deque import __version__
from tests.rig.accounts import account
from tests.rig.sshd import pip_variables, sshd
from tests.support import need
from tests.support.lab import member, public_deque
from tests.support.ports import free_port
from tests.support.team import team

pytestmark = pytest.mark.slow


def test_two_commands_set_up_a_lab():
    with public_deque() as root:
        folder = root.work.parent
        assert "not an address" in root.call("setup", "controller", "--listen", "a:b").stderr
        join = shlex.split(root("setup", "controller", "--listen", f"127.0.0.1:{free_port()}", "--no-local"))
        assert join[:5] == ["sudo", "deque", "setup", "agent", "--url"]
        node = {"DEQUE_ETC": str(folder / "node-etc"), "DEQUE_HOME": str(folder / "node-home")}
        assert "unknown" in root.call(*join[2:-1], join[-1].replace("_", "_0", 1), env=node).stderr
        root(*join[2:], "--name", "gpu2", "--gpu-ids", "0", env=node)
        with member(root) as ada:
            for etc in (folder / "etc", folder / "node-etc"):  # on either host, with no set-up of her own
                ada.env |= {"DEQUE_URL": "", "DEQUE_ETC": str(etc), "DEQUE_HOME": str(ada.work / "unused")}
                assert ada.succeed("-t", "gpu-1", "--", "echo $DEQUE_NODE $(id -un)") == f"gpu2 {ada.name}\n"
            before = root.pid()
            root("setup", "controller", "--admin-user", ada.name)
            ada.env["DEQUE_ETC"] = str(folder / "etc")
            assert (root.pid() != before, ada.json("status")["admin"], len(root.json("node", "list"))) == (
                True,
                True,
                1,
            )
        assert "apps_listen = '127.0.0.1:" in (folder / "etc/controller.py").read_text()  # no wider than the API
        assert (folder / "node-etc/agent.py").stat().st_mode & 0o077 == 0
        for unit in folder.glob("*etc/*.service"):
            checked = subprocess.run([need("systemd-analyze"), "verify", unit], capture_output=True, text=True)
            assert (checked.returncode, checked.stderr, "KillMode=process" in unit.read_text()) == (0, "", True)


def test_a_node_is_added_over_ssh(idle, tmp_path):
    with account() as user, sshd(tmp_path, pip_variables()) as server, team(idle, apart=False):
        idle.env |= {"HOME": str(tmp_path), "SSH_AUTH_SOCK": ""}
        password = server.allow_password(user.pw_name)

        def add(*flags, typed=""):
            words = ["node", "add", f"{user.pw_name}@127.0.0.1", "--port", server.port, "--name", "gpu2", *flags]
            process = idle.start(*words, stdin=subprocess.PIPE)
            return process.communicate(typed, timeout=280)[1]

        assert f"--host-key {server.fingerprint}" in add("--password", typed=password)
        assert "Nothing was sent" in add("--password", "--host-key", "SHA256:other", typed=password)
        assert "password" not in server.log.read_text().lower()
        assert "refused the password" in add("--password", "--host-key", server.fingerprint, typed="wrong")
        assert "has joined, with 2 GPUs" in add(
            "--password", "--host-key", server.fingerprint, "--gpu-ids", "0,1", typed=password
        )
        line = "id -un; ~/.local/opt/deque/bin/deque --version"
        assert idle.succeed("--gpus", 2, "--", line) == f"{user.pw_name}\n{__version__}\n"

        (tmp_path / ".ssh").mkdir()
        (tmp_path / ".ssh/known_hosts").write_text(server.known_hosts_line)
        idle.until_logged(running := idle.submit("--", "echo up; sleep 999"), "up")
        assert "has joined" in add("--key", server.allow_key(user.pw_name))  # an upgrade
        assert idle.job(running)["state"] == "running"
        found = subprocess.run(["grep", "-rlF", password, idle.home, user.pw_dir], capture_output=True)
        assert found.stdout == b""
