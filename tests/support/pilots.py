"""A real Slurm cluster as a user meets it: an account without privileges, behind sshd, with its nodes walled off."""

import contextlib
import shlex
import shutil
from pathlib import Path

from tests.rig.accounts import account
from tests.rig.slurm import slurm
from tests.rig.sshd import sshd
from tests.support import need

HOST = "uni"
SSH_CONFIGURATION = """
Host {host}
    HostName {server.address}
    Port {server.port}
    User {user}
    IdentityFile {folder}/key
    UserKnownHostsFile {folder}/known_hosts
    ControlMaster auto
    ControlPath {folder}/master
"""


class University:
    def __init__(self, cluster, server, entry):
        self.slurm, self.server, self.user, self.home = cluster, server, entry.pw_name, Path(entry.pw_dir)
        self._key = server.allow_key(self.user)

    def write_ssh_folder(self, folder, owner=None):
        folder.mkdir(0o700)
        shutil.copy(self._key, folder / "key")
        (folder / "known_hosts").write_text(f"{self.server.known_hosts_line}\n")
        text = SSH_CONFIGURATION.format(host=HOST, server=self.server, user=self.user, folder=folder)
        (folder / "config").write_text(text)
        for path in (folder, *folder.iterdir()) if owner else ():
            shutil.chown(path, owner)

    def admit(self, deque):
        """ssh looks in the account's real home, so the one on this controller's PATH is told where else to look."""
        self.write_ssh_folder(folder := deque.work.parent / "ssh")
        (folder / "ssh").write_text(f'#!/bin/sh\nexec {need("ssh")} -F {shlex.quote(str(folder))}/config "$@"\n')
        (folder / "ssh").chmod(0o755)
        deque.env["PATH"] = f"{folder}:{deque.env['PATH']}"
        return folder

    def pilots(self):
        """The Slurm job of each that waits or runs, by its node's name."""
        lines = self.slurm("squeue", "--noheader", "--format=%j %i").splitlines()
        return {line.split()[0].removeprefix("deque-"): line.split()[1] for line in lines if line.startswith("deque-")}


@contextlib.contextmanager
def university(folder, **cluster):
    with account() as entry, slurm(**cluster) as started:
        started.wall_off_nodes()
        variables = {"SLURM_CONF": started.env["SLURM_CONF"]}
        with sshd(folder / "sshd", variables, started.login) as server:
            yield University(started, server, entry)
